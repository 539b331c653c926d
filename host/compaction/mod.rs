//! The rules of a compaction: where to cut, how much room there is, and what
//! the host adds to a summary. Nothing here does I/O.

pub mod budget;
pub mod cut;
pub mod files;
mod identifiers;
pub mod pruning;
pub mod safeguard;
mod task;
mod turns;

use crate::conversation::Message;
use files::FileLists;
pub use task::{SummaryRequest, Trigger};

/// What a summary replaces.
#[derive(Default, Clone)]
pub struct Span {
    pub messages: Vec<Message>,
    pub previous_summary: Option<String>,
    /// Where the turn starts that the cut falls inside, if it does.
    pub split_turn: Option<usize>,
    /// The files of earlier compactions.
    pub files: FileLists,
}

impl Span {
    pub fn tokens(&self) -> usize {
        let previous = self.previous_summary.as_deref().map_or(0, summary_tokens);
        previous + self.messages.iter().map(Message::tokens).sum::<usize>()
    }

    pub fn has_content(&self) -> bool {
        let says_something = |message: &Message| {
            !crate::base::text::is_blank(&message.text) || !message.tool_calls.is_empty() || !message.images.is_empty()
        };
        self.messages.iter().any(|message| !message.hidden && says_something(message))
    }
}

/// What a summary costs as a message of the context.
pub fn summary_tokens(summary: &str) -> usize {
    crate::conversation::tokens::PER_MESSAGE + crate::conversation::tokens::estimate_tokens(summary)
}

const SUMMARY_LEAD: &str = "This summary stands for the earlier part of our conversation:";

/// A summary as the user's message that leads a request.
pub fn summary_message(summary: &str) -> String {
    format!("{SUMMARY_LEAD}\n{}", crate::base::text::tagged("summary", summary))
}

/// The summary in such a message, and what follows it. An array has no other place to mark one.
pub fn summary_in(message: &str) -> Option<(&str, &str)> {
    message.strip_prefix(SUMMARY_LEAD)?.strip_prefix("\n<summary>\n")?.split_once("\n</summary>")
}

/// Whether a "summary" is an error report that a proxy or a provider passed off as text.
pub fn is_error_text(text: &str) -> bool {
    let text = text.trim();
    let start = crate::base::text::head(text, 40).to_lowercase();
    let is_labelled = ["error:", "[error]", "api error", "ollama error:", "internal server error"]
        .iter()
        .any(|label| start.starts_with(label));
    let is_error_body = || serde_json::from_str::<serde_json::Value>(text).is_ok_and(|json| !json["error"].is_null());
    text.len() < 2000
        && (is_labelled && text.lines().count() <= 3 || is_error_body() || start.starts_with("traceback (most recent"))
}
