//! The checks of `recap doctor`.

mod agents;
mod codex;
mod destinations;
mod hooks;
mod openclaw;
mod planner;
mod server;

use itertools::Itertools;
use recap_core::text::{count, thousands};
use serde::Serialize;

use crate::config::{Agent, BUILTIN, Config, ConfigSource, EXTRACTIVE, Scope};
use crate::engine::llm::Model;
use crate::engine::pipeline::{Recap, Setup};
use crate::storage::archive::Archive;
pub use agents::{installed_bridge, scope as scope_of, server_of};
pub use codex::ask_about as ask_about_proxy;
use server::Route;
pub use server::answers as server_answers;

pub struct Options {
    /// The agent to check. By default, each agent that is set up on this machine is checked.
    pub agent: Option<Agent>,
    /// Where the server is expected, instead of where the bridge calls it.
    pub url: Option<reqwest::Url>,
    /// Whether a check may cost money.
    pub paid: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Ok,
    Note,
    Warning,
    Error,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
}

fn finding(check: &'static str, level: Level, message: impl ToString) -> Finding {
    Finding { check, level, message: message.to_string() }
}

pub async fn check(source: &ConfigSource, options: &Options) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (mut present, mut provider) = (Vec::new(), None);
    if let Some(config) = check_config(source, &mut findings) {
        let recap = Recap::with_config(config);
        let config = &recap.setup().config;
        present = options.agent.map_or_else(|| agents::present(config), |wanted| vec![wanted]);
        let scopes = scopes_in_use(config, &present);
        check_plugins(&recap, &mut findings).await;
        check_models(&recap, &scopes, &mut findings).await;
        findings.extend(config.archive.is_enabled_for_any.then(|| check_archive(config)));
        provider.clone_from(&recap.setup_for(&Scope::Api).config.compaction.provider);
        for (name, proxy) in config.proxies.by_name.iter().filter_map(|(name, it)| Some((name, it.as_ref().ok()?))) {
            let risk = "An agent behind it cannot reach its model while `recap serve` is down";
            findings.push(finding("proxy", Level::Note, format!("{name} forwards to {}. {risk}", proxy.url)));
        }
        for &agent in &present {
            let scope = agents::scope(agent);
            let setup = recap.setup_for(&scope);
            let route = agents::check(agent, &setup.config, &mut findings).await;
            findings.push(destinations::of_bridge(agent, &setup, &route).await);
            let provider = route.provider.as_deref().unwrap_or(EXTRACTIVE);
            let needs_agent = setup.config.calls_model(provider) && destinations::is_lent(agent, &setup, provider);
            server::check(Route { needs_agent, ..route }, Some(agent), options, &mut findings).await;
        }
        for scope in &scopes[present.len()..] {
            findings.push(destinations::of_other(scope, &recap.setup_for(scope)).await);
        }
        let mut of_planners = Vec::new();
        for scope in &scopes {
            of_planners.extend(planner::check(&recap, scope).await);
        }
        findings.extend(of_planners.into_iter().unique());
        let none = "none has a bridge on this machine. `recap setup` connects those that it finds";
        findings.extend(present.is_empty().then(|| finding("agent", Level::Note, none)));
    }
    if present.is_empty() {
        server::check(Route { provider, ..Route::default() }, None, options, &mut findings).await;
    }
    findings
}

/// Lists the scopes, those of the `present` agents first. The others have no bridge, but may still send recap text.
fn scopes_in_use(config: &Config, present: &[Agent]) -> Vec<Scope> {
    let of_api = config.scoped(&Scope::Api);
    let is_worth_naming = |scope: &Scope| match scope {
        Scope::Agent(agent) => {
            let own = config.scoped(scope);
            let differs = own.compaction.provider != of_api.compaction.provider
                || own.summary_models() != of_api.summary_models();
            differs && !present.contains(agent)
        }
        Scope::Proxy(name) => config.proxies.get(name).is_ok_and(|proxy| proxy.folds),
        Scope::CodexAtProxy(_) | Scope::Api => true,
    };
    present.iter().map(|&agent| agents::scope(agent)).chain(config.scopes().filter(is_worth_naming)).collect()
}

