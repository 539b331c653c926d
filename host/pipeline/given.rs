//! A span that its caller has cut, and will store.

use super::{Conversation, Plan, Report, Request, Summary};
use crate::base::Result;
use crate::compaction::Span;
use crate::compaction::cut::Tail;
use crate::compaction::files::FileLists;

pub struct Given {
    span: Span,
    /// The lists to store with the summary, once there is one.
    pub files: FileLists,
}

impl Given {
    pub fn new(span: Span) -> Self {
        Self { span, files: FileLists::default() }
    }
}

impl Conversation for Given {
    async fn plan(&mut self, _: Tail) -> Result<Plan> {
        let span = std::mem::take(&mut self.span);
        Ok(Plan { tokens: span.tokens(), messages_kept: 0, span })
    }

    async fn store(&mut self, _: &Request, summary: Option<Summary>, report: Report) -> Result<Report> {
        self.files = summary.map(|summary| summary.files).unwrap_or_default();
        Ok(report)
    }
}
