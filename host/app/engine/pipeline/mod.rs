//! One compaction: an immutable request goes in, and a report comes out.
//!
//! ```text
//! conversation ─ plan ─ provider ──ok──────────┐
//!                          └ built-in summarizer ┴ safeguard ─ the conversation stores it
//! ```
//!
//! Every caller goes through [`run`]. They differ in the [`Request`], and in the [`Conversation`] that they hold.

mod archiving;
mod check_run;
mod event;
mod file;
mod handle;
mod hooks;
mod parts;
mod precut;
mod provider;
mod record;
pub mod remote;
mod report;
mod request;
mod summary;

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::Tail;
use recap_core::compaction::{Span, Trigger, summary_tokens};
use recap_core::text::{chars, thousands};

use crate::engine::llm::Chain;
pub use archiving::Archived;
pub(crate) use check_run::CheckRun;
pub use event::Event;
pub(crate) use file::InFile;
pub use handle::Recap;
pub(crate) use handle::Setup;
pub(crate) use precut::PrecutSpan;
pub use report::Report;
pub use request::CompactOptions;
pub(crate) use request::{COMMAND_LINE, Request, Window};
pub(crate) use summary::Summary;
use summary::{Outcome, SummaryBudget};

/// A conversation that can be cut, and can take a summary in the place of its older part.
pub(crate) trait Conversation {
    /// Whether it keeps the messages that a summary replaces, so that they need no archive.
    const IS_TRANSCRIPT: bool = false;

    async fn plan(&mut self, tail: Tail) -> Result<Plan>;

    /// Keeps `summary`, if there is one. It corrects the report where the outcome differs from the plan.
    async fn store(&mut self, request: &Request, summary: Option<Summary>, report: Report) -> Result<Report>;
}

pub(crate) struct Plan {
    pub span: Span,
    /// The size of the span's messages.
    pub message_tokens: usize,
    /// The size of the whole context.
    pub tokens: usize,
    pub messages_kept: usize,
}

pub(crate) async fn run(request: &Request, conversation: &mut impl Conversation) -> Result<Report> {
    let chain = request.chain();
    let result = compact(request, conversation, &chain).await;
    record::keep(request, &result, &chain.usage()).await;
    if let Some(report) = result.as_ref().ok().filter(|report| report.compacted) {
        hooks::after(request, report).await;
    }
    result
}

async fn compact<C: Conversation>(request: &Request, conversation: &mut C, chain: &Chain<'_>) -> Result<Report> {
    let budget = request.budget().await?;
    let tail = Tail::new(&request.rules, budget, request.trigger).keeping_unanswered(request.keeps_unanswered);
    let Plan { span, message_tokens, tokens, messages_kept } = request.in_time(conversation.plan(tail)).await?;
    let (messages, unknown_blocks) = (span.messages.len(), span.unknown_blocks());
    let replaced_tokens = span.previous_tokens() + message_tokens;
    let max_chars =
        request.max_chars.unwrap_or_else(|| budget.summary_chars(request.setup.config.max_summary_chars, &span));

    let outcome = match is_worth_summarizing(request, &span, max_chars) {
        true => {
            let room =
                SummaryBudget { max_chars, replaced_tokens, context_tokens: tokens, has_transcript: C::IS_TRANSCRIPT };
            summary::write(request, chain, span, room).await?
        }
        false => Outcome::nothing(nothing_to_summarize(request, budget)),
    };
    let summary = outcome.summary.as_ref().ok();
    let report = Report {
        compacted: summary.is_some(),
        reason: outcome.summary.as_ref().err().cloned(),
        dry_run: request.dry_run,
        trigger: request.trigger,
        mode: request.mode(),
        summarizer: summary.map(|summary| summary.summarizer.clone()),
        fallback: outcome.fallback,
        summary: summary.map(|summary| summary.text.clone()),
        trimmed_chars: summary.map_or(0, |summary| summary.trimmed_chars),
        tokens_before: tokens,
        tokens_after: tokens.saturating_sub(replaced_tokens) + summary.map_or(0, |it| summary_tokens(&it.text)),
        messages_summarized: messages,
        messages_kept,
        unknown_blocks,
        thinking_removed: 0,
        over_window: false,
        usage: chain.usage(),
        archive: outcome.archive,
        elapsed_ms: 0,
        transcript: None,
    };
    let report = conversation.store(request, outcome.summary.ok(), report).await?;
    Ok(report.concluded(request.started.elapsed(), budget.window))
}

fn is_worth_summarizing(request: &Request, span: &Span, max_chars: usize) -> bool {
    let Some(previous) = &span.previous_summary else { return span.has_content() };
    // A summary written for a larger window can be all that is too large for this one.
    let must_shrink = request.trigger != Trigger::Manual && chars(previous) > max_chars;
    span.has_content() || must_shrink || request.force
}

fn nothing_to_summarize(request: &Request, budget: Budget) -> String {
    match request.rules.keep_recent_tokens {
        Some(_) => {
            format!("the messages all fit the kept tail of {} tokens (keepRecentTokens)", thousands(budget.tail))
        }
        None => "there are no new messages to summarize".into(),
    }
}
