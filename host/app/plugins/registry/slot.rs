//! One plugin's versions. A load is a task of its own, which all callers share and a newer file cancels.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use recap_core::FallbackKind;
use recap_sandbox::{Code, CodeKind, Failure, Limits, MAX_CODE_BYTES, Plugin};
use tokio::task::AbortHandle;
use tokio_util::task::AbortOnDropHandle;

use super::discovery::Stamp;
use super::{Change, Installed, watch};
use crate::config::PluginConfig;
use crate::os::{blocking, durable};

#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    Bundled(&'static [u8]),
    File(Stamp),
}

/// Everything that decides whether a load succeeds.
#[derive(Clone, PartialEq, Eq)]
struct Version {
    source: Source,
    pin: Option<String>,
    limits: Limits,
}

#[derive(Default)]
pub struct Slot {
    pub is_registered: bool,
    /// The load under way. It is locked while the file is inspected, so that an older check cannot cancel a newer load.
    loading: tokio::sync::Mutex<Option<Load>>,
    state: Mutex<State>,
    /// The last change, until it has been announced.
    change: Mutex<Option<Change>>,
}

/// A load under way. Dropping the last clone cancels it.
#[derive(Clone)]
struct Load {
    version: Version,
    task: AbortHandle,
    /// A future that resolves when the load ends, to false if it was cancelled.
    ended: Shared<BoxFuture<'static, bool>>,
}

#[derive(Default, Clone)]
struct State {
    /// The last version that loaded.
    serving: Option<Arc<Plugin>>,
    /// Why the current file is not the version that serves.
    problem: Option<Failure>,
    /// The version that `serving` and `problem` reflect.
    seen: Option<Version>,
}

impl Slot {
    pub fn registered(plugin: Arc<Plugin>) -> Self {
        let state = State { serving: Some(plugin), ..State::default() };
        Self { is_registered: true, state: state.into(), ..Self::default() }
    }

    pub fn usable(&self, config: &PluginConfig) -> Result<Arc<Plugin>, Failure> {
        self.state.lock().usable(config)
    }

    pub fn problem(&self) -> Option<Failure> {
        self.state.lock().problem.clone()
    }

    pub fn take_change(&self) -> Option<Change> {
        self.change.lock().take()
    }

    /// Waits until the newest version has loaded or failed. One that fails leaves the last good one serving.
    pub async fn sync<F>(self: &Arc<Self>, id: &str, config: &PluginConfig, source: impl Fn() -> F)
    where
        F: Future<Output = Result<Source, Failure>>,
    {
        if self.is_registered {
            return;
        }
        loop {
            let mut loading = self.loading.lock().await;
            let mut found = source().await;
            if found.is_err() && self.usable(config).is_ok() {
                // Build tools remove a file just before they put the new one there.
                tokio::time::sleep(watch::REPLACEMENT_GAP).await;
                found = source().await;
            }
            let version = found.map(|source| Version { source, pin: config.sha256.clone(), limits: config.limits });
            if let Some(old) =
                loading.take_if(|load| load.task.is_finished() || version.as_ref().ok() != Some(&load.version))
            {
                old.task.abort();
                // The old load must not store its outcome after the next one has.
                old.ended.await;
            }
            let version = match version {
                Ok(version) if self.state.lock().seen.as_ref() == Some(&version) => return,
                Ok(version) => version,
                Err(missing) => return self.settle(id, config, Err(missing), None),
            };
            let ended = loading.get_or_insert_with(|| self.start(id, config, version)).ended.clone();
            drop(loading);
            if ended.await {
                return;
            }
        }
    }

