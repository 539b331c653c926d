//! Whether OpenClaw's gateway would ask recap.

use std::path::PathBuf;

use recap_core::json::list;
use serde_json::Value;

use super::server::Route;
use crate::agents::bridges::ID;
use crate::config::{Agent, Config, expand_home};

pub fn check(config: &Config, problems: &mut Vec<String>) -> Route {
    let Ok(own) = config.of_openclaw().map_err(|error| problems.push(error.to_string())) else {
        return Route::default();
    };
    let text = |value: &Value| text(value, config);
    let provider = text(&own["agents"]["defaults"]["compaction"]["provider"]);
    let select = |id: &str| format!("Run `openclaw config set agents.defaults.compaction.provider {id}`");
    match (&provider, &config.compaction.provider) {
        (None, None) => problems.push(format!("no provider is selected. {}", select("extractive"))),
        (None, Some(id)) => problems
            .push(format!("the provider {id} is only in recap.json, which the gateway never reads. {}", select(id))),
        // The gateway sends its own choice with each request, so recap.json may choose another for the other agents.
        (Some(_), _) => {}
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

    let bridge = installed(config).unwrap_or_else(|| {
        problems.push(super::agents::not_installed(Agent::Openclaw));
        Route::default()
    });
    let set = &plugins["entries"][ID]["config"];
    Route {
        url: text(&set["url"]).or(bridge.url),
        token: text(&set["token"]).map(Into::into),
        token_file: text(&set["tokenFile"]).map(PathBuf::from).or(bridge.token_file),
        provider,
        ..bridge
    }
}

pub fn installed(config: &Config) -> Option<Route> {
    let own = config.of_openclaw().ok()?;
    let linked = list(&own["plugins"]["load"]["paths"]).filter_map(|path| Some(expand_home(&text(path, config)?)));
    let installed = config.places.state.iter().map(|state| state.join("extensions").join(ID));
    linked.chain(installed).find_map(|dir| Route::of_bridge(&dir))
}

fn text(value: &Value, config: &Config) -> Option<String> {
    Some(config.expand(value.as_str()?)?.trim().to_owned()).filter(|text| !text.is_empty())
}
