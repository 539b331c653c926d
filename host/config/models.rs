//! `models.providers`, and which models an agent uses.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Map, Value};

use super::section::{Deferred, POSITIVE, Section};
use crate::base::{Error, Result};

#[derive(Debug, Clone, Default)]
pub struct ModelsConfig {
    /// The conversation's model, then its fallbacks.
    pub conversation: Vec<String>,
    /// Lowers the conversation's window.
    pub context_tokens: Option<usize>,
    /// From an alias in lower case to `provider/model-id`.
    pub aliases: BTreeMap<String, String>,
    pub services: BTreeMap<String, ServiceConfig>,
}

/// An entry of `models.providers`. It is a "service" here, to keep "provider" for plugins.
#[derive(Debug, Clone, Default)]
pub struct ServiceConfig {
    pub key: Option<Result<SecretString>>,
    pub auth: Option<String>,
    pub auth_header: bool,
    pub stall_timeout: Option<Duration>,
    pub defaults: ModelConfig,
    pub models: BTreeMap<String, ModelConfig>,
}

/// What can be said of one model, or of all those of a service.
#[derive(Debug, Clone, Default)]
pub struct ModelConfig {
    pub api: Option<String>,
    pub base_url: Option<Deferred>,
    pub window: Option<usize>,
    pub max_tokens: Option<usize>,
    pub max_tokens_field: Option<String>,
    pub headers: Vec<(String, Result<SecretString>)>,
    pub params: Map<String, Value>,
}

impl ModelsConfig {
    pub fn read(root: &Section, agent: Option<&str>) -> Result<Self> {
        let mut config = Self::default();
        let agents = root.section("agents")?;
        config.apply_agent(&agents.section("defaults")?)?;
        if let Some(id) = agent {
            config.apply_agent(&find_agent(&agents, id)?)?;
        }
        let services = root.section("models")?.section("providers")?;
        for id in services.keys() {
            config.services.insert(id.to_lowercase(), ServiceConfig::read(services.section(id)?)?);
        }
        Ok(config)
    }

    fn apply_agent(&mut self, agent: &Section) -> Result<()> {
        if agent.raw("model").is_some_and(Value::is_object) {
            let model = agent.section("model")?;
            let primary = model.text("primary")?;
            let fallbacks = model.texts("fallbacks")?.unwrap_or_default();
            if let Some(primary) = primary.or_else(|| self.conversation.first().cloned()) {
                self.conversation = [vec![primary], fallbacks].concat();
            }
            model.finish(&["timeoutMs"]);
        } else if let Some(name) = agent.text("model")? {
            self.conversation = vec![name];
        }
        self.context_tokens = agent.integer("contextTokens", POSITIVE)?.or(self.context_tokens);
        let models = agent.section("models")?;
        for name in models.keys() {
            if let Some(alias) = models.section(name)?.text("alias")? {
                self.aliases.insert(alias.to_lowercase(), name.into());
            }
        }
        Ok(())
    }
}

/// OpenClaw keeps agents in a `list`, or in its newer versions in `entries` by id.
fn find_agent<'a>(agents: &Section<'a>, wanted: &str) -> Result<Section<'a>> {
    let entries = agents.section("entries")?;
    let listed = agents.sections("list")?.into_iter().map(|agent| Ok((agent.text("id")?.unwrap_or_default(), agent)));
    let keyed = entries.keys().map(|id| Ok((id.to_owned(), entries.section(id)?)));
    let mut all: BTreeMap<_, _> = listed.chain(keyed).collect::<Result<_>>()?;
    match all.remove(wanted) {
        Some(agent) => Ok(agent),
        // OpenClaw's default agent exists without being listed.
        None if wanted == "main" => agents.section("defaults"),
        None => {
            let ids: Vec<_> = all.keys().map(String::as_str).collect();
            let known = if ids.is_empty() { "none".into() } else { ids.join(", ") };
            Err(Error::config(format!("the config has no agent \"{wanted}\". Its agents: {known}")))
        }
    }
}

impl ServiceConfig {
    fn read(section: Section) -> Result<Self> {
        let mut models = BTreeMap::new();
        for model in section.sections("models")? {
            let id = model.text("id")?.ok_or_else(|| model.invalid("id", "the model's id"))?;
            models.insert(id, ModelConfig::read(&model)?);
            model.finish(&["name", "reasoning", "input", "cost", "agentRuntime", "thinkingLevelMap", "mediaInput"]);
        }
        let config = Self {
            key: secret(&section, "apiKey")?,
            auth: section.text("auth")?,
            auth_header: section.flag("authHeader")?.unwrap_or(false),
            stall_timeout: section.seconds("timeoutSeconds")?,
            defaults: ModelConfig::read(&section)?,
            models,
        };
        section.finish(&["request", "localService", "agentRuntime", "injectNumCtxForOpenAICompat", "region"]);
        Ok(config)
    }
}

impl ModelConfig {
    fn read(section: &Section) -> Result<Self> {
        let headers = section.section("headers")?;
        let header = |name| Ok(secret(&headers, name)?.map(|value| (String::from(name), value)));
        let params = section.raw("params").and_then(Value::as_object).cloned().unwrap_or_default();
        let num_ctx = section.section("params")?.integer("num_ctx", POSITIVE)?;
        let context_window = section.integer("contextWindow", POSITIVE)?;
        Ok(Self {
            api: section.text("api")?,
            base_url: section.deferred("baseUrl")?,
            window: section.integer("contextTokens", POSITIVE)?.or(num_ctx).or(context_window),
            max_tokens: section.integer("maxTokens", POSITIVE)?,
            max_tokens_field: section.section("compat")?.text("maxTokensField")?,
            headers: headers.keys().filter_map(|name| header(name).transpose()).collect::<Result<_>>()?,
            params,
        })
    }

    pub fn over(&self, base: &Self) -> Self {
        Self {
            api: self.api.clone().or_else(|| base.api.clone()),
            base_url: self.base_url.clone().or_else(|| base.base_url.clone()),
            window: self.window.or(base.window),
            max_tokens: self.max_tokens.or(base.max_tokens),
            max_tokens_field: self.max_tokens_field.clone().or_else(|| base.max_tokens_field.clone()),
            headers: [base.headers.as_slice(), &self.headers].concat(),
            params: base.params.clone().into_iter().chain(self.params.clone()).collect(),
        }
    }
}

/// Text, or one of OpenClaw's secret references.
fn secret<'a>(section: &Section<'a>, key: &'a str) -> Result<Option<Result<SecretString>>> {
    let text = match section.raw(key) {
        Some(Value::Object(reference)) => Some(match (reference.get("source"), reference.get("id")) {
            (Some(source), Some(Value::String(name))) if source == "env" => {
                section.expand(key, &format!("${{{name}}}"))
            }
            _ => {
                Err(section.invalid(key, r#"text or { source: "env", id: "NAME" }: recap reads no other secret store"#))
            }
        }),
        _ => section.deferred(key)?,
    };
    Ok(text.map(|text| text.map(|text| text.trim().into())))
}
