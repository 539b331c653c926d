//! `recap plugin`: the operator's list and the author's loop.

mod list;

use super::Options;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the plugins' ids, files, grants and load errors
    List,
}

pub async fn run(command: Command, options: &Options) -> anyhow::Result<()> {
    match command {
        Command::List => list::run(options).await,
    }
}
