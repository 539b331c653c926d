//! Preparing a bridge's summary on one replica, and committing it on any.

use recap_core::Result;
use recap_core::compaction::prefix::Prefix;
use recap_core::formats::fingerprint::Digest;

use super::span_request::SpanRequest;
use crate::engine::pipeline::shared_summary::{self, Place, SharedSummary, Written};
use crate::engine::pipeline::{PreparedSummary, Request};
use crate::os::blocking;
use crate::storage::archive::{Archive, thread_of};
use crate::storage::database::{Lock, READ_TIMEOUT};

/// The right to write or take a conversation's summary, which one request of all replicas has at a time.
pub struct Turn {
    archive: Archive,
    place: Place,
    task: Digest,
    _lock: Lock,
}

impl Turn {
    /// Waits until no replica writes this conversation's summary. Returns `None` if there is no database to ask.
    pub async fn wait(request: &Request, task: Digest) -> Result<Option<Self>> {
        let Some((archive, place)) = row_of(request) else { return Ok(None) };
        let lock = request.in_time(async { Ok(archive.database.lock(place.0).await) }).await?;
        let lock = lock.inspect_err(|cause| tracing::debug!("this replica goes on alone: {cause}"));
        Ok(lock.ok().map(|lock| Self { archive, place, task, _lock: lock }))
    }

    /// Says what this replica is about to summarize, so that a commit does not wait for a summary that it cannot use.
    pub async fn announce(&self, prefix: &Prefix) {
        let (archive, key, note) =
            (self.archive.clone(), self.place.0, serde_json::json!((prefix, self.task)).to_string());
        if let Err(cause) = blocking(move || archive.save_note(key, jiff::Timestamp::now(), &note)).await {
            tracing::debug!("the other replicas do not know what is being prepared: {cause}");
        }
    }

    /// Returns what a replica has prepared for the start of these messages.
    pub async fn find(&self, read: &SpanRequest) -> Option<SharedSummary<Prefix>> {
        let found = SharedSummary::find(&self.archive, vec![self.place.0], self.place.1).await.pop();
        found.filter(|found| read.stale_because(&found.subject, found.task == self.task).is_none())
    }

    /// Takes the summary if it fits, with the number of messages that it replaces. Returns `None` if the database has none.
    pub async fn take(self, read: &SpanRequest) -> Option<Result<((Place, Written), usize), &'static str>> {
        let SharedSummary { subject: prefix, written, .. } = self.find(read).await?;
        let Some(written) = written else { return Some(Err("the prepared summary has been used")) };
        if let Some(reason) = read.unfit_because(&prefix) {
            return Some(Err(reason));
        }
        shared_summary::mark_as_used(&self.archive, self.place).await;
        Some(Ok(((self.place, written), prefix.replaced())))
    }

    pub async fn share(self, summary: &mut PreparedSummary, prefix: &Prefix) {
        summary.share(self.archive, self.place, prefix, self.task).await;
    }
}

/// Whether the last summary that a replica began for the conversation is known to be of no use to `read`.
pub async fn is_stale(read: &SpanRequest, task: Digest) -> bool {
    let Some((archive, (key, _))) = row_of(&read.request) else { return false };
    let note = blocking(move || archive.note(key, READ_TIMEOUT)).await.ok().flatten();
    let announced = note.and_then(|note| serde_json::from_str::<(Prefix, Digest)>(&note).ok());
    announced.is_some_and(|(prefix, its_task)| read.stale_because(&prefix, its_task == task).is_some())
}

/// Throws away what any replica has prepared for the conversation.
pub async fn discard(request: &Request) {
    let Some((archive, place)) = row_of(request) else { return };
    if let Err(cause) = blocking(move || archive.discard_prepared(place, READ_TIMEOUT)).await {
        tracing::debug!("a prepared summary stays until it expires: {cause}");
    }
}

fn row_of(request: &Request) -> Option<(Archive, Place)> {
    Some((Archive::if_shared(&request.config().archive)?, (thread_of(&request.identity)?, Digest::default())))
}
