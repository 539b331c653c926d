//! What a compaction is asked to do, and what it did.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::{FallbackKind, Mode, ModelUsage};

/// How to compact. By default the config decides, and the transcript is appended to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CompactOptions {
    /// The provider to use instead of the configured one.
    pub provider: Option<String>,
    /// What the summary should favour.
    pub focus: Option<String>,
    /// Summarize, but write nothing.
    pub dry_run: bool,
    /// Write a compacted copy to this new file instead.
    pub output: Option<PathBuf>,
    /// The key of the session to read, if the path is OpenClaw's database. It needs `dry_run` or `output`.
    pub session: Option<String>,
}

/// Why a compaction runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trigger {
    /// Somebody asked for it.
    Manual,
    /// The conversation came near the model's window.
    Threshold,
    /// The model refused a request as too large.
    Overflow,
    /// The transcript reached `maxActiveTranscriptBytes`.
    FileSize,
    /// The calling agent did not say.
    Other,
}

/// A provider's failure.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Fallback {
    /// The provider's id.
    pub provider: String,
    /// The kind of failure.
    pub kind: FallbackKind,
    /// The cause, in words for the operator.
    pub message: String,
}

impl fmt::Display for Fallback {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the provider \"{}\" failed ({}): {}", self.provider, self.kind, self.message)
    }
}

/// The outcome of a compaction. It serializes as `recap compact --json` prints it.
#[derive(Debug, Clone, Serialize)]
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
    /// The estimated size of the context before.
    pub tokens_before: usize,
    /// The size after, by the same estimate.
    pub tokens_after: usize,
    /// The messages that the summary replaces.
    pub messages_summarized: usize,
    /// The messages that stay as they are.
    pub messages_kept: usize,
    /// What was asked of models, by the provider and the built-in summarizer together.
    pub usage: ModelUsage,
    /// How long it took.
    pub elapsed_ms: u64,
    /// The file to carry on from.
    pub transcript: Option<PathBuf>,
}
