//! A span that its caller has already cut, and whose summary the caller will store.

use recap_core::Result;
use recap_core::compaction::cut::Tail;
use recap_core::compaction::files::FileLists;
use recap_core::compaction::{SavedState, Span};
use recap_core::conversation::Message;

use super::{Conversation, Cut, Report, Request, Summary};

pub struct PrecutSpan {
    span: Span,
    /// The file lists to store with the summary, once there is one.
    pub files: FileLists,
    pub state: Option<SavedState>,
}

impl PrecutSpan {
    pub fn new(span: Span) -> Self {
        Self { span, files: FileLists::default(), state: None }
    }

    /// Returns the span of the next compaction, with no messages yet.
    pub fn carry_on(self, summary: Option<String>) -> Span {
        Span { previous_summary: summary, files: self.files, state: self.state, ..Span::default() }
    }
}

impl Conversation for PrecutSpan {
    async fn cut(&mut self, _: Tail) -> Result<Cut> {
        let span = std::mem::take(&mut self.span);
        let message_tokens = span.messages.iter().map(Message::tokens).sum();
        Ok(Cut { tokens: span.previous_tokens() + message_tokens, message_tokens, messages_kept: 0, span })
    }

    async fn store(&mut self, _: &Request, summary: Option<Summary>, report: Report) -> Result<Report> {
        (self.files, self.state) = summary.map(|summary| (summary.files, summary.state)).unwrap_or_default();
        Ok(report)
    }
}
