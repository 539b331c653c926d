//! Compacting a message array into one that is ready to send.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Choices, dialects, each_message};
use crate::compaction::budget::Budget;
use crate::compaction::{Span, cut, summary_in, summary_message};
use crate::message::{Message, Role};
use crate::pipeline::file::{manual_cut, nothing_to_summarize};
use crate::{Error, Recap, Report, Result, Trigger};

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
        let mut job = choices.job(self, Trigger::Manual, dry_run)?;
        job.rules.keep_recent_tokens = request.keep_recent_tokens.or(job.rules.keep_recent_tokens);
        let budget = match request.window {
            Some(..256) => return Err(Error::input("window must be 256 tokens or more")),
            Some(window) => Budget::new(&job.rules, window as usize),
            None => job.budget().await?,
        };

        // One of Anthropic's messages can hold several of ours, so each remembers its place in the array.
        let mut tool_names = HashMap::new();
        let decoded = each_message(&array, |message| dialects::decode(message, &mut tool_names))?;
        let is_system: Vec<_> =
            decoded.iter().map(|parts| parts.iter().all(|part| part.role == Role::System)).collect();
        let placed =
            decoded.into_iter().enumerate().flat_map(|(place, parts)| parts.into_iter().map(move |part| (place, part)));
        let (system, rest): (Vec<_>, Vec<_>) = placed.partition(|&(place, _)| is_system[place]);
        let (mut places, mut messages): (Vec<_>, Vec<Message>) = rest.into_iter().unzip();
        job.report.tokens_before =
            system.iter().map(|(_, message)| message).chain(&messages).map(Message::tokens).sum();
        let previous_summary = take_summary(&mut places, &mut messages);

        let shapes: Vec<_> = messages.iter().map(Message::shape).collect();
        let shapes: Vec<_> = shapes.iter().collect();
        let mut cut = manual_cut(&shapes, &job.rules, budget).min(cut::unanswered(&shapes));
        while cut > 0 && places.get(cut) == Some(&places[cut - 1]) {
            cut = cut::back_to_legal(&shapes, cut - 1);
        }
        job.report.messages_kept = messages.len();
        messages.truncate(cut);
        let span = Span { messages, previous_summary, split_turn: cut::split_turn(&shapes, cut), ..Span::default() };
        let (replaced, max_chars) = (span.tokens(), budget.summary_chars(job.setup.config.max_summary_chars, &span));
        if !span.has_content() {
            job.report.reason = Some(nothing_to_summarize(&job.rules, budget));
        }
        let summary =
            if span.has_content() { job.summarize(span, choices.max_chars.unwrap_or(max_chars)).await? } else { None };
        let Some(summary) = summary else { return Ok(Compacted { messages: array, report: job.finish(None).await }) };

        let text = summary_message(&summary.text);
        job.report.tokens_after =
            job.report.tokens_before.saturating_sub(replaced) + Message::new(Role::User, &text).tokens();
        job.report.messages_kept -= cut;
        let mut earlier = array;
        let tail = earlier.split_off(places.get(cut).copied().unwrap_or(earlier.len()));
        let system = earlier.into_iter().zip(is_system).filter_map(|(message, is_system)| is_system.then_some(message));
        let messages = system.chain([json!({ "role": "user", "content": text })]).chain(tail).collect();
        Ok(Compacted { messages, report: job.finish(Some(summary.text)).await })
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
