//! Adding a compaction to the history.

use std::path::{Path, PathBuf};
use std::time::Duration;

use recap_core::text::printable_line;
use recap_core::{Error, Result};
use serde::Serialize;

use super::{Report, Request};
use crate::engine::llm::ModelUsage;
use crate::os::blocking;
use crate::storage::history::{self, Archiving, Fallback, Outcome, Record};

pub async fn keep(request: &Request, result: Result<&Report, &Error>, usage: &ModelUsage) {
    let Some(path) = path_for(request) else { return };
    let record = record_of(request, (result.ok(), result.err()), usage);
    blocking(move || append(&path, &record)).await;
}

/// Records `error`, and hands it back.
pub async fn failure(request: &Request, error: Error, usage: &ModelUsage) -> Error {
    keep(request, Err(&error), usage).await;
    error
}

/// Records a summary that was paid for and never used.
pub fn discarded(request: &Request, usage: &ModelUsage, took: Duration) {
    let Some(path) = path_for(request) else { return };
    let record = record_of(request, (None, None), usage);
    append(&path, &Record { outcome: Outcome::Discarded, elapsed_ms: took.as_millis() as u64, ..record });
}

fn path_for(request: &Request) -> Option<PathBuf> {
    request.config().history.clone().filter(|_| !request.options.dry_run)
}

fn append(path: &Path, record: &Record) {
    if let Err(cause) = history::append(path, record) {
        tracing::warn!("this compaction is not in the history: {cause}. recap.history.enabled switches that off");
    }
}

fn record_of(request: &Request, (report, error): (Option<&Report>, Option<&Error>), usage: &ModelUsage) -> Record {
    let fallback = report.and_then(|report| report.fallback.as_ref()).or(error.and_then(|error| error.fallback()));
    let archived = report.and_then(|report| report.archive.as_ref());
    Record {
        time: format!("{:.0}", jiff::Timestamp::now()),
        agent: request.identity.agent.clone(),
        conversation: request.identity.conversation.clone().filter(|_| !archived.is_some_and(|it| it.forgotten)),
        trigger: name_of(request.options.trigger),
        outcome: match report {
            Some(report) if report.compacted => Outcome::Compacted,
            Some(_) => Outcome::NothingToGain,
            None => Outcome::Failed,
        },
        summarizer: report.and_then(|report| report.summarizer.clone()),
        fallback: fallback.map(|it| Fallback { provider: printable_line(&it.provider, 64), kind: it.kind.to_string() }),
        error: error.map(|error| name_of(error.kind())),
        elapsed_ms: request.started.elapsed().as_millis() as u64,
        messages_summarized: report.map_or(0, |report| report.messages_summarized) as u64,
        model_tokens: usage.input_tokens.saturating_add(usage.output_tokens) as u64,
        tokens_saved: report.map_or(0, |report| report.tokens_before.saturating_sub(report.tokens_after)) as u64,
        archive: archived.map(|it| match (&it.handle, &it.problem) {
            _ if it.forgotten => Archiving::Forgotten,
            (None, _) => Archiving::Failed,
            (Some(_), Some(_)) => Archiving::EarlierLost,
            (Some(_), None) => Archiving::Stored,
        }),
    }
}

fn name_of(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
