//! The last step of a compaction. Hooks, the archive, the conversation and the history see only what reaches it.

use recap_core::Result;
use recap_core::compaction::recall::Recall;
use recap_core::compaction::{frame, summary_tokens};

use super::plan::Plan;
use super::prepare::{Draft, Prepared};
use super::{Archived, Conversation, Report, Request, hooks, record};
use crate::engine::llm::ModelUsage;

/// Stores the summary that `prepared` gives, which may have been written long before or still be under way.
///
/// The span is archived meanwhile, even if the summary fails, since the agent then compacts it by itself.
pub async fn commit(
    request: &Request,
    conversation: &mut impl Conversation,
    plan: &Plan,
    prepared: impl Future<Output = Prepared>,
) -> Result<Report> {
    let hooks_running = request.services.before_hooks.lock().await;
    let hooks = async move {
        hooks::before(request, plan.messages, plan.tokens).await;
        drop(hooks_running);
    };
    let archiving = async {
        let Ok(work) = &plan.work else { return (None, None) };
        tokio::join!(hooks, work.archiver.keep(request)).1
    };
    let (archived, Prepared { draft, usage }) = tokio::join!(archiving, prepared);
    let result = async { store(request, conversation, plan, draft?, archived, usage.clone()).await }.await;
    let id = record::keep(request, result.as_ref(), &usage).await;
    if let Some(report) = result.as_ref().ok().filter(|report| report.compacted) {
        if let (Some(id), Ok(work)) = (id, &plan.work) {
            work.archiver.keep_summary(request, id, report).await;
        }
        hooks::after(request, report).await;
    }
    result
}

async fn store(
    request: &Request,
    conversation: &mut impl Conversation,
    plan: &Plan,
    mut draft: Draft,
    (recall, archive): (Option<Recall>, Option<Archived>),
    usage: ModelUsage,
) -> Result<Report> {
    if let (Ok(summary), Some(recall)) = (&mut draft.summary, recall) {
        summary.text = frame::with_recall(&summary.text, &recall);
    }
    let summary = draft.summary.as_ref().ok();
    let report = Report {
        compacted: summary.is_some(),
        reason: draft.summary.as_ref().err().cloned(),
        dry_run: request.options.dry_run,
        trigger: request.options.trigger,
        mode: request.mode(),
        summarizer: summary.map(|summary| summary.summarizer.clone()),
        fallback: draft.fallback,
        summary: summary.map(|summary| summary.text.clone()),
        trimmed_chars: summary.map_or(0, |summary| summary.trimmed_chars),
        tokens_before: plan.tokens,
        tokens_after: plan.tokens.saturating_sub(plan.replaced_tokens)
            + summary.map_or(0, |it| summary_tokens(&it.text)),
        messages_summarized: plan.messages,
        messages_kept: plan.messages_kept,
        unknown_blocks: plan.unknown_blocks,
        thinking_removed: 0,
        over_window: false,
        usage,
        archive,
        elapsed_ms: 0,
        transcript: None,
    };
    let report = conversation.store(request, draft.summary.ok(), report).await?;
    Ok(report.concluded(request.started.elapsed(), plan.window))
}
