//! From a model's name to its address, key and window.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::{Dialect, LlmError, catalog, probe};
use crate::Unpoisoned;
use crate::config::{Config, ModelConfig, ServiceConfig};

/// What OpenClaw assumes, for a conversation whose model recap is not told.
const NO_MODEL_WINDOW: usize = 200_000;
const UNKNOWN_WINDOW: usize = 32_768;
const UNKNOWN_LOCAL_WINDOW: usize = 8192;
/// Ollama allocates what it is asked for: 2 GiB of cache for an 8B model at this size.
const MAX_UNCONFIGURED_OLLAMA_WINDOW: usize = 16_384;
const UNKNOWN_OUTPUT_LIMIT: usize = 4096;

#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct Window {
    pub tokens: usize,
    pub source: &'static str,
}

pub struct Model {
    /// `provider/model-id`.
    pub name: String,
    pub window: Window,
    pub max_output_tokens: usize,
    /// False if its server was asked about it and did not answer, so that the window may yet change.
    pub was_reachable: bool,
    /// A model that cannot be called still has a window.
    pub(super) endpoint: Result<Endpoint, LlmError>,
}

pub(super) struct Endpoint {
    pub http: Client,
    pub dialect: Dialect,
    /// Without a trailing slash.
    pub base_url: String,
    pub model_id: String,
    pub headers: HeaderMap,
    /// Whatever a server could echo that must not be shown.
    pub secrets: Vec<SecretString>,
    pub max_tokens_field: String,
    pub params: Map<String, Value>,
    pub stall_timeout: Duration,
    pub is_local: bool,
}

/// The models of one configuration. Nothing is checked or contacted until it is needed.
pub struct Models {
    config: Arc<Config>,
    resolved: Mutex<HashMap<String, Arc<Model>>>,
    /// For remote and for local servers. The second ignores proxies.
    clients: [OnceLock<Result<Client, LlmError>>; 2],
}

impl Model {
    pub fn unusable_because(&self) -> Option<&LlmError> {
        self.endpoint.as_ref().err()
    }

    /// The dialect by OpenClaw's name for it.
    pub fn api(&self) -> &'static str {
        match self.endpoint.as_ref().map(|endpoint| endpoint.dialect) {
            Ok(Dialect::Anthropic) => "anthropic-messages",
            Ok(Dialect::Ollama) => "ollama",
            _ => "openai-completions",
        }
    }

    /// A local server works on one request at a time, and a queued one would look stalled.
    pub fn default_concurrency(&self) -> usize {
        if self.endpoint.as_ref().is_ok_and(|endpoint| endpoint.is_local) { 1 } else { 4 }
    }
}

