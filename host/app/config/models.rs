//! Which models an agent uses, and what their names mean.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use recap_core::text::pattern;
use recap_core::{Error, Result};
use regex::Regex;
use serde_json::Value;

use super::ConfigSource;
use super::section::{POSITIVE, Section};
use super::services::{ModelConfig, ServiceConfig};

/// OpenClaw's own. Each holds if its model is listed in `agents.defaults.models` with no alias.
const ALIASES: [(&str, &str); 8] = [
    ("opus", "anthropic/claude-opus-5"),
    ("sonnet", "anthropic/claude-sonnet-5"),
    ("gpt", "openai/gpt-5.4"),
    ("gpt-mini", "openai/gpt-5.4-mini"),
    ("gpt-nano", "openai/gpt-5.4-nano"),
    ("gemini", "google/gemini-3.1-pro-preview"),
    ("gemini-flash", "google/gemini-3-flash-preview"),
    ("gemini-flash-lite", "google/gemini-3.1-flash-lite"),
];
/// Their own models have the service's name in their ids.
const SELF_NAMING: [&str; 2] = ["openrouter", "nvidia"];
const OWN_RUNTIMES: [&str; 3] = ["openclaw", "pi", "auto"];

#[derive(Debug, Clone, Default)]
pub struct ModelsConfig {
    /// The conversation's model, then its fallbacks.
    pub conversation: Vec<String>,
    /// Lowers the conversation's window.
    pub context_tokens: Option<usize>,
    /// From an alias in lower case to `provider/model-id`.
    aliases: BTreeMap<String, String>,
    /// A bad entry fails its own models alone.
    services: BTreeMap<String, Result<ServiceConfig>>,
    /// What agents say of models, weakest first. Each is for one model, for `provider/*`, or for all.
    layers: Vec<(Option<String>, Result<ModelConfig>)>,
}

/// A name, taken apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelName {
    /// In lower case, and empty if the name has none.
    pub service: String,
    pub id: String,
    /// The stored login that it asks for.
    pub login: Option<String>,
}

impl ModelName {
    fn parse(name: &str) -> Self {
        let (name, login) = without_login(name);
        let (service, id) = name.split_once('/').unwrap_or(("", name));
        let service = service.trim().to_lowercase();
        let is_own = SELF_NAMING.contains(&service.as_str()) && !id.contains('/');
        Self { id: if is_own { format!("{service}/{id}") } else { id.into() }, service, login: login.map(String::from) }
    }

    pub fn is(&self, other: &Self) -> bool {
        (&self.service, &self.id) == (&other.service, &other.id)
    }

    /// Its id as people write it.
    fn short_id(&self) -> &str {
        let own = self.id.strip_prefix(&self.service).and_then(|id| id.strip_prefix('/'));
        own.filter(|id| SELF_NAMING.contains(&self.service.as_str()) && !id.contains('/')).unwrap_or(&self.id)
    }
}

impl std::fmt::Display for ModelName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let slash = if self.service.is_empty() { "" } else { "/" };
        write!(formatter, "{}{slash}{}", self.service, self.short_id())
    }
}

/// A date or a quantization after `@` is part of the id.
fn without_login(name: &str) -> (&str, Option<&str>) {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)^((?:.*/)?[^/@]+(?:@(?:[0-9]{8}|i?q[0-9]+(?:_[a-z0-9]+)*|[0-9]+bit))?)(?:@([^/]+))?$")
    });
    let Some(found) = LOGIN.captures(name) else { return (name, None) };
    (found.get(1).map_or(name, |it| it.as_str()), found.get(2).map(|it| it.as_str()))
}

impl ModelsConfig {
    pub fn read(root: &Section, source: &ConfigSource) -> Result<Self> {
        let mut config = Self::default();
        let agents = root.section("agents")?;
        let defaults = agents.section("defaults")?.strict();
        config.layers.push((None, ModelConfig::of_agent(&defaults)));
        config.apply_agent(&agents.section("defaults")?)?;
        let listed = defaults.section("models")?;
        for (alias, model) in ALIASES {
            if listed.raw(model).is_some_and(|entry| entry.get("alias").is_none()) {
                config.aliases.entry(alias.into()).or_insert(model.into());
            }
        }
        if let Some(agent) = find_agent(&agents, source.agent.as_deref())? {
            config.apply_agent(&agent)?;
            config.layers.push((None, ModelConfig::of_agent(&agent.strict())));
        }
        if let Some(model) = &source.model {
            config.conversation = vec![model.clone()];
        }
        let services = root.section("models")?.section("providers")?;
        for id in services.keys() {
            let service = services.section(id).and_then(|section| ServiceConfig::read(section.strict()));
            if let Err(problem) = &service {
                services.report(problem, &format!("the models of {id} cannot be used"));
            }
            config.services.insert(id.to_lowercase(), service);
        }
        if let Some(runtime) = config.foreign_runtime() {
            let consequence =
                "which compacts by itself and never asks recap. Set the model's agentRuntime.id to \"openclaw\"";
            agents.warn("defaults.model", &format!("runs on {runtime}, {consequence}"));
        }
        Ok(config)
    }

