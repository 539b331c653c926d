//! Plugins by id. Choosing one never compiles or runs its neighbours.

mod description;
mod discovery;
pub mod watch;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::base::{FallbackKind, Unpoisoned, blocking};
use crate::config::{BUILTIN, Config, EXTRACTIVE, PluginConfig, PluginsConfig};
use crate::sandbox::{Failure, MAX_COMPONENT_BYTES, Plugin};
pub use description::Description;
use discovery::Stamp;
pub use discovery::id_of;

const BUNDLED: [(&str, &[u8]); 2] =
    [(EXTRACTIVE, include_bytes!("bundled/extractive.wasm")), ("hybrid", include_bytes!("bundled/hybrid.wasm"))];

/// What became of a plugin whose file changed.
pub enum Change {
    Reloaded(String),
    Removed(String),
    /// Which it is, and why.
    Failed(String),
}

#[derive(Default)]
pub struct Registry {
    slots: Mutex<BTreeMap<String, Arc<Slot>>>,
}

#[derive(Default)]
struct Slot {
    /// Held while loading, so that loads of one id cannot race. Calls do not wait for it.
    loading: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default, Clone)]
struct State {
    /// The last version that loaded.
    serving: Option<Arc<Plugin>>,
    /// Why the current file is not what serves.
    problem: Option<Failure>,
    /// The file and the pin that `serving` and `problem` are up to date with.
    seen: Option<(Stamp, Option<String>)>,
    is_registered: bool,
}

pub fn is_reserved(id: &str) -> bool {
    id == BUILTIN || BUNDLED.iter().any(|(bundled, _)| *bundled == id)
}

impl Registry {
    pub async fn get(&self, id: &str, config: &PluginsConfig) -> Result<Arc<Plugin>, Failure> {
        let state = self.slots.unpoisoned().get(id).map(|slot| slot.state.unpoisoned().clone());
        let state = match state {
            Some(state) if state.usable(config.get(id)).is_ok() => state,
            _ => self.sync(id, config).await.0,
        };
        state.usable(config.get(id))
    }

    /// Serves `plugin` under its id, in place of any file with that id.
    pub fn register(&self, plugin: Plugin) {
        let id = plugin.id.clone();
        let state = State { serving: Some(Arc::new(plugin)), is_registered: true, ..State::default() };
        self.slots.unpoisoned().insert(id, Arc::new(Slot { state: state.into(), ..Slot::default() }));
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
                None => (None, Some("it is ignored, because its name does not end in .wasm".into())),
                Some(id) if file.is_some() && (id == BUILTIN || without_file.iter().any(|taken| taken == id)) => {
                    (None, Some("its id is reserved. Rename the file".into()))
                }
                Some(id) => {
                    let loaded = self.get(id, &config.plugins).await;
                    let stale = || self.slots.unpoisoned().get(id)?.state.unpoisoned().problem.clone();
                    (loaded.as_ref().ok().cloned(), loaded.err().or_else(stale).map(|problem| problem.message))
                }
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
        let ids: Vec<_> = self.slots.unpoisoned().keys().cloned().collect();
        let sync = async |id: &String| self.sync(id, config).await.1.map(emit);
        futures_util::future::join_all(ids.iter().map(sync)).await;
    }

    fn ids_without_file(&self) -> Vec<String> {
        let slots = self.slots.unpoisoned();
        let registered =
            slots.iter().filter(|(_, slot)| slot.state.unpoisoned().is_registered).map(|(id, _)| id.clone());
        BUNDLED.iter().map(|(id, _)| String::from(*id)).chain(registered).collect()
    }

    async fn locate(&self, id: &str, config: &PluginsConfig) -> Result<Stamp, Failure> {
        let (id, dirs, other_ids) = (id.to_owned(), config.dirs.clone(), self.ids_without_file());
        blocking(move || discovery::locate(&id, &dirs, &other_ids).map(Stamp::of)).await
    }

