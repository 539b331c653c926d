//! The summaries that bridges have had prepared. A conversation has one at most.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::Result;
use recap_core::compaction::Span;
use recap_core::compaction::prefix::Prefix;
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::Digest;
use recap_sandbox::memory::Reservation;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::task::block_in_place;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::shared_jobs::Turn;
use super::span_request::SpanRequest;
use crate::engine::pipeline::{PreparedSummary, Request, Setup};
use crate::storage::archive::{MAX_PREPARED_AGE as MAX_AGE, thread_of};

/// The memory that a job takes beyond its text.
const BYTES_PER_JOB: usize = 4096;

/// The lock is held while the summary is being written.
type Slot = Option<(PreparedSummary, Reservation)>;

pub struct Jobs {
    by_thread: Mutex<LruCache<Option<Digest>, Arc<Job>>>,
    max_bytes: usize,
    /// A server that is stopping does not wait for summaries that it would take with it.
    stop: CancellationToken,
}

pub struct Job {
    prefix: Prefix,
    author: Author,
    started: Instant,
    slot: Arc<AsyncMutex<Slot>>,
    bytes: Arc<AtomicUsize>,
    cancelled: CancellationToken,
}

/// All that a summary depends on, apart from the messages.
pub struct Author {
    setup: Weak<Setup>,
    pub task: Digest,
}

/// The right to write a job's summary.
pub struct Claim {
    prefix: Prefix,
    slot: OwnedMutexGuard<Slot>,
    bytes: Arc<AtomicUsize>,
    cancelled: CancellationToken,
}

impl Jobs {
    pub fn new(max_bytes: usize, stop: CancellationToken) -> Self {
        Self { by_thread: LruCache::new_unbounded().into(), max_bytes, stop }
    }

    /// Returns the conversation's job if that is not stale, or else a new one for the first `cut` messages.
    pub fn find_or_claim(&self, read: &SpanRequest, author: Author, cut: usize) -> (Arc<Job>, Option<Claim>) {
        let (thread, decoded) = (thread_of(&read.request.identity), &read.decoded);
        let prefix = block_in_place(|| Prefix::new(decoded.previous_summary.as_deref(), &decoded.messages, cut));
        loop {
            let known = self.by_thread.lock().get(&thread).cloned();
            // A job whose caller hung up is started again when the conversation is resumed.
            let serves = |job: &Arc<Job>| !job.cancelled.is_cancelled() && job.stale_because(read, &author).is_none();
            if let Some(job) = known.clone().filter(serves) {
                return (job, None);
            }
            // Comparing a prefix takes too long for the lock, so another request may have come first.
            let mut jobs = self.by_thread.lock();
            if jobs.get(&thread).map(Arc::as_ptr) != known.as_ref().map(Arc::as_ptr) {
                continue;
            }
            let (job, claim) = Job::new(prefix, author, self.stop.child_token());
            let mut dropped = Vec::from_iter(jobs.insert(thread, job.clone()));
            let mut bytes: usize = jobs.iter().map(|(_, job)| job.bytes.load(Relaxed)).sum();
            while jobs.iter().next().is_some_and(|(_, oldest)| bytes > self.max_bytes || oldest.is_expired()) {
                dropped.extend(jobs.remove_lru().map(|(_, oldest)| oldest));
                bytes = bytes.saturating_sub(dropped.last().map_or(0, |job| job.bytes.load(Relaxed)));
            }
            drop(jobs);
            dropped.iter().for_each(|job| job.cancelled.cancel());
            return (job, Some(claim));
        }
    }

    /// Takes the conversation's summary, with the number of messages that it replaces, or says why there is none.
    pub async fn take(&self, read: &SpanRequest) -> Result<Result<(PreparedSummary, usize), &'static str>> {
        let request = &read.request;
        let Some(job) = self.by_thread.lock().get(&thread_of(&request.identity)).cloned() else {
            return Ok(Err("no summary was prepared for this conversation"));
        };
        let taken = match job
            .stale_because(read, &Job::author(request).await)
            .or_else(|| read.unfit_because(&job.prefix))
        {
            Some(reason) => Err(reason),
            None => request.in_time(async { Ok(job.slot.lock().await.take()) }).await?.ok_or("preparing has failed"),
        };
        // A job that was used stays until it is stale, so that a late request to prepare does not pay for it again.
        if taken.is_err() {
            self.forget(&request.identity);
        }
        job.bytes.store(BYTES_PER_JOB, Relaxed);
        Ok(taken.map(|(summary, _)| (summary, job.prefix.replaced())))
    }

    /// Stops a job that is stale, which would keep the replicas' lock until it ends.
    pub fn forget_if_stale(&self, read: &SpanRequest, author: &Author) {
        let job = self.by_thread.lock().peek(&thread_of(&read.request.identity)).cloned();
        if job.is_some_and(|job| job.stale_because(read, author).is_some()) {
            self.forget(&read.request.identity);
        }
    }

    /// Stops the conversation's job, and throws its summary away.
    pub fn forget(&self, identity: &Identity) {
        let job = self.by_thread.lock().remove(&thread_of(identity));
        job.inspect(|job| job.cancelled.cancel());
    }

    pub fn clear(&self) {
        self.by_thread.lock().clear();
    }
}

