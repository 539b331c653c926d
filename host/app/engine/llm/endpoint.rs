//! How a model is reached: its address, API and parameters.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use recap_core::conversation::secrets::Redactor;
use recap_core::formats::model::{ErrorClass, LlmError};
use recap_core::formats::wire::{Api, Chat, MODEL_APIS};
use reqwest::header::HeaderMap;
use reqwest::{Client, Proxy, Url};
use secrecy::{ExposeSecret, SecretString};

use super::catalog;
use super::credentials::{self, Credentials, ModelSettings};
use super::params::Params;
use crate::os::is_loopback;

pub const USER_AGENT: &str = concat!("recap/", env!("CARGO_PKG_VERSION"));

/// The two names that Chat Completions has had for its limit.
const MAX_TOKENS_FIELDS: [&str; 2] = ["max_completion_tokens", "max_tokens"];
/// The fields that a request can do without. Mistral refuses the first, and ChatGPT's backend the second.
const OPTIONAL_FIELDS: [&str; 2] = ["stream_options", "max_output_tokens"];

pub(super) struct Endpoint {
    pub http: Client,
    pub api: Api,
    /// The base URL, without a trailing slash.
    pub base_url: String,
    /// The URL for requests, if it is not the API's usual route under `base_url`.
    pub route: Option<Url>,
    pub model_id: String,
    pub headers: HeaderMap,
    /// The values to redact if a server echoes them.
    pub secrets: Vec<SecretString>,
    /// The redactor of `secrets`. It is built on the first answer, since most endpoints are never called.
    pub redactor: OnceLock<recap_core::Result<Redactor>>,
    /// The variable or the config key that its key comes from.
    pub key_source: Option<String>,
    pub takes_old_field: AtomicBool,
    /// The optional fields that the server has refused.
    pub left_out: Mutex<Vec<&'static str>>,
    pub params: Params,
    /// The window that Ollama should allocate. If this is `None`, Ollama chooses.
    pub num_ctx: Option<usize>,
    pub stall_timeout: Duration,
    pub is_local: bool,
}

impl Endpoint {
    /// Creates an endpoint with no credentials and no settings.
    pub fn bare(http: Client, api: Api, url: &Url, model_id: &str) -> Self {
        let is_local = is_loopback(url);
        Self {
            http,
            api,
            base_url: url.as_str().trim_end_matches('/').to_owned(),
            route: None,
            model_id: model_id.into(),
            headers: HeaderMap::new(),
            secrets: Vec::new(),
            redactor: OnceLock::new(),
            key_source: None,
            takes_old_field: catalog::service_at(url).is_some_and(|it| it.max_tokens_field == "max_tokens").into(),
            left_out: Mutex::default(),
            params: Params::default(),
            num_ctx: None,
            // A laptop is silent for minutes while it reads a long prompt.
            stall_timeout: Duration::from_secs(if is_local { 300 } else { 120 }),
            is_local,
        }
    }

    pub fn max_tokens_field(&self) -> &'static str {
        MAX_TOKENS_FIELDS[usize::from(self.takes_old_field.load(Relaxed))]
    }

    /// Switches to the output limit's other field name if `error` refuses the one that was `sent`.
    pub fn learns_field_from(&self, sent: &str, error: &LlmError) -> bool {
        let learns = *self.api == Chat && refuses(error, sent);
        if learns {
            self.takes_old_field.store(sent == MAX_TOKENS_FIELDS[0], Relaxed);
        }
        learns
    }

    /// Leaves the optional fields that `error` refuses out of later requests. Returns how many are left out now.
    pub fn leaves_out_refused(&self, error: &LlmError) -> usize {
        let mut left_out = self.left_out.lock();
        let refused =
            Vec::from_iter(OPTIONAL_FIELDS.into_iter().filter(|it| !left_out.contains(it) && refuses(error, it)));
        left_out.extend(refused);
        left_out.len()
    }
}

fn refuses(error: &LlmError, field: &str) -> bool {
    let text = error.message.to_lowercase();
    let refusals = ["support", "unknown", "unrecognized", "unexpected", "extra", "not permitted", "not allowed"];
    error.class == ErrorClass::Permanent && text.contains(field) && refusals.iter().any(|it| text.contains(it))
}

/// The HTTP clients for remote and for local servers. The local one ignores the environment's proxies.
#[derive(Default)]
pub(super) struct Clients([OnceLock<Result<Client, LlmError>>; 2]);

