//! `recap plugin`: the operator's list and the author's loop.

mod build;
mod check;
mod dev;
mod list;

use std::path::PathBuf;

use super::{Options, terminal};
use crate::authoring::{Language, scaffold};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the plugins' ids, files, grants and load errors
    List,
    /// Start a provider of your own
    New {
        /// A new folder. Its name is the provider's id
        dir: PathBuf,
        /// The language to write it in
        #[arg(long, value_enum, default_value = "rust")]
        lang: Language,
    },
    /// Compile a plugin's folder into a component
    Build(build::Args),
    /// Try a component on awkward requests
    Check(check::Args),
    /// Rebuild and rerun a provider on every save
    Dev(dev::Args),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Grant {
    /// Completions from the compaction model
    Llm,
}

pub async fn run(command: Command, options: &Options) -> anyhow::Result<()> {
    match command {
        Command::List => list::run(options).await,
        Command::New { dir, lang } => {
            let id = scaffold::create(&dir, lang)?;
            if options.json {
                return terminal::print_json(&serde_json::json!({ "id": id, "dir": dir.display().to_string() }));
            }
            let dir = dir.display();
            Ok(terminal::print(&format!(
                "Created the provider {id}. Next:\n  \
                 recap plugin dev {dir}              # shows its summary on every save\n  \
                 recap plugin build {dir} --install  # puts it where recap finds it"
            ))?)
        }
        Command::Build(args) => build::run(args, options).await,
        Command::Check(args) => check::run(args, options).await,
        Command::Dev(args) => terminal::until_interrupted(dev::run(args, options)).await,
    }
}
