//! `recap setup` and `recap uninstall`: finding the agents, connecting them, and taking that back.
//!
//! The agents' own install commands rewrite their settings, and leave files behind when they are undone. So an agent
//! that has a folder for plugins gets one link in it, and the configs of the others are edited in place.

mod change;
mod codex;
mod config_file;
pub mod journal;
mod offers;
mod openclaw;
pub mod uninstall;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use reqwest::Url;

use crate::agents::background_service::{Launch, Manager};
use crate::agents::bridges::{self, ID};
use crate::agents::doctor;
use crate::config::{Agent, Config, Scope, claude_folder, codex_folder, opencode_folder, pi_folder, recap_home};
use crate::serve::server::DEFAULT_ADDRESS;
pub use change::Change;
pub use config_file::ConfigFile;
use journal::Journal;
pub use offers::Offer;

const HOME_MISSING: &str = "there is no home folder. Set HOME";

/// What the user wants, and the state that it starts from.
pub struct Setup {
    pub config: Config,
    /// recap's own config file.
    pub own_file: ConfigFile,
    /// The flags that give another recap the same config.
    pub config_flags: Vec<String>,
    pub url: Url,
    /// What earlier set-ups have done.
    pub journal: Journal,
    /// The offers that the user has just accepted or declined.
    pub choices: BTreeMap<Offer, bool>,
}

/// The changes for one agent or for all, in the order in which they are safe to make.
pub struct Part {
    pub agent: Option<Agent>,
    pub changes: Vec<Change>,
    /// What the user must know before accepting.
    pub warning: Option<&'static str>,
}

/// Nothing is wrong with the agent, but it cannot be connected before the user has done this.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotReady(&'static str);

impl Part {
    fn of(agent: Agent) -> Self {
        Self { agent: Some(agent), changes: Vec::new(), warning: None }
    }
}

/// Returns the agents whose program or folder is on this machine.
pub fn find_agents(config: &Config) -> Vec<Agent> {
    let is_here = |agent: &Agent| {
        let (program, folder) = match agent {
            Agent::Openclaw => ("openclaw", config.places.config.clone().unwrap_or_default()),
            Agent::Pi => ("pi", pi_folder()),
            Agent::ClaudeCode => ("claude", claude_folder()),
            Agent::Codex => ("codex", codex_folder()),
            Agent::Opencode => ("opencode", opencode_folder()),
        };
        folder.exists() || which::which(program).is_ok()
    };
    Agent::value_variants().iter().copied().filter(is_here).collect()
}

impl Setup {
    /// Returns the offers on which the config says nothing yet.
    pub fn open_offers(&self) -> Vec<Offer> {
        Offer::value_variants().iter().copied().filter(|offer| !self.config.has_key(offer.key())).collect()
    }

    fn archives(&self, agent: Agent) -> bool {
        let configured = || self.config.scoped(&doctor::scope_of(agent)).archive.is_enabled;
        self.choices.get(&Offer::Archive).copied().unwrap_or_else(configured)
    }

    /// Plans recap's own settings.
    pub fn plan_settings(&self) -> Result<Part> {
        let edits = self.choices.iter().filter_map(|(offer, &wanted)| offer.edit(wanted, &self.config));
        Ok(Part { agent: None, changes: Vec::from_iter(Change::edit(&self.own_file, edits.collect())?), warning: None })
    }

    /// Returns the flags of `recap serve` for this set-up.
    pub fn server_flags(&self) -> Vec<String> {
        let (host, port) =
            (self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or_default());
        let listen = Some(format!("{host}:{port}")).filter(|address| address != DEFAULT_ADDRESS);
        self.config_flags
            .iter()
            .cloned()
            .chain(listen.into_iter().flat_map(|address| ["--listen".into(), address]))
            .collect()
    }

    /// Plans the background service. One that the user has installed or changed keeps its file.
    pub fn plan_service(&self, agents: &[Agent], answers: bool) -> Result<Option<Change>> {
        let (manager, url) = (Manager::OF_THIS_SYSTEM, self.url.clone());
        let (mut launch, path) = (Launch::of_server(self.server_flags())?, manager.path()?);
        let mut has_moved = false;
        if let Some((text, environment)) = self.journal.own_service() {
            // This shell may lack the variables of the first set-up.
            launch.environment = environment.into();
            has_moved = text != manager.file(&launch);
        }
        let has_old_bridge = |&agent: &Agent| {
            doctor::installed_bridge(agent, &self.config).is_some_and(|dir| bridges::is_outdated(agent, &dir))
        };
        let is_upgrade = self.journal.version.as_deref() != Some(bridges::VERSION) || agents.iter().any(has_old_bridge);
        let is_installed = manager.is_installed()?;
        Ok(if !is_installed && !answers || has_moved {
            Some(Change::InstallService { launch, path, url })
        } else {
            (is_installed && (is_upgrade || !answers)).then_some(Change::RestartService { url })
        })
    }

    /// Fails if the agent has to be left alone. `has_server` says whether one answers, or is about to be started.
    pub fn plan_agent(&self, agent: Agent, has_server: bool) -> Result<Part> {
        let (path, entry) = match agent {
            Agent::Openclaw => return openclaw::plan(self),
            Agent::Codex => return codex::plan(self, has_server),
            Agent::ClaudeCode => (claude_folder().join("skills").join(ID), None),
            Agent::Pi => (pi_folder().join("extensions").join(ID), None),
            Agent::Opencode => (opencode_folder().join("plugins/recap.js"), Some("index.js")),
        };
        let mut part = Part::of(agent);
        if let Some(dir) = self.add_bridge(&mut part)? {
            let (path, target) = (std::path::absolute(path)?, entry.map_or(dir.clone(), |entry| dir.join(entry)));
            if !path.read_link().is_ok_and(|now| now == target) {
                ensure!(path.symlink_metadata().is_err(), "{} is taken by something else", shown(&path));
                part.changes.push(Change::Link { path, target });
            }
        }
        Ok(part)
    }

    /// Has `part` write or upgrade its agent's bridge. Returns its folder if the agent does not load it yet.
    fn add_bridge(&self, part: &mut Part) -> Result<Option<PathBuf>> {
        let agent = part.agent.expect("only an agent has a bridge");
        if let Some(dir) = doctor::installed_bridge(agent, &self.config) {
            if bridges::is_outdated(agent, &dir) {
                let url = doctor::server_of(agent, &self.config).unwrap_or_else(|| self.url.clone());
                part.changes.push(Change::Bridge { agent, dir, url, is_new: false });
            }
            return Ok(None);
        }
        let dir = recap_home().context(HOME_MISSING)?.join("bridges").join(agent.name());
        ensure!(bridges::may_write_to(&dir), "{} holds other files", shown(&dir));
        // One that `recap bridge` wrote may serve a project or a profile that this does not see.
        let is_new = !bridges::is_in(&dir);
        part.changes.push(Change::Bridge { agent, dir: dir.clone(), url: self.url.clone(), is_new });
        Ok(Some(dir))
    }
}

/// Returns the heading of the changes for `agent`.
pub fn title(agent: Option<Agent>) -> &'static str {
    agent.map_or("recap", |agent| Scope::Agent(agent).title())
}

/// Writes the home folder as `~`.
pub fn shown(path: &Path) -> String {
    let in_home = std::env::home_dir().and_then(|home| path.strip_prefix(home).ok());
    in_home.map_or(path.into(), |rest| Path::new("~").join(rest)).display().to_string()
}
