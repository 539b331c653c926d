//! What a compaction did.

use std::path::PathBuf;
use std::time::Duration;

use recap_core::Fallback;
use recap_core::compaction::{Mode, Trigger};
use serde::Serialize;

use super::Archived;
use crate::engine::llm::ModelUsage;

/// The outcome of a compaction. It serializes as `recap compact --json` prints it.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// False if there was nothing to gain. In a dry run, whether it would have compacted.
    pub compacted: bool,
    /// Why there was nothing to gain.
    pub reason: Option<String>,
    /// Whether writing was skipped on request.
    pub dry_run: bool,
    /// Why it ran.
    pub trigger: Trigger,
    /// The mode that applied.
    pub mode: Mode,
    /// Who wrote the summary: a provider's id, or `builtin`.
    pub summarizer: Option<String>,
    /// The provider's failure, if the built-in summarizer took over.
    pub fallback: Option<Fallback>,
    /// The summary as stored.
    pub summary: Option<String>,
    /// How much of the summarizer's text was over its budget, in UTF-16 units.
    pub trimmed_chars: usize,
    /// The estimated size of the context before the compaction.
    pub tokens_before: usize,
    /// The size of the context after the compaction, by the same estimate.
    pub tokens_after: usize,
    /// The number of messages that the summary replaces.
    pub messages_summarized: usize,
    /// The number of messages that stay as they are.
    pub messages_kept: usize,
    /// The number of blocks of a type that recap does not know, which the summarizer was shown as text.
    pub unknown_blocks: usize,
    /// The number of signed thinking blocks removed from an array's kept messages. The model service would refuse them.
    pub thinking_removed: usize,
    /// Whether the context is still larger than the model's window.
    pub over_window: bool,
    /// What was asked of models, by the provider and the built-in summarizer together.
    pub usage: ModelUsage,
    /// The outcome of archiving the span, if the archive is on and the conversation is not a transcript.
    pub archive: Option<Archived>,
    /// How long the compaction took, in milliseconds.
    pub elapsed_ms: u64,
    /// The file to carry on from.
    pub transcript: Option<PathBuf>,
}

impl Report {
    /// Finishes the report. If it has a `reason`, nothing was compacted, whatever was planned.
    pub(super) fn concluded(self, elapsed: Duration, window: usize) -> Self {
        let elapsed_ms = elapsed.as_millis() as u64;
        if self.reason.is_none() {
            return Self { elapsed_ms, over_window: self.tokens_after > window, ..self };
        }
        Self {
            compacted: false,
            summarizer: None,
            summary: None,
            archive: None,
            tokens_after: self.tokens_before,
            messages_summarized: 0,
            messages_kept: self.messages_kept + self.messages_summarized,
            unknown_blocks: 0,
            over_window: self.tokens_before > window,
            elapsed_ms,
            ..self
        }
    }
}
