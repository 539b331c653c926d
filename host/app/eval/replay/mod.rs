//! Replaying recorded conversations with their pauses and a priced cache, to see what a planner would have cost.
//!
//! The agent's replies are taken as recorded. A replay cannot see what it would have done differently.

mod context;
mod recording;
mod results;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::conversation::tools::{ToolClass, has_word};
use recap_core::conversation::{Message, Role};
use recap_core::planning::cache::{self, OUTPUT_PRICE};
use recap_core::planning::{Outline, Situation};

use super::probes::Plain;
use super::scores::mean;
use crate::engine::llm::NO_MODEL_WINDOW;
use crate::engine::pipeline::{Event, Recap, Request, RunOptions, Window};
use context::Context;
pub use recording::{Recording, Stretch};
use results::Replayed;
pub use results::{Bill, NOTE, Replays};

/// About what a coding agent sends before its messages. Recordings do not hold its prompt and tools.
pub const USUAL_PROMPT_TOKENS: u32 = 30_000;
const USUAL_CACHE_LIFETIME: Duration = Duration::from_mins(5);
const LARGE_WINDOW: usize = 1_000_000;

/// When a planner is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moments {
    EveryRequest,
    /// This is all that Claude Code's bridge can do, and it makes no stubs.
    BetweenTurns,
}

pub struct Replay<'a> {
    pub recap: &'a Recap,
    pub planners: &'a [String],
    pub provider: &'a str,
    pub prompt_tokens: usize,
}

impl Replay<'_> {
    pub async fn run(&self, recordings: &[Recording]) -> Result<Replays> {
        let mut all = Vec::new();
        for recording in recordings {
            self.recap.emit(Event::Progress(format!("replaying {}", recording.label)));
            let mut bills = Vec::new();
            for planner in self.planners {
                bills.push(self.bill(recording, Some((planner, Moments::EveryRequest))).await?);
            }
            let recorded = self.bill(recording, None).await?;
            all.push(Replayed::new(&recording.label, self.planners, bills, recorded));
        }
        Ok(Replays::new(self.planners, all))
    }

    /// Without a `planner`, this prices the conversation as it was.
    pub async fn bill(&self, recording: &Recording, planner: Option<(&str, Moments)>) -> Result<Bill> {
        let (planner, moments) = planner.unzip();
        let config = self.recap.setup_for(&recording.scope).config.clone();
        let cache_lifetime = config.cache_lifetime.unwrap_or(USUAL_CACHE_LIFETIME);
        let budget = Budget::new(&config.compaction, config.window.unwrap_or_else(|| self.window_of(recording)));
        let request = || {
            let mut request = Request::trial(self.recap, &recording.scope, self.provider);
            let (planner, window) = (planner.map(Into::into), Window::Tokens(budget.window));
            request.options = RunOptions { planner, window, ..request.options };
            request
        };
        let mut bill = Bill::default();
        let (mut last_time, mut cached, mut last) = (None, 0, None);
        for stretch in &recording.stretches {
            bill.compactions += usize::from(last.is_some());
            let (mut context, mut reread) = (Context::new(stretch, &recording.scope), HashSet::new());
            cached = cached.min(self.prompt_tokens);
            for reply in stretch.replies() {
                let time = stretch.messages[reply].sent();
                let idle = time.zip(last_time).and_then(|(now, then)| now.duration_since(then).try_into().ok());
                last_time = time.or(last_time);
                let tokens = self.prompt_tokens + context.tokens_before(reply);
                let at_rest = Situation::at_rest(tokens, context.summary_tokens(), budget.window);
                let situation = Situation { idle, cache_lifetime, is_forced: tokens > budget.threshold(), ..at_rest };
                if !situation.is_cache_warm() {
                    (cached, bill.pauses) = (0, bill.pauses + 1);
                }
                if let Some(moments) = moments.filter(|it| *it == Moments::EveryRequest || context.starts_turn(reply)) {
                    let unchanged = context.follow_plan(reply, (situation, moments), &request, &mut bill).await?;
                    cached = cached.min(self.prompt_tokens + unchanged);
                }

                let tokens = self.prompt_tokens + context.tokens_before(reply);
                bill.requests += 1;
                bill.sizes.push(tokens);
                bill.cost +=
                    cache::price(tokens, cached) + OUTPUT_PRICE * context.recorded.tokens_in(reply..=reply) as f64;
                cached = tokens;
                for view in edited_views(&context.recorded, reply) {
                    bill.edits += 1;
                    if let Some(view) = view.filter(|&view| !context.shows(view) && reread.insert(view)) {
                        bill.blind_edits += 1;
                        bill.cost += cache::price(tokens + context.recorded.tokens_in(view..=view), tokens);
                    }
                }
                bill.note_subtotal();
            }
            last = Some(context);
        }
        if let Some(mut context) = last.filter(|_| !recording.probes.is_empty()) {
            if planner.is_none() {
                context.compact(usize::MAX, request()).await?;
            }
            let text = Plain::of(&context.text());
            bill.probes = mean(recording.probes.iter().filter_map(|probe| probe.score(&text)));
        }
        Ok(bill)
    }

    /// A recording does not name its window, but it has fitted that.
    fn window_of(&self, recording: &Recording) -> usize {
        let tokens =
            |stretch: &Stretch| self.prompt_tokens + stretch.messages.iter().map(Message::tokens).sum::<usize>();
        let most = recording.stretches.iter().map(tokens).max().unwrap_or(0);
        if most < NO_MODEL_WINDOW / 5 * 4 { NO_MODEL_WINDOW } else { LARGE_WINDOW }
    }
}

/// Returns, for each file that the `reply` edits, the message in which the agent last saw it.
fn edited_views(outline: &Outline, reply: usize) -> Vec<Option<usize>> {
    let is_whole = |name: &str| has_word(name, &["write", "create"]);
    let edits = outline.messages()[reply].tools.iter().filter(|it| it.class == ToolClass::Write && !is_whole(&it.name));
    let edited = Vec::from_iter(edits.flat_map(|tool| &tool.paths));
    let mut views = HashMap::new();
    for (position, message) in outline.messages()[..reply].iter().enumerate().filter(|_| !edited.is_empty()) {
        let showing = message.tools.iter().filter(|tool| match message.shape.role {
            Role::Tool => tool.class == ToolClass::Read,
            _ => tool.class == ToolClass::Write && is_whole(&tool.name),
        });
        views.extend(showing.flat_map(|tool| &tool.paths).map(|path| (path, position)));
    }
    edited.into_iter().map(|path| views.get(path).copied()).collect()
}
