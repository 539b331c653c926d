//! `models.providers`. An entry is a "service" here, to keep "provider" for plugins.

use std::collections::BTreeMap;
use std::time::Duration;

use recap_core::Result;
use secrecy::SecretString;
use serde_json::{Map, Value, json};

use super::section::{Deferred, POSITIVE, Section};

/// Each switch of `compat`, and the field that a request goes without when it is false.
const OPTIONAL_FIELDS: [(&str, &str); 3] = [
    ("supportsUsageInStreaming", "stream_options"),
    ("supportsStore", "store"),
    ("supportsTemperature", "temperature"),
];

pub type Secret = Result<SecretString>;

#[derive(Debug, Clone, Default)]
pub struct ServiceConfig {
    pub key: Option<Secret>,
    pub auth: Option<String>,
    pub auth_header: bool,
    pub stall_timeout: Option<Duration>,
    /// `request.headers`, which go over all others.
    pub headers: Vec<(String, Secret)>,
    pub request_auth: Option<RequestAuth>,
    pub proxy: Option<Secret>,
    /// Whether an Ollama behind its OpenAI endpoint is told the window.
    pub withholds_num_ctx: bool,
    /// The settings that recap does not act on, and that do not decide where a request goes.
    pub ignored: Vec<String>,
    pub defaults: ModelConfig,
    pub models: BTreeMap<String, ModelConfig>,
}

/// A header that takes the place of the usual key.
#[derive(Debug, Clone)]
pub struct RequestAuth {
    pub header: String,
    pub prefix: String,
    pub value: Secret,
}

/// What can be said of one model, or of all those of a service.
#[derive(Debug, Clone, Default)]
pub struct ModelConfig {
    pub api: Option<String>,
    pub base_url: Option<Deferred>,
    pub context_window: Option<usize>,
    pub context_tokens: Option<usize>,
    pub max_tokens: Option<usize>,
    pub max_tokens_field: Option<String>,
    pub runtime: Option<String>,
    pub headers: Vec<(String, Secret)>,
    pub params: Map<String, Value>,
    /// The fields of a request that its server does not take.
    pub refused_fields: Vec<&'static str>,
}

impl ServiceConfig {
    pub fn read(section: Section) -> Result<Self> {
        let mut models = BTreeMap::new();
        for model in section.sections("models")? {
            let id = model.text("id")?.ok_or_else(|| model.invalid("id", "the model's id"))?;
            models.insert(id, ModelConfig::read(&model)?);
            model.finish(&["name", "reasoning", "input", "cost", "thinkingLevelMap", "mediaInput", "metadataSource"]);
        }
        let request = section.section("request")?;
        let proxy = request.section("proxy")?;
        for secured in [&request, &proxy] {
            if secured.section("tls")?.keys().next().is_some() {
                return Err(
                    secured.invalid("tls", "left out: recap trusts only the system's certificates, and sends none")
                );
            }
        }
        let has_own_proxy = proxy.choice("mode", &[("env-proxy", false), ("explicit-proxy", true)])?.unwrap_or(false);
        let auth = request.section("auth")?;
        let modes = ["provider-default", "authorization-bearer", "header"].map(|mode| (mode, mode));
        let request_auth = match auth.choice("mode", &modes)? {
            Some("authorization-bearer") => Some(RequestAuth {
                header: "authorization".into(),
                prefix: "Bearer ".into(),
                value: required(&auth, "token")?,
            }),
            Some("header") => Some(RequestAuth {
                header: auth.text("headerName")?.ok_or_else(|| auth.invalid("headerName", "set"))?,
                prefix: auth.deferred("prefix")?.transpose()?.unwrap_or_default(),
                value: required(&auth, "value")?,
            }),
            _ => None,
        };
        let ignored = [
            ("localService", section.raw("localService").is_some()),
            ("request.allowPrivateNetwork", request.flag("allowPrivateNetwork")? == Some(false)),
        ];
        let config = Self {
            key: secret(&section, "apiKey")?,
            auth: section.text("auth")?,
            auth_header: section.flag("authHeader")?.unwrap_or(false),
            stall_timeout: section.seconds("timeoutSeconds")?,
            headers: headers(&request)?,
            request_auth,
            proxy: has_own_proxy.then(|| required(&proxy, "url")).transpose()?,
            withholds_num_ctx: section.flag("injectNumCtxForOpenAICompat")? == Some(false),
            ignored: ignored.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key.into()).collect(),
            defaults: ModelConfig::read(&section)?,
            models,
        };
        request.finish(&[]);
        section.finish(&["region"]);
        Ok(config)
    }
}

