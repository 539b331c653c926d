//! The next request: the context as a server will accept it, and its size.

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::conversation::{Message, Role, ToolResult};
use recap_core::formats::model::Tool;
use recap_core::formats::pi::messages::reported_tokens;
use recap_core::formats::summary::summary_message;
use recap_core::text::{chars, trim_middle};
use serde_json::Value;

use super::{Session, workspace};
use crate::config::LiveConfig;
use crate::engine::pipeline::Occasion;
use crate::engine::summarizer::prompts::paragraphs;
use crate::storage::transcript::Transcript;

pub struct Prepared {
    pub system: String,
    pub messages: Vec<Message>,
    pub tokens: usize,
    /// Whether `tokens` rests on the service's own count.
    pub is_counted: bool,
    /// The occasion of a change that was planned for this request, if its cost can be measured.
    pub occasion: Option<Occasion>,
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
        let (items, stubs) = (Vec::from_iter(context.conversation()), transcript.stubs(&context)?);
        let stored = transcript.messages(&items)?.into_iter().zip(&items);
        let stored = stored.map(|(message, item)| match stubs.get(&item.entry) {
            Some(stub) => message.with_stub(&stub.text),
            None => message,
        });
        let messages = sendable(summary.into_iter().chain(stored), window);

        // A compaction or a new stub makes the figures of an earlier reply stale.
        let reply = context.items.iter().rfind(|item| item.shape.role == Role::Assistant);
        let last_change = context.boundary.max(stubs.values().map(|stub| stub.entry).max());
        let current = reply.filter(|item| Some(item.entry) > last_change);
        let last_reply = current.map_or(Ok(Value::Null), |item| transcript.message_json(item))?;

        let estimate = other_tokens + messages.iter().map(Message::tokens).sum::<usize>();
        let since_reply = messages.iter().rev().take_while(|message| message.role != Role::Assistant);
        let reported = reported_tokens(&last_reply) + since_reply.map(Message::tokens).sum::<usize>();
        // Some servers leave the cached part of a prompt out of their count.
        let is_counted = reported_tokens(&last_reply) > 0 && reported >= estimate / 2;
        let tokens = if is_counted { reported } else { estimate };
        Ok(Self { system: paragraphs(&[system, &added]), messages, tokens, is_counted, occasion: None })
    }
}

/// The output of one reply's calls is capped, because one that crowded out the rest would keep the turn from ever fitting.
pub fn max_output_tokens(window: usize) -> usize {
    window * 3 / 10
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
        let max_tokens = max_output_tokens(window) / unanswered.len().max(1);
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
