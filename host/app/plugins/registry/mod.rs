//! Plugins by id. Choosing one never compiles or runs its neighbours.

mod description;
mod discovery;
mod installed;
mod slot;
pub mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use recap_sandbox::{Failure, Plugin};

use crate::config::{BUILTIN, CACHE_AWARE, Config, EXTRACTIVE, HYBRID, PluginsConfig};
use crate::os::blocking;
pub use description::Description;
use discovery::Stamp;
pub use discovery::{candidates, files, id_of};
pub use installed::{Installed, OciSource, Pin};
pub use slot::read_code;
use slot::{Slot, Source};

const BUNDLED: [(&str, &[u8]); 3] = [
    (EXTRACTIVE, include_bytes!("bundled/extractive.wasm")),
    (HYBRID, include_bytes!("bundled/hybrid.wasm")),
    (CACHE_AWARE, include_bytes!("bundled/cache_aware.wasm")),
];

/// What became of a plugin whose file changed.
pub enum Change {
    Reloaded(String),
    Removed(String),
    /// The reload failed. The message says which plugin it is, and why.
    Failed(String),
}

#[derive(Default)]
pub struct Registry {
    slots: Mutex<BTreeMap<String, Arc<Slot>>>,
}

pub fn is_reserved(id: &str) -> bool {
    id == BUILTIN || BUNDLED.iter().any(|(bundled, _)| *bundled == id)
}

impl Registry {
    pub async fn get(&self, id: &str, config: &PluginsConfig) -> Result<Arc<Plugin>, Failure> {
        let settings = config.get(id);
        if let Some(problem) = &settings.problem {
            return Err(Failure::load(problem));
        }
        let serving = self.slots.lock().get(id).map(|slot| slot.usable(settings));
        match serving {
            Some(Ok(plugin)) => Ok(plugin),
            _ => self.sync(id, config).await?.usable(settings),
        }
    }

    /// Fails unless `id` names one plugin. Nothing is compiled.
    pub async fn check_id(&self, id: &str, config: &PluginsConfig) -> Result<(), Failure> {
        if self.ids_without_file().iter().any(|known| known == id) {
            return Ok(());
        }
        self.locate(id, config).await.map(drop)
    }

    /// Serves `plugin` under its id, in place of any file with that id.
    pub fn register(&self, plugin: Arc<Plugin>) {
        self.slots.lock().insert(plugin.id.clone(), Arc::new(Slot::registered(plugin)));
    }

    /// Loads every plugin, and names every other file in the folders.
    pub async fn list(&self, config: &Config) -> Vec<Description> {
        let mut listed = Vec::new();
        let without_file = self.ids_without_file();
        let dirs = config.plugins.dirs.clone();
        let files = blocking(move || discovery::files(&dirs)).await;
        let with_file = files.iter().map(|file| (id_of(file), Some(file)));
        for (id, file) in without_file.iter().map(|id| (Some(id.as_str()), None)).chain(with_file) {
            let (plugin, problem) = match id {
                None => (None, Some("it is ignored, because its name does not end in .wasm, .js or .py".into())),
                Some(id) if file.is_some() && (id == BUILTIN || without_file.iter().any(|taken| taken == id)) => {
                    (None, Some("its id is reserved. Rename the file".into()))
                }
                Some(id) if file.is_some_and(|file| !discovery::candidates(id, &files).contains(&file)) => {
                    (None, Some(format!("the script is ignored, because there is a {id}.wasm")))
                }
                Some(id) => match self.get(id, &config.plugins).await {
                    Ok(plugin) => {
                        let stale = self.slots.lock().get(id).and_then(|slot| slot.problem());
                        let problem = stale.or(plugin.check_settings(config.plugins.get(id).for_sandbox()).await.err());
                        (Some(plugin), problem.map(|problem| problem.message))
                    }
                    Err(problem) => (None, Some(problem.message)),
                },
            };
            let name = id.map(Into::into).or_else(|| Some(file?.file_name()?.to_string_lossy().into_owned()));
            listed.push(Description::new(
                &name.unwrap_or_default(),
                file.map(AsRef::as_ref),
                plugin.as_deref(),
                problem,
                config,
            ));
        }
        listed
    }

    /// Brings the plugins that have been used up to date with their files.
    pub async fn refresh(&self, config: &PluginsConfig, emit: &(dyn Fn(Change) + Sync)) {
        let mut ids: Vec<_> = self.slots.lock().keys().cloned().collect();
        ids.retain(|id| config.get(id).problem.is_none());
        let sync = async |id: &String| self.sync(id, config).await.ok()?.take_change().map(emit);
        futures_util::future::join_all(ids.iter().map(sync)).await;
    }

    fn ids_without_file(&self) -> Vec<String> {
        let slots = self.slots.lock();
        let registered = slots.iter().filter(|(_, slot)| slot.is_registered).map(|(id, _)| id.clone());
        BUNDLED.iter().map(|(id, _)| String::from(*id)).chain(registered).collect()
    }

    async fn locate(&self, id: &str, config: &PluginsConfig) -> Result<Stamp, Failure> {
        let (id, dirs, other_ids) = (id.to_owned(), config.dirs.clone(), self.ids_without_file());
        blocking(move || discovery::locate(&id, &dirs, &other_ids).map(Stamp::of)).await
    }

    /// Brings `id` up to date with its file, and returns its slot.
    async fn sync(&self, id: &str, config: &PluginsConfig) -> Result<Arc<Slot>, Failure> {
        let bundled = BUNDLED.iter().find(|(bundled, _)| *bundled == id).map(|(_, bytes)| *bytes);
        // Callers of the server choose ids, so an unknown one must leave nothing behind.
        if bundled.is_none() && !self.slots.lock().contains_key(id) {
            self.locate(id, config).await?;
        }
        let slot = self.slots.lock().entry(id.into()).or_default().clone();
        let source = || async move {
            match bundled {
                Some(bytes) => Ok(Source::Bundled(bytes)),
                None => self.locate(id, config).await.map(Source::File),
            }
        };
        slot.sync(id, config.get(id), source).await;
        Ok(slot)
    }
}