impl ModelConfig {
    fn read(section: &Section) -> Result<Self> {
        let compat = section.section("compat")?;
        let mut routing = Self::default();
        routing.params.extend(compat.json("openRouterRouting")?.map(|rules| ("provider".into(), rules)));
        let at_vercel = compat.json("vercelGatewayRouting")?;
        routing.params.extend(at_vercel.map(|rules| ("providerOptions".into(), json!({ "gateway": rules }))));
        let mut refused_fields = Vec::new();
        for (switch, field) in OPTIONAL_FIELDS {
            refused_fields.extend((compat.flag(switch)? == Some(false)).then_some(field));
        }
        Ok(Self {
            refused_fields,
            api: section.text("api")?,
            base_url: section.deferred("baseUrl")?,
            context_window: section.integer("contextWindow", POSITIVE)?,
            context_tokens: section.integer("contextTokens", POSITIVE)?,
            max_tokens: section.integer("maxTokens", POSITIVE)?,
            max_tokens_field: compat.text("maxTokensField")?,
            headers: headers(section)?,
            ..Self::of_agent(section)?.over(&routing)
        })
    }

    /// What an agent's settings may say of a model.
    pub fn of_agent(section: &Section) -> Result<Self> {
        section.section("params")?.integer("num_ctx", POSITIVE)?;
        let params = section.json("params")?.and_then(|params| params.as_object().cloned()).unwrap_or_default();
        Ok(Self { runtime: section.section("agentRuntime")?.text("id")?, params, ..Self::default() })
    }

    pub fn over(&self, base: &Self) -> Self {
        let mut params = base.params.clone();
        for (name, value) in self.params.clone() {
            match (params.get_mut(&name), value) {
                // OpenRouter's rules for routing add up, so that a later layer lifts no ban by silence.
                (Some(Value::Object(rules)), Value::Object(more)) if name == "provider" => rules.extend(more),
                (_, value) => _ = params.insert(name, value),
            }
        }
        Self {
            api: self.api.clone().or_else(|| base.api.clone()),
            base_url: self.base_url.clone().or_else(|| base.base_url.clone()),
            context_window: self.context_window.or(base.context_window),
            context_tokens: self.context_tokens.or(base.context_tokens.filter(|_| self.context_window.is_none())),
            max_tokens: self.max_tokens.or(base.max_tokens),
            max_tokens_field: self.max_tokens_field.clone().or_else(|| base.max_tokens_field.clone()),
            runtime: self.runtime.clone().or_else(|| base.runtime.clone()),
            headers: [base.headers.as_slice(), &self.headers].concat(),
            refused_fields: [base.refused_fields.as_slice(), &self.refused_fields].concat(),
            params,
        }
    }

    pub fn num_ctx(&self) -> Option<usize> {
        let value = self.params.get("num_ctx")?;
        value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).map(|tokens| tokens as usize)
    }
}

pub(super) fn headers(section: &Section) -> Result<Vec<(String, Secret)>> {
    let headers = section.section("headers")?;
    let header = |name| Ok(secret(&headers, name)?.map(|value| (String::from(name), value)));
    headers.keys().filter_map(|name| header(name).transpose()).collect()
}

fn required(section: &Section, key: &str) -> Result<Secret> {
    secret(section, key)?.ok_or_else(|| section.invalid(key, "set"))
}

/// Text, `$NAME`, or one of OpenClaw's secret references.
fn secret(section: &Section, key: &str) -> Result<Option<Secret>> {
    let variable = |name: &str| section.expand(key, &format!("${{{name}}}"));
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let text = match section.raw(key) {
        Some(Value::Object(reference)) => Some(match (reference.get("source"), reference.get("id")) {
            (Some(source), Some(Value::String(name))) if source == "env" && is_name(name) => variable(name),
            _ => {
                Err(section.invalid(key, r#"text or { source: "env", id: "NAME" }: recap reads no other secret store"#))
            }
        }),
        Some(Value::String(text)) if text.trim().strip_prefix('$').is_some_and(is_name) => {
            Some(variable(&text.trim()[1..]))
        }
        _ => section.deferred(key)?,
    };
    Ok(text.map(|text| text.map(|text| text.trim().into())))
}
