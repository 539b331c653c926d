//! From a span to a summary that is fit to store.

use std::sync::Arc;

use recap_core::compaction::files::FileLists;
use recap_core::compaction::recall::Recall;
use recap_core::compaction::safeguard::{Layout, Safeguard};
use recap_core::compaction::{Previous, SavedState, Span, SummaryContext, SummaryRequest, frame, summary_tokens};
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::conversation::{has_several_people, secrets};
use recap_core::text::{printable_line, thousands};
use recap_core::{Error, ErrorKind, Fallback, Result};
use recap_sandbox::State;

use super::archiving::{Archived, Archiver};
use super::provider::{self, MIN_TOKENS_TO_SHRINK};
use super::{Event, Request, hooks};
use crate::config::BUILTIN;
use crate::engine::llm::Chain;
use crate::engine::summarizer::{self, prompts};
use crate::os::blocking;

pub struct Summary {
    pub text: String,
    pub files: FileLists,
    pub summarizer: String,
    pub trimmed_chars: usize,
    pub state: Option<SavedState>,
}

pub struct Outcome {
    /// Or why there is nothing to gain.
    pub summary: Result<Summary, String>,
    pub fallback: Option<Fallback>,
    pub archive: Option<Archived>,
}

/// Where a summary will stand.
pub struct SummaryBudget {
    pub max_chars: usize,
    pub replaced_tokens: usize,
    pub context_tokens: usize,
    pub has_transcript: bool,
}

impl Outcome {
    pub fn nothing(reason: String) -> Self {
        Self { summary: Err(reason), fallback: None, archive: None }
    }
}

pub async fn write(request: &Request, chain: &Chain<'_>, span: Span, room: SummaryBudget) -> Result<Outcome> {
    let messages = span.messages.len();
    let material = blocking(move || {
        let previous = Previous::read(span.previous_summary.as_deref().unwrap_or_default(), span.unframed);
        Arc::new((span.for_summarizer(&previous), previous))
    })
    .await;
    let outcome = write_from(request, chain, &material, messages, room).await;
    // Freeing a long span takes a while, and nobody needs to wait for that.
    tokio::task::spawn_blocking(move || drop(material));
    outcome
}

