//! Taking back what the journal has, in an order that keeps every agent working.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use itertools::Itertools;
use recap_core::text::count;

use super::config_file::is_toml;
use super::journal::{Journal, Record};
use crate::agents::bridges::codex;
use crate::agents::doctor;
use crate::config::{Agent, Config};
use crate::os::durable;

/// Returns whose changes are to go: the `named` agents' or else all, and last what they share if no agent is left.
///
/// `connected` has the agents that call recap, whoever connected them.
pub fn owners(journal: &Journal, named: &[Agent], connected: &[Agent]) -> Vec<Option<Agent>> {
    let is_wanted = |record: &&Record| named.is_empty() || record.agent.is_none_or(|agent| named.contains(&agent));
    let agents = journal.records.iter().filter(is_wanted).map(|record| record.agent);
    let mut owners = Vec::from_iter(BTreeSet::from_iter(agents).into_iter().rev());
    let has_others =
        !journal.records.iter().all(|record| is_wanted(&record)) || connected.iter().any(|it| !named.contains(it));
    if !named.is_empty() && (has_others || owners == [None]) {
        owners.retain(Option::is_some);
    }
    owners
}

/// Says what taking back the changes of `owner` would do.
pub fn steps(journal: &Journal, owner: Option<Agent>) -> Vec<String> {
    let sessions =
        "In its sessions, turn recap's summaries into plain messages, so that they resume. Close Codex first";
    let mut files = HashMap::new();
    let steps = in_order(journal, owner).filter_map(|position| journal.records[position].made.undo_text(&mut files));
    (owner == Some(Agent::Codex)).then(|| sessions.into()).into_iter().chain(steps).collect()
}

/// Returns the positions of the records of `owner`, the newest first. Codex leaves the proxy before that is changed.
fn in_order(journal: &Journal, owner: Option<Agent>) -> impl Iterator<Item = usize> {
    let own = journal.records.iter().positions(|record| record.agent == owner).rev();
    own.sorted_by_key(|&position| !is_toml(journal.records[position].made.path()))
}

/// Takes back the changes of `owner`. It stops at a failure, since the remaining ones may still be needed.
pub fn take_back(journal: &mut Journal, owner: Option<Agent>, config: &Config) -> Result<()> {
    let mut unchanged = 0;
    match owner {
        // A plain message works with the proxy too, so the sessions come before the config.
        Some(Agent::Codex) => {
            let folders = journal.of_codex_config().map(|undo| durable::folder(&undo.path)).unique();
            unchanged = folders.map(|folder| codex::make_all_summaries_plain(folder).failed).sum();
        }
        None => ensure!(journal.records.iter().all(|it| it.agent.is_none()), "an agent is still connected"),
        Some(_) => {}
    }
    loop {
        let Some(position) = in_order(journal, owner).next() else { break };
        let serves_codex = owner.is_none_or(|it| it == Agent::Codex) && !is_toml(journal.records[position].made.path());
        let fix = "Take the proxy's address out of its config.toml, and run `recap bridge codex --undo`";
        ensure!(
            !serves_codex || doctor::server_of(Agent::Codex, config).is_none(),
            "Codex still needs the server. {fix}"
        );
        journal.undo(position)?;
    }
    let fix = "Once that is fixed, run `recap bridge codex --undo`";
    ensure!(unchanged == 0, "{} could not be changed, and may not resume. {fix}", count(unchanged, "session"));
    Ok(())
}
