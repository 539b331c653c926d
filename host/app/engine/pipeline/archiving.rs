//! Archives what a summary replaces, and chooses the summary's recall line. Nothing here can fail a compaction.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use recap_core::compaction::MaskedSpan;
use recap_core::compaction::recall::{Handle, Recall};
use recap_core::{Error, ErrorKind, Result};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::{Recap, Report, Request};
use crate::os::blocking;
use crate::storage::archive::{Archive, Draft, Stored, TIMEOUT};

/// A smaller summary needs all of its room, and the transcript exists whether or not the summary mentions it.
const MIN_CHARS_TO_NAME_TRANSCRIPT: usize = 2000;
const MIN_CHARS_FOR_HANDLE: usize = 400;
const MAX_PATH_BYTES: usize = 500;
const MAX_TIME: Duration = Duration::from_secs(20);
/// The least timeout after queueing. It outlasts another server's write, yet a queue at a locked file soon empties.
const TIMEOUT_AFTER_QUEUE: Duration = Duration::from_millis(500);
const EARLIER_LOST: &str = "the archive no longer has the earlier part of this conversation, only its summary";

/// What became of a span that was to be archived.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Archived {
    /// The handle that opens the span and those before it. `None` if the span could not be stored.
    pub handle: Option<String>,
    /// Why the archive lacks this span, or the earlier ones.
    pub problem: Option<String>,
    /// Whether the conversation was erased with `recap archive forget`, so that nothing more of it is stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
}

impl Archived {
    pub(super) fn stored_handle(&self) -> Option<Handle> {
        self.handle.as_ref()?.parse().ok()
    }
}

/// The writers' queue, since SQLite's would sleep and retry in no order. It also keeps one draft in memory at a time.
static QUEUE: Mutex<()> = Mutex::const_new(());

impl Recap {
    /// Runs `chore` on the archive, if it is on. This process's compactions wait for it, and do not find the file locked.
    pub(crate) async fn tidy_archive(&self, chore: fn(&Archive) -> Result<()>) {
        let Ok(archive) = Archive::if_enabled(&self.setup().config.archive) else { return };
        let _turn = QUEUE.lock().await;
        if let Err(cause) = blocking(move || chore(&archive)).await {
            tracing::warn!("{cause}");
        }
    }
}

pub struct Archiver {
    /// The span to archive, if the archive takes it.
    pub span: Option<Arc<MaskedSpan>>,
    /// The longest recall line that the summary may get. Without archiving, it gets exactly this one.
    pub planned: Option<Recall>,
}

/// Writes a path so that a shell in any folder takes it. Returns `None` if it would not fit one line of a summary.
fn as_argument(path: &Path) -> Option<String> {
    let path = std::path::absolute(path).ok()?.into_os_string().into_string().ok()?;
    let fits =
        path.len() <= MAX_PATH_BYTES && !path.contains(|c: char| c.is_control() || "`⟦⟧\u{2028}\u{2029}".contains(c));
    shlex::try_quote(&path).ok().filter(|_| fits).map(String::from)
}

impl Archiver {
    pub fn new(archives: bool, masked: &Arc<MaskedSpan>, transcript: Option<&Path>, max_chars: usize) -> Self {
        let earlier = masked.previous.recall.clone().map(|recall| recall.handle().map_or(recall, Recall::InPart));
        let in_transcript = transcript.filter(|_| max_chars >= MIN_CHARS_TO_NAME_TRANSCRIPT).and_then(as_argument);
        let planned = archives.then(Recall::longest).or(earlier).or(in_transcript.map(Recall::InTranscript));
        Self { span: archives.then(|| masked.clone()), planned: planned.filter(|_| max_chars >= MIN_CHARS_FOR_HANDLE) }
    }

    /// Archives the span beside the summarizer, so it is kept even if that fails. Returns the recall line and report.
    pub async fn keep(&self, request: &Request) -> (Option<Recall>, Option<Archived>) {
        let Some(masked) = &self.span else { return (self.planned.clone(), None) };
        let earlier = masked.previous.recall.as_ref().and_then(Recall::handle);
        let (line, handle, problem) = match Self::store(request, masked.clone()).await {
            Ok(None) => (Recall::Forgotten, None, None),
            Ok(Some(Stored { handle, has_lost_earlier })) => {
                (Recall::Archived(handle), Some(handle.to_string()), has_lost_earlier.then(|| EARLIER_LOST.into()))
            }
            Err(cause) => {
                let problem = format!("the compaction goes on, but its messages were not archived: {cause}");
                (earlier.map_or(Recall::NotArchived, Recall::InPart), None, Some(problem))
            }
        };
        problem.iter().for_each(|problem| tracing::warn!("{problem}"));
        let forgotten = line == Recall::Forgotten;
        (self.planned.is_some().then_some(line), Some(Archived { handle, problem, forgotten }))
    }

    /// Stores the report's summary beside its span, under the `id` of its record in the history.
    pub async fn keep_summary(&self, request: &Request, id: String, report: &Report) {
        let handle = report.archive.as_ref().and_then(Archived::stored_handle);
        let (Some(handle), Some(summary), Ok(archive)) =
            (handle, report.summary.clone(), Archive::new(&request.config().archive))
        else {
            return;
        };
        let earlier = self.span.as_ref().and_then(|masked| masked.previous.recall.as_ref()?.handle());
        let storing = tokio::spawn(async move {
            let _turn = QUEUE.lock().await;
            if let Err(cause) = blocking(move || archive.save_summary(&id, (earlier, handle), &summary, TIMEOUT)).await
            {
                tracing::warn!("`recap history` will not show this summary: {cause}");
            }
        });
        // The agent needs nothing of this, so a slow write ends in the background.
        let _ = timeout(TIMEOUT_AFTER_QUEUE, storing).await;
    }

    /// Stores the span. Returns `None` if the conversation was forgotten.
    async fn store(request: &Request, masked: Arc<MaskedSpan>) -> Result<Option<Stored>> {
        if masked.previous.recall == Some(Recall::Forgotten) {
            return Ok(None);
        }
        let (archive, identity) = (Archive::new(&request.config().archive)?, request.identity.clone());
        let fix = if archive.database.is_shared() { "Check its server" } else { "Close any program that has it open" };
        let late = format!("the archive {} is locked or slow. {fix}", archive.database);
        // The caller stops waiting at its deadline, and a summary is worth more than a handle.
        let (started, left) = (Instant::now(), request.deadline().saturating_duration_since(Instant::now()));
        let storing = async {
            let turn = QUEUE.lock().await;
            let timeout = TIMEOUT.saturating_sub(started.elapsed()).max(TIMEOUT_AFTER_QUEUE);
            blocking(move || {
                let _turn = turn;
                archive.store(&Draft::new(&masked.span, &masked.previous), &identity, timeout)
            })
            .await
        };
        timeout(MAX_TIME.min(left / 2), storing).await.unwrap_or(Err(Error::new(ErrorKind::Busy, late)))
    }
}
