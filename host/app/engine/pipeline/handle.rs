//! [`Recap`]: a configuration and its plugins, optionally kept up to date.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use recap_core::{Error, ErrorKind, Result};
use recap_sandbox::{Code, CodeKind, Plugin};
use tokio_util::task::AbortOnDropHandle;

use super::Event;
use crate::config::{Config, ConfigSource, Scope};
use crate::engine::llm::Models;
use crate::engine::summarizer::NoteCache;
use crate::plugins::registry::watch::{Changes, Watched};
use crate::plugins::registry::{Registry, is_reserved};

/// Compacts conversations with one configuration and its plugins. Clones share everything.
///
/// It needs a tokio runtime with timers and I/O. To cancel any of its futures,
/// drop it: the provider or model stops and no fallback runs.
#[derive(Clone)]
pub struct Recap {
    shared: Arc<Shared>,
    _watcher: Option<Arc<AbortOnDropHandle<()>>>,
}

type Subscriber = Arc<dyn Fn(&Event) + Send + Sync>;

struct Shared {
    source: ConfigSource,
    setup: Mutex<Arc<Setup>>,
    config_files: Mutex<Vec<PathBuf>>,
    registry: Registry,
    subscribers: Mutex<Vec<Subscriber>>,
}

/// One version of the configuration. A compaction keeps the one it started with.
pub(crate) struct Setup {
    pub config: Arc<Config>,
    pub models: Models,
    pub note_cache: NoteCache,
    /// The planner's last failure that was logged.
    pub planner_failure: Mutex<Option<String>>,
    scoped: Mutex<HashMap<Scope, Arc<Self>>>,
}

impl Setup {
    fn new(config: Config) -> Arc<Self> {
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let config = Arc::new(config);
        Self::of(config.clone(), Models::new(config))
    }

    fn of(config: Arc<Config>, models: Models) -> Arc<Self> {
        Arc::new(Self {
            config,
            models,
            note_cache: NoteCache::default(),
            planner_failure: Mutex::default(),
            scoped: Mutex::default(),
        })
    }

    /// Returns the same version with the settings for the conversations of `scope`.
    pub fn scoped(&self, scope: &Scope) -> Arc<Self> {
        let make = || {
            let config = Arc::new(self.config.scoped(scope));
            Self::of(config.clone(), self.models.with_config(config))
        };
        self.scoped.lock().entry(scope.clone()).or_insert_with(make).clone()
    }
}

impl Recap {
    /// Reads the configuration once. Each plugin is loaded when it is first needed.
    pub fn new(source: ConfigSource) -> Result<Self> {
        let mut files = Vec::new();
        let config = Config::load(&source, &mut files)?;
        Ok(Self::from_parts(source, config, files))
    }

    pub(crate) fn with_config(config: Config) -> Self {
        Self::from_parts(ConfigSource::default(), config, Vec::new())
    }

    fn from_parts(source: ConfigSource, config: Config, config_files: Vec<PathBuf>) -> Self {
        let shared = Shared {
            source,
            setup: Setup::new(config).into(),
            config_files: config_files.into(),
            registry: Registry::default(),
            subscribers: Mutex::default(),
        };
        Self { shared: Arc::new(shared), _watcher: None }
    }

    /// Like [`Self::new`], and applies changes to plugins and the config from then on.
    ///
    /// Calls in flight finish on the version they started with, and a broken file leaves the last
    /// good one in force. Must be called inside a tokio runtime.
    pub fn watching(source: ConfigSource) -> Result<Self> {
        let shared = Self::new(source)?.shared;
        let mut changes = Changes::new({
            let shared = shared.clone();
            move || shared.watched()
        });
        let watcher = tokio::spawn({
            let shared = shared.clone();
            async move {
                // Reloading in a task of its own lets a quick edit overtake another plugin's long compile.
                let mut reloads = tokio::task::JoinSet::new();
                loop {
                    changes.next().await;
                    shared.reload_config().await;
                    while reloads.try_join_next().is_some() {}
                    let shared = shared.clone();
                    reloads.spawn(async move {
                        let setup = shared.setup.lock().clone();
                        shared.registry.refresh(&setup.config.plugins, &|change| shared.emit(change.into())).await;
                    });
                }
            }
        });
        Ok(Self { shared, _watcher: Some(Arc::new(AbortOnDropHandle::new(watcher))) })
    }

    /// Serves a component under `id`, in place of any earlier one or any file with that id.
    pub async fn register(&self, id: &str, component: Vec<u8>) -> Result<()> {
        let refuse =
            |cause: &dyn std::fmt::Display| Error::new(ErrorKind::Plugin, format!("cannot register {id}: {cause}"));
        if is_reserved(id) {
            return Err(refuse(&"the id is reserved. Choose another"));
        }
        let limits = self.setup().config.plugins.get(id).limits;
        let loaded = Plugin::load(id, &Code::new(CodeKind::Component, component).await, limits).await;
        self.registry().register(loaded.map_err(|failure| refuse(&failure))?.into());
        Ok(())
    }

    /// Calls `subscriber` with every later event, on the task that causes it. It must not block.
    pub fn subscribe(&self, subscriber: impl Fn(&Event) + Send + Sync + 'static) {
        self.shared.subscribers.lock().push(Arc::new(subscriber));
    }

    /// Returns the setup that all agents share. Work on a conversation uses [`Self::setup_for`].
    pub(crate) fn setup(&self) -> Arc<Setup> {
        self.shared.setup.lock().clone()
    }

    pub(crate) fn setup_for(&self, scope: &Scope) -> Arc<Setup> {
        self.setup().scoped(scope)
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.shared.registry
    }

    pub(crate) fn emit(&self, event: Event) {
        self.shared.emit(event);
    }
}

impl Shared {
    fn watched(&self) -> Watched {
        let setup = self.setup.lock().clone();
        Watched::plugins(&setup.config.plugins.dirs, &self.config_files.lock())
    }

    async fn reload_config(&self) {
        let (source, mut files) = (self.source.clone(), Vec::new());
        let (loaded, files) = crate::os::blocking(move || (Config::load(&source, &mut files), files)).await;
        *self.config_files.lock() = files;
        let current = self.setup.lock().clone();
        match loaded {
            Ok(config) if config.is_same_as(&current.config) => {}
            Ok(config) => {
                *self.setup.lock() = Setup::new(config);
                self.emit(Event::ConfigReloaded);
            }
            Err(error) => {
                self.emit(Event::ReloadFailed { message: format!("{error}; the last good config stays in force") })
            }
        }
    }

    fn emit(&self, event: Event) {
        match &event {
            Event::Progress(step) => tracing::debug!("{step}"),
            Event::PluginReloaded { id } => tracing::info!("reloaded {id}"),
            Event::PluginRemoved { id } => tracing::info!("{id} was removed"),
            Event::ConfigReloaded => tracing::info!("reloaded the config"),
            Event::ReloadFailed { message } => tracing::warn!("{message}"),
            Event::ProviderFailed(fallback) => tracing::warn!("{fallback}"),
            _ => {}
        }
        let subscribers = self.subscribers.lock().clone();
        subscribers.iter().for_each(|subscriber| subscriber(&event));
    }
}
