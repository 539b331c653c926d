//! How a model is reached: its address, dialect, key and headers.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::{Dialect, LlmError, catalog};
use crate::config::{ModelConfig, ServiceConfig};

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

/// For remote and for local servers. The second ignores proxies.
#[derive(Default)]
pub(super) struct Clients([OnceLock<Result<Client, LlmError>>; 2]);

impl Clients {
    pub fn endpoint(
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
        self.0[usize::from(is_local)].get_or_init(build).clone()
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
            (crate::base::env(service.url_variable).unwrap_or_else(|| service.url.into()), service.url_variable.into())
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
    let key =
        configured.or_else(|| variables.iter().find_map(|name| crate::base::env(name)).map(|key| key.trim().into()));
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
