//! Who summarizes an agent's conversations, where their text goes for that, and on whose key.

use super::server::Route;
use super::{Finding, Level, finding};
use crate::config::{Agent, BUILTIN, EXTRACTIVE, Scope};
use crate::engine::pipeline::Setup;
use crate::os::{http_url, is_loopback};

const OWN_MODEL: &str = "the model of its own request, on that request's key";

pub async fn of_bridge(agent: Agent, setup: &Setup, route: &Route) -> Finding {
    let (provider, models) = (route.provider.as_deref().unwrap_or(EXTRACTIVE), models(setup).await);
    let spare = (agent == Agent::Codex).then(|| OWN_MODEL.into());
    let mut said = summarizer(provider, setup, models.as_ref().or(spare.as_ref()));
    said += " If that fails, the agent's own summarizer takes over.";
    if let Some(models) = models {
        said += &format!(" `recap compact` may send its transcripts to {models}.");
    }
    if let Some(url) = route.url.as_deref().and_then(http_url).filter(|url| !is_loopback(url)) {
        let server = url.origin().ascii_serialization();
        said = format!("its text goes to the server at {server}. If that has this config, then {said}");
    }
    finding(agent.name(), Level::Note, said + archive(setup))
}

/// Describes where the text goes for a proxy, the API, or an agent that has no bridge.
pub async fn of_other(scope: &Scope, setup: &Setup) -> Finding {
    let provider = setup.config.provider(None).unwrap_or(BUILTIN);
    let (check, lead, spare) = match scope {
        Scope::Agent(agent) => (agent.name(), "in its transcripts, ".into(), None),
        Scope::Proxy(name) | Scope::CodexAtProxy(name) => ("proxy", format!("behind {name}, "), Some(OWN_MODEL.into())),
        Scope::Api => ("api", "in message arrays, ".into(), None),
    };
    let models = models(setup).await.or(spare);
    let mut said = lead + &summarizer(provider, setup, models.as_ref());
    if let Some(models) = models.filter(|_| provider != BUILTIN) {
        said += &format!(" If that fails, the text goes to {models}.");
    }
    finding(check, Level::Note, said + if matches!(scope, Scope::Agent(_)) { "" } else { archive(setup) })
}

fn summarizer(provider: &str, setup: &Setup, models: Option<&String>) -> String {
    let plugin = setup.config.plugins.get(provider);
    let mut places = Vec::from_iter(models.filter(|_| provider == BUILTIN || plugin.allow_llm).cloned());
    for granted in &plugin.allow_http {
        let key = match granted.headers.is_empty() {
            true => "with no key".into(),
            false => format!("on the key in recap.plugins.{provider}.allow.http"),
        };
        places.push(format!("{}, {key}", granted.url));
    }
    match places.is_empty() {
        true => format!("{provider} summarizes, and sends the text nowhere."),
        false => format!("{provider} summarizes, and sends the text to {}.", places.join(", and to ")),
    }
}

/// The configured models, in the order that they are tried.
async fn models(setup: &Setup) -> Option<String> {
    let mut all = Vec::new();
    for name in setup.config.summary_models() {
        let model = setup.models.get(name).await;
        all.push(match model.destination() {
            Some((origin, Some(key))) => format!("{} at {origin}, on the key in {key}", model.name),
            Some((origin, None)) => format!("{} at {origin}, with no key", model.name),
            None => format!("{}, once that can be called", model.name),
        });
    }
    (!all.is_empty()).then(|| all.join(", or else to "))
}

fn archive(setup: &Setup) -> &'static str {
    if setup.config.archive.is_enabled { " The archive keeps the text." } else { "" }
}
