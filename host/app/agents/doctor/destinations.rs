//! Who summarizes an agent's conversations, where their text goes for that, and on whose key.

use super::server::Route;
use super::{Finding, Level, finding};
use crate::config::{Agent, BUILTIN, EXTRACTIVE, Scope};
use crate::engine::pipeline::Setup;
use crate::os::{http_url, is_loopback};

const OWN_MODEL: &str = "the model of its own request, on that request's key";

pub async fn of_bridge(agent: Agent, setup: &Setup, route: &Route) -> Finding {
    let (provider, models) = (route.provider.as_deref().unwrap_or(EXTRACTIVE), models(setup).await);
    let model = model_for_bridge(agent, setup, provider, models.as_ref());
    let mut said = summarizer(provider, setup, model.as_ref());
    said += &match model.filter(|_| provider != BUILTIN && lends_model(agent, setup)) {
        Some(_) if setup.config.calls_model(provider) => {
            " If that fails, the built-in summarizer tries the same model, and then the agent's own takes over.".into()
        }
        Some(model) => format!(
            " If that fails, the built-in summarizer sends the text to {model}. If that fails too, the agent's own takes over."
        ),
        None => " If that fails, the agent's own summarizer takes over.".to_owned(),
    };
    if let Some(models) = models {
        said += &format!(" `recap compact` may send its transcripts to {models}.");
    }
    if let Some(url) = route.url.as_deref().and_then(http_url).filter(|url| !is_loopback(url)) {
        let server = url.origin().ascii_serialization();
        said = format!("its text goes to the server at {server}. If that has this config, then {said}");
    }
    finding(agent.name(), Level::Note, said + archive(setup))
}

/// Whether the agent's bridge lends a model, without which recap leaves the fallback to the agent.
fn lends_model(agent: Agent, setup: &Setup) -> bool {
    let has_model_for_summaries =
        || setup.config.of_openclaw().is_ok_and(|own| own["agents"]["defaults"]["compaction"]["model"].is_string());
    !(agent == Agent::Openclaw && has_model_for_summaries())
}

/// Whether `provider` and its fallback write with the model that the agent lends.
pub fn is_lent(agent: Agent, setup: &Setup, provider: &str) -> bool {
    lends_model(agent, setup) && setup.config.uses_lent_model(provider)
}

fn model_for_bridge(agent: Agent, setup: &Setup, provider: &str, configured: Option<&String>) -> Option<String> {
    if !is_lent(agent, setup, provider) {
        return configured.cloned();
    } else if agent == Agent::Codex {
        return Some(OWN_MODEL.into());
    }
    let usual = setup.config.summary_models().first().filter(|_| agent == Agent::Openclaw);
    let usual = usual.map_or(String::new(), |name| format!(" (by default {name})"));
    let title = Scope::Agent(agent).title();
    Some(format!("the session's own model{usual}, which {title} calls on its own login"))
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
    let mut places = Vec::from_iter(models.filter(|_| setup.config.calls_model(provider)).cloned());
    for granted in &plugin.allow_http {
        let key = match granted.headers.is_empty() {
            true => "with no key".into(),
            false => format!("on the key in recap.plugins.{provider}.allow.http"),
        };
        places.push(format!("{}, {key}", granted.url));
    }
    let said = match places.is_empty() {
        true => format!("{provider} summarizes, and sends the text nowhere."),
        false => format!("{provider} summarizes, and sends the text to {}.", places.join(", and to ")),
    };
    let lacks_model = models.is_none() && setup.config.calls_model(provider);
    said + if lacks_model { " Its calls of a model fail, since none is lent or configured there." } else { "" }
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
