//! Whether each agent would ask recap at all.

use std::path::PathBuf;

use clap::ValueEnum;
use recap_core::text::printable_line;

use super::server::Route;
use super::{Finding, Level, codex, finding, hooks, openclaw};
use crate::agents::bridges::{self, VERSION};
use crate::config::{Agent, Config, Scope, proxy_in, recap_home};

/// Returns the scope whose settings apply to the agent's compactions.
pub fn scope(agent: Agent) -> Scope {
    let proxy = (agent == Agent::Codex).then(codex::proxy).and_then(Result::ok);
    proxy.and_then(|url| Some(Scope::CodexAtProxy(proxy_in(url.path())?.0.into()))).unwrap_or(Scope::Agent(agent))
}

/// Checks the agent's set-up, and returns the route that its compactions would take.
pub async fn check(agent: Agent, config: &Config, findings: &mut Vec<Finding>) -> Route {
    let (name, mut problems) = (agent.name(), Vec::new());
    let mut risk = None;
    let route = match agent {
        Agent::Openclaw => {
            let fix = "Set its agentRuntime.id to \"openclaw\"";
            risk = (config.models.may_run_on_codex())
                .then(|| format!("OpenClaw may run this model on Codex, which never asks recap. {fix}"));
            openclaw::check(config, &mut problems)
        }
        Agent::Codex => codex::check(config, &mut problems, &mut risk).await,
        Agent::Pi | Agent::ClaudeCode | Agent::Opencode => hooks::check(agent, config, &mut problems),
    };
    findings.extend(problems.is_empty().then(|| finding(name, Level::Ok, "its bridge is installed and selected")));
    findings.extend(problems.into_iter().map(|problem| finding(name, Level::Error, problem)));
    findings.extend(risk.map(|risk| finding(name, Level::Warning, risk)));
    if let Some(dir) = route.bridge.as_ref().filter(|dir| bridges::is_outdated(agent, dir)) {
        let writer = match bridges::version_in(dir).filter(|version| version != VERSION) {
            Some(version) => format!("recap {} wrote its bridge, and this is {VERSION}", printable_line(&version, 40)),
            None => "another build of recap wrote its bridge".into(),
        };
        findings.push(finding(
            name,
            Level::Warning,
            format!("{writer}. `recap setup` upgrades it, as do the steps of `recap bridge {name}`"),
        ));
    }
    route
}

/// Returns the folder that the agent loads its bridge from.
pub fn installed_bridge(agent: Agent, config: &Config) -> Option<PathBuf> {
    if agent == Agent::Openclaw { openclaw::installed(config) } else { hooks::installed(agent) }?.bridge
}

/// Returns the address at which the agent would call recap, if it is connected.
pub fn server_of(agent: Agent, config: &Config) -> Option<reqwest::Url> {
    match agent {
        Agent::Codex => codex::proxy().ok()?.join("/").ok(),
        _ => bridges::defaults(&installed_bridge(agent, config)?)?.0.parse().ok(),
    }
}

pub fn not_installed(agent: Agent) -> String {
    format!(
        "the bridge is not installed in the agent. Run `recap setup`, or the commands that `recap bridge {agent}` prints"
    )
}

pub fn present(config: &Config) -> Vec<Agent> {
    let is_written = |agent: Agent| recap_home().is_some_and(|home| home.join("bridges").join(agent.name()).exists());
    let agents = Agent::value_variants().iter().copied();
    let mut agents: Vec<_> = agents.filter(|&agent| is_written(agent) || server_of(agent, config).is_some()).collect();
    // A machine may have OpenClaw, and use recap only for another agent.
    if agents.is_empty() && config.places.config.as_ref().is_some_and(|file| file.exists()) {
        agents.push(Agent::Openclaw);
    }
    agents
}
