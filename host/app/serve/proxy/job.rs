//! The making of one fold. It belongs to no request, so it goes on when its caller hangs up.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use parking_lot::Mutex;
use recap_core::compaction::Span;
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::{Error, ErrorKind, Result};
use recap_sandbox::memory::Reservation;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::fold::{Fold, Usage};
use super::folds::Folds;
use super::source::Source;
use super::stored::StoredFolds;
use crate::config::EXTRACTIVE;
use crate::engine::pipeline::shared_summary::{self, Place, Written};
use crate::engine::pipeline::{PreparedSummary, Request, Setup};
use crate::storage::archive::Archive;
use crate::storage::database::Lock;

/// After a job that gave no fold, a conversation that still fits gets no other for this many times as long as it took.
const PAUSE_FACTOR: u32 = 10;

pub struct Job {
    pub owner: Digest,
    pub source: Source,
    pub started: Instant,
    /// Whether `extractive` writes the summary, so that no last resort would be quicker.
    pub is_extractive: bool,
    /// Whether no planner chose its cut, and another summary would cost nothing.
    pub gives_way_to_plan: bool,
    pub is_last_resort: bool,
    /// The config that it runs under.
    setup: Weak<Setup>,
    stage: watch::Sender<Stage>,
    /// The summary, from the end of preparing until a request needs it.
    prepared: Mutex<Option<(PreparedSummary, Option<Reservation>)>>,
    cancelled: CancellationToken,
}

#[derive(Clone)]
pub enum Stage {
    Preparing,
    /// The summary is written, and may be on its way into the archive.
    Prepared,
    Committed(Arc<Fold>),
    Ended {
        has_failed: bool,
        pause_until: Instant,
    },
}

/// What a job summarizes, and how.
pub struct Work {
    pub proxy: String,
    pub span: Span,
    pub request: Request,
    /// The request to try if the provider of the first one fails.
    pub spare: Option<Request>,
    pub memory: Reservation,
    /// The summary, if another replica has written it already.
    pub written: Option<(Place, Written)>,
    pub sharing: Option<Sharing>,
    /// Other replicas wait until it is dropped.
    pub lock: Option<Arc<Lock>>,
}

/// Where a prepared summary goes for the other replicas, and what they must know of it.
pub struct Sharing {
    pub archive: Archive,
    pub subject: FoldSubject,
    pub task: Digest,
}

/// What a prepared summary replaces.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct FoldSubject {
    pub source: Source,
    /// The digest of the fold that it goes on from.
    pub follows: Digest,
}

impl FoldSubject {
    pub fn digest_of(fold: Option<&Fold>) -> Digest {
        digest(fold.map(|fold| &fold.summary))
    }
}

/// The request that needs a prepared summary.
pub struct Committer {
    pub identity: Identity,
    pub usage: Usage,
    pub stored: Option<StoredFolds>,
    /// The database that has the prepared summary too, and the lock that other replicas wait for.
    pub shared: Option<(Archive, Arc<Lock>)>,
}

impl Job {
    pub fn new(owner: Digest, source: Source, request: &Request, is_last_resort: bool) -> Arc<Self> {
        Arc::new(Self {
            owner,
            source,
            started: Instant::now(),
            is_extractive: request.provider_id() == Some(EXTRACTIVE),
            gives_way_to_plan: request.is_summary_free() && request.options.planned.is_none() && !is_last_resort,
            is_last_resort,
            setup: Arc::downgrade(&request.services.setup),
            stage: watch::Sender::new(Stage::Preparing),
            prepared: Mutex::default(),
            cancelled: CancellationToken::new(),
        })
    }