impl Job {
    fn new(prefix: Prefix, author: Author, cancelled: CancellationToken) -> (Arc<Self>, Claim) {
        let (slot, bytes) = (Arc::<AsyncMutex<Slot>>::default(), Arc::new(AtomicUsize::new(BYTES_PER_JOB)));
        let locked = slot.clone().try_lock_owned().expect("nobody else has the new lock");
        let claim = Claim { prefix: prefix.clone(), slot: locked, bytes: bytes.clone(), cancelled: cancelled.clone() };
        (Arc::new(Self { prefix, author, started: Instant::now(), slot, bytes, cancelled }), claim)
    }

    pub async fn author(request: &Request) -> Author {
        Author { setup: Arc::downgrade(&request.services.setup), task: request.task_digest().await }
    }

    pub fn cancel_on_drop(&self) -> DropGuard {
        self.cancelled.clone().drop_guard()
    }

    /// Waits until the job has ended.
    pub async fn has_summary(&self) -> bool {
        self.slot.lock().await.is_some()
    }

    fn is_expired(&self) -> bool {
        self.started.elapsed() > MAX_AGE
    }

    fn stale_because(&self, read: &SpanRequest, author: &Author) -> Option<&'static str> {
        match self.is_expired() {
            true => Some("the prepared summary has expired"),
            false => read.stale_because(
                &self.prefix,
                self.author.setup.ptr_eq(&author.setup) && self.author.task == author.task,
            ),
        }
    }
}

impl SpanRequest {
    /// Says why a summary of `prefix` is of no use to this conversation any more.
    pub fn stale_because(&self, prefix: &Prefix, has_same_author: bool) -> Option<&'static str> {
        if !has_same_author {
            return Some("the summary was prepared with another focus, provider or config");
        }
        let is_intact =
            block_in_place(|| prefix.is_start_of(self.decoded.previous_summary.as_deref(), &self.decoded.messages));
        (!is_intact).then_some("the conversation has changed since its summary was prepared")
    }

    /// Says why these messages, which start with `prefix`, cannot be cut at its end.
    pub fn unfit_because(&self, prefix: &Prefix) -> Option<&'static str> {
        prefix.check_cut(&self.decoded.messages, self.has_tail(), self.cut(), self.max_extra_tokens()).err()
    }
}

impl Claim {
    /// Writes the summary in the background.
    pub fn start(mut self, request: Request, span: Span, mut memory: Reservation, turn: Option<Turn>) {
        tokio::spawn(async move {
            let agent = request.identity.agent.clone();
            if let Some(turn) = &turn {
                turn.announce(&self.prefix).await;
            }
            match PreparedSummary::new(Request { cancelled: self.cancelled.clone(), ..request }, span).await {
                Ok(Some(mut summary)) => {
                    if let Some(turn) = turn {
                        turn.share(&mut summary, &self.prefix).await;
                    }
                    let bytes = BYTES_PER_JOB + summary.memory_bytes();
                    memory.try_resize(bytes, usize::MAX);
                    self.bytes.store(bytes, Relaxed);
                    *self.slot = Some((summary, memory));
                    tracing::debug!("a summary is prepared for {agent}");
                    self.drop_when_expired().await;
                }
                Err(cause) if !self.cancelled.is_cancelled() => {
                    tracing::warn!("a summary could not be prepared for {agent}: {cause}");
                }
                _ => tracing::debug!("preparing a summary for {agent} has ended without one"),
            }
        });
    }

    /// The summary may hold the conversation's text, which an idle server must not keep for ever.
    async fn drop_when_expired(self) {
        let slot = Arc::downgrade(OwnedMutexGuard::mutex(&self.slot));
        drop(self.slot);
        if self.cancelled.run_until_cancelled(tokio::time::sleep(MAX_AGE)).await.is_some()
            && let Some(slot) = slot.upgrade()
        {
            slot.lock().await.take();
        }
    }
}
