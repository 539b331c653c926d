//! The first step of a compaction: cutting the conversation, masking its span and dividing the summary's room.

use std::path::PathBuf;
use std::sync::Arc;

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::recall::Recall;
use recap_core::compaction::safeguard::{Layout, Safeguard};
use recap_core::compaction::{MaskedSpan, Span, Trigger};
use recap_core::text::{chars, thousands};

use super::archiving::Archiver;
use super::{Conversation, Cut, Request};
use crate::config::BUILTIN;
use crate::os::blocking;

/// The plan of a compaction. It owns all that it needs, so the conversation may go on meanwhile.
pub struct Plan {
    /// The work to do, or the reason why there is nothing to gain.
    pub work: Result<Work, String>,
    pub window: usize,
    /// The size of the whole context in tokens.
    pub tokens: usize,
    /// The size of the span's messages and of the previous summary.
    pub replaced_tokens: usize,
    /// The number of messages in the span as they were stored, before they were split by speaker.
    pub messages: usize,
    pub messages_kept: usize,
    pub unknown_blocks: usize,
}

/// What there is to summarize.
pub struct Work {
    /// What a summary is written from. It is `None` once the summary has been written ahead.
    pub material: Option<(Arc<MaskedSpan>, Arc<Safeguard>)>,
    pub archiver: Archiver,
}

pub async fn plan(request: &Request, conversation: &mut impl Conversation) -> Result<Plan> {
    let (options, budget) = (&request.options, request.budget().await?);
    let Cut { span, message_tokens, tokens, messages_kept } =
        request.in_time(conversation.cut(request.tail(budget))).await?;
    let max_chars =
        options.max_chars.unwrap_or_else(|| budget.summary_chars(request.config().max_summary_chars, &span));
    Ok(Plan {
        window: budget.window,
        tokens,
        replaced_tokens: span.previous_tokens() + message_tokens,
        messages: span.messages.len(),
        messages_kept,
        unknown_blocks: span.unknown_blocks(),
        work: match is_worth_summarizing(request, &span, max_chars) {
            true => Ok(Work::new(request, span, max_chars, conversation.transcript().await).await),
            false => Err(nothing_to_summarize(request, budget)),
        },
    })
}

impl Plan {
    /// Frees the span, unless the archive is still to get it.
    pub fn keep_only_for_commit(&mut self) {
        self.work.iter_mut().for_each(|work| work.material = None);
    }

    /// Returns the size of the text that is kept for the archive.
    pub fn memory_bytes(&self) -> usize {
        let spans = self.work.iter().filter_map(|work| work.archiver.span.as_ref());
        let messages = spans.flat_map(|masked| masked.span.messages.iter().chain(&masked.span.tail));
        messages.map(|message| size_of_val(message) + message.bytes()).sum()
    }
}

impl Work {
    async fn new(request: &Request, span: Span, max_chars: usize, transcript: Option<PathBuf>) -> Self {
        let archives = request.config().archive.is_enabled && transcript.is_none() && !request.options.dry_run;
        let author = request.provider_id().filter(|id| id.len() > BUILTIN.len()).unwrap_or(BUILTIN).to_owned();
        let (mode, suffix, rules) = (request.mode(), request.caller.suffix(), request.options.rules.clone());
        let (agent, config) = (request.agent, request.services.setup.config.clone());
        blocking(move || {
            let masked = Arc::new(MaskedSpan::new(span, agent, &config.live.zone()));
            let archiver = Archiver::new(archives, &masked, transcript.as_deref(), max_chars);
            let max_chars = max_chars - archiver.planned.as_ref().map_or(0, Recall::chars);
            let safeguard = Safeguard::new(masked.clone(), &rules, Layout { mode, suffix, max_chars, author: &author });
            Self { material: Some((masked, safeguard.into())), archiver }
        })
        .await
    }
}

fn is_worth_summarizing(request: &Request, span: &Span, max_chars: usize) -> bool {
    let Some(previous) = &span.previous_summary else { return span.has_content() };
    // A summary written for a larger window can be all that is too large for this one.
    let must_shrink = request.options.trigger != Trigger::Manual && chars(previous) > max_chars;
    span.has_content() || must_shrink || request.caller.force()
}

fn nothing_to_summarize(request: &Request, budget: Budget) -> String {
    match request.options.rules.keep_recent_tokens {
        Some(_) => {
            format!("the messages all fit the kept tail of {} tokens (keepRecentTokens)", thousands(budget.tail))
        }
        None => "there are no new messages to summarize".into(),
    }
}