    fn apply_agent(&mut self, agent: &Section) -> Result<()> {
        if agent.raw("model").is_some_and(Value::is_object) {
            let model = agent.section("model")?;
            let primary = model.name("primary")?;
            let fallbacks = model.texts("fallbacks")?.unwrap_or_default();
            if let Some(primary) = primary.or_else(|| self.conversation.first().cloned()) {
                self.conversation = [vec![primary], fallbacks].concat();
            }
            model.finish(&["timeoutMs"]);
        } else if let Some(name) = agent.name("model")? {
            self.conversation = vec![name];
        }
        self.context_tokens = agent.integer("contextTokens", POSITIVE)?.or(self.context_tokens);
        let models = agent.section("models")?;
        let mut names: Vec<_> = models.keys().collect();
        names.sort_by_key(|name| !name.ends_with("/*"));
        for name in names {
            let model = models.section(name)?;
            if let Some(alias) = model.text("alias")? {
                self.aliases.insert(alias.to_lowercase(), name.into());
            }
            self.layers.push((Some(name.into()), ModelConfig::of_agent(&model.strict())));
        }
        Ok(())
    }

    /// Expands an alias, and puts a bare id on the conversation's service.
    pub fn name(&self, written: &str) -> ModelName {
        let parse = |written: &str| {
            let (name, login) = without_login(written);
            let name = ModelName::parse(self.aliases.get(&name.to_lowercase()).map_or(name, String::as_str));
            ModelName { login: login.map(String::from).or(name.login), ..name }
        };
        let name = parse(written);
        match self.conversation.first().map(|first| parse(first).service) {
            Some(service) if name.service.is_empty() && !service.is_empty() => {
                ModelName { login: name.login, ..ModelName::parse(&format!("{service}/{}", name.id)) }
            }
            _ => name,
        }
    }

    /// The model's service, and all that the config says of the model.
    pub fn settings(&self, name: &ModelName) -> Result<(ServiceConfig, ModelConfig)> {
        let service = self.services.get(&name.service).cloned().transpose()?.unwrap_or_default();
        let listed = service.models.get(&name.id).or(service.models.get(name.short_id()));
        let mut settings = listed.map_or_else(|| service.defaults.clone(), |it| it.over(&service.defaults));
        let is_for = |key: &String| key.strip_suffix("/*") == Some(&name.service) || ModelName::parse(key).is(name);
        for (_, layer) in self.layers.iter().filter(|(key, _)| key.as_ref().is_none_or(is_for)) {
            settings = layer.clone()?.over(&settings);
        }
        Ok((service, settings))
    }

    /// What the config says of the model `id`, at each of its services.
    pub fn settings_everywhere(&self, id: &str) -> impl Iterator<Item = ModelConfig> {
        let name = move |service: &String| ModelName { service: service.clone(), id: id.into(), login: None };
        self.services.keys().filter_map(move |service| Some(self.settings(&name(service)).ok()?.1))
    }

    /// The program that runs the conversation, if that is not OpenClaw itself.
    pub fn foreign_runtime(&self) -> Option<String> {
        let name = self.name(self.conversation.first()?);
        let runtime = name.service.ends_with("-cli").then(|| name.service.clone());
        runtime.or_else(|| self.settings(&name).ok()?.1.runtime).filter(|runtime| !OWN_RUNTIMES.contains(&&**runtime))
    }

    /// Whether OpenClaw is free to hand the conversation to Codex.
    pub fn may_run_on_codex(&self) -> bool {
        let name = self.conversation.first().map(|name| self.name(name)).filter(|name| name.service == "openai");
        name.and_then(|name| self.settings(&name).ok()).is_some_and(|(_, model)| {
            let is_official = model.base_url.is_none_or(|url| url.is_ok_and(|url| url.contains("//api.openai.com")));
            is_official && model.runtime.is_none_or(|runtime| runtime == "auto")
        })
    }
}

/// The agent that is `wanted`, or else the default one. OpenClaw keeps them in a `list`, or in `entries` by id.
fn find_agent<'a>(agents: &Section<'a>, wanted: Option<&str>) -> Result<Option<Section<'a>>> {
    let entries = agents.section("entries")?;
    let listed = agents.sections("list")?.into_iter().map(|agent| Ok((agent.text("id")?.unwrap_or_default(), agent)));
    let keyed = entries.keys().map(|id| Ok((id.to_owned(), entries.section(id)?)));
    let mut all: Vec<_> = listed.chain(keyed).collect::<Result<_>>()?;
    let position = match wanted {
        Some(wanted) => all.iter().position(|(id, _)| id.eq_ignore_ascii_case(wanted)),
        None if all.len() == 1 => Some(0),
        None => all.iter().position(|(_, agent)| agent.raw("default") == Some(&Value::Bool(true))),
    };
    match (position, wanted) {
        (Some(position), _) => Ok(Some(all.swap_remove(position).1)),
        // OpenClaw's default agent exists without being listed.
        (None, None | Some("main")) => Ok(None),
        (None, Some(wanted)) => {
            let ids: Vec<_> = all.iter().map(|(id, _)| id.as_str()).collect();
            let known = if ids.is_empty() { "none".into() } else { ids.join(", ") };
            Err(Error::config(format!(
                "the config has no agent \"{wanted}\". Its agents: {known}. --agent takes an id from agents.list"
            )))
        }
    }
}