    fn start(self: &Arc<Self>, id: &str, config: &PluginConfig, version: Version) -> Load {
        let serving = self.state.lock().serving.clone();
        let (slot, id, config, wanted) = (Arc::downgrade(self), id.to_owned(), config.clone(), version.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let loaded = load(&id, &wanted.source, &config, serving).await;
            slot.upgrade().inspect(|slot| slot.settle(&id, &config, loaded, Some(wanted)));
        }));
        let abort = task.abort_handle();
        let ended = task.map(|ended| !ended.is_err_and(|stopped| stopped.is_cancelled()));
        Load { version, task: abort, ended: ended.boxed().shared() }
    }

    fn settle(&self, id: &str, config: &PluginConfig, loaded: Result<Arc<Plugin>, Failure>, seen: Option<Version>) {
        let mut state = self.state.lock();
        let after = match loaded {
            Ok(plugin) => State { serving: Some(plugin), problem: None, seen },
            Err(gone) if gone.kind == FallbackKind::UnknownProvider => {
                State { problem: Some(gone), ..State::default() }
            }
            Err(problem) => {
                State { seen: seen.filter(|_| !problem.is_transient), problem: Some(problem), ..state.clone() }
            }
        };
        // A first load that a caller asked for is not announced as a change.
        if state.serving.is_some() || state.problem.is_some() {
            let mut pending = self.change.lock();
            *pending = change(id, &state, &after, config).or(pending.take());
        }
        *state = after;
    }
}

impl State {
    fn usable(&self, config: &PluginConfig) -> Result<Arc<Plugin>, Failure> {
        let problem = || self.problem.clone().unwrap_or_else(|| Failure::load("it has not been loaded"));
        let plugin = self.serving.clone().ok_or_else(problem)?;
        check_pin(&plugin.id, &plugin.sha256, config).map_err(|mismatch| self.problem.clone().unwrap_or(mismatch))?;
        Ok(plugin)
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

async fn load(
    id: &str,
    source: &Source,
    config: &PluginConfig,
    serving: Option<Arc<Plugin>>,
) -> Result<Arc<Plugin>, Failure> {
    let file = match (source, &serving) {
        (Source::Bundled(_), Some(unchanged)) => return Ok(unchanged.clone()),
        (Source::Bundled(bytes), None) => {
            return Plugin::load(id, &Code::new(CodeKind::Component, *bytes).await, config.limits).await.map(Arc::new);
        }
        (Source::File(stamp), _) => stamp.path.clone(),
    };
    let code = read_code(&file).await?;
    // The pin is checked first, so that no byte of an unapproved file reaches the compiler.
    check_pin(id, code.sha256(), config)?;
    // A pin in the config overrides the one that `plugin install` recorded.
    if config.sha256.is_none() {
        let (installed, digest) = (Installed::at(durable::folder(&file), id), code.sha256().to_owned());
        blocking(move || installed.verify(&file, &digest)).await.map_err(Failure::load)?;
    }
    match serving.filter(|serving| serving.sha256 == code.sha256()) {
        Some(unchanged) => Ok(unchanged),
        None => Plugin::load(id, &code, config.limits).await.map(Arc::new),
    }
}

/// Reads at most one byte past the size limit, which loading then refuses.
pub async fn read_code(path: &Path) -> Result<Code, Failure> {
    let read = |path: PathBuf| {
        let unreadable = |cause: std::io::Error| Failure::load(format!("cannot read {}: {cause}", path.display()));
        if !std::fs::metadata(&path).map_err(unreadable)?.is_file() {
            return Err(Failure::load(format!("{} is not a file", path.display())));
        }
        let kind = CodeKind::of(&path)
            .ok_or_else(|| Failure::load(format!("the name of {} must end in .wasm, .js or .py. For TypeScript and Rust, pass a project's folder: see `recap plugin new`", path.display())))?;
        let mut bytes = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(MAX_CODE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        Ok((kind, bytes))
    };
    let path = path.to_owned();
    let (kind, bytes) = blocking(move || read(path)).await?;
    Ok(Code::new(kind, bytes).await)
}

fn check_pin(id: &str, digest: &str, config: &PluginConfig) -> Result<(), Failure> {
    match &config.sha256 {
        Some(pin) if pin != digest => Err(Failure::load(format!(
            "its sha256 is {digest}, but recap.plugins.{id}.sha256 is {pin}. Restore the file, or change the pin if you trust this one"
        ))),
        _ => Ok(()),
    }
}
