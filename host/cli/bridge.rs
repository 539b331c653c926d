//! `recap bridge`.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::{Options, terminal};
use crate::bridges::{self, Agent, ID, MARKETPLACE};
use crate::server::{DEFAULT_URL, token};

#[derive(clap::Args)]
pub struct Args {
    /// The agent to connect
    #[arg(id = "target", value_name = "AGENT")]
    agent: Agent,
    /// Where to write the bridge, by default ~/.recap/bridges/AGENT
    dir: Option<PathBuf>,
    /// Where the agent finds `recap serve`
    #[arg(long, default_value = DEFAULT_URL, value_parser = super::http_url)]
    url: reqwest::Url,
}

pub fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    let name = args.agent.name();
    let in_home = || Some(crate::config::recap_home()?.join("bridges").join(name));
    let dir = std::path::absolute(args.dir.or_else(in_home).context("there is no home folder. Name a folder")?)?;
    let is_empty = std::fs::read_dir(&dir).into_iter().flatten().next().is_none();
    ensure!(is_empty || bridges::is_in(&dir), "{} holds other files. Choose a new folder", dir.display());
    bridges::write(args.agent, &dir, args.url.as_str(), &token::path()?)?;
    let dir = dir.display().to_string();
    if options.json {
        return terminal::print_json(&serde_json::json!({ "agent": name, "dir": dir }));
    }
    let steps = steps(args.agent, &dir, args.url.as_str());
    Ok(terminal::print(&format!(
        "The bridge is in {dir}. With `recap serve` running:\n{steps}\n`recap doctor` checks the set-up."
    ))?)
}

fn steps(agent: Agent, dir: &str, url: &str) -> String {
    let dir = format!("'{}'", dir.replace('\'', r"'\''"));
    let token = |agent: &str| format!("If the server has RECAP_TOKEN set, set it for {agent} too.");
    match agent {
        Agent::Openclaw => format!(
            "  openclaw plugins install {dir}   # from 2026.9 on, add --force --accept-capabilities\n  \
             openclaw config set agents.defaults.compaction.provider extractive   # or your provider's id\n  \
             openclaw gateway restart   # or stop it and start it again\n\
             If the server has RECAP_TOKEN set, put that token in plugins.entries.{ID}.config.token."
        ),
        Agent::Pi => format!("  pi install {dir}\n{}", token("pi")),
        Agent::ClaudeCode => format!(
            "  claude plugin marketplace add {dir}\n  claude plugin install {ID}@{MARKETPLACE}\n{}",
            token("Claude Code")
        ),
        Agent::Opencode => format!(
            "  mkdir -p ~/.config/opencode/plugins\n  ln -sf {dir}/index.js ~/.config/opencode/plugins/recap.js\n{}",
            token("opencode")
        ),
        Agent::Codex => format!(
            "1. Merge this into ~/.recap/recap.json. With an API key in the place of a ChatGPT login, the url is\n   \
                https://api.openai.com/v1\n\n\
             {{ recap: {{ proxies: {{ codex: {{ url: \"https://chatgpt.com/backend-api/codex\", fold: false }} }} }} }}\n\n\
             2. Put these lines at the top of ~/.codex/config.toml:\n\n{}\n\
             All of Codex's requests then go through recap. To undo that, take the lines out again.",
            bridges::codex_settings(url)
        ),
    }
}
