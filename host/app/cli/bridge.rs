//! `recap bridge`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use recap_core::text::count;

use super::{GlobalOptions, terminal};
use crate::agents::bridges::codex::{API_KEY_URL, CHATGPT_URL};
use crate::agents::bridges::{self, ID, MARKETPLACE, codex};
use crate::config::{Agent, Config, Scope, codex_folder};
use crate::serve::server::{DEFAULT_URL, token};
use crate::storage::archive::TOOL_NAME;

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
    /// For Codex, once it no longer uses the proxy: make the summaries in its sessions readable without recap
    #[arg(long, conflicts_with_all = ["dir", "url"])]
    undo: bool,
}

pub fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    if args.undo {
        ensure!(args.agent == Agent::Codex, "only Codex needs --undo. In any other agent, uninstall the bridge");
        return undo_codex(options);
    }
    let name = args.agent.name();
    let in_home = || Some(crate::config::recap_home()?.join("bridges").join(name));
    let dir = std::path::absolute(args.dir.or_else(in_home).context("there is no home folder. Name a folder")?)?;
    ensure!(bridges::may_write_to(&dir), "{} holds other files. Choose a new folder", dir.display());
    bridges::write(args.agent, &dir, args.url.as_str(), &token::path()?)?;
    let dir = dir.display().to_string();
    if options.json {
        return terminal::print_json(&serde_json::json!({ "agent": name, "dir": dir }));
    }
    let steps = steps(args.agent, &dir, args.url.as_str());
    let (archive, recall) = (archive_offer(args.agent, options), recall_step(args.agent, &args.url, options)?);
    terminal::print(&format!(
        "The bridge is in {dir}. With `recap serve` running (`recap service install` keeps it so):\n{steps}\n\
         `recap doctor` checks the set-up.\n\n{archive}\n{recall}"
    ))
}

fn undo_codex(options: &GlobalOptions) -> anyhow::Result<()> {
    let codex::Sessions { changed, failed } = codex::make_all_summaries_plain(&codex_folder());
    let (sessions, folder) = (count(changed, "session"), codex_folder());
    let text = format!(
        "Made recap's summaries plain messages in {sessions} of {}.\n\
         If its config.toml still names the proxy, take openai_base_url out or put your provider's old base_url\n\
         back. Then restart Codex.",
        folder.display()
    );
    options.print(&serde_json::json!({ "agent": Agent::Codex.name(), "sessions": changed }), &text)?;
    ensure!(failed == 0, "{} could not be changed", count(failed, "session"));
    Ok(())
}

fn archive_offer(agent: Agent, options: &GlobalOptions) -> String {
    let config = Config::load(&options.source(), &mut Vec::new()).inspect_err(|error| tracing::warn!("{error}"));
    let config = config.map(|config| config.scoped(&Scope::Agent(agent)).archive).unwrap_or_default();
    let state = match config.is_enabled {
        true => "The archive is on, so the agent can get back what a summary left out.",
        false => {
            "The archive is off. It lets the agent get back what a summary left out. To switch it on, merge\n\
             { recap: { archive: { enabled: true } } } into ~/.recap/recap.json."
        }
    };
    let path = config.path.as_ref().map_or("one file".into(), |path| path.display().to_string());
    format!(
        "{state}\nIt keeps every summarized message and tool output, with credentials masked but not encrypted, in\n\
         {path}, which only you can read. Text stays for {} days, within {} in all.",
        config.max_days(),
        indicatif::HumanBytes(config.max_bytes)
    )
}

fn recall_step(agent: Agent, url: &reqwest::Url, options: &GlobalOptions) -> anyhow::Result<String> {
    let mut command = vec![crate::agents::background_service::program()?];
    command.extend(bridges::mcp_arguments(url, &options.config_flags()?));
    let line = Vec::from_iter(command.iter().map(|word| quoted(word))).join(" ");
    Ok(match agent {
        Agent::Openclaw => format!(
            "The bridge adds the tool {TOOL_NAME}, which searches it. With a tools.profile, add it to tools.alsoAllow."
        ),
        Agent::Pi | Agent::ClaudeCode | Agent::Opencode => {
            format!("The bridge adds the tool {TOOL_NAME}, which searches it.")
        }
        Agent::Codex => format!("To give the agent the tool that searches it:\n  codex mcp add recap -- {line}"),
    })
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).expect("an argument or a path has no NUL").into()
}

fn steps(agent: Agent, dir: &str, url: &str) -> String {
    let dir = quoted(dir);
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
                {API_KEY_URL}\n\n\
             {{ recap: {{ proxies: {{ codex: {{ url: \"{CHATGPT_URL}\", fold: false }} }} }} }}\n\n\
             2. Put these lines at the top of ~/.codex/config.toml. If it names a model_provider of your own, give that\n   \
                provider this base_url instead, and the proxy its old one.\n\n{}\n\
             Codex keeps its sessions and its web search. Before you make the change, know what it costs:\n\
             - All of Codex's requests go through recap, over HTTP. What needs a WebSocket does not work.\n\
             - Codex stores recap's summaries in a form that only the proxy reads.\n\
             To undo the set-up, close Codex, and take the lines out or put your provider's old base_url back. Then run\n\
             `recap bridge codex --undo`. All of its sessions then resume without recap.",
            codex::settings(url)
        ),
    }
}
