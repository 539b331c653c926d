//! The next request: the context as a server will accept it, and its size.

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::pruning::prune;
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::conversation::{Message, Role, ToolResult};
use recap_core::formats::model::Tool;
use recap_core::formats::pi::messages::{is_cache_warm, pruned_before, reported_tokens};
use recap_core::formats::summary::summary_message;
use recap_core::text::{chars, trim_middle};
use serde_json::Value;

use super::{Session, workspace};
use crate::config::LiveConfig;
use crate::engine::summarizer::prompts::paragraphs;
use crate::storage::transcript::Transcript;

pub struct Prepared {
    pub system: String,
    pub messages: Vec<Message>,
    pub tokens: usize,
    /// How many of the messages pruning looked at.
    pub pruned_messages: Option<usize>,
}

impl Session {
    /// The tokens that every request carries, however short the conversation is.
    pub(super) fn fixed_tokens(&self) -> usize {
        estimate_tokens(&self.system_prompt) + self.tools.iter().map(Tool::tokens).sum::<usize>()
    }

    pub(super) async fn prepare(&mut self, budget: Budget) -> Result<Prepared> {
        let (config, system, fixed_tokens) =
            (self.setup().config.clone(), self.system_prompt.clone(), self.fixed_tokens());
        self.transcript.with(move |it| Prepared::read(it, &config.live, budget.window, &system, fixed_tokens)).await
    }
}

impl Prepared {
    fn read(
        transcript: &Transcript,
        config: &LiveConfig,
        window: usize,
        system: &str,
        fixed_tokens: usize,
    ) -> Result<Self> {
        let context = transcript.context()?;
        let prompt = transcript.system_prompt(&context)?.unwrap_or_default();
        let added = paragraphs(&[&prompt, &workspace::reminders(config, window)]);
        let other_tokens = fixed_tokens + estimate_tokens(&added);
        let summary = context.summary().map(|summary| Message::new(Role::User, summary_message(summary)));
        let stored = transcript.messages(&context.conversation().collect::<Vec<_>>())?;
        let mut messages = sendable(summary.into_iter().chain(stored), window);

        // A compaction makes the figures of an earlier reply stale.
        let reply = context.items.iter().rfind(|item| item.shape.role == Role::Assistant);
        let current = reply.filter(|item| Some(item.entry) > context.boundary);
        let last_reply = current.map_or(Ok(Value::Null), |item| transcript.message_json(item))?;

        let pruned_messages = config.pruning.enabled.then(|| {
            // Pruning changes the start of a prompt, which throws a warm cache away.
            let is_warm = is_cache_warm(&last_reply, config.pruning.ttl);
            let end = if is_warm { pruned_before(&last_reply).min(messages.len()) } else { messages.len() };
            prune(&mut messages[..end], other_tokens, window, &config.pruning);
            end
        });

        let estimate = other_tokens + messages.iter().map(Message::tokens).sum::<usize>();
        let since_reply = messages.iter().rev().take_while(|message| message.role != Role::Assistant);
        let reported = reported_tokens(&last_reply) + since_reply.map(Message::tokens).sum::<usize>();
        // Some servers leave the cached part of a prompt out of their count.
        let tokens = if reported_tokens(&last_reply) > 0 && reported >= estimate / 2 { reported } else { estimate };
        Ok(Self { system: paragraphs(&[system, &added]), messages, tokens, pruned_messages })
    }
}

/// Fixes what servers refuse: an empty message, a call with no result and a result with no call.
fn sendable(messages: impl Iterator<Item = Message>, window: usize) -> Vec<Message> {
    let mut messages = messages.filter(|message| !message.hidden).map(text_only).peekable();
    let mut sent = Vec::new();
    while let Some(mut message) = messages.next() {
        if message.role == Role::Tool {
            message =
                Message::new(Role::Custom, format!("[{}] {}", message.label(), capped(&message.text, window / 4)));
        }
        let mut unanswered = message.tool_calls.clone();
        // Each output is capped, because one that crowded out the rest would keep the turn from ever fitting.
        let max_tokens = window * 3 / 10 / unanswered.len().max(1);
        if !message.text.trim().is_empty() || !unanswered.is_empty() {
            sent.push(message);
        }
        while let Some(next) = messages.peek().and_then(|next| next.tool_result.as_ref())
            && let Some(position) = unanswered.iter().position(|call| call.id == next.call_id)
        {
            unanswered.remove(position);
            sent.extend(messages.next().map(|result| Message { text: capped(&result.text, max_tokens), ..result }));
        }
        sent.extend(unanswered.into_iter().map(|call| Message {
            tool_result: Some(ToolResult {
                call_id: call.id,
                tool_name: call.name,
                is_error: true,
                ..ToolResult::default()
            }),
            ..Message::new(Role::Tool, "The tool was interrupted, and gave no result.")
        }));
    }
    sent
}

fn text_only(mut message: Message) -> Message {
    message.inline_attachments();
    message.text += &"\n[An image is not shown.]".repeat(message.images.len());
    Message { images: Vec::new(), thinking: String::new(), ..message }
}

fn capped(text: &str, max_tokens: usize) -> String {
    let fitting = recap_core::conversation::tokens::head(text, max_tokens);
    if fitting.len() == text.len() { text.into() } else { trim_middle(text, chars(fitting)).into() }
}
