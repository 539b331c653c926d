//! Noticing that files changed.
//!
//! An event only says that it is time to look. What changed is decided by
//! comparing stamps, so renames, links and folders that are made again need no
//! cases of their own, and mere opens and reads cause nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::discovery::{self, Stamp};
use crate::os::blocking;

/// How long a missing file is given to come back.
pub const REPLACEMENT_GAP: Duration = Duration::from_millis(100);
/// The delay that lets the remaining events of one save arrive.
const DEBOUNCE: Duration = Duration::from_millis(40);
/// The polling interval, for file systems that send no events, such as network mounts.
const POLL: Duration = Duration::from_secs(2);

/// Files and folders to watch. They need not exist.
#[derive(Default)]
pub struct Watched {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl Watched {
    pub fn plugins(dirs: &[PathBuf], config_files: &[PathBuf]) -> Self {
        Self { files: [discovery::files(dirs).as_slice(), config_files].concat(), folders: dirs.to_vec() }
    }

    fn stamps(&self) -> Vec<Stamp> {
        self.files.iter().cloned().map(Stamp::of).collect()
    }

    /// A file is watched itself, for writes through another hard link, and by the
    /// folders that hold it and its link's target, for replacements.
    fn targets(&self) -> BTreeSet<PathBuf> {
        let paths = self.files.iter().chain(&self.folders).filter_map(|path| std::path::absolute(path).ok());
        let with_targets = paths.flat_map(|path| [path.canonicalize().ok(), Some(path)]).flatten();
        let with_parents =
            |path: PathBuf| path.ancestors().filter(|it| it.exists()).take(2).map(Path::to_owned).collect::<Vec<_>>();
        with_targets.flat_map(with_parents).collect()
    }
}

/// A function that lists what to watch. It is called again at each check.
type Listing = Box<dyn Fn() -> Watched + Send>;

pub struct Changes {
    state: Arc<Mutex<WatchState>>,
    woken: Arc<Notify>,
    stamps: Vec<Stamp>,
}

struct WatchState {
    list: Listing,
    watcher: Option<RecommendedWatcher>,
    armed: BTreeSet<PathBuf>,
}

impl Changes {
    /// Starts watching what `list` names. Changes are reported relative to the present state.
    pub fn new(list: impl Fn() -> Watched + Send + 'static) -> Self {
        let woken = Arc::new(Notify::new());
        let wake = woken.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                wake.notify_one();
            }
        });
        let watcher =
            watcher.inspect_err(|cause| tracing::warn!("cannot watch files ({cause}); looking every {POLL:?} instead"));
        let stamps = list().stamps();
        let state = WatchState { list: Box::new(list), watcher: watcher.ok(), armed: BTreeSet::new() };
        Self { state: Arc::new(state.into()), woken, stamps }
    }

    /// Returns once what is watched differs from when this last returned.
    pub async fn next(&mut self) {
        loop {
            if self.look().await != self.stamps {
                sleep(DEBOUNCE).await;
                self.stamps = self.look().await;
                return;
            }
            if timeout(POLL, self.woken.notified()).await.is_ok() {
                // The pause keeps a busy file in a watched folder from making this loop spin.
                sleep(DEBOUNCE / 2).await;
            }
        }
    }

    async fn look(&self) -> Vec<Stamp> {
        let state = self.state.clone();
        blocking(move || {
            let mut state = state.lock();
            // The watches are set before the stamps are read, so that no change can fall between the two.
            let targets = (state.list)().targets();
            state.arm(targets);
            (state.list)().stamps()
        })
        .await
    }
}

impl WatchState {
    /// Watches follow inodes, so those of replaced files have to be made again.
    fn arm(&mut self, targets: BTreeSet<PathBuf>) {
        let Some(watcher) = &mut self.watcher else { return };
        for path in &self.armed {
            let _ = watcher.unwatch(path);
        }
        self.armed = targets;
        for path in &self.armed {
            if let Err(cause) = watcher.watch(path, RecursiveMode::NonRecursive) {
                tracing::debug!("cannot watch {}: {cause}", path.display());
            }
        }
    }
}
