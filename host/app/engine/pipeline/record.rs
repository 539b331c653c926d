//! Adding a compaction to the history.

use std::time::Duration;

use recap_core::compaction::{Trigger, summary_tokens};
use recap_core::planning::cache;
use recap_core::text::printable_line;
use recap_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Archived, Decided, Occasion, PlannedCut, Report, Request};
use crate::config::Config;
use crate::engine::llm::ModelUsage;
use crate::os::blocking;
use crate::storage::history::{self, Archiving, Fallback, HistoryStore, Measured, Outcome, Planned, Record};

const MAX_PROJECT_CHARS: usize = 500;

/// A model service's count of a request.
#[derive(Clone, Copy, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReportedUsage {
    /// The whole prompt.
    pub input_tokens: u32,
    /// The part that was read from the cache.
    pub cached_tokens: u32,
}

/// Returns the record's id, unless no history is kept.
pub async fn keep(request: &Request, result: Result<&Report, &Error>, usage: &ModelUsage) -> Option<String> {
    let store = store_for(request)?;
    let record = record_of(request, (result.ok(), result.err()), usage);
    blocking(move || {
        append(&store, &record);
        record.id
    })
    .await
}

/// Records `error`, and hands it back.
pub async fn failure(request: &Request, error: Error, usage: &ModelUsage) -> Error {
    keep(request, Err(&error), usage).await;
    error
}

/// Records a summary that was paid for and never used.
pub fn discarded(request: &Request, usage: &ModelUsage, took: Duration) {
    let Some(store) = store_for(request) else { return };
    append(&store, &record_of_discarded(request, usage, took));
}

/// Returns the line that [`discarded`] would add to the history.
pub fn line_if_discarded(request: &Request, usage: &ModelUsage, took: Duration) -> Option<String> {
    store_for(request).filter(|_| usage.calls > 0).map(|_| history::line(&record_of_discarded(request, usage, took)))
}

fn record_of_discarded(request: &Request, usage: &ModelUsage, took: Duration) -> Record {
    Record {
        outcome: Outcome::Discarded,
        elapsed_ms: took.as_millis() as u64,
        ..record_of(request, (None, None), usage)
    }
}

/// Records that so many results became stubs, and the tokens that this saved.
pub async fn stubs(request: &Request, decided: &Decided, (count, saved): (usize, usize), archived: Option<&Archived>) {
    let Some(store) = store_for(request) else { return };
    let mut record = Record {
        trigger: name_of(Trigger::Planner),
        outcome: Outcome::Stubbed,
        results_stubbed: count as u64,
        tokens_saved: saved as u64,
        ..record_of(request, (None, None), &ModelUsage::default())
    };
    record.note_archiving(archived);
    record.planned = Some(match decided.decision.cut {
        // The compaction that comes with them has the lost cache in its record, and is the one that gets measured.
        Some(_) => Planned { id: None, ..decided.occasion.estimate(saved, 0) },
        None => decided.occasion.estimate(saved, (decided.occasion.rewritten_tokens as usize).saturating_sub(saved)),
    });
    blocking(move || append(&store, &record)).await;
}

impl Occasion {
    /// Estimates what it costs to take `saved` tokens out of the next request, if `rewritten` ones lose their cache.
    fn estimate(&self, saved: usize, rewritten: usize) -> Planned {
        let lost = if self.is_cache_warm { rewritten } else { 0 };
        let price_of_saved = cache::price(saved, if self.is_cache_warm { saved } else { 0 });
        Planned {
            id: Some(self.id),
            planner: printable_line(&self.planner, 64),
            is_cache_warm: self.is_cache_warm,
            cache_tokens_lost: lost as u64,
            net_cost: (cache::price(lost, 0) - cache::price(lost, lost) - price_of_saved).round() as i64,
            is_measured: false,
        }
    }

    /// Replaces that estimate by what the `usage` of the first request after the change shows.
    pub async fn measure(&self, config: &Config, usage: ReportedUsage) {
        let [input, cached, before] = [usage.input_tokens, usage.cached_tokens, self.tokens].map(|it| it as usize);
        // A service that reports no hit in a warm cache may just not report its cache.
        let is_telling = input > 0 && (cached > 0 || !self.is_cache_warm);
        let Some(store) = store_of(config).filter(|_| is_telling) else { return };
        // Other conversations may have kept the system prompt in the cache, with or without the change.
        let cached_before = if self.is_cache_warm { cached.max(self.cached_tokens as usize) } else { cached };
        let net_cost = (cache::price(input, cached) - cache::price(before, cached_before)).round() as i64;
        let line = Measured { measured: self.id, net_cost };
        blocking(move || append(&store, &line)).await;
    }
}

fn store_for(request: &Request) -> Option<HistoryStore> {
    store_of(request.config()).filter(|_| !request.options.dry_run)
}

fn store_of(config: &Config) -> Option<HistoryStore> {
    HistoryStore::of(config).inspect_err(warn).ok()?
}

fn append(store: &HistoryStore, record: &impl Serialize) {
    let _ = store.append(record).inspect_err(warn);
}

fn warn(cause: &Error) {
    tracing::warn!("this compaction is not in the history: {cause}. recap.history.enabled switches that off");
}

fn record_of(request: &Request, (report, error): (Option<&Report>, Option<&Error>), usage: &ModelUsage) -> Record {
    let fallback = report.and_then(|report| report.fallback.as_ref()).or(error.and_then(|error| error.fallback()));
    let saved = report.map_or(0, |report| report.tokens_before.saturating_sub(report.tokens_after));
    let saved = saved.saturating_sub(request.options.saved_by_stubs);
    let planned = request.options.planned.as_ref().zip(report.and_then(|report| report.summary.as_deref()));
    let mut record = Record {
        id: Some(Record::new_id()),
        time: format!("{:.0}", jiff::Timestamp::now()),
        agent: request.identity.agent.clone(),
        caller: request.identity.caller.clone(),
        conversation: request.identity.conversation.clone(),
        project: request.identity.project.as_deref().map(|folder| printable_line(folder, MAX_PROJECT_CHARS)),
        is_sub_agent: request.identity.thread.is_some() && request.identity.thread != request.identity.conversation,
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
        tokens_saved: saved as u64,
        results_stubbed: 0,
        planned: planned.map(|(PlannedCut { occasion, .. }, summary)| {
            occasion.estimate(saved, occasion.rewritten_tokens as usize + summary_tokens(summary))
        }),
        archive: None,
    };
    record.note_archiving(report.and_then(|report| report.archive.as_ref()));
    record
}

impl Record {
    fn note_archiving(&mut self, archived: Option<&Archived>) {
        if archived.is_some_and(|it| it.forgotten) {
            (self.conversation, self.project) = (None, None);
        }
        self.archive = archived.map(|it| match (&it.handle, &it.problem) {
            _ if it.forgotten => Archiving::Forgotten,
            (None, _) => Archiving::Failed,
            (Some(_), Some(_)) => Archiving::EarlierLost,
            (Some(_), None) => Archiving::Stored,
        });
    }
}

fn name_of(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