    pub fn is_alive(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Preparing | Stage::Prepared) && !self.was_cancelled()
    }

    pub fn runs_under(&self, setup: &Arc<Setup>) -> bool {
        self.setup.as_ptr() == Arc::as_ptr(setup)
    }

    pub fn was_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    /// Returns whether a request should wait for it, or should not yet start another.
    pub fn is_relevant(&self) -> bool {
        let is_pausing =
            matches!(*self.stage.borrow(), Stage::Ended { pause_until, .. } if Instant::now() < pause_until);
        self.is_alive() || is_pausing && !self.was_cancelled()
    }

    /// Stops the job, and throws its summary away unless that was committed.
    pub fn cancel(&self) {
        self.cancelled.cancel();
        let unused = self.prepared.lock().take();
        if unused.is_some() {
            self.end(false);
        }
    }

    /// Prepares the summary in the background.
    pub fn start(self: Arc<Self>, folds: Arc<Folds>, work: Work) {
        let Work { proxy, span, request, spare, memory, written, sharing, lock } = work;
        tokio::spawn(async move {
            let _lock = lock;
            let prepare =
                |request, span| PreparedSummary::new(Request { cancelled: self.cancelled.clone(), ..request }, span);
            let preparing = async {
                if let Some(written) = written {
                    return PreparedSummary::taken_over(request, span, written).await.map(Some);
                }
                let spare = spare.map(|spare| (spare, span.clone()));
                match (prepare(request, span).await, spare) {
                    (Err(error), Some((spare, span))) if error.fallback().is_some() => prepare(spare, span).await,
                    (outcome, _) => outcome,
                }
            };
            match without_panic(preparing).await {
                Ok(Some(mut prepared)) if !self.was_cancelled() => {
                    if let Some(Sharing { archive, subject, task }) = sharing {
                        prepared.share(archive, (self.source.prefix, self.owner), subject, task).await;
                    }
                    // A summary that is too large for the folds' own memory keeps its reservation instead.
                    let is_counted = folds.keep_job(self.clone(), prepared.memory_bytes());
                    // The lock keeps a cancellation from coming between the summary and its stage.
                    let mut slot = self.prepared.lock();
                    if self.was_cancelled() {
                        return self.end(false);
                    }
                    *slot = Some((prepared, Some(memory).filter(|_| !is_counted)));
                    self.stage.send_replace(Stage::Prepared);
                    tracing::debug!("the proxy {proxy} has prepared a summary");
                }
                Err(cause) if !self.was_cancelled() => {
                    tracing::warn!("the proxy {proxy} could not fold a request: {cause}");
                    self.end(true);
                }
                _ => self.end(false),
            }
        });
    }

    /// Commits the summary in the background, unless another request has.
    pub fn commit(self: &Arc<Self>, folds: &Arc<Folds>, Committer { identity, usage, stored, shared }: Committer) {
        let Some((prepared, memory)) = self.prepared.lock().take() else { return };
        let (job, folds) = (self.clone(), folds.clone());
        tokio::spawn(async move {
            let (_memory, place) = (memory, prepared.shared_at());
            let (report, precut) = match without_panic(prepared.commit(identity, None)).await {
                Ok(committed) => committed,
                Err(cause) => {
                    tracing::warn!("a summary could not be committed: {cause}");
                    return job.end(true);
                }
            };
            let (summarizer, next) = (report.summarizer.unwrap_or_default(), precut.carry_on(report.summary));
            let fold = Arc::new(Fold::new(job.source.clone(), summarizer, next, job.is_last_resort, usage));
            if let Some(stored) = stored {
                stored.save(&fold).await;
            }
            folds.keep_fold(job.owner, fold.clone());
            job.stage.send_replace(Stage::Committed(fold));
            if let Some(((archive, _lock), place)) = shared.zip(place) {
                shared_summary::mark_as_used(&archive, place).await;
            }
        });
    }

    /// Waits until the job has reached a `wanted` stage, or until `deadline`. Returns the stage that it is then at.
    pub async fn wait_for(&self, wanted: fn(&Stage) -> bool, deadline: Option<Instant>) -> Stage {
        let mut stage = self.stage.subscribe();
        let reached = async { drop(stage.wait_for(wanted).await) };
        match deadline {
            Some(deadline) => _ = tokio::time::timeout_at(deadline, reached).await,
            None => reached.await,
        }
        self.stage.borrow().clone()
    }

    fn end(&self, has_failed: bool) {
        let pause_until = Instant::now() + PAUSE_FACTOR * self.started.elapsed();
        self.stage.send_replace(Stage::Ended { has_failed, pause_until });
    }
}

/// A job must end even after a panic, since requests wait for it.
async fn without_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let failed = |_| Err(Error::new(ErrorKind::Io, "recap failed. Its log says why"));
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(failed)
}
