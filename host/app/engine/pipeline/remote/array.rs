//! Compacting a message array into one that is ready to send.

use recap_core::Result;
use recap_core::compaction::cut::{self, Tail};
use recap_core::compaction::{SavedState, Span, Unframed, summary_tokens};
use recap_core::conversation::{Identity, Message};
use recap_core::formats::array::{Array, Compacted};
use recap_core::formats::request::Document;
use recap_core::formats::summary::summary_message;
use recap_core::formats::wire::{self, Format};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Options, window_or};
use crate::config::MIN_WINDOW;
use crate::engine::pipeline::{Caller, Conversation, Cut, Recap, Report, Request, States, Summary, Window, run};

/// The extra options for compacting a message array.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArrayOptions {
    /// The size of the tail to keep, in tokens. By default the configured one.
    pub keep_recent_tokens: Option<usize>,
    /// The window of the caller's model.
    #[schemars(range(min = MIN_WINDOW))]
    pub window: Option<u32>,
    /// The messages' format. By default it is told from their shape.
    #[serde(default, deserialize_with = "format_name")]
    pub format: Option<Format>,
}

/// The messages to send next, and the fields of `recap compact --json`.
#[derive(Serialize, JsonSchema)]
pub struct CompactedArray<'a> {
    #[serde(flatten, serialize_with = "verbatim")]
    #[schemars(with = "Changes")]
    pub result: Compacted<'a>,
    /// The format that they were read in.
    pub format: Format,
    #[serde(flatten)]
    pub report: Report,
}

/// Reads `format`, ignoring Ollama's field of the same name, which holds `"json"` or a schema.
fn format_name<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Format>, D::Error> {
    let field = serde_json::Value::deserialize(field)?;
    let name = field.as_str().filter(|name| !["", "json"].contains(name));
    name.map(wire::named).transpose().map_err(serde::de::Error::custom)
}

/// What changes in the caller's request.
#[derive(Serialize, JsonSchema)]
struct Changes<'a> {
    /// The messages, in the format that they came in.
    #[schemars(with = "Vec<serde_json::Value>")]
    messages: Vec<&'a RawValue>,
    /// The tools to send from now on. They are there only if a summarized message had loaded a deferred tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<serde_json::Value>>")]
    tools: Option<&'a RawValue>,
}

fn verbatim<S: serde::Serializer>(result: &Compacted, serializer: S) -> Result<S::Ok, S::Error> {
    let raw = |json| serde_json::from_str(json).map_err(serde::ser::Error::custom);
    let messages = result.items.iter().map(|item| raw(item)).collect::<Result<_, _>>()?;
    Changes { messages, tools: result.tools.as_deref().map(raw).transpose()? }.serialize(serializer)
}

impl Recap {
    pub(crate) async fn compact_array<'a>(
        &self,
        document: &'a Document<'a>,
        (options, array_options): (Options, ArrayOptions),
        sender: &Identity,
        states: Option<&States>,
    ) -> Result<CompactedArray<'a>> {
        let mut request = Request { caller: Caller::MidTurn, ..options.request(self, sender)? };
        let rules = &mut request.options.rules;
        rules.keep_recent_tokens = array_options.keep_recent_tokens.or(rules.keep_recent_tokens);
        request.options.window = window_or(array_options.window, Window::OfModel)?;
        let array = Array::read(document, array_options.format)?;
        let state = match states {
            Some(states) => states.load(&request, array.previous_summary.as_deref()).await,
            None => None,
        };
        let mut conversation = InArray { result: array.unchanged(), array, cut: 0, kept_tokens: 0, state };
        let report = run(&request, &mut conversation).await?;
        if let Some(states) = states {
            states.save(&request, &report, conversation.state).await;
        }
        Ok(CompactedArray { result: conversation.result, format: conversation.array.format, report })
    }
}

struct InArray<'a> {
    array: Array<'a>,
    cut: usize,
    kept_tokens: usize,
    result: Compacted<'a>,
    /// It is the earlier state until the cut, and the new one once the summary is in the result.
    state: Option<SavedState>,
}

impl Conversation for InArray<'_> {
    async fn cut(&mut self, tail: Tail) -> Result<Cut> {
        let mut messages = std::mem::take(&mut self.array.messages);
        let shapes: Vec<_> = messages.iter().map(Message::shape).collect();
        let shapes: Vec<_> = shapes.iter().collect();
        self.cut = tail.start_at_reply(&shapes);
        let [replaced, kept] = [&shapes[..self.cut], &shapes[self.cut..]].map(cut::tokens);
        self.kept_tokens = self.array.fixed_tokens() + kept;
        let previous_summary = self.array.previous_summary.take();
        let tokens = self.kept_tokens + replaced + previous_summary.as_deref().map_or(0, message_tokens);
        let span = Span {
            tail: messages.split_off(self.cut),
            messages,
            previous_summary,
            state: self.state.take(),
            unframed: Unframed::EndsInLists,
            split_turn: cut::split_turn(&shapes, self.cut),
            system_prompt: Some(std::mem::take(&mut self.array.system_prompt)).filter(|prompt| !prompt.is_empty()),
            ..Span::default()
        };
        Ok(Cut { messages_kept: span.tail.len(), span, message_tokens: replaced, tokens })
    }

    async fn store(&mut self, _: &Request, summary: Option<Summary>, report: Report) -> Result<Report> {
        let Some(summary) = summary else { return Ok(report) };
        let tokens_after = self.kept_tokens + message_tokens(&summary.text);
        if tokens_after >= report.tokens_before {
            return Ok(Report {
                reason: Some("the summary's message is no smaller than what it would replace".into()),
                ..report
            });
        }
        (self.result, self.state) = (self.array.compacted(self.cut, &summary.text), summary.state);
        Ok(Report { tokens_after, thinking_removed: self.result.thinking_removed, ..report })
    }
}

fn message_tokens(summary: &str) -> usize {
    summary_tokens(&summary_message(summary))
}
