//! Resolves a model's name to its window and its endpoint.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use recap_core::formats::model::{LlmError, Reply, Request};
use recap_core::formats::wire::{Chat, Ollama, WireFormat};

use super::credentials::ModelSettings;
use super::endpoint::{Clients, Endpoint};
use super::params::Params;
use super::{Model, catalog, probe};
use crate::config::{Config, ModelName};

/// The window when recap is not told the conversation's model. OpenClaw assumes the same.
pub const NO_MODEL_WINDOW: usize = 200_000;
pub(super) const UNKNOWN_WINDOW: usize = 32_768;
const UNKNOWN_LOCAL_WINDOW: usize = 8192;
/// OpenClaw has the same cap. Ollama allocates what it is asked for: 4 GiB of cache for an 8B model at this size.
const MAX_UNCONFIGURED_OLLAMA_WINDOW: usize = 32_768;
pub(super) const UNKNOWN_OUTPUT_LIMIT: usize = 4096;

#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct Window {
    pub tokens: usize,
    pub source: &'static str,
}

/// A model that recap calls itself, over HTTP.
pub struct HttpModel {
    /// The model's name, as `provider/model-id`.
    pub name: String,
    pub window: Window,
    pub max_output_tokens: usize,
    /// Whether its server answered, or was not asked. If this is false, the window may yet change.
    pub was_reachable: bool,
    /// The settings that OpenClaw would use for it, and recap does not.
    pub(super) ignored: Vec<String>,
    /// The endpoint, or why the model cannot be called. Such a model still has a window.
    pub(super) endpoint: Result<Endpoint, LlmError>,
}

/// The models of one configuration. Nothing is checked or contacted until it is needed.
pub struct Models {
    pub(super) config: Arc<Config>,
    resolved: Mutex<HashMap<String, Arc<HttpModel>>>,
    clients: Arc<Clients>,
    warned: Mutex<HashSet<String>>,
}

impl HttpModel {
    pub fn warning(&self) -> Option<String> {
        (!self.ignored.is_empty()).then(|| format!("{}: recap does not use {}", self.name, self.ignored.join(", ")))
    }

    /// The scheme, host and port that its requests go to, and where their key comes from. `None` if it cannot be called.
    pub fn destination(&self) -> Option<(String, Option<&str>)> {
        let endpoint = self.endpoint.as_ref().ok()?;
        let origin = crate::os::http_url(&endpoint.base_url)?.origin().ascii_serialization();
        Some((origin, endpoint.key_source.as_deref()))
    }
}

impl Model for HttpModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn window(&self) -> usize {
        self.window.tokens
    }

    fn max_output_tokens(&self) -> usize {
        self.max_output_tokens
    }

    fn api(&self) -> &str {
        self.endpoint.as_ref().map_or(Chat.spec().name, |endpoint| endpoint.api.spec().name)
    }

    /// A local server gets one request at a time, because it works serially and a queued request would look stalled.
    fn default_concurrency(&self) -> usize {
        if self.endpoint.as_ref().is_ok_and(|endpoint| endpoint.is_local) { 1 } else { 4 }
    }

    fn unusable_because(&self) -> Option<&LlmError> {
        self.endpoint.as_ref().err()
    }

    fn send<'a>(
        &'a self,
        request: Request<'a>,
        on_text: &'a mut (dyn FnMut(&str) + Send),
    ) -> BoxFuture<'a, Result<Reply, LlmError>> {
        Box::pin(async move { self.endpoint.as_ref().map_err(Clone::clone)?.send(request, on_text).await })
    }
}

impl Models {
    /// Returns an HTTP client for `url` that follows no redirects.
    pub fn client_to(&self, url: &reqwest::Url) -> Result<reqwest::Client, LlmError> {
        self.clients.to(url)
    }

    pub fn new(config: Arc<Config>) -> Self {
        Self { config, resolved: Mutex::default(), clients: Arc::default(), warned: Mutex::default() }
    }

