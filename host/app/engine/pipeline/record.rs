//! Adding a compaction to the history.

use recap_core::Result;
use recap_core::text::printable_line;
use serde::Serialize;

use super::{Report, Request};
use crate::engine::llm::ModelUsage;
use crate::os::blocking;
use crate::storage::history::{self, Archiving, Fallback, Outcome, Record};

pub async fn keep(request: &Request, result: &Result<Report>, usage: &ModelUsage) {
    let Some(path) = request.config().history.clone().filter(|_| !request.options.dry_run) else { return };
    let (report, error) = (result.as_ref().ok(), result.as_ref().err());
    let fallback = report.and_then(|report| report.fallback.as_ref()).or(error.and_then(|error| error.fallback()));
    let archived = report.and_then(|report| report.archive.as_ref());
    let record = Record {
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
    };
    if let Err(cause) = blocking(move || history::append(&path, &record)).await {
        tracing::warn!("this compaction is not in the history: {cause}. recap.history.enabled switches that off");
    }
}

fn name_of(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