impl Clients {
    pub fn to(&self, url: &Url) -> Result<Client, LlmError> {
        let is_local = is_loopback(url);
        self.0[usize::from(is_local)].get_or_init(|| client(is_local, None)).clone()
    }

    pub fn endpoint(&self, wanted: &ModelSettings) -> Result<Endpoint, LlmError> {
        let ModelSettings { name, service, settings, built_in, .. } = wanted;
        if name.to_string().contains("${") {
            return Err(LlmError::permanent("its name needs an environment variable that is not set"));
        }
        if name.service.is_empty() || name.id.is_empty() {
            return Err(LlmError::permanent(
                "it is no alias and not of the form provider/model-id, such as openai/gpt-5-mini",
            ));
        }
        let url = wanted.proxies.bypass_own_proxy(base_url(wanted)?)?;
        let base_url = url.as_str().trim_end_matches('/').to_owned();
        // At a custom address, a model service that names no api uses Chat Completions, as in OpenClaw.
        let usual_api = built_in.filter(|it| it.url == base_url || matches!(it.id, "anthropic" | "ollama"));
        let usual_api = usual_api.map(|it| it.api);
        let api = named_api(&name.service, settings.api.as_deref().or(usual_api))?;
        let Credentials { headers, secrets, key_source } = credentials::of(wanted, api, &url)?;
        let field = settings.max_tokens_field.as_deref().or(built_in.map(|it| it.max_tokens_field));
        let http = match service.proxy.clone().transpose()? {
            Some(proxy) => client(false, Some(proxy.expose_secret())),
            None => self.to(&url),
        };
        let bare = Endpoint::bare(http?, api, &url, &name.id);
        Ok(Endpoint {
            headers,
            secrets,
            key_source,
            takes_old_field: field.map_or(bare.takes_old_field, |field| (field == "max_tokens").into()),
            stall_timeout: service.stall_timeout.unwrap_or(bare.stall_timeout),
            ..bare
        })
    }
}

fn client(is_local: bool, proxy: Option<&str>) -> Result<Client, LlmError> {
    // A redirect would carry `x-api-key` to another host.
    let builder =
        Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(15));
    let builder = builder.user_agent(USER_AGENT);
    let builder = match proxy.map(Proxy::all) {
        Some(proxy) => builder.proxy(proxy.map_err(|_| LlmError::permanent("request.proxy.url must be an address"))?),
        None if is_local => builder.no_proxy(),
        None => builder,
    };
    builder
        .build()
        .map_err(|cause| LlmError::permanent(format!("cannot set up HTTP: {:#}", anyhow::Error::from(cause))))
}

fn named_api(id: &str, api: Option<&str>) -> Result<Api, LlmError> {
    let Some(api) = api else { return Ok(&Chat) };
    MODEL_APIS.into_iter().find(|known| known.spec().name == api).ok_or_else(|| {
        let spoken = MODEL_APIS.map(|known| known.spec().name).join(", ");
        LlmError::permanent(format!(
            "recap does not speak the api \"{api}\". Set models.providers.{id}.api to one of {spoken}, or choose another compaction.model"
        ))
    })
}

fn base_url(wanted: &ModelSettings) -> Result<Url, LlmError> {
    let id = &wanted.name.service;
    let configured = wanted.settings.base_url.clone().transpose()?.filter(|address| !address.trim().is_empty());
    let variable = wanted.built_in.and_then(catalog::Service::url_variable);
    let (address, origin) = match (configured, wanted.built_in) {
        (Some(address), _) => (address, format!("models.providers.{id}.baseUrl")),
        (None, Some(service)) => {
            let address = variable.and_then(|name| wanted.environment.get(name));
            (address.unwrap_or_else(|| service.url.into()), variable.unwrap_or_default().into())
        }
        (None, None) => {
            let near = crate::config::nearest(id, catalog::services().map(|it| it.id));
            let hint = near.map_or(String::new(), |id| format!(" (did you mean {id}?)"));
            return Err(LlmError::permanent(format!(
                "recap has no address for \"{id}\"{hint}. Set models.providers.{id}.baseUrl, or choose another compaction.model"
            )));
        }
    };
    // OLLAMA_HOST is usually a host, a port, or both.
    let is_bare = origin == "OLLAMA_HOST" && !address.contains("://");
    let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
    let url = crate::os::http_url(&if is_bare { format!("http://{host}{address}") } else { address });
    let mut url = url.ok_or_else(|| {
        LlmError::permanent(format!("{origin} must be an address that starts with http:// or https://"))
    })?;
    if is_bare && url.port().is_none() {
        let _ = url.set_port(Some(11434));
    }
    Ok(url)
}
