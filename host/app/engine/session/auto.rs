//! When a live conversation compacts, and what it does if that fails.

use recap_core::compaction::Trigger;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::Tail;
use recap_core::conversation::Identity;
use recap_core::{Error, ErrorKind, Result};

use super::Session;
use super::request::Prepared;
use crate::config::{EXTRACTIVE, Scope};
use crate::engine::pipeline::{self, Caller, Event, InFile, Report, Request, RunOptions, Window};
use crate::storage::transcript::Transcript;

const MAX_SKIPPED_CHECKS: u32 = 16;
/// The smallest window to aim for. A smaller one cannot hold the shortest summary and a short turn.
const MIN_WINDOW: usize = 512;

/// The backoff of automatic compaction. Each one that fails or does not help doubles the checks that are skipped.
#[derive(Default)]
pub struct Backoff {
    length: u32,
    left: u32,
}

impl Backoff {
    pub fn skips(&mut self) -> bool {
        self.left.checked_sub(1).map(|left| self.left = left).is_some()
    }

    pub fn note(&mut self, has_helped: bool) {
        self.length = if has_helped { 0 } else { (self.length * 2).clamp(1, MAX_SKIPPED_CHECKS) };
        self.left = self.length;
    }
}

impl Session {
    /// Flushes and compacts if either is due. Returns the request to send, and whether a compaction failed.
    pub(super) async fn make_room(
        &mut self,
        prepared: Prepared,
        budget: Budget,
        starts_turn: bool,
    ) -> Result<(Prepared, bool)> {
        if !self.setup().config.live.auto_compacts {
            return Ok((prepared, false));
        }
        let trigger = match prepared.tokens > budget.threshold() {
            true => Some(Trigger::Threshold),
            false => (starts_turn && self.is_file_too_large().await?).then_some(Trigger::FileSize),
        };
        let Some(trigger) = trigger.filter(|_| !self.backoff.skips()) else {
            if self.is_flush_due(prepared.tokens, budget).await {
                self.flush(false).await;
            }
            return Ok((prepared, false));
        };
        let outcome = self.auto_compact(RunOptions { trigger, ..self.request().options }, budget).await;
        let prepared = self.prepare(budget).await?;
        self.backoff.note(matches!(outcome, Ok(true)) && prepared.tokens <= budget.threshold());
        if let Err(error) = &outcome {
            tracing::warn!("auto-compaction failed, and will be tried again later: {error}");
        }
        Ok((prepared, outcome.is_err()))
    }

    /// Compacts to suit `window`, after a request did not fit. Returns whether the context shrank.
    pub(super) async fn recover(&mut self, window: usize, has_failed: &mut bool) -> Result<bool> {
        let config = self.setup().config.clone();
        let budget = Budget::new(&config.compaction, window.max(MIN_WINDOW));
        let options = |session: &Self| RunOptions { trigger: Trigger::Overflow, ..session.request().options };
        if !*has_failed {
            match self.auto_compact(options(self), budget).await {
                Ok(has_shrunk) => return Ok(has_shrunk),
                Err(error) => tracing::warn!("auto-compaction failed: {error}"),
            }
            *has_failed = true;
        }
        if !config.live.last_resort {
            let stuck = "the request does not fit and the compaction failed. Fix the summarizer, or set recap.lastResort to true";
            return Err(Error::new(ErrorKind::TooLarge, stuck));
        }
        tracing::warn!("the request no longer fits, so the {EXTRACTIVE} provider summarizes as a last resort");
        self.auto_compact(RunOptions { provider: Some(EXTRACTIVE.into()), ..options(self) }, budget).await
    }

    /// Returns whether a summary was stored.
    pub(super) async fn auto_compact(&mut self, options: RunOptions, budget: Budget) -> Result<bool> {
        let (trigger, request) = (options.trigger, Request { options, ..self.request() });
        let (has_old_part, has_summary) = self.compactable(request.tail(budget)).await?;
        // A summary alone is summarized again only when a request does not fit.
        if !has_old_part && (trigger != Trigger::Overflow || !has_summary) {
            return Ok(false);
        }
        tracing::info!(?trigger, "embedded run auto-compaction start");
        self.recap.emit(Event::AutoCompactionStarted { trigger });
        let outcome = self.compact_with(request.options, budget).await;
        let completed = outcome.as_ref().is_ok_and(|report| report.compacted);
        match &outcome {
            Ok(report) if completed => {
                tracing::info!(report.tokens_before, report.tokens_after, "embedded run auto-compaction complete");
            }
            _ => tracing::info!("embedded run auto-compaction ended without a summary"),
        }
        let compactions = self.compactions().await?;
        self.recap.emit(Event::AutoCompactionEnded { completed, compactions });
        outcome.map(|_| completed)
    }

    pub(super) async fn compact_with(&mut self, options: RunOptions, budget: Budget) -> Result<Report> {
        let request =
            Request { options: RunOptions { window: Window::Tokens(budget.window), ..options }, ..self.request() };
        let tail = request.tail(budget);
        if let (true, _) = self.compactable(tail).await? {
            self.flush(request.options.trigger == Trigger::Manual).await;
        }
        // The flush has a time limit of its own.
        let mut request = Request { options: request.options, ..self.request() };
        request.options.saved_by_stubs = self.transcript.with(move |it| it.saved_by_stubs_before(tail)).await?;
        pipeline::run(&request, &mut InFile::new(&mut self.transcript)).await
    }

    /// Creates a manual compaction of this conversation.
    pub(super) fn request(&self) -> Request {
        Request {
            identity: Identity::of_agent("recap chat"),
            // An agent with tools may be running calls whose results are still to come.
            caller: if self.tools.is_empty() { Caller::AtRest } else { Caller::MidTurn },
            ..Request::new(&self.recap, &Scope::OPENCLAW)
        }
    }

    /// Whether there are messages before the tail, and whether there is a summary.
    async fn compactable(&mut self, tail: Tail) -> Result<(bool, bool)> {
        let context = self.transcript.with(|transcript| transcript.context()).await?;
        Ok((tail.start(&context.shapes()) > 0, context.summary().is_some()))
    }

    async fn is_file_too_large(&mut self) -> Result<bool> {
        let Some(limit) = self.setup().config.live.max_bytes else { return Ok(false) };
        let is_over = move |transcript: &mut Transcript| {
            if transcript.bytes() < limit {
                return Ok(false);
            }
            // A successor that starts at about the limit cannot be made smaller, so it has to double first.
            let inherited = transcript.predecessor()?.map_or(0, |_| transcript.bytes_at_last_compaction());
            Ok(inherited < limit / 10 * 9 || transcript.bytes() >= 2 * inherited)
        };
        self.transcript.with(is_over).await
    }
}
