//! Following the planner and `contextPruning` before each request of a live conversation.

use recap_core::Result;
use recap_core::compaction::Trigger;
use recap_core::compaction::budget::Budget;
use recap_core::conversation::{AgentKind, Agents, Message, Role};
use recap_core::formats::pi::messages::{age_of, uses_cache};
use recap_core::planning::{Outline, OutlinedMessage, Situation, cache};
use serde_json::Value;

use super::Session;
use super::request::{Prepared, max_output_tokens};
use crate::engine::pipeline::{Originals, RunOptions};
use crate::storage::transcript::Transcript;

/// The conversation since its last summary.
struct Outlined {
    outline: Outline,
    /// Each message's entry, and the message without any stub.
    originals: Vec<(usize, Message)>,
    summary_tokens: usize,
    last_reply: Value,
}

impl Session {
    /// Returns the request to send. A compaction that fails leaves it as it was.
    pub(super) async fn follow_plan(&mut self, prepared: Prepared, budget: Budget) -> Result<Prepared> {
        let request = self.request();
        let config = request.config();
        if !config.plans() {
            return Ok(prepared);
        }
        let Outlined { outline, originals, summary_tokens, last_reply } =
            self.transcript.with(move |transcript| Outlined::read(transcript, budget.window)).await?;
        let situation = Situation {
            idle: age_of(&last_reply),
            cache_lifetime: cache::usual_lifetime(config.models.conversation.first().map_or("", String::as_str)),
            is_forced: config.live.auto_compacts && prepared.tokens > budget.threshold(),
            can_cut: config.live.auto_compacts,
            ..Situation::at_rest(prepared.tokens, summary_tokens, budget.window)
        };
        let decided = request.decide(&outline, situation, uses_cache(&last_reply)).await;

        let mut has_changed = false;
        if !decided.decision.stubs.is_empty() {
            let result_at = |position: usize| Some(originals[position].1.clone());
            let stubbed =
                decided.write_stubs(&request, (&outline, Originals::Transcript(self.path())), result_at).await.0;
            let stubs = Vec::from_iter(stubbed.into_iter().map(|(at, result)| (originals[at].0, result.text)));
            has_changed = !stubs.is_empty();
            self.transcript.with(move |transcript| transcript.append_stubs(&stubs)).await?;
        }
        if let Some(cut) = decided.cut(|cut| originals.len() - cut).filter(|_| !self.planner_backoff.skips()) {
            let trigger = if situation.is_forced { Trigger::Threshold } else { Trigger::Planner };
            let options = RunOptions {
                trigger,
                may_fall_back: situation.is_forced,
                planned: Some(cut),
                ..self.request().options
            };
            let outcome = self.auto_compact(options, budget).await;
            let outcome = outcome.inspect_err(|error| tracing::warn!("a planned compaction failed: {error}"));
            let has_compacted = outcome.unwrap_or(false);
            self.planner_backoff.note(has_compacted);
            has_changed |= has_compacted;
        }
        if !has_changed {
            return Ok(prepared);
        }
        Ok(Prepared { occasion: prepared.is_counted.then_some(decided.occasion), ..self.prepare(budget).await? })
    }
}

impl Outlined {
    fn read(transcript: &Transcript, window: usize) -> Result<Self> {
        let context = transcript.context()?;
        let (items, stubs) = (Vec::from_iter(context.conversation()), transcript.stubs(&context)?);
        let originals = Vec::from_iter(items.iter().map(|item| item.entry).zip(transcript.messages(&items)?));
        let outlined = |(entry, message): &(usize, Message)| {
            let stubbed = stubs.get(entry).map(|stub| message.with_stub(&stub.text));
            let mut outlined =
                OutlinedMessage::of(stubbed.as_ref().unwrap_or(message), Agents::named(Some(AgentKind::Openclaw)));
            if message.role == Role::Tool {
                outlined.shape.tokens = outlined.tokens().min(max_output_tokens(window)) as u32;
            }
            outlined
        };
        let reply = items.iter().rfind(|item| item.shape.role == Role::Assistant);
        Ok(Self {
            outline: Outline::new(originals.iter().map(outlined).collect()),
            summary_tokens: context.summary_tokens(),
            last_reply: reply.map_or(Ok(Value::Null), |item| transcript.message_json(item))?,
            originals,
        })
    }
}