/// `messages` is how many the span had before they were parted by speaker.
async fn write_from(
    request: &Request,
    chain: &Chain<'_>,
    material: &Arc<(Span, Previous)>,
    messages: usize,
    room: SummaryBudget,
) -> Result<Outcome> {
    let ((span, previous), replaced_tokens) = (&**material, room.replaced_tokens);
    let max_tokens = if request.force { replaced_tokens.max(MIN_TOKENS_TO_SHRINK) } else { replaced_tokens };
    let archiver = Archiver::new(request, previous, room.has_transcript, room.max_chars);
    let max_chars = room.max_chars - archiver.planned.map_or(0, Recall::chars);
    let line_tokens = archiver.planned.map_or(0, |recall| estimate_tokens(&recall.line()));
    let mut focus = request.focus.as_deref().unwrap_or_default().trim().to_owned();
    secrets::mask(&mut focus);
    let author = request.provider_id().filter(|id| id.len() > BUILTIN.len()).unwrap_or(BUILTIN);
    let layout = Layout { mode: request.mode(), suffix: request.suffix, max_chars, author };
    let safeguard = Safeguard::new(span, previous, &request.rules, layout);
    if safeguard.awaits_names() {
        let material = material.clone();
        tokio::task::spawn_blocking(move || _ = material.0.names(&material.1));
    }
    let task = SummaryRequest {
        messages: &span.messages,
        previous: span.previous_summary.as_ref().map(|_| previous),
        instructions: &prompts::instructions(&request.rules, request.mode()),
        identifier_policy: &request.rules.identifier_policy,
        focus: Some(focus.as_str()).filter(|focus| !focus.is_empty()),
        trigger: request.trigger,
        max_chars: safeguard.body_chars(),
        part: (1, 1),
        context: SummaryContext {
            tail: &span.tail,
            system_prompt: span.system_prompt.as_deref(),
            safeguard: Some(&safeguard),
            has_several_people: has_several_people(span.messages.iter().chain(&span.tail)),
        },
    };
    let own_state = span.state.as_ref().filter(|saved| Some(saved.provider.as_str()) == request.provider_id());
    let state = State::new(own_state.map(|saved| saved.text.clone()));
    let announcing = hooks::before(request, messages, room.context_tokens);
    let writing = write_body(request, task, material, replaced_tokens, chain, &state);
    let ((), (recall, archive), written) = tokio::join!(announcing, archiver.keep(material.clone()), writing);
    let (mut body, fallback) = written?;
    let summarizer = request.provider_id().filter(|_| fallback.is_none()).unwrap_or(BUILTIN);
    secrets::mask(&mut body);
    let assembled = safeguard.assemble(summarizer, &body, max_tokens.saturating_sub(line_tokens));

    let new_tokens = summary_tokens(&assembled.text) + line_tokens;
    if new_tokens >= max_tokens {
        let (new, replaced) = (thousands(new_tokens), thousands(replaced_tokens));
        let reason = format!("a summary of {new} tokens would replace only {replaced}");
        return Ok(Outcome { summary: Err(reason), fallback, archive: None });
    }
    let trimmed_chars = assembled.trimmed_chars;
    if trimmed_chars > 0 {
        let (over, budget) = (thousands(trimmed_chars), thousands(task.max_chars));
        tracing::warn!("{summarizer} was given {budget} characters, and {over} more were trimmed from its summary");
    }
    // What a provider saved before it failed is dropped, and its older state waits for its next turn.
    let saved =
        state.load().filter(|_| fallback.is_none()).map(|text| SavedState { provider: summarizer.into(), text });
    let state = saved.or_else(|| span.state.clone());
    let text = match recall {
        Some(recall) => frame::with_recall(&assembled.text, recall),
        None => assembled.text,
    };
    let summary = Summary { text, files: safeguard.files, summarizer: summarizer.into(), trimmed_chars, state };
    Ok(Outcome { summary: Ok(summary), fallback, archive })
}

/// The summarizer's own text, and the provider's failure if the built-in one took over.
async fn write_body(
    request: &Request,
    task: SummaryRequest<'_>,
    material: &Arc<(Span, Previous)>,
    replaced_tokens: usize,
    chain: &Chain<'_>,
    state: &State,
) -> Result<(String, Option<Fallback>)> {
    if request.baseline_only {
        return Ok((String::new(), None));
    }
    let progress = |step| request.recap.emit(Event::Progress(step));
    let note_cache = &request.setup.note_cache;
    let builtin = || {
        request.in_time(async {
            Ok(summarizer::summarize(chain, note_cache, &request.rules, request.mode(), task, &progress).await?)
        })
    };
    let Some(id) = request.provider_id() else { return Ok((builtin().await?, None)) };

    let asking = async { Ok(provider::ask(request, id, task, material, replaced_tokens, chain, state).await) };
    let failure = match request.in_time(asking).await? {
        Ok(body) => return Ok((body, None)),
        Err(failure) if failure.is_busy => return Err(Error::new(ErrorKind::Busy, failure)),
        Err(failure) => failure,
    };
    let fallback = Fallback::new(printable_line(id, 200), failure.kind, failure.message);
    request.recap.emit(Event::ProviderFailed(fallback.clone()));
    if !request.may_fall_back {
        return Err(Error::new(ErrorKind::Plugin, &fallback).with_fallback(fallback));
    }
    chain.reset_failures();
    match builtin().await {
        Ok(body) => Ok((body, Some(fallback))),
        Err(error) => {
            let both = format!("{fallback}\nThe built-in summarizer could not take over: {error}");
            Err(Error::new(error.kind(), both).with_fallback(fallback))
        }
    }
}