    /// Loads `id` if its file has changed. A version that fails to load leaves the last good one serving.
    async fn sync(&self, id: &str, config: &PluginsConfig) -> (State, Option<Change>) {
        let bundled = BUNDLED.iter().find(|(bundled, _)| *bundled == id);
        // Callers of the server choose ids, so an unknown one must leave nothing behind.
        let known = self.slots.unpoisoned().get(id).cloned();
        if known.is_none()
            && bundled.is_none()
            && let Err(unknown) = self.locate(id, config).await
        {
            return (State { problem: Some(unknown), ..State::default() }, None);
        }
        let slot = self.slots.unpoisoned().entry(id.into()).or_default().clone();
        let _loading = slot.loading.lock().await;
        let before = slot.state.unpoisoned().clone();
        let settings = config.get(id);
        let after = match bundled {
            _ if before.is_registered => return (before, None),
            Some(_) if before.serving.is_some() => return (before, None),
            Some(&(_, bytes)) => before.after(Plugin::load(id, bytes, settings.limits).await.map(Arc::new), None),
            None => {
                let mut file = self.locate(id, config).await;
                if file.is_err() && before.serving.is_some() {
                    // Build tools remove a file just before they put the new one there.
                    tokio::time::sleep(watch::REPLACEMENT_GAP).await;
                    file = self.locate(id, config).await;
                }
                match file.map(|stamp| (stamp, settings.sha256.clone())) {
                    Err(gone) if gone.kind == FallbackKind::UnknownProvider => {
                        State { problem: Some(gone), ..State::default() }
                    }
                    Err(ambiguous) => before.after(Err(ambiguous), None),
                    Ok(seen) if before.seen.as_ref() == Some(&seen) => return (before, None),
                    Ok(seen) => before.after(load_file(id, &seen.0.path, settings, &before).await, Some(seen)),
                }
            }
        };
        *slot.state.unpoisoned() = after.clone();
        let changed = change(id, &before, &after, settings);
        (after, changed)
    }
}

impl State {
    fn usable(&self, config: &PluginConfig) -> Result<Arc<Plugin>, Failure> {
        let problem = || self.problem.clone().unwrap_or_else(|| Failure::load("it has not been loaded"));
        let plugin = self.serving.clone().ok_or_else(problem)?;
        check_pin(&plugin.id, &plugin.sha256, config).map_err(|mismatch| self.problem.clone().unwrap_or(mismatch))?;
        Ok(plugin)
    }

    fn after(&self, loaded: Result<Arc<Plugin>, Failure>, seen: Option<(Stamp, Option<String>)>) -> Self {
        match loaded {
            Ok(plugin) => Self { serving: Some(plugin), problem: None, seen, ..*self },
            // A timeout or a memory limit may pass next time with the same file.
            Err(problem) => Self {
                seen: seen.filter(|_| problem.kind == FallbackKind::Load),
                problem: Some(problem),
                ..self.clone()
            },
        }
    }
}

fn change(id: &str, before: &State, after: &State, config: &PluginConfig) -> Option<Change> {
    let digest = |state: &State| state.serving.as_ref().map(|plugin| plugin.sha256.clone());
    match &after.problem {
        None => (digest(before) != digest(after)).then(|| Change::Reloaded(id.into())),
        Some(gone) if gone.kind == FallbackKind::UnknownProvider => {
            before.serving.as_ref().map(|_| Change::Removed(id.into()))
        }
        Some(problem) => {
            let consequence = if after.usable(config).is_ok() { "; the last good version keeps serving" } else { "" };
            Some(Change::Failed(format!("{id} was not reloaded: {problem}{consequence}")))
        }
    }
}

async fn load_file(id: &str, path: &Path, config: &PluginConfig, current: &State) -> Result<Arc<Plugin>, Failure> {
    let file = path.to_owned();
    let (digest, bytes) = blocking(move || read_component(&file).map(|bytes| (Plugin::digest(&bytes), bytes))).await?;
    // Before compiling, so that no byte of an unapproved file reaches the compiler.
    check_pin(id, &digest, config)?;
    match current.serving.clone().filter(|serving| serving.sha256 == digest) {
        Some(unchanged) => Ok(unchanged),
        None => Plugin::load(id, bytes, config.limits).await.map(Arc::new),
    }
}

/// Reads at most one byte past the size limit, which loading then refuses.
pub fn read_component(path: &Path) -> Result<Vec<u8>, Failure> {
    let unreadable = |cause: std::io::Error| Failure::load(format!("cannot read {}: {cause}", path.display()));
    if !std::fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(Failure::load(format!("{} is not a file", path.display())));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_COMPONENT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}

fn check_pin(id: &str, digest: &str, config: &PluginConfig) -> Result<(), Failure> {
    match &config.sha256 {
        Some(pin) if pin != digest => Err(Failure::load(format!(
            "its sha256 is {digest}, but recap.plugins.{id}.sha256 is {pin}. Restore the file, or change the pin if you trust this one"
        ))),
        _ => Ok(()),
    }
}
