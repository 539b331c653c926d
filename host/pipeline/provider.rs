//! Getting a summary from a provider, in as many calls as the span needs.

use std::borrow::Cow;

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::{Event, Request};
use crate::base::text::{count, one_line, thousands, trim_middle, whole_lines};
use crate::base::{FallbackKind, Unpoisoned};
use crate::capabilities::{HttpGrant, LlmGrant};
use crate::compaction::cut::legal_cuts;
use crate::compaction::{Previous, SummaryRequest, Surroundings, is_error_text, summary_tokens};
use crate::conversation::Message;
use crate::llm::Chain;
use crate::sandbox::{Completions, Failure, Lent, State};

/// A JavaScript or Python guest holds its input several times over.
const MEMORY_PER_INPUT_BYTE: usize = 64;
const MAX_PART_BYTES: usize = 4 << 20;
/// What a message costs a guest besides its text.
const MESSAGE_OVERHEAD_BYTES: usize = 128;
/// Headings alone can outweigh a span smaller than this, which is no fault of the provider.
pub const MIN_TOKENS_TO_SHRINK: usize = 500;

/// Loads the provider in the background, so that it is ready when the span is. Its own call reports any failure.
pub fn preload(request: &Request) -> Option<AbortOnDropHandle<()>> {
    let (recap, setup, id) = (request.recap.clone(), request.setup.clone(), request.provider_id()?.to_owned());
    Some(AbortOnDropHandle::new(tokio::spawn(
        async move { _ = recap.registry().get(&id, &setup.config.plugins).await },
    )))
}

pub async fn ask(
    request: &Request,
    id: &str,
    task: SummaryRequest<'_>,
    replaced_tokens: usize,
    chain: &Chain<'_>,
    state: &State,
) -> Result<String, Failure> {
    let folding = fold(request, id, task, chain, state);
    let body = if request.may_fall_back && request.has_model() {
        let share = request.deadline().saturating_duration_since(Instant::now()) / 2;
        let late = format!("it used up {share:.1?}, its half of agents.defaults.compaction.timeoutSeconds");
        timeout(share, folding).await.map_err(|_| Failure::new(FallbackKind::Timeout, late))??
    } else if !request.may_fall_back {
        let late = format!("it used up the compaction's {:?}", request.rules.timeout);
        timeout_at(request.deadline(), folding).await.map_err(|_| Failure::new(FallbackKind::Timeout, late))??
    } else {
        folding.await?
    };
    let tokens = summary_tokens(&body);
    if tokens >= replaced_tokens && replaced_tokens >= MIN_TOKENS_TO_SHRINK {
        let (tokens, replaced) = (thousands(tokens), thousands(replaced_tokens));
        return Err(Failure::new(
            FallbackKind::OutputTooLarge,
            format!("its summary of {tokens} tokens does not shrink the {replaced} that it replaces"),
        ));
    }
    Ok(body)
}

async fn fold(
    request: &Request,
    id: &str,
    task: SummaryRequest<'_>,
    chain: &Chain<'_>,
    state: &State,
) -> Result<String, Failure> {
    let config = request.setup.config.plugins.get(id);
    request.recap.emit(Event::Progress(format!("loading {id} (a new build is compiled once)")));
    let plugin = request.recap.registry().get(id, &request.setup.config.plugins).await?;
    let granted = LlmGrant::new(id, config, chain, request.rules.concurrency);
    let stand_in = request.rehearsal.as_ref().and_then(|rehearsal| rehearsal.stand_in.as_ref());
    let llm = stand_in.map_or(&granted as &dyn Completions, |stand_in| stand_in);
    let lent = Lent { llm, http: &HttpGrant::new(&plugin, config, &request.setup.models), state: Some(state) };

    let part_bytes = MAX_PART_BYTES.min(config.limits.memory_bytes / MEMORY_PER_INPUT_BYTE);
    let parts = parts(task.messages, part_bytes);
    let tail = trimmed(task.surroundings.tail, part_bytes / 4);
    let mut summary = String::new();
    for (done, messages) in parts.iter().enumerate() {
        request.recap.emit(Event::Progress(format!("{id} has read {done} of {}", count(parts.len(), "part"))));
        let so_far = Previous::so_far(id, whole_lines(&summary, task.max_chars));
        let task = SummaryRequest {
            messages: &trimmed(messages, part_bytes / 4),
            previous: if done == 0 { task.previous } else { Some(&so_far) },
            surroundings: Surroundings { tail: &tail, ..task.surroundings },
            part: (done + 1, parts.len()),
            ..task
        };
        let run = plugin.summarize(task, config, lent).await;
        if let Some(rehearsal) = &request.rehearsal {
            rehearsal.runs.unpoisoned().push(run.clone());
        }
        let text = run.outcome.inspect_err(|failure| {
            failure.backtrace.iter().for_each(|frame| tracing::info!(target: "recap::guest", "[{id}]   at {frame}"));
        })?;
        if is_error_text(&text) {
            return Err(Failure::new(
                FallbackKind::Error,
                format!("it returned an error as its summary: {}", one_line(&text, 300)),
            ));
        }
        summary = text;
    }
    Ok(summary)
}

/// Runs of about `max_bytes` that keep calls with their results. There is always at least one.
fn parts(messages: &[Message], max_bytes: usize) -> Vec<&[Message]> {
    let size = |message: &Message| message.bytes().min(max_bytes / 4) + MESSAGE_OVERHEAD_BYTES;
    if messages.iter().map(size).sum::<usize>() <= max_bytes {
        return vec![messages];
    }
    let shapes: Vec<_> = messages.iter().map(Message::pairing).collect();
    let legal = legal_cuts(&shapes.iter().collect::<Vec<_>>());
    let mut parts = Vec::new();
    let (mut start, mut used) = (0, 0);
    for (position, message) in messages.iter().enumerate() {
        // A call with more results than a guest can hold has to be parted from some.
        if used + size(message) > max_bytes && (legal[position] || used > 2 * max_bytes) && position > start {
            parts.push(&messages[start..position]);
            (start, used) = (position, 0);
        }
        used += size(message);
    }
    parts.push(&messages[start..]);
    parts
}

/// The messages, with the middle taken out of any that is over `max_bytes`.
fn trimmed(messages: &[Message], max_bytes: usize) -> Cow<'_, [Message]> {
    if messages.iter().all(|message| message.bytes() <= max_bytes) {
        return messages.into();
    }
    let trim = |message: &Message| {
        if message.bytes() <= max_bytes {
            return message.clone();
        }
        // A character takes up to three bytes.
        let max_chars = max_bytes / 3 / (2 + message.tool_calls.len());
        let mut tool_calls = message.tool_calls.clone();
        for call in tool_calls.iter_mut().filter(|call| call.arguments.len() > max_chars) {
            call.arguments = serde_json::json!({ "trimmed": trim_middle(&call.arguments, max_chars) }).to_string();
        }
        Message {
            text: trim_middle(&message.text, max_chars).into(),
            thinking: trim_middle(&message.thinking, max_chars).into(),
            tool_calls,
            tool_result: message.tool_result.clone(),
            images: message.images.clone(),
            id: message.id.clone(),
            speaker: message.speaker.clone(),
            attachments: Vec::new(),
            retraction: message.retraction.clone(),
            ..*message
        }
    };
    messages.iter().map(trim).collect()
}
