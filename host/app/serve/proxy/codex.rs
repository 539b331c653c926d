//! Answering Codex when it asks its model for a summary.

use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use recap_core::compaction::{Span, Trigger, addendum, cut, frame};
use recap_core::conversation::Message;
use recap_core::formats::array::Array;
use recap_core::formats::codex::compaction::{self, SummaryForm};
use recap_core::formats::request::Document;
use recap_core::formats::wire::{Responses, responses};
use recap_core::{Error, Result};

use super::memory::Memory;
use super::{Action, Call, ProxyOutcome, span};
use crate::config::Scope;
use crate::engine::pipeline::{self, Caller, PrecutSpan, Request, RunOptions, States, Window};

/// Codex gives up after five minutes of silence, and its own summarizer may need the rest of that time.
const TIMEOUT: Duration = Duration::from_secs(180);

/// Returns `None` for any other request. Codex has no fallback, so after an error the request must be forwarded.
pub async fn answer(
    call: &Call,
    document: &Document<'_>,
    memory: &Memory<'_>,
    states: &States,
) -> Result<Option<Response>> {
    let header = call.headers.get(compaction::METADATA).and_then(|value| value.to_str().ok());
    let Some(wanted) = SummaryForm::by(document, header) else { return Ok(None) };
    let _reservation = memory.reserve_to_summarize_all(document).await?;
    let mut span = span_of(document)?;
    span::redact_keys(&mut span, &call.secrets())?;
    let model = document.fields.text("model");
    let window = call.window_of(&model).tokens();
    let scope = Scope::CodexAtProxy(call.name.clone());
    let mut request = Request { caller: Caller::Bridge, ..call.compaction(&scope, &Responses, document, window, None) };
    request.identity.project = compaction::project_in(&span.messages).map(Into::into);
    // The model of Codex's own request serves as the one that other bridges lend.
    let (provider, own_model) =
        (request.config().provider_for_bridge().to_owned(), request.services.caller_model.take());
    let may_fall_back = own_model.is_some();
    request.services.lent_model = own_model.filter(|_| request.config().uses_lent_model(&provider));
    request.options = RunOptions {
        provider: Some(provider),
        trigger: Trigger::Other,
        may_fall_back,
        window: Window::Tokens(window),
        ..request.options
    };
    request.options.rules.timeout = request.options.rules.timeout.min(TIMEOUT);
    // Codex keeps no tail, and in the middle of a turn its model has not read the last results.
    let addendum = addendum::render([addendum::unread_step(&span.messages, request.budget().await?.tail)]);
    span.state = states.load(&request, span.previous_summary.as_deref()).await;
    let mut precut = PrecutSpan::new(span);
    let report = pipeline::run(&request, &mut precut).await?;
    states.save(&request, &report, precut.state).await;
    let summary = report.summary.ok_or_else(|| Error::input(report.reason.unwrap_or_default()))? + &addendum;
    let outcome = ProxyOutcome {
        summarizer: report.summarizer,
        messages_folded: report.messages_summarized,
        tokens_saved: report.tokens_before.saturating_sub(report.tokens_after),
        ..ProxyOutcome::of(Action::Answered)
    };
    Ok(Some(outcome.attach_to(([(CONTENT_TYPE, "text/event-stream")], wanted.events(&summary)).into_response())))
}

fn span_of(document: &Document) -> Result<Span> {
    // Codex would replace the model service's summary with one that holds nothing of it.
    if document.continues_stored_conversation() || document.items.iter().copied().any(responses::is_compaction) {
        return Err(Error::input("only the model service can read the earlier part of this conversation"));
    }
    let mut array = Array::read_part(document, &Responses, 0..document.items.len() - 1)?;
    let (mut messages, mut previous_summary) = (std::mem::take(&mut array.messages), array.previous_summary.take());
    for (position, message) in messages.iter_mut().enumerate() {
        compaction::identify(message, document.items[array.first_kept(position)]);
    }
    if let Some(position) = messages.iter().rposition(|message| compaction::summary_of(message).is_some()) {
        previous_summary = compaction::summary_of(&messages.remove(position)).map(String::from);
        // Codex repeats the person's messages before a summary. A summary by recap already covers them.
        if previous_summary.as_deref().and_then(frame::read).is_some() {
            messages.drain(..position);
        }
    }
    let shapes: Vec<_> = messages.iter().map(Message::pairing).collect();
    Ok(Span {
        split_turn: cut::split_turn(&Vec::from_iter(&shapes), shapes.len()),
        messages,
        previous_summary,
        system_prompt: Some(array.system_prompt).filter(|prompt| !prompt.is_empty()),
        ..Span::default()
    })
}
