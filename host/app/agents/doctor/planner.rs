//! What a selected planner and `contextPruning` can do for each agent, and where they cannot act.

use recap_sandbox::Plugin;

use super::{Finding, Level, finding};
use crate::config::{Agent, BUILTIN, CACHE_AWARE, Config, Scope};
use crate::engine::pipeline::Recap;
use crate::plugins::authoring::check::{Checker, Outcome};
use crate::plugins::authoring::planner_cases;

const USE_PROXY: &str = "To plan its requests, send them through the proxy";

pub async fn check(recap: &Recap, scope: &Scope) -> Vec<Finding> {
    let config = recap.setup_for(scope).config.clone();
    let name = config.planner().unwrap_or("contextPruning");
    // OpenClaw prunes by itself.
    if !config.plans() || *scope == Scope::OPENCLAW && config.planner().is_none() {
        return Vec::new();
    }
    if let Some(id) = config.planner() {
        let unusable = |problem: &str| Some(format!("{id} cannot be the planner: {problem}"));
        let problem = match recap.registry().get(id, &config.plugins).await {
            Ok(plugin) if plugin.is_planner => first_failure(recap, &plugin).await,
            Ok(_) => unusable("it exports no `plan`"),
            Err(failure) => unusable(&failure.message),
        };
        if let Some(problem) = problem {
            return vec![finding("planner", Level::Error, problem)];
        }
    }
    let (level, reach) = match scope {
        Scope::Proxy(proxy) => (Level::Ok, format!("acts behind the proxy {proxy}, before every request")),
        Scope::Agent(Agent::Pi) => (Level::Ok, "acts in pi, before every request".into()),
        Scope::Agent(Agent::ClaudeCode) if config.planner().is_none() => {
            (Level::Warning, format!("cannot act in Claude Code, which takes no stubs. {USE_PROXY}"))
        }
        Scope::Agent(Agent::ClaudeCode) => (
            Level::Note,
            format!(
                "can compact Claude Code between turns, and make no stubs. It cannot act within a turn, in a sub-agent or under -p. {USE_PROXY}"
            ),
        ),
        Scope::Agent(Agent::Opencode) => (
            Level::Note,
            format!("can make only stubs in opencode, which chooses its own moment to compact. {USE_PROXY}"),
        ),
        Scope::Agent(Agent::Openclaw) => (
            Level::Warning,
            format!("cannot act through OpenClaw's bridge, which is not shown the requests. {USE_PROXY}"),
        ),
        Scope::Agent(Agent::Codex) => {
            (Level::Note, "does not act in Codex, unless Codex's requests go through a proxy that folds".into())
        }
        Scope::CodexAtProxy(_) => return Vec::new(),
        Scope::Api => (
            Level::Note,
            "does not act in `recap compact` or on message arrays, whose callers choose the moment".into(),
        ),
    };
    let slow = slow_summaries(&config, scope).map(|note| finding("planner", Level::Note, note));
    [finding("planner", level, format!("{name} {reach}"))].into_iter().chain(slow).collect()
}

/// Requests go on without a planner that fails, so an operator would not notice it in the agent.
async fn first_failure(recap: &Recap, plugin: &Plugin) -> Option<String> {
    let checker = Checker::new(recap, plugin, true);
    for case in planner_cases::all() {
        if let Outcome { name, error: Some(error), .. } = checker.planner_case(case).await {
            return Some(format!("{} fails in {name}, and such requests go on without it: {error}", plugin.id));
        }
    }
    None
}

fn slow_summaries(config: &Config, scope: &Scope) -> Option<String> {
    let provider = match scope {
        Scope::Proxy(_) => config.provider(None).unwrap_or(BUILTIN),
        Scope::Agent(Agent::Pi | Agent::ClaudeCode) => config.provider_for_bridge(),
        _ => return None,
    };
    let planner = config.planner().filter(|_| !config.is_free(provider))?;
    Some(match planner {
        CACHE_AWARE => {
            format!("{provider} takes time and tokens, so {planner} asks for no early summaries, and only for stubs")
        }
        _ => format!("each compaction that {planner} asks for takes the time and the tokens of {provider}"),
    })
}
