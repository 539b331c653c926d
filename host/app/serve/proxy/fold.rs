//! A summary that replaces the start of a conversation.

use std::collections::HashSet;

use parking_lot::Mutex;
use recap_core::compaction::files::FileLists;
use recap_core::compaction::recall::{Handle, Recall};
use recap_core::compaction::{SavedState, Span, frame, summary_tokens};
use recap_core::formats::fingerprint::Digest;
use recap_core::formats::summary::summary_message;
use serde::{Deserialize, Serialize};

use super::limits::Size;
use super::source::Source;

/// The memory that each path in a fold's file lists takes beyond its text.
const BYTES_PER_PATH: usize = 48;

/// Its text never changes, so the prompt cache stays valid. The archive stores it as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fold {
    pub source: Source,
    pub summary: String,
    pub summarizer: String,
    /// Whether `extractive` wrote it in the place of a summarizer that failed or was too slow.
    pub is_last_resort: bool,
    tokens: usize,
    files_read: Vec<String>,
    files_modified: Vec<String>,
    state: Option<SavedState>,
    #[serde(skip)]
    pub usage: Mutex<Usage>,
    /// The owners under whose keys the archive has it.
    #[serde(skip)]
    pub stored_for: Mutex<HashSet<Digest>>,
}

/// How a fold is sent.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// How many foldable items came before the fold was first sent. Their thinking was signed without it.
    pub older_items: usize,
    /// Whether that thinking must be removed, if a refusal has shown it. Otherwise the model's name decides.
    pub removes_thinking: Option<bool>,
    #[serde(skip)]
    pub is_unsent: bool,
}

impl Fold {
    /// `next` is the span that the next fold starts from.
    pub fn new(source: Source, summarizer: String, next: Span, is_last_resort: bool, usage: Usage) -> Self {
        let summary = next.previous_summary.unwrap_or_default();
        Self {
            source,
            tokens: summary_tokens(&summary_message(&summary)),
            summary,
            summarizer,
            is_last_resort,
            files_read: next.files.read,
            files_modified: next.files.modified,
            state: next.state,
            usage: usage.into(),
            stored_for: Mutex::default(),
        }
    }

    /// Returns the span that the next fold starts from, with no messages yet.
    pub fn next_span(&self) -> Span {
        let files = FileLists { read: self.files_read.clone(), modified: self.files_modified.clone() };
        Span { previous_summary: Some(self.summary.clone()), files, state: self.state.clone(), ..Span::default() }
    }

    pub fn size(&self) -> Size {
        Size { tokens: self.tokens, media: 0, bytes: self.summary.len() }
    }

    pub fn memory_bytes(&self) -> usize {
        let paths = self.files_read.iter().chain(&self.files_modified).map(|path| path.len() + BYTES_PER_PATH);
        self.summary.capacity() + paths.sum::<usize>() + self.state.as_ref().map_or(0, SavedState::bytes)
    }

    pub fn improves_on(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| (self.source.replaced, other.tokens) > (other.source.replaced, self.tokens))
    }

    /// Returns the handle of the span that it replaces, if that was archived.
    pub fn handle(&self) -> Option<Handle> {
        match frame::read(&self.summary)?.recall? {
            Recall::Archived(handle) => Some(handle),
            _ => None,
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::json!({ "fold": self, "usage": *self.usage.lock() }).to_string()
    }

    /// Returns `None` for JSON that it cannot read, which then costs only a new summary.
    pub fn from_json(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Stored {
            fold: Fold,
            usage: Usage,
        }
        let Stored { fold, usage } = serde_json::from_str(json).ok()?;
        Some(Self { usage: usage.into(), ..fold })
    }
}
