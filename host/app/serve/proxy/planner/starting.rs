//! Starting the job for a request's next fold: its span, and who summarizes it.

use std::sync::Arc;

use recap_core::Result;
use recap_core::compaction::Trigger;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::Tail;

use super::super::job::{FoldSubject, Job, Sharing, Work};
use super::super::memory::Memory;
use super::super::rewrites::Verdict;
use super::super::span;
use super::super::window::Thresholds;
use super::FoldPlanner;
use super::folding::Urgency;
use crate::config::{EXTRACTIVE, Scope};
use crate::engine::pipeline::{PlannedCut, Request, RunOptions, Window};
use crate::plugins::registry::is_reserved;

impl FoldPlanner<'_> {
    /// Notes that this request calls for a change. It counts once, however many it gets.
    pub(super) fn note_rewrites(&mut self, to: Thresholds) -> Verdict {
        if let Some(noted) = self.progress.rewrites {
            return noted;
        }
        let (proxy, call) = (self.proxy, self.call);
        let rewrites = proxy.rewrites.note(self.subject, &self.outline, to.lead());
        if rewrites.is_news() {
            tracing::warn!(
                "an agent behind the proxy {} rewrites an early message in each request, so no fold and no prompt cache \
                 can be used twice. While that lasts, {EXTRACTIVE} folds it, and nothing of it is archived. Move the text \
                 that changes into the system prompt or the last message",
                call.name
            );
        }
        if let Some(superseded) = rewrites.superseded.filter(|_| rewrites.is_habit()) {
            proxy.folds.forget(&self.subject.owner, &superseded);
        }
        *self.progress.rewrites.insert(rewrites)
    }

    /// Returns `None` if there is nothing to gain, or no memory for a summary that can wait.
    pub(super) async fn start_job(
        &mut self,
        to: Thresholds,
        urgency: Urgency,
        memory: &mut Memory<'_>,
    ) -> Result<Option<Arc<Job>>> {
        let (proxy, call, size, current) = (self.proxy, self.call, self.size(), self.fold.clone());
        let rewrites = self.note_rewrites(to);
        if rewrites.is_habit() && !to.needs_fold(size) {
            return Ok(None);
        }
        let can_go_on = self.can_go_on(urgency);
        let folded = current.as_ref().map_or(0, |fold| fold.source.replaced);
        let reservation = match memory.reserve_to_summarize(&self.outline, folded, !can_go_on).await {
            Err(_) if can_go_on => return Ok(None),
            reservation => reservation?,
        };

        let rules = &call.setup.config.compaction;
        // What the conversation gains until the fold is needed will be in its tail.
        let (budget, growth) = (Budget::new(rules, to.foldable_window()), to.tokens.saturating_sub(size.tokens));
        let budget = Budget { tail: budget.tail.saturating_sub(growth).max(budget.tail / 4), ..budget };
        let (items, tail) =
            ((self.document, self.subject.api, &self.outline), Tail::new(rules, budget, Trigger::Threshold));
        let planned = self.planning.cut.as_ref().map(|(place, _)| *place);
        let (mut request, spare) = self.requests(to, urgency, urgency == Urgency::LastResort || rewrites.is_habit());
        let sharing = match self.shared_archive().filter(|_| !request.is_summary_free()) {
            Some(archive) => Some((archive, request.task_digest().await)),
            None => None,
        };
        let elsewhere = match sharing {
            Some((_, task)) => self.prepared_elsewhere(task).await,
            None => None,
        };
        let cut = match elsewhere.as_ref().map(|it| it.subject.source.replaced) {
            Some(replaced) => span::up_to(items, current.as_deref(), replaced).map(|span| (span, replaced)),
            None => span::next(items, current.as_deref(), (tail, planned), to.limits),
        };
        let Ok((mut span, replaced)) = cut else { return Ok(None) };
        // After a refusal, a summary that was written for a larger window may have to shrink by itself.
        let least = if current.is_some() && urgency != Urgency::Usual { folded } else { folded + 1 };
        if !(least..self.outline.items.len()).contains(&replaced) {
            return Ok(None);
        }
        span::redact_keys(&mut span, &call.secrets())?;

        request.options.dry_run = rewrites.is_habit();
        let saved_after = |count| self.stubs.as_ref().map_or(0, |stubs| stubs.saved(count).tokens);
        request.options.saved_by_stubs = saved_after(folded) - saved_after(replaced);
        // The bundled providers and the built-in summarizer do not read the system prompt.
        let shows_system_prompt = request.provider_id().is_some_and(|id| !is_reserved(id));
        let (source, written) = match elsewhere {
            Some(found) => (found.subject.source, Some(found.place).zip(found.written)),
            None => (
                self.requester().source(current.as_ref().map(|fold| &fold.source), replaced, shows_system_prompt),
                None,
            ),
        };
        let subject = FoldSubject { source: source.clone(), follows: FoldSubject::digest_of(current.as_deref()) };
        let sharing = sharing.filter(|_| written.is_none()).map(|(archive, task)| Sharing { archive, subject, task });

        let job = Job::new(self.subject.owner, source, &request, urgency == Urgency::LastResort);
        proxy.rewrites.note_fold(&rewrites, job.source.prefix);
        if let Some(other) = proxy.folds.claim(&self.requester(), current.as_deref(), &job) {
            return Ok(Some(other));
        }
        self.progress.started = Some(job.source.prefix);
        let (name, lock) = (call.name.clone(), self.replicas.lock.as_ref().map(|(_, lock)| lock.clone()));
        let work = Work { proxy: name, span, request, spare, memory: reservation, written, sharing, lock };
        job.clone().start(proxy.folds.clone(), work);
        Ok(Some(job))
    }

    /// Returns the compaction to run, and the one to run if its provider fails and no model can take over.
    pub(super) fn requests(
        &self,
        to: Thresholds,
        urgency: Urgency,
        needs_extractive: bool,
    ) -> (Request, Option<Request>) {
        let usual = || {
            let (scope, window) = (Scope::Proxy(self.call.name.clone()), self.thresholds(self.learned).limits.window);
            let mut request =
                self.call.compaction(&scope, self.subject.api, self.document, window, self.ollama.as_ref());
            // The span is cut already, so only the history reads this.
            let planned = self.planning.cut.clone().map(|(_, occasion)| PlannedCut { messages_kept: 0, occasion });
            let trigger = match urgency {
                Urgency::Usual if planned.as_ref().is_some_and(|cut| !cut.occasion.is_forced) => Trigger::Planner,
                Urgency::Usual => Trigger::Threshold,
                _ => Trigger::Overflow,
            };
            let may_fall_back = request.has_model() && trigger != Trigger::Planner;
            request.options = RunOptions {
                trigger,
                may_fall_back,
                planned,
                window: Window::Tokens(to.foldable_window()),
                ..request.options
            };
            request
        };
        let extractive = || {
            let mut request = usual();
            request.options = RunOptions { provider: Some(EXTRACTIVE.into()), may_fall_back: false, ..request.options };
            request
        };
        let request = usual();
        match (request.has_model(), request.provider_id()) {
            _ if needs_extractive => (extractive(), None),
            (false, None) => (extractive(), None),
            (false, Some(id)) if id != EXTRACTIVE => (request, Some(extractive())),
            _ => (request, None),
        }
    }
}