fn check_config(source: &ConfigSource, findings: &mut Vec<Finding>) -> Option<Config> {
    let mut files = Vec::new();
    let loaded = Config::load(source, &mut files);
    let mut config = loaded.map_err(|error| findings.push(finding("config", Level::Error, error))).ok()?;
    let read = files.iter().filter(|file| file.exists()).map(|file| file.to_string_lossy()).sorted().dedup().join(", ");
    let read = if read.is_empty() { "no file, so the defaults apply" } else { &read };
    findings.push(finding("config", Level::Ok, format!("read {read}")));
    findings.extend(
        config
            .warnings
            .drain(..)
            .map(|warning| finding("config", Level::Warning, warning.trim_start_matches("config: "))),
    );
    let live_only = config.scoped(&Scope::OPENCLAW).live_only_keys();
    if !live_only.is_empty() {
        let scope =
            "recap applies these only in its own live conversations, not in `recap compact` or through a bridge";
        findings.push(finding("config", Level::Note, format!("{scope}: {}", live_only.join(", "))));
    }
    Some(config)
}

fn check_archive(config: &Config) -> Finding {
    match Archive::new(&config.archive).and_then(|archive| Ok((archive.list()?.len(), archive.database))) {
        Ok((kept, place)) => finding("archive", Level::Ok, format!("{place} has {}", count(kept, "conversation"))),
        Err(error) => finding("archive", Level::Warning, error),
    }
}

async fn check_plugins(recap: &Recap, findings: &mut Vec<Finding>) {
    let config = recap.setup().config.clone();
    let plugins = recap.registry().list(&config).await;
    let usable = plugins.iter().filter(|plugin| plugin.error.is_none()).map(|plugin| &plugin.id).join(", ");
    findings.push(finding("plugins", Level::Ok, usable));
    let broken = plugins.iter().filter_map(|plugin| Some(format!("{}: {}", plugin.id, plugin.error.as_ref()?)));
    let unknown = config.plugins.by_id.keys().filter(|id| plugins.iter().all(|plugin| plugin.id != **id));
    let unknown = unknown.map(|id| format!("recap.plugins.{id} matches no plugin. Install it, or remove the entry"));
    let without_hooks =
        config.plugins.hooks.iter().filter(|id| !plugins.iter().any(|plugin| plugin.id == **id && plugin.hooks));
    let without_hooks = without_hooks
        .map(|id| format!("{id} is in recap.hooks but is no plugin with hooks. Install it, or remove it there"));
    findings
        .extend(broken.chain(unknown).chain(without_hooks).map(|problem| finding("plugins", Level::Warning, problem)));
}

/// Agents that share a model share its findings.
async fn check_models(recap: &Recap, scopes: &[Scope], findings: &mut Vec<Finding>) {
    let mut all = Vec::new();
    for scope in scopes {
        check_models_of(&recap.setup_for(scope), &mut all).await;
    }
    if all.is_empty() {
        let problem = "there is no model to fall back on, so `recap compact` fails if the provider does";
        all.push(finding("model", Level::Note, format!("{problem}. Set agents.defaults.compaction.model")));
    }
    findings.extend(all.into_iter().unique());
}

async fn check_models_of(setup: &Setup, findings: &mut Vec<Finding>) {
    let names = setup.config.summary_models();
    for (position, name) in names.iter().enumerate() {
        let model = setup.models.get(name).await;
        let (name, window) = (&model.name, model.window);
        findings.extend(model.warning().map(|warning| finding("model", Level::Warning, warning)));
        findings.push(match model.unusable_because() {
            Some(error) => {
                // Through a bridge, the agent's own summarizer is the fallback.
                let provider = setup.config.compaction.provider.as_deref().filter(|id| *id != BUILTIN);
                let is_needed = position == 0 && (provider.is_none() || setup.config.compaction.model.is_some());
                finding("model", if is_needed { Level::Error } else { Level::Warning }, format!("{name}: {error}"))
            }
            None if !model.was_reachable => finding(
                "model",
                Level::Warning,
                format!("{name}: its server did not answer. Start it, or check its baseUrl"),
            ),
            None => finding(
                "model",
                Level::Ok,
                format!("{name} has a window of {} tokens (source: {})", thousands(window.tokens), window.source),
            ),
        });
    }
}
