//! Whether each agent would ask recap at all.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::server::Route;
use super::{Finding, Level, finding};
use crate::base::env;
use crate::base::json::list;
use crate::bridges::{self, Agent, ID};
use crate::config::{Config, expand_home, recap_home};

/// Returns the routes that are worth trying.
pub fn check(wanted: Option<Agent>, config: &Config, findings: &mut Vec<Finding>) -> Vec<Route> {
    let has_bridge = |name: &str| recap_home().is_some_and(|home| home.join("bridges").join(name).exists());
    let has_pi = has_bridge("pi") || pi_bridge().is_some();
    // A machine may have OpenClaw, and use recap only for pi.
    let has_openclaw = has_bridge("openclaw") || config.places.config.as_ref().is_some_and(|it| it.exists()) && !has_pi;
    let mut routes = Vec::new();
    for (agent, name, is_present) in [(Agent::Openclaw, "openclaw", has_openclaw), (Agent::Pi, "pi", has_pi)] {
        if wanted.map_or(!is_present, |wanted| wanted != agent) {
            continue;
        }
        let mut problems = Vec::new();
        routes.push(if agent == Agent::Pi { pi(config, &mut problems) } else { openclaw(config, &mut problems) });
        findings.extend(problems.is_empty().then(|| finding(name, Level::Ok, "its bridge is installed and selected")));
        findings.extend(problems.into_iter().map(|problem| finding(name, Level::Error, problem)));
        if agent == Agent::Openclaw && config.models.may_run_on_codex() {
            let risk =
                "OpenClaw may run this model on Codex, which never asks recap. Set its agentRuntime.id to \"openclaw\"";
            findings.push(finding(name, Level::Warning, risk));
        }
    }
    if routes.is_empty() {
        findings.push(finding("agent", Level::Note, "none is set up on this machine. `recap bridge` connects one"));
    }
    routes
}

fn openclaw(config: &Config, problems: &mut Vec<String>) -> Route {
    let own = match config.of_openclaw() {
        Ok(Some(own)) => own,
        Ok(None) => {
            problems.push(
                "there is no openclaw.json. Pass --profile, or set OPENCLAW_CONFIG_PATH as the gateway has it".into(),
            );
            return Route::default();
        }
        Err(error) => {
            problems.push(error.to_string());
            return Route::default();
        }
    };
    let text = |value: &Value| Some(config.expand(value.as_str()?)?.trim().to_owned()).filter(|text| !text.is_empty());
    let provider = text(&own["agents"]["defaults"]["compaction"]["provider"]);
    let select = |id: &str| format!("Run `openclaw config set agents.defaults.compaction.provider {id}`");
    match (&provider, &config.compaction.provider) {
        (None, None) => problems.push(format!("no provider is selected. {}", select("extractive"))),
        (selected, Some(id)) if selected.as_ref() != Some(id) => problems
            .push(format!("the provider {id} is only in recap.json, which the gateway never reads. {}", select(id))),
        _ => {}
    }
    problems.extend(config.models.foreign_runtime().map(|runtime| {
        format!(
            "its model runs on {runtime}, which compacts by itself. Set the model's agentRuntime.id to \"openclaw\""
        )
    }));

    let plugins = &own["plugins"];
    let is_listed = |key: &str| list(&plugins[key]).any(|id| id == ID);
    let engine =
        text(&plugins["slots"]["contextEngine"]).filter(|engine| !["legacy", "none"].contains(&engine.as_str()));
    let obstacles = [
        (plugins["enabled"] == false, "plugins.enabled is false. Remove it".into()),
        (
            plugins["entries"][ID]["enabled"] == false,
            format!("the bridge is disabled. Run `openclaw plugins enable {ID}`"),
        ),
        (is_listed("deny"), format!("plugins.deny has {ID}. Remove it there")),
        (
            list(&plugins["allow"]).next().is_some() && !is_listed("allow"),
            format!("plugins.allow lacks {ID}. Add it there"),
        ),
        (engine.is_some(), "a context engine compacts in its place. Remove plugins.slots.contextEngine".into()),
    ];
    problems.extend(obstacles.into_iter().filter(|(applies, _)| *applies).map(|(_, problem)| problem));

    let linked = list(&plugins["load"]["paths"]).filter_map(text).map(|path| expand_home(&path));
    let installed = config.places.state.iter().map(|state| state.join("extensions").join(ID));
    let bridge = linked.chain(installed).find_map(|dir| route_of(&dir)).unwrap_or_else(|| {
        problems.push("the bridge is not installed. Run `recap bridge openclaw`, and the steps that it prints".into());
        Route::default()
    });
    let set = &plugins["entries"][ID]["config"];
    Route {
        url: text(&set["url"]).or(bridge.url),
        token: text(&set["token"]).map(Into::into),
        token_file: text(&set["tokenFile"]).map(PathBuf::from).or(bridge.token_file),
        provider,
    }
}

fn pi(config: &Config, problems: &mut Vec<String>) -> Route {
    let bridge = pi_bridge().unwrap_or_else(|| {
        problems.push("the bridge is not installed. Run `recap bridge pi`, and the step that it prints".into());
        Route::default()
    });
    Route {
        url: env("RECAP_URL").or(bridge.url),
        token: env("RECAP_TOKEN").map(Into::into),
        token_file: bridge.token_file,
        provider: env("RECAP_PROVIDER").or(config.compaction.provider.clone()),
    }
}

fn pi_bridge() -> Option<Route> {
    let own = expand_home(&env("PI_CODING_AGENT_DIR").unwrap_or("~/.pi/agent".into()));
    [PathBuf::from(".pi"), own].into_iter().find_map(|folder| {
        let settings = std::fs::read_to_string(folder.join("settings.json")).unwrap_or_default();
        let settings: Value = serde_json::from_str(&settings).unwrap_or_default();
        let named = list(&settings["packages"]).chain(list(&settings["extensions"]));
        let named = named.filter_map(|it| it.as_str().or(it["source"].as_str())).map(|it| folder.join(expand_home(it)));
        let copied = std::fs::read_dir(folder.join("extensions")).into_iter().flatten().flatten().map(|it| it.path());
        named.chain(copied).find_map(|dir| route_of(&dir))
    })
}

fn route_of(dir: &Path) -> Option<Route> {
    let (url, token_file) = bridges::defaults(dir)?;
    Some(Route { url: Some(url), token_file: Some(token_file), ..Route::default() })
}
