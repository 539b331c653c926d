//! The folds that were made, and those that are being made.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::compaction::Span;
use recap_core::formats::fingerprint::Digest;
use recap_sandbox::memory::Reservation;
use tokio::sync::watch;

use super::outline::Outline;

/// The memory overhead of a fold itself, and of each path in its file lists.
const OVERHEAD_BYTES: (usize, usize) = (1024, 48);
/// The most entries in each of the caches of refused callers and of failed folds.
const MAX_NOTES: usize = 4096;
/// After a failure, a conversation that still fits is not folded for this many times as long as the attempt took.
const PAUSE_FACTOR: u32 = 10;

/// A summary that replaces the start of a conversation. Its text never changes, so the prompt cache stays valid.
pub struct Fold {
    pub prefix: Digest,
    /// How many foldable items the summary replaces.
    pub replaced: usize,
    /// How many foldable items the request had when the fold was made.
    pub seen: usize,
    /// The summary, as it is sent.
    pub item: String,
    pub tokens: usize,
    pub summarizer: String,
    /// The span that the next fold starts from.
    pub next: Span,
    pub learned: Mutex<Option<LearnedWindow>>,
}

/// A window learned from a model's refusal of this conversation, which is more reliable than any table.
#[derive(Clone)]
pub struct LearnedWindow {
    pub model: Digest,
    pub window: usize,
}

impl Fold {
    fn bytes(&self) -> usize {
        let Span { files, state, .. } = &self.next;
        let paths: usize = files.read.iter().chain(&files.modified).map(|path| path.len() + OVERHEAD_BYTES.1).sum();
        OVERHEAD_BYTES.0 + 2 * self.item.len() + paths + state.as_ref().map_or(0, |state| state.text.len())
    }

    fn improves_on(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| (self.replaced, other.tokens) > (other.replaced, self.tokens))
    }
}

pub struct Folds(Mutex<Store>);

struct Store {
    made: LruCache<Digest, Arc<Fold>>,
    /// A channel for each fold being made. It sends true if the fold fails, and closes however the attempt ends.
    under_way: HashMap<Digest, watch::Receiver<bool>>,
    /// The callers that may have a fold with a learned window.
    refused: LruCache<Digest, ()>,
    paused_until: LruCache<Digest, Instant>,
    bytes: usize,
    max_bytes: usize,
    reservation: Reservation,
}

/// The next step for a request that needs another fold.
pub enum NextStep<'a> {
    Take(Arc<Fold>),
    WaitFor(watch::Receiver<bool>),
    Make(Claim<'a>),
}

/// The duty to make a fold. If it is dropped, as when a caller hangs up, a waiting request takes over.
pub struct Claim<'a> {
    folds: &'a Folds,
    prefix: Digest,
    has_failed: watch::Sender<bool>,
    started: Instant,
}

impl Folds {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self(Mutex::new(Store {
            made: LruCache::new_unbounded(),
            under_way: HashMap::new(),
            refused: LruCache::new(MAX_NOTES),
            paused_until: LruCache::new(MAX_NOTES),
            bytes: 0,
            max_bytes,
            reservation,
        }))
    }

    pub fn longest(&self, outline: &Outline) -> Option<Arc<Fold>> {
        self.0.lock().longest(outline)
    }

    /// Chooses the next step for a request that has the fold `current`, and would make one that ends with `prefix`.
    pub fn next_step(&self, outline: &Outline, current: Option<&Fold>, prefix: Digest) -> NextStep<'_> {
        let mut store = self.0.lock();
        if let Some(better) = store.longest(outline).filter(|known| known.improves_on(current)) {
            return NextStep::Take(better);
        }
        let from = current.map_or(0, |fold| fold.replaced - 1);
        if let Some(awaited) = foldable(outline).skip(from).find_map(|prefix| store.under_way.get(prefix)) {
            return NextStep::WaitFor(awaited.clone());
        }
        let (has_failed, awaited) = watch::channel(false);
        store.under_way.insert(prefix, awaited);
        NextStep::Make(Claim { folds: self, prefix, has_failed, started: Instant::now() })
    }

    /// Whether a fold after `current` has failed too recently to be tried again.
    pub fn is_pausing(&self, outline: &Outline, current: Option<&Fold>) -> bool {
        let store = self.0.lock();
        let later = foldable(outline).skip(current.map_or(0, |fold| fold.replaced));
        later.filter_map(|prefix| store.paused_until.peek(prefix)).any(|until| Instant::now() < *until)
    }

    pub fn note_refusal_of(&self, caller: Digest) {
        self.0.lock().refused.insert(caller, ());
    }

    pub fn has_refusal_of(&self, caller: &Digest) -> bool {
        self.0.lock().refused.get(caller).is_some()
    }

    pub fn forget(&self, prefix: &Digest) {
        self.0.lock().remove(prefix);
    }
}

/// Returns the prefixes that a fold may replace. The last item stays, since the model must answer it.
fn foldable(outline: &Outline) -> impl DoubleEndedIterator<Item = &Digest> {
    outline.items[..outline.items.len().saturating_sub(1)].iter().map(|item| &item.prefix)
}

impl Store {
    fn longest(&mut self, outline: &Outline) -> Option<Arc<Fold>> {
        foldable(outline).rev().find_map(|prefix| self.made.get(prefix).cloned())
    }

    fn remove(&mut self, prefix: &Digest) {
        self.bytes -= self.made.remove(prefix).map_or(0, |fold| fold.bytes());
    }

    fn insert(&mut self, fold: Arc<Fold>) {
        self.remove(&fold.prefix);
        self.bytes += fold.bytes();
        self.made.insert(fold.prefix, fold);
        while self.bytes > self.max_bytes || !self.reservation.try_resize(self.bytes, self.reservation.capacity()) {
            let Some((_, oldest)) = self.made.remove_lru() else { break };
            self.bytes -= oldest.bytes();
        }
    }
}

impl Claim<'_> {
    pub fn fulfil(self, fold: Arc<Fold>) {
        self.folds.0.lock().insert(fold);
    }

    pub fn fail(self) {
        let until = Instant::now() + PAUSE_FACTOR * self.started.elapsed();
        self.folds.0.lock().paused_until.insert(self.prefix, until);
        self.has_failed.send_replace(true);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.folds.0.lock().under_way.remove(&self.prefix);
    }
}