impl Models {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, resolved: Mutex::default(), clients: Default::default() }
    }

    /// The window of the model that the conversation runs on.
    pub async fn conversation_window(&self) -> Window {
        if let Some(tokens) = self.config.window {
            return Window { tokens, source: "--window" };
        }
        let window = match self.config.models.conversation.first() {
            Some(name) => self.get(name).await.window,
            None => Window { tokens: NO_MODEL_WINDOW, source: "default" },
        };
        match self.config.models.context_tokens {
            Some(tokens) if tokens < window.tokens => Window { tokens, source: "config" },
            _ => window,
        }
    }

    pub async fn get(&self, name: &str) -> Arc<Model> {
        if let Some(model) = self.resolved.unpoisoned().get(name) {
            return model.clone();
        }
        let model = Arc::new(self.resolve(&self.full_name(name)).await);
        if model.was_reachable {
            self.resolved.unpoisoned().insert(name.into(), model.clone());
        }
        model
    }

    /// Expands an alias, and puts a bare id on the conversation's service.
    fn full_name(&self, name: &str) -> String {
        let models = &self.config.models;
        let unalias = |name: &str| models.aliases.get(&name.to_lowercase()).cloned().unwrap_or_else(|| name.into());
        let name = unalias(name);
        let conversation = models.conversation.first().map(|name| unalias(name)).unwrap_or_default();
        match conversation.split_once('/') {
            Some((service, _)) if !name.contains('/') => format!("{service}/{name}"),
            _ => name,
        }
    }

    async fn resolve(&self, name: &str) -> Model {
        let (service_id, model_id) = name.split_once('/').unwrap_or(("", name));
        let service_id = service_id.to_lowercase();
        let service = self.config.models.services.get(&service_id).cloned().unwrap_or_default();
        let settings =
            service.models.get(model_id).map_or_else(|| service.defaults.clone(), |it| it.over(&service.defaults));
        let mut endpoint = self.endpoint(&service_id, model_id, &service, &settings);
        let known = catalog::limits(model_id);

        let is_conversation_model =
            self.config.models.conversation.first().is_some_and(|it| self.full_name(it) == name);
        let configured =
            self.config.window.filter(|_| is_conversation_model).map(|tokens| Window { tokens, source: "--window" });
        let configured = configured.or(settings.window.map(|tokens| Window { tokens, source: "config" }));
        let is_hosted = service_id != "ollama" && catalog::service(&service_id).is_some();
        let mut was_reachable = true;
        let mut served = None;
        if let Ok(endpoint) = &mut endpoint
            && !(is_hosted && known.is_some())
        {
            let found = probe::inspect(endpoint, configured.is_none()).await;
            was_reachable = found.is_ok();
            served = found.unwrap_or_default().map(|served| match served {
                probe::Served::Trained(tokens) if tokens > MAX_UNCONFIGURED_OLLAMA_WINDOW => {
                    Window { tokens: MAX_UNCONFIGURED_OLLAMA_WINDOW, source: "local cap" }
                }
                probe::Served::Trained(tokens) | probe::Served::InUse(tokens) => Window { tokens, source: "server" },
            });
        }
        let is_ollama = endpoint.as_ref().is_ok_and(|endpoint| endpoint.dialect == Dialect::Ollama);
        let listed = known.filter(|_| !is_ollama).map(|(tokens, _)| Window { tokens, source: "known model" });
        let default =
            Window { tokens: if is_ollama { UNKNOWN_LOCAL_WINDOW } else { UNKNOWN_WINDOW }, source: "default" };
        Model {
            was_reachable,
            name: name.into(),
            window: configured.or(served).or(listed).unwrap_or(default),
            max_output_tokens: settings.max_tokens.or(known.map(|(_, output)| output)).unwrap_or(UNKNOWN_OUTPUT_LIMIT),
            endpoint,
        }
    }

    fn endpoint(
        &self,
        id: &str,
        model_id: &str,
        service: &ServiceConfig,
        settings: &ModelConfig,
    ) -> Result<Endpoint, LlmError> {
        if id.is_empty() || model_id.is_empty() {
            return Err(LlmError::permanent(
                "it is no alias and not of the form provider/model-id, such as openai/gpt-5-mini",
            ));
        }
        let built_in = catalog::service(id);
        let dialect = dialect(id, settings.api.as_deref().or(built_in.map(|it| it.api)))?;
        let url = base_url(id, settings, built_in)?;
        let is_local = is_loopback(&url);
        let key = key(id, service, built_in, &url)?;

        let mut headers = HeaderMap::new();
        if dialect == Dialect::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let as_bearer =
            dialect != Dialect::Anthropic || service.auth_header || service.auth.as_deref() == Some("token");
        let mut sent = Vec::new();
        sent.extend(key.as_ref().map(|key| match as_bearer {
            true => (AUTHORIZATION.as_str(), format!("Bearer {}", key.expose_secret()).into()),
            false => ("x-api-key", key.clone()),
        }));
        for (name, value) in &settings.headers {
            sent.push((name, value.clone()?));
        }
        let mut secrets = Vec::from_iter(key);
        for (name, secret) in sent {
            let invalid = || {
                LlmError::permanent(format!(
                    "the {name} header for {id} has a character that HTTP forbids. Check its key and headers"
                ))
            };
            let mut value = HeaderValue::from_str(secret.expose_secret()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
            secrets.extend(secret.expose_secret().rsplit(' ').next().map(SecretString::from));
        }
        secrets.extend(url.password().map(SecretString::from));

        // OpenAI refuses `max_tokens` for its reasoning models; not every other server knows the newer name.
        let usual_field = if id == "openai" { "max_completion_tokens" } else { "max_tokens" };
        Ok(Endpoint {
            http: self.client(is_local)?,
            dialect,
            base_url: url.as_str().trim_end_matches('/').into(),
            model_id: model_id.into(),
            headers,
            secrets,
            max_tokens_field: settings.max_tokens_field.clone().unwrap_or_else(|| usual_field.into()),
            params: settings.params.clone(),
            // A laptop is silent for minutes while it reads a long prompt.
            stall_timeout: service.stall_timeout.unwrap_or(Duration::from_secs(if is_local { 300 } else { 120 })),
            is_local,
        })
    }

    fn client(&self, is_local: bool) -> Result<Client, LlmError> {
        let build = || {
            // A redirect would carry `x-api-key` to another host.
            let builder =
                Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(15));
            let builder = builder.user_agent(concat!("recap/", env!("CARGO_PKG_VERSION")));
            let builder = if is_local { builder.no_proxy() } else { builder };
            builder
                .build()
                .map_err(|cause| LlmError::permanent(format!("cannot set up HTTP: {:#}", anyhow::Error::from(cause))))
        };
        self.clients[usize::from(is_local)].get_or_init(build).clone()
    }
}

