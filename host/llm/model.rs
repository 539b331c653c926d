//! From a model's name to its window and its endpoint.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::endpoint::{Clients, Endpoint};
use super::{Dialect, LlmError, catalog, probe};
use crate::base::Unpoisoned;
use crate::config::Config;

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

/// The models of one configuration. Nothing is checked or contacted until it is needed.
pub struct Models {
    config: Arc<Config>,
    resolved: Mutex<HashMap<String, Arc<Model>>>,
    clients: Clients,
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
        Self { config, resolved: Mutex::default(), clients: Clients::default() }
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
        let mut endpoint = self.clients.endpoint(&service_id, model_id, &service, &settings);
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
}
