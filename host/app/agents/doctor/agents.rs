//! Whether each agent would ask recap at all.

use clap::ValueEnum;

use super::server::Route;
use super::{Finding, Level, codex, finding, hooks, openclaw};
use crate::agents::bridges;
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
    if route.bridge.as_ref().is_some_and(|dir| bridges::is_outdated(agent, dir)) {
        let problem = "another version of recap wrote its bridge, so it may keep less than today's";
        findings.push(finding(
            name,
            Level::Warning,
            format!("{problem}. Run `recap bridge {name}`, and install it again"),
        ));
    }
    route
}

pub fn not_installed(agent: Agent) -> String {
    format!("the bridge is not installed in the agent. Run the commands that `recap bridge {}` prints", agent.name())
}

pub fn present(config: &Config) -> Vec<Agent> {
    let is_written = |agent: Agent| recap_home().is_some_and(|home| home.join("bridges").join(agent.name()).exists());
    let is_installed =
        |agent: Agent| hooks::installed(agent).is_some() || agent == Agent::Codex && codex::proxy().is_ok();
    let agents = Agent::value_variants().iter().copied();
    let mut agents: Vec<_> = agents.filter(|&agent| is_written(agent) || is_installed(agent)).collect();
    // A machine may have OpenClaw, and use recap only for another agent.
    if agents.is_empty() && config.places.config.as_ref().is_some_and(|file| file.exists()) {
        agents.push(Agent::Openclaw);
    }
    agents
}
