//! What the model would have seen of a recorded stretch, as a planner changes it.

use std::collections::BTreeMap;

use recap_core::Result;
use recap_core::compaction::{Span, Trigger, cut};
use recap_core::conversation::{Agents, Message, Origin, Role};
use recap_core::planning::cache::OUTPUT_PRICE;
use recap_core::planning::{Outline, OutlinedMessage, Situation};

use super::results::Bill;
use super::{Moments, Stretch};
use crate::config::Scope;
use crate::engine::llm::ModelUsage;
use crate::engine::pipeline::{self, Originals, PrecutSpan, Request};

pub struct Context<'a> {
    messages: &'a [Message],
    pub recorded: Outline,
    /// The recorded messages, with stubs in the place of some.
    outlined: Vec<OutlinedMessage>,
    stubs: BTreeMap<usize, String>,
    /// The summary of the messages before `start`, with what goes on to the next compaction.
    summarized: Span,
    start: usize,
}

impl<'a> Context<'a> {
    pub fn new(stretch: &'a Stretch, scope: &Scope) -> Self {
        let agents = Agents::named(scope.kind());
        let outlined = Vec::from_iter(stretch.messages.iter().map(|message| OutlinedMessage::of(message, agents)));
        Self {
            messages: &stretch.messages,
            recorded: Outline::new(outlined.clone()),
            outlined,
            stubs: BTreeMap::new(),
            summarized: Span { previous_summary: stretch.summary.clone(), ..Span::default() },
            start: 0,
        }
    }

    pub fn summary_tokens(&self) -> usize {
        self.summarized.previous_tokens()
    }

    pub fn tokens_before(&self, end: usize) -> usize {
        self.summary_tokens() + self.outlined[self.start..end].iter().map(OutlinedMessage::tokens).sum::<usize>()
    }

    pub fn shows(&self, position: usize) -> bool {
        position >= self.start && !self.stubs.contains_key(&position)
    }

    /// Whether `reply` is the first to a person who had waited for the agent to finish.
    pub fn starts_turn(&self, reply: usize) -> bool {
        let since = self.outlined[..reply].rsplit(|it| it.shape.role == Role::Assistant).next().unwrap_or_default();
        since.iter().any(|it| it.origin == Origin::Person) && since.iter().all(|it| it.shape.role != Role::Tool)
    }

    pub fn text(&self) -> String {
        let body = |position| self.stubs.get(&position).cloned().unwrap_or_else(|| self.messages[position].body());
        let texts =
            self.summarized.previous_summary.clone().into_iter().chain((self.start..self.messages.len()).map(body));
        Vec::from_iter(texts).join("\n")
    }

    /// Does what the planner decides before the `reply`. Returns the tokens that come before the first change.
    pub async fn follow_plan(
        &mut self,
        reply: usize,
        (situation, moments): (Situation, Moments),
        request: &impl Fn() -> Request,
        bill: &mut Bill,
    ) -> Result<usize> {
        let (start, outline) = (self.start, Outline::new(self.outlined[self.start..reply].into()));
        let outline = if moments == Moments::BetweenTurns { outline.without_stubs() } else { outline };
        let decided = request().decide(&outline, situation, true).await;
        bill.note_failure(decided.failure.as_ref());
        let mut unchanged = self.tokens_before(reply);
        if !decided.decision.stubs.is_empty() {
            let (originals, result_at) =
                (Originals::Span(Box::default()), |at: usize| Some(self.messages[start + at].clone()));
            for (at, stub) in decided.write_stubs(&request(), (&outline, originals), result_at).await.0 {
                unchanged = unchanged.min(self.tokens_before(start + at));
                self.outlined[start + at] = OutlinedMessage::of(&stub, Agents::default());
                bill.stubs += usize::from(self.stubs.insert(start + at, stub.text).is_none());
            }
        }
        if decided.decision.cut.is_none() && !situation.is_forced {
            return Ok(unchanged);
        }
        let mut request = request();
        request.options.planned = decided.cut(|cut| reply - start - cut);
        let Some(usage) = self.compact(reply, request).await? else { return Ok(unchanged) };
        bill.compactions += 1;
        bill.cost += usage.input_tokens as f64 + OUTPUT_PRICE * usage.output_tokens as f64;
        Ok(0)
    }

    /// Compacts the messages before `end`, to the planned tail if `request` has one. Returns `None` if that gains nothing.
    pub async fn compact(&mut self, end: usize, mut request: Request) -> Result<Option<ModelUsage>> {
        request.options.trigger = if request.options.planned.is_some() { Trigger::Planner } else { Trigger::Threshold };
        let live = self.start..end.min(self.messages.len());
        let shapes = Vec::from_iter(self.outlined[live.clone()].iter().map(|message| &message.shape));
        let cut = request.tail(request.budget().await?).start_at_reply(&shapes);
        let (messages, tail) = self.messages[live].split_at(cut);
        let split_turn = cut::split_turn(&shapes, cut);
        let span = Span { messages: messages.into(), tail: tail.into(), split_turn, ..self.summarized.clone() };
        let mut precut = PrecutSpan::new(span);
        let report = pipeline::run(&request, &mut precut).await?;
        if report.compacted {
            (self.summarized, self.start) = (precut.carry_on(report.summary), self.start + cut);
        }
        Ok(report.compacted.then_some(report.usage))
    }
}
