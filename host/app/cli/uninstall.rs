//! `recap uninstall`.

use anyhow::ensure;
use clap::ValueEnum;
use recap_core::IoContext;
use recap_core::text::count;

use super::setup::show_steps;
use super::{GlobalOptions, terminal};
use crate::agents::doctor;
use crate::agents::setup::journal::{self, Journal};
use crate::agents::setup::{shown, title, uninstall};
use crate::config::{Agent, Config};

#[derive(clap::Args)]
pub struct Args {
    /// The agents to disconnect. By default all. The service and recap's settings go with the last one
    #[arg(id = "targets", value_name = "AGENT")]
    agents: Vec<Agent>,
    /// Ask nothing. The archive is then kept
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    ensure!(!options.json, "this has no result in JSON. Leave out --json");
    // A broken config must not keep anybody from leaving.
    let config = Config::load(&options.source(), &mut Vec::new()).or_else(|_| Config::defaults(&options.source()))?;
    let journal = Journal::read()?;
    let is_connected = |agent: &Agent| doctor::server_of(*agent, &config).is_some();
    let connected = || Vec::from_iter(Agent::value_variants().iter().copied().filter(is_connected));
    let owners = uninstall::owners(&journal, &args.agents, &connected());
    if owners.is_empty() {
        terminal::print("There is no change of `recap setup` to take back.")?;
    } else {
        owners.iter().try_for_each(|&owner| show_steps(owner, &uninstall::steps(&journal, owner)))?;
        ensure!(args.yes || terminal::confirm()?, "nothing was changed. --yes accepts these changes without asking");
        take_back(&owners, &config)?;
        terminal::print("\nThat is undone. Restart any agent that is running.")?;
    }

    let (journal, connected) = (Journal::read()?, connected());
    for &agent in connected.iter().filter(|&&agent| journal.records.iter().all(|it| it.agent != Some(agent))) {
        terminal::note(&format!("{} was connected by hand. It stays so, and needs `recap serve`.", title(Some(agent))));
    }
    let is_last = connected.is_empty() && (args.agents.is_empty() || owners.contains(&None));
    if let Some(path) = config.archive.path.as_ref().filter(|path| is_last && path.exists()) {
        let holds = format!("The archive {} holds the text of past conversations.", shown(path));
        if !args.yes && terminal::ask(&format!("{holds} Delete it?"), false)? {
            std::fs::remove_file(path).cannot("remove", path)?;
            return terminal::print("The archive is deleted.");
        }
        terminal::print(&format!("{holds} It stays until you delete that file."))?;
    }
    Ok(())
}

/// One agent's failure does not stop the others.
fn take_back(owners: &[Option<Agent>], config: &Config) -> anyhow::Result<()> {
    let (_lock, mut journal, mut failures) = (journal::lock()?, Journal::read()?, 0);
    for &owner in owners {
        if let Err(cause) = uninstall::take_back(&mut journal, owner, config) {
            terminal::warning(&format!("not all of the changes for {} are undone: {cause:#}", title(owner)));
            failures += 1;
        }
    }
    if journal.records.is_empty() {
        journal.delete()?;
    }
    ensure!(failures == 0, "see to the {} above, and run this again", count(failures, "warning"));
    Ok(())
}