fn dialect(id: &str, api: Option<&str>) -> Result<Dialect, LlmError> {
    match api {
        None | Some("openai-completions") => Ok(Dialect::OpenAi),
        Some("anthropic-messages") => Ok(Dialect::Anthropic),
        Some("ollama") => Ok(Dialect::Ollama),
        Some(api) => Err(LlmError::permanent(format!(
            "recap does not speak the api \"{api}\". Set models.providers.{id}.api to openai-completions, \
             anthropic-messages or ollama, or choose another compaction.model"
        ))),
    }
}

fn base_url(id: &str, settings: &ModelConfig, built_in: Option<&catalog::Service>) -> Result<Url, LlmError> {
    let (address, origin) = match (settings.base_url.clone().transpose()?, built_in) {
        (Some(address), _) => (address, format!("models.providers.{id}.baseUrl")),
        (None, Some(service)) => {
            (crate::env(service.url_variable).unwrap_or_else(|| service.url.into()), service.url_variable.into())
        }
        (None, None) => {
            let built_in = catalog::service_ids().collect::<Vec<_>>().join(", ");
            return Err(LlmError::permanent(format!(
                "recap has no address for \"{id}\". Set models.providers.{id}.baseUrl, or use one of {built_in}"
            )));
        }
    };
    // OLLAMA_HOST is usually a bare host, with or without a port.
    let is_bare_host = origin == "OLLAMA_HOST" && !address.contains("://");
    let url = Url::parse(&if is_bare_host { format!("http://{address}") } else { address });
    let mut url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        LlmError::permanent(format!("{origin} must be an address that starts with http:// or https://"))
    })?;
    if is_bare_host && url.port().is_none() {
        let _ = url.set_port(Some(11434));
    }
    Ok(url)
}

fn key(
    id: &str,
    service: &ServiceConfig,
    built_in: Option<&catalog::Service>,
    url: &Url,
) -> Result<Option<SecretString>, LlmError> {
    if let Some(method) = service.auth.as_deref().filter(|method| !matches!(*method, "api-key" | "token")) {
        return Err(LlmError::permanent(format!(
            "recap cannot log in with \"{method}\". Give models.providers.{id} an apiKey and auth: \"api-key\", or choose another compaction.model"
        )));
    }
    let usual = [format!("{}_API_KEY", id.to_uppercase().replace('-', "_"))];
    let variables = built_in.map_or_else(|| usual.iter().map(String::as_str).collect(), |it| it.key_variables.to_vec());
    let configured = service.key.clone().transpose()?.filter(|key| !key.expose_secret().is_empty());
    let key = configured.or_else(|| variables.iter().find_map(|name| crate::env(name)).map(|key| key.trim().into()));
    let needs_key = url.scheme() == "https" && built_in.is_some_and(|it| it.url == url.as_str().trim_end_matches('/'));
    if key.is_none() && needs_key {
        return Err(LlmError::permanent(format!(
            "there is no API key. Set {} or models.providers.{id}.apiKey (recap does not use OpenClaw's stored logins)",
            variables[0]
        )));
    }
    Ok(key)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}
