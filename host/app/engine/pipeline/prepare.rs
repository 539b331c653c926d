//! The second step of a compaction: writing the summary. Nothing is stored, archived or recorded, and no hook runs.

use recap_core::compaction::safeguard::Assembled;
use recap_core::compaction::{MaskedSpan, SummaryRequest, summary_tokens};
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::conversation::{has_several_people, secrets};
use recap_core::text::{printable_line, thousands};
use recap_core::{Error, ErrorKind, Fallback, Result};

use super::plan::{Plan, Work};
use super::provider::{self, MIN_TOKENS_TO_SHRINK};
use super::remembered::Remembered;
use super::{Caller, Event, Request, Summary};
use crate::config::BUILTIN;
use crate::engine::llm::{Chain, ModelUsage};
use crate::engine::summarizer::{self, prompts};

/// A summary that is not committed yet, or the failure to write one.
pub struct Prepared {
    pub draft: Result<Draft>,
    /// The models' usage, which is paid for even if the summary fails or is thrown away.
    pub usage: ModelUsage,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Draft {
    /// The summary without its recall line, which depends on the archive, or the reason why there is nothing to gain.
    pub summary: Result<Summary, String>,
    pub fallback: Option<Fallback>,
}

pub async fn prepare(request: &Request, plan: &Plan) -> Prepared {
    let chain = request.chain();
    let draft = match &plan.work {
        Ok(work) => write(request, &chain, work, plan.replaced_tokens).await,
        Err(reason) => Ok(Draft { summary: Err(reason.clone()), fallback: None }),
    };
    Prepared { draft, usage: chain.usage() }
}

async fn write(request: &Request, chain: &Chain<'_>, work: &Work, replaced_tokens: usize) -> Result<Draft> {
    let (Work { material, archiver }, options) = (work, &request.options);
    let (masked, safeguard) = material.as_ref().expect("a plan is prepared once");
    let MaskedSpan { span, previous } = &**masked;
    let ranking = safeguard.clone();
    tokio::task::spawn_blocking(move || _ = ranking.names());
    let mut focus = options.focus.as_deref().unwrap_or_default().trim().to_owned();
    secrets::mask(&mut focus);
    let task = SummaryRequest {
        messages: &span.messages,
        previous: span.previous_summary.as_ref().map(|_| previous),
        instructions: &prompts::instructions(&options.rules, request.mode()),
        identifier_policy: &options.rules.identifier_policy,
        focus: Some(focus.as_str()).filter(|focus| !focus.is_empty()),
        trigger: options.trigger,
        max_chars: safeguard.body_chars,
        reserved_chars: 0,
        part: (1, 1),
        tail: &span.tail,
        system_prompt: span.system_prompt.as_deref(),
        safeguard,
        has_several_people: has_several_people(span.messages.iter().chain(&span.tail)),
    };
    let own_state = span.state.as_ref().filter(|saved| Some(saved.provider.as_str()) == request.provider_id());
    let remembered = Remembered::new(own_state, previous);
    let (mut body, fallback) = write_body(request, task, replaced_tokens, chain, &remembered).await?;
    // What a provider saved before it failed is dropped, and its older state waits for its next turn.
    let remembered = if fallback.is_none() { remembered } else { Remembered::default() };
    let summarizer = request.provider_id().filter(|_| fallback.is_none()).unwrap_or(BUILTIN);
    secrets::mask(&mut body);

    let max_tokens = if request.caller.force() { replaced_tokens.max(MIN_TOKENS_TO_SHRINK) } else { replaced_tokens };
    let line_tokens = archiver.planned.as_ref().map_or(0, |recall| estimate_tokens(&recall.line()));
    let Assembled { text, trimmed_chars } =
        safeguard.assemble(summarizer, &body, &remembered.texts(), max_tokens.saturating_sub(line_tokens));
    let trimmed_chars = trimmed_chars + remembered.trimmed_chars();
    let new_tokens = summary_tokens(&text) + line_tokens;
    if new_tokens >= max_tokens {
        let (new, replaced) = (thousands(new_tokens), thousands(replaced_tokens));
        return Ok(Draft {
            summary: Err(format!("a summary of {new} tokens would replace only {replaced}")),
            fallback,
        });
    }
    if trimmed_chars > 0 {
        let (over, budget) = (thousands(trimmed_chars), thousands(task.max_chars));
        tracing::warn!("{summarizer} was given {budget} characters, and {over} more were trimmed from its summary");
    }
    let (state, files) = (remembered.saved(summarizer, &text).or_else(|| span.state.clone()), safeguard.files.clone());
    Ok(Draft { summary: Ok(Summary { text, files, summarizer: summarizer.into(), trimmed_chars, state }), fallback })
}

/// Returns the summarizer's own text, and the provider's failure if the built-in summarizer took over.
async fn write_body(
    request: &Request,
    task: SummaryRequest<'_>,
    replaced_tokens: usize,
    chain: &Chain<'_>,
    remembered: &Remembered,
) -> Result<(String, Option<Fallback>)> {
    if request.caller == Caller::Baseline {
        return Ok((String::new(), None));
    }
    let progress = |step| request.services.recap.emit(Event::Progress(step));
    let note_cache = &request.services.setup.note_cache;
    let builtin = || {
        request.in_time(async {
            Ok(summarizer::summarize(chain, note_cache, &request.options.rules, request.mode(), task, &progress)
                .await?)
        })
    };
    let Some(id) = request.provider_id() else { return Ok((builtin().await?, None)) };

    let asking = async { Ok(provider::ask(request, id, task, replaced_tokens, chain, remembered).await) };
    let failure = match request.in_time(asking).await? {
        Ok(body) => return Ok((body, None)),
        Err(failure) if failure.is_busy => return Err(Error::new(ErrorKind::Busy, failure)),
        Err(failure) => failure,
    };
    let fallback = Fallback::new(printable_line(id, 200), failure.kind, failure.message);
    request.services.recap.emit(Event::ProviderFailed(fallback.clone()));
    if !request.options.may_fall_back {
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
