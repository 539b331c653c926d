//! Where a compaction's messages come from, and where its summary goes.

use std::path::PathBuf;

use recap_core::Result;
use recap_core::compaction::cut::Tail;
use recap_core::compaction::files::FileLists;
use recap_core::compaction::{SavedState, Span};

use super::{Report, Request};

/// A conversation that can be cut, and can take a summary in the place of its older part.
pub(crate) trait Conversation {
    /// Returns the file that will keep the messages that a summary replaces. Messages in a file need no archive.
    async fn transcript(&mut self) -> Option<PathBuf> {
        None
    }

    async fn cut(&mut self, tail: Tail) -> Result<Cut>;

    /// Stores `summary`, if there is one, and corrects the report where the outcome differs from the plan.
    async fn store(&mut self, request: &Request, summary: Option<Summary>, report: Report) -> Result<Report>;
}

/// A conversation after its cut was chosen.
pub(crate) struct Cut {
    pub span: Span,
    /// The size of the span's messages in tokens.
    pub message_tokens: usize,
    /// The size of the whole context in tokens.
    pub tokens: usize,
    pub messages_kept: usize,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Summary {
    pub text: String,
    pub files: FileLists,
    pub summarizer: String,
    pub trimmed_chars: usize,
    pub state: Option<SavedState>,
}
