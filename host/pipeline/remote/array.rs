//! Compacting a message array into one that is ready to send.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Choices, each_message};
use crate::base::{Error, Result};
use crate::compaction::cut::Tail;
use crate::compaction::{Span, cut, summary_in, summary_message, summary_tokens};
use crate::config::CompactionConfig;
use crate::conversation::{Message, Role};
use crate::formats::dialects;
use crate::pipeline::{Conversation, Plan, Recap, Report, Request, Summary, Window, run};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArrayRequest {
    keep_recent_tokens: Option<usize>,
    window: Option<u32>,
}

#[derive(Serialize)]
pub struct Compacted {
    pub messages: Vec<Value>,
    #[serde(flatten)]
    pub report: Report,
}

impl Recap {
    pub(crate) async fn compact_array(
        &self,
        (array, choices, request): (Vec<Value>, Choices, ArrayRequest),
        dry_run: bool,
    ) -> Result<Compacted> {
        let chosen = choices.request(self)?;
        let request = Request {
            rules: CompactionConfig {
                keep_recent_tokens: request.keep_recent_tokens.or(chosen.rules.keep_recent_tokens),
                ..chosen.rules
            },
            window: match request.window {
                Some(..256) => return Err(Error::input("window must be 256 tokens or more")),
                Some(window) => Window::Tokens(window as usize),
                None => Window::OfModel,
            },
            keeps_unanswered: true,
            dry_run,
            ..chosen
        };
        let mut array = InArray { array, is_system: Vec::new(), first_kept: 0 };
        let report = run(&request, &mut array).await?;
        Ok(Compacted { messages: array.array, report })
    }
}

struct InArray {
    array: Vec<Value>,
    is_system: Vec<bool>,
    first_kept: usize,
}

impl Conversation for InArray {
    async fn plan(&mut self, tail: Tail) -> Result<Plan> {
        // One of Anthropic's messages can hold several of ours, so each remembers its place in the array.
        let mut tool_names = HashMap::new();
        let decoded = each_message(&self.array, |message| dialects::decode(message, &mut tool_names))?;
        let is_system: Vec<_> =
            decoded.iter().map(|parts| parts.iter().all(|part| part.role == Role::System)).collect();
        let placed =
            decoded.into_iter().enumerate().flat_map(|(place, parts)| parts.into_iter().map(move |part| (place, part)));
        let (system, rest): (Vec<_>, Vec<_>) = placed.partition(|&(place, _)| is_system[place]);
        let (mut places, mut messages): (Vec<_>, Vec<Message>) = rest.into_iter().unzip();
        let tokens = system.iter().map(|(_, message)| message).chain(&messages).map(Message::tokens).sum();
        let previous_summary = take_summary(&mut places, &mut messages);

        let shapes: Vec<_> = messages.iter().map(Message::shape).collect();
        let shapes: Vec<_> = shapes.iter().collect();
        let mut cut = tail.start(&shapes);
        while cut > 0 && places.get(cut) == Some(&places[cut - 1]) {
            cut = cut::back_to_legal(&shapes, cut - 1);
        }
        let messages_kept = messages.split_off(cut).len();
        (self.is_system, self.first_kept) = (is_system, places.get(cut).copied().unwrap_or(self.array.len()));
        let span = Span { messages, previous_summary, split_turn: cut::split_turn(&shapes, cut), ..Span::default() };
        Ok(Plan { span, tokens, messages_kept })
    }

    async fn store(&mut self, _: &Request, summary: Option<Summary>, mut report: Report) -> Result<Report> {
        let Some(summary) = summary else { return Ok(report) };
        let text = summary_message(&summary.text);
        report.tokens_after += summary_tokens(&text) - summary_tokens(&summary.text);
        let tail = self.array.split_off(self.first_kept);
        let mut is_system = self.is_system.iter();
        self.array.retain(|_| is_system.next() == Some(&true));
        self.array.push(json!({ "role": "user", "content": text }));
        self.array.extend(tail);
        Ok(report)
    }
}

/// Takes out the summary that leads an array of our own making. An agent may have joined it to the next message.
fn take_summary(places: &mut Vec<usize>, messages: &mut Vec<Message>) -> Option<String> {
    let first = messages.first_mut().filter(|first| first.role == Role::User)?;
    let (summary, rest) =
        summary_in(&first.text).map(|(summary, rest)| (summary.to_owned(), rest.trim().to_owned()))?;
    first.text = rest;
    if first.text.is_empty() {
        places.remove(0);
        messages.remove(0);
    }
    Some(summary)
}