    /// Returns the models of another `config`, which share the same connections.
    pub fn with_config(&self, config: Arc<Config>) -> Self {
        Self { clients: self.clients.clone(), ..Self::new(config) }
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

    /// Like [`Self::get`], but warns once about the model's settings that are ignored.
    pub async fn get_and_warn(&self, name: &str) -> Arc<HttpModel> {
        let model = self.get(name).await;
        if let Some(warning) = model.warning().filter(|warning| self.warned.lock().insert(warning.clone())) {
            tracing::warn!("{warning}");
        }
        model
    }

    pub async fn get(&self, name: &str) -> Arc<HttpModel> {
        if let Some(model) = self.resolved.lock().get(name) {
            return model.clone();
        }
        let model = Arc::new(self.resolve(&self.config.models.name(name)).await);
        if model.was_reachable {
            self.resolved.lock().insert(name.into(), model.clone());
        }
        model
    }

    async fn resolve(&self, name: &ModelName) -> HttpModel {
        let models = &self.config.models;
        let configured = models.settings(name);
        let (service, settings) = configured.clone().unwrap_or_default();
        let built_in = catalog::service(&name.service, &name.id);
        let Config { environment, proxies, .. } = &*self.config;
        let wanted = ModelSettings { name, service: &service, settings: &settings, built_in, environment, proxies };
        let mut endpoint = configured.map_err(LlmError::from).and_then(|_| self.clients.endpoint(&wanted));
        let known = catalog::limits(&name.service, &name.id);

        let is_conversation_model = models.conversation.first().is_some_and(|first| models.name(first).is(name));
        let by_flag = self.config.window.filter(|_| is_conversation_model);
        let allocated = settings.num_ctx().or(settings.context_tokens);
        let by_config =
            [settings.context_tokens, settings.num_ctx()].into_iter().flatten().min().or(settings.context_window);
        let configured = by_flag.map(|tokens| Window { tokens, source: "--window" });
        let configured = configured.or(by_config.map(|tokens| Window { tokens, source: "config" }));
        let is_hosted = built_in.is_some_and(|service| service.id != "ollama");
        let is_native_ollama = endpoint.as_ref().is_ok_and(|endpoint| *endpoint.api == Ollama);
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
        let is_ollama = endpoint.as_ref().is_ok_and(|endpoint| *endpoint.api == Ollama);
        let listed = known.filter(|_| !is_ollama).map(|(tokens, _)| Window { tokens, source: "known model" });
        let default =
            Window { tokens: if is_ollama { UNKNOWN_LOCAL_WINDOW } else { UNKNOWN_WINDOW }, source: "default" };
        let window = configured.or(served).or(listed).unwrap_or(default);
        let mut max_tokens = settings.max_tokens.or(known.map(|(_, output)| output));
        if let Ok(endpoint) = &mut endpoint {
            // A `contextWindow` is what the model can take, which may be far more than the machine can.
            let is_only_stated = settings.context_window.is_some() && is_native_ollama || service.withholds_num_ctx;
            endpoint.num_ctx = by_flag.or(allocated).or((!is_only_stated).then_some(window.tokens));
            // Probing the server may have changed the API.
            endpoint.params = Params::sort(&settings, endpoint.api);
            if built_in.is_some_and(|it| it.id != "openrouter") {
                endpoint.params.withhold("provider");
            }
            if !endpoint.base_url.contains("//ai-gateway.vercel.sh") {
                endpoint.params.withhold("providerOptions");
            }
            max_tokens = [max_tokens, endpoint.params.max_tokens].into_iter().flatten().min();
        }
        let mut ignored = service.ignored.clone();
        ignored.extend(endpoint.iter().flat_map(|endpoint| endpoint.params.unsent.clone()));
        ignored.extend(name.login.as_ref().map(|login| format!("the stored login {login}")));
        let max_output_tokens = max_tokens.unwrap_or(UNKNOWN_OUTPUT_LIMIT);
        HttpModel { was_reachable, name: name.to_string(), window, max_output_tokens, ignored, endpoint }
    }
}
