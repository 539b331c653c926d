//! Following the operator's planner and `contextPruning` for one request.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::response::Response;
use recap_core::compaction::recall::Handle;
use recap_core::conversation::Message;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::planning::{self, Situation, cache};
use tokio::time::Instant;

use super::super::activity::LastRequest;
use super::super::fold::Usage;
use super::super::memory::Memory;
use super::super::stubs::{Position, Stubbed, Stubs};
use super::super::window::Thresholds;
use super::super::{messages, span};
use super::FoldPlanner;
use crate::config::Scope;
use crate::engine::pipeline::{Decided, Occasion, Originals, Request};

/// What has been planned for a request.
#[derive(Default)]
pub struct Planning {
    /// The place of the first item that a planned fold keeps, until the request has that fold.
    pub cut: Option<(usize, Occasion)>,
    /// The occasion of a change, if the service's count of the request before is known to compare its cost with.
    measurable: Option<Occasion>,
    pub has_new_stubs: bool,
}

impl FoldPlanner<'_> {
    /// Applies the stubs that were decided on before, and asks what else is to change.
    pub(super) async fn follow_plan(&mut self, to: Thresholds, uses_folds: bool, memory: &Memory<'_>) {
        self.fold = self.fold.take().filter(|_| uses_folds);
        let last = self.proxy.activity.last(&self.activity_key(), self.note("activity", self.activity_key())).await;
        if last.is_none() && uses_folds {
            self.restore_from_archive().await;
        }
        self.find_stubs().await;
        let items = (self.document, self.subject.api.spec().messages, &self.outline);
        let (outline, positions) = self.proxy.messages.outline(items, self.folded(), self.stubs.as_deref());

        let (size, summary_tokens) = (self.size(), self.fold.as_ref().map_or(0, |fold| fold.size().tokens));
        let counted = last.as_ref().and_then(|last| last.corrected(size.tokens));
        let mut situation = Situation::at_rest(counted.unwrap_or(size.tokens), summary_tokens, to.limits.window);
        situation.is_forced = to.needs_fold(size);
        if let Some(last) = last {
            (situation.idle, situation.cache_lifetime) = (Some(self.started - last.sent), last.cache_lifetime);
        }
        let scope = Scope::Proxy(self.call.name.clone());
        let request = self.call.request(&scope);
        let decided = request.decide(&outline, situation, true).await;

        // No later request could use the stubs of an agent that rewrites its early messages.
        if !decided.decision.stubs.is_empty() && !self.note_rewrites(to).is_habit() {
            self.add_stubs(&request, &decided, (&outline, &positions), memory).await;
        }
        let place = |cut: usize| positions.get(cut).map_or(usize::MAX, |&(item, _)| self.outline.items[item].place);
        self.planning.cut = decided.decision.cut.map(|cut| (place(cut), decided.occasion.clone()));
        self.planning.measurable = counted.map(|_| decided.occasion);
    }

    async fn add_stubs(
        &mut self,
        request: &Request,
        decided: &Decided,
        (outline, positions): (&planning::Outline, &[Position]),
        memory: &Memory<'_>,
    ) -> Option<()> {
        let (document, api, folded) = (self.document, self.subject.api, self.folded());
        let _memory = memory.reserve_to_summarize(&self.outline, folded, false).await.ok()?;
        let end = positions[*decided.decision.stubs.keys().next_back()?].0 + 1;
        let mut span = span::up_to((document, api, &self.outline), self.fold.as_deref(), end).ok()?;
        span::redact_keys(&mut span, &self.call.secrets()).ok()?;
        let result_at = |at: usize| self.messages_of(positions[at].0).into_iter().nth(positions[at].1);
        let (stubbed, handle) = decided.write_stubs(request, (outline, Originals::Span(span.into())), result_at).await;
        stubbed.first_key_value()?;

        let earlier = self.stubs.iter().flat_map(|stubs| stubs.by_position.range((folded, 0)..));
        let mut by_position = BTreeMap::from_iter(earlier.map(|(at, stub)| (*at, stub.clone())));
        for (at, stub) in stubbed {
            let (item, number) = positions[at];
            by_position.insert((item, number), Stubbed::new(&self.messages_of(item), number, stub));
        }
        let end = by_position.last_key_value()?.0.0 + 1;
        self.keep_stubs(by_position, end, self.usage().removes_thinking, handle);
        self.share_stubs().await;
        self.planning.has_new_stubs = true;
        Some(())
    }

    pub(super) fn messages_of(&self, item: usize) -> Vec<Message> {
        messages::decode(self.document.items[self.outline.items[item].place], self.subject.api.spec().messages)
    }

    /// Uses these stubs from now on, for requests that start with the first `end` items of this one.
    pub(super) fn keep_stubs(
        &mut self,
        by_position: BTreeMap<Position, Arc<Stubbed>>,
        end: usize,
        removes_thinking: Option<bool>,
        handle: Option<Handle>,
    ) {
        // The set with the longest prefix counts as the latest.
        let end = end.max(self.stubs.as_ref().map_or(0, |earlier| earlier.source.replaced));
        let source = self.requester().source(self.fold.as_ref().map(|fold| &fold.source), end, false);
        let usage = Usage { older_items: self.outline.items.len(), removes_thinking, is_unsent: false };
        let stubs = Arc::new(Stubs { source, by_position, usage: usage.into(), handle });
        self.proxy.stubs.keep(self.subject.owner, stubs.clone());
        self.stubs = Some(stubs);
    }

    /// Notes that the service has taken the request that was `sent`, and has it in its cache.
    pub fn note_activity(&self, sent: Instant, response: Response) -> Response {
        let config = &self.call.setup.config;
        if !config.plans() || self.outline.items.is_empty() {
            return response;
        }
        let lifetime = cache::lifetime_of(self.document, &self.call.model(self.subject.api, self.document));
        let has_changed = (self.is_new || self.planning.has_new_stubs) && !self.recovery.sends_original;
        let planned = self.planning.measurable.clone().filter(|_| has_changed).map(|it| (it, config.clone()));
        let request = LastRequest::new(sent, lifetime, self.size().tokens);
        self.proxy.activity.note(
            (self.activity_key(), request, self.note("activity", self.activity_key())),
            planned,
            response,
        )
    }

    /// Sub-agents and side requests share a session, but start with other messages and so have caches of their own.
    fn activity_key(&self) -> Digest {
        // A token is often renewed in a pause, and the session then shows that the conversation is the same.
        let owner = if self.call.has_unique_session() { Digest::default() } else { self.subject.owner };
        let model = self.call.model(self.subject.api, self.document);
        digest([&owner, &self.outline.items[0].prefix, model.as_bytes()])
    }
}
