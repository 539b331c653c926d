//! The folds in memory, and the jobs that are making more.

use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::formats::fingerprint::Digest;
use recap_sandbox::memory::Reservation;

use super::fold::Fold;
use super::job::Job;
use super::source::{Requester, Source};

/// The memory that an entry takes beyond its text.
const BYTES_PER_ENTRY: usize = 1024;

pub struct Folds(Mutex<Store>);

struct Store {
    /// The entries by the prefix that they replace. An owner has one fold and one job there at most.
    by_prefix: LruCache<Digest, Vec<Entry>>,
    bytes: usize,
    max_bytes: usize,
    reservation: Reservation,
}

struct Entry {
    owner: Digest,
    held: Held,
    bytes: usize,
}

enum Held {
    Fold(Arc<Fold>),
    Job(Arc<Job>),
}

impl Held {
    fn source(&self) -> &Source {
        match self {
            Self::Fold(fold) => &fold.source,
            Self::Job(job) => &job.source,
        }
    }
}

impl Folds {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self(Mutex::new(Store { by_prefix: LruCache::new_unbounded(), bytes: 0, max_bytes, reservation }))
    }

    /// Returns the longest fold that `requester` may use. One that was made under another key becomes its own too.
    pub fn longest(&self, requester: &Requester) -> Option<Arc<Fold>> {
        let usable = |entry: &Entry| match &entry.held {
            Held::Fold(fold) if requester.may_use(&entry.owner, &fold.source) => Some((entry.owner, fold.clone())),
            _ => None,
        };
        let mut store = self.0.lock();
        let (owner, fold) = requester.outline.foldable().rev().find_map(|prefix| {
            store.by_prefix.get(prefix)?.iter().filter_map(usable).max_by_key(|(owner, _)| *owner == requester.owner)
        })?;
        drop(store);
        if owner != requester.owner {
            self.keep_fold(requester.owner, fold.clone());
        }
        Some(fold)
    }

    /// Returns a job whose fold would follow `current`: one that is alive, or else one that ended too recently.
    pub fn job_after(&self, requester: &Requester, current: Option<&Fold>) -> Option<Arc<Job>> {
        self.0.lock().job_after(requester, current)
    }

    /// Keeps `job`, unless another request has just started one that serves as well. That one is returned instead.
    pub fn claim(&self, requester: &Requester, current: Option<&Fold>, job: &Arc<Job>) -> Option<Arc<Job>> {
        let mut store = self.0.lock();
        let other = store.job_after(requester, current).filter(|other| other.is_alive());
        let _dropped = other.is_none().then(|| store.insert(job.owner, Held::Job(job.clone()), 0));
        drop(store);
        other
    }

    pub fn keep_fold(&self, owner: Digest, fold: Arc<Fold>) {
        let bytes = fold.memory_bytes();
        let _dropped = self.0.lock().insert(owner, Held::Fold(fold), bytes);
    }

    /// Keeps `job` with the `bytes` of the summary that it has prepared. Returns whether there is room for that many.
    pub fn keep_job(&self, job: Arc<Job>, bytes: usize) -> bool {
        let _dropped = self.0.lock().insert(job.owner, Held::Job(job), bytes);
        self.0.lock().has_room_for(bytes)
    }

    /// Forgets the fold that `owner` has at `prefix`, and stops its job there.
    pub fn forget(&self, owner: &Digest, prefix: &Digest) {
        let removed = self.0.lock().remove(prefix, |entry| entry.owner == *owner);
        for entry in removed {
            if let Held::Job(job) = entry.held {
                job.cancel();
            }
        }
    }

    /// Forgets everything, which records the summaries that were prepared in vain.
    pub fn clear(&self) {
        let mut store = self.0.lock();
        store.bytes = 0;
        store.by_prefix.clear();
    }
}

impl Store {
    fn job_after(&mut self, requester: &Requester, current: Option<&Fold>) -> Option<Arc<Job>> {
        let later = requester.outline.foldable().skip(current.map_or(0, |fold| fold.source.replaced - 1));
        let jobs =
            later.filter_map(|prefix| self.by_prefix.peek(prefix)).flatten().filter_map(|entry| match &entry.held {
                Held::Job(job) if job.is_relevant() && requester.may_use(&entry.owner, &job.source) => Some(job),
                _ => None,
            });
        let job = jobs.max_by_key(|job| job.is_alive())?.clone();
        self.by_prefix.get(&job.source.prefix);
        Some(job)
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        BYTES_PER_ENTRY + bytes <= self.max_bytes
    }

    /// Returns the entries that made way. They are dropped outside the lock, since that may write to the history.
    fn insert(&mut self, owner: Digest, held: Held, bytes: usize) -> Vec<Entry> {
        let (prefix, is_fold) = (held.source().prefix, matches!(held, Held::Fold(_)));
        // One summary that is too large to keep must not push all others out first.
        if !self.has_room_for(bytes) {
            return Vec::new();
        }
        let is_superseded = |entry: &Entry| entry.owner == owner && (is_fold || matches!(entry.held, Held::Job(_)));
        let mut dropped = self.remove(&prefix, is_superseded);
        let mut entries = self.by_prefix.remove(&prefix).unwrap_or_default();
        entries.push(Entry { owner, held, bytes: BYTES_PER_ENTRY + bytes });
        self.by_prefix.insert(prefix, entries);
        self.bytes += BYTES_PER_ENTRY + bytes;
        while self.bytes > self.max_bytes || !self.reservation.try_resize(self.bytes, self.reservation.capacity()) {
            let Some(&oldest) = self.by_prefix.iter().next().map(|(prefix, _)| prefix) else { break };
            dropped.extend(self.remove(&oldest, |_| true));
        }
        dropped
    }

    fn remove(&mut self, prefix: &Digest, is_unwanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let (removed, kept): (Vec<_>, Vec<_>) =
            self.by_prefix.remove(prefix).unwrap_or_default().into_iter().partition(is_unwanted);
        if !kept.is_empty() {
            self.by_prefix.insert(*prefix, kept);
        }
        self.bytes -= removed.iter().map(|entry| entry.bytes).sum::<usize>();
        removed
    }
}
