//! Keeping what a summary replaces, and choosing the line that says where it is. Nothing here can fail a compaction.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::Request;
use crate::archive::{Archive, Draft, PATIENCE, Stored};
use crate::base::{Error, ErrorKind, Result, blocking};
use crate::compaction::recall::Recall;
use crate::compaction::{Previous, Span};

/// A smaller summary needs all of its room, and the transcript is there whether it says so or not.
const MIN_CHARS_TO_NAME_TRANSCRIPT: usize = 2000;
const MIN_CHARS_FOR_HANDLE: usize = 400;
const EARLIER_LOST: &str = "the archive no longer has the earlier part of this conversation, only its summary";

/// What became of a span that was to be archived.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Archived {
    /// Opens the span and those before it. `None` if it could not be stored.
    pub handle: Option<String>,
    /// Why the archive lacks this span, or the earlier ones.
    pub problem: Option<String>,
}

pub struct Keeper<'a> {
    request: &'a Request,
    archives: bool,
    /// The longest line that the summary may get. Without archiving, it gets this one.
    pub planned: Option<Recall>,
}

impl<'a> Keeper<'a> {
    pub fn new(request: &'a Request, previous: &Previous, has_transcript: bool, max_chars: usize) -> Self {
        let archives = request.setup.config.archive.is_enabled && !has_transcript && !request.dry_run;
        let earlier = previous.recall.and_then(Recall::handle).map(Recall::InPart);
        let in_transcript = has_transcript && max_chars >= MIN_CHARS_TO_NAME_TRANSCRIPT;
        let planned = archives.then(Recall::longest).or(earlier).or(in_transcript.then_some(Recall::InTranscript));
        Self { request, archives, planned: planned.filter(|_| max_chars >= MIN_CHARS_FOR_HANDLE) }
    }

    /// Returns the summary's line, and what to report. It runs beside the summarizer, so a span is kept even if that fails.
    pub async fn keep(&self, material: Arc<(Span, Previous)>) -> (Option<Recall>, Option<Archived>) {
        if !self.archives {
            return (self.planned, None);
        }
        let earlier = material.1.recall.and_then(Recall::handle);
        let draft = blocking(move || Draft::new(&material.0.messages, &material.1)).await;
        let (line, handle, problem) = match self.store(draft).await {
            Ok(Stored { handle, has_lost_earlier }) => {
                (Recall::Archived(handle), Some(handle.to_string()), has_lost_earlier.then(|| EARLIER_LOST.into()))
            }
            Err(cause) => {
                let problem = format!("the compaction goes on, but its messages were not archived: {cause}");
                (earlier.map_or(Recall::NotArchived, Recall::InPart), None, Some(problem))
            }
        };
        problem.iter().for_each(|problem| tracing::warn!("{problem}"));
        (self.planned.and(Some(line)), Some(Archived { handle, problem }))
    }

    async fn store(&self, draft: Draft) -> Result<Stored> {
        /// SQLite's writers wait by sleeping, in no order.
        static QUEUE: Mutex<()> = Mutex::const_new(());
        let (archive, agent) = (Archive::new(&self.request.setup.config.archive)?, self.request.agent.clone());
        let (now, path) = (Instant::now(), archive.path.display().to_string());
        // The caller stops waiting at the deadline, and a summary is worth more than a handle.
        let time = self.request.deadline().saturating_duration_since(now) / 2;
        let lock_deadline = now + PATIENCE.min(time / 2);
        let storing = async {
            let turn = timeout_at(lock_deadline, QUEUE.lock()).await.ok()?;
            let patience = lock_deadline.saturating_duration_since(Instant::now());
            Some(blocking(move || (archive.store(&draft, &agent, patience), turn).0).await)
        };
        let late = format!("the archive {path} is locked or slow. Close any other program that has it open");
        timeout_at(now + time.min(4 * PATIENCE), storing)
            .await
            .ok()
            .flatten()
            .unwrap_or(Err(Error::new(ErrorKind::Busy, late)))
    }
}
