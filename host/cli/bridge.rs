//! `recap bridge`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::ValueEnum;

use super::{Options, terminal};
use crate::bridges::{self, Agent};
use crate::server::{DEFAULT_URL, token};

#[derive(clap::Args)]
pub struct Args {
    /// The agent to connect
    #[arg(id = "target", value_name = "AGENT")]
    agent: Agent,
    /// Where to write the plugin, by default ~/.recap/bridges/AGENT
    dir: Option<PathBuf>,
    /// Where the agent finds `recap serve`
    #[arg(long, default_value = DEFAULT_URL, value_parser = super::http_url)]
    url: reqwest::Url,
}

pub fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    let name = args.agent.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    let in_home = || Some(crate::config::recap_home()?.join("bridges").join(&name));
    let dir = std::path::absolute(args.dir.or_else(in_home).context("there is no home folder. Name a folder")?)?;
    let is_empty = std::fs::read_dir(&dir).into_iter().flatten().next().is_none();
    let is_ours =
        std::fs::read_to_string(dir.join("package.json")).is_ok_and(|package| package.contains("\"recap-bridge\""));
    ensure!(is_empty || is_ours, "{} holds other files. Choose a new folder", dir.display());
    bridges::write(args.agent, &dir, args.url.as_str(), &token::path()?)?;
    let dir = dir.display().to_string();
    if options.json {
        return terminal::print_json(&serde_json::json!({ "agent": name, "dir": dir }));
    }
    let quoted = format!("'{}'", dir.replace('\'', r"'\''"));
    let steps = match args.agent {
        Agent::Openclaw => format!(
            "openclaw plugins install {quoted}   # from 2026.9 on, add --force --accept-capabilities\n  \
             openclaw config set agents.defaults.compaction.provider extractive   # or your provider's id\n  \
             openclaw gateway restart   # or stop it and start it again\n\
             If the server has RECAP_TOKEN set, put that token in plugins.entries.recap-bridge.config.token."
        ),
        Agent::Pi => format!("pi install {quoted}\nIf the server has RECAP_TOKEN set, set it for pi too."),
    };
    Ok(terminal::print(&format!(
        "The bridge is in {dir}. With `recap serve` running:\n  {steps}\n`recap doctor` checks the set-up."
    ))?)
}
