//! The addendum follows a summary's frame. It holds text that the agent's own summarizer would have read and that no
//! summary can be trusted to keep. The next compaction drops it.

use super::frame::{defuse, without_marks};
use crate::conversation::{Message, Role, secrets};
use crate::text::{quoted, trim_middle};

pub const MARK: &str = "⟦addendum⟧";
const UNREAD_HEADING: &str = "## The last step, whose results you have not read yet";
const CONTEXT_HEADING: &str = "## Context that a plugin of the agent added";
const MAX_CONTEXT_CHARS: usize = 8000;
/// This low ratio is safe even for code and data.
const CHARS_PER_TOKEN: usize = 3;
const MIN_MESSAGE_CHARS: usize = 200;

/// Returns the text to append to a summary, or an empty string if there is nothing to add.
pub fn render(parts: impl IntoIterator<Item = Option<String>>) -> String {
    let parts = Vec::from_iter(parts.into_iter().flatten());
    if parts.is_empty() { String::new() } else { format!("\n\n{MARK}\n{}", parts.join("\n\n")) }
}

/// Quotes the calls and results that end `span`, in about `max_tokens`, for an agent that keeps no tail.
pub fn unread_step(span: &[Message], max_tokens: usize) -> Option<String> {
    let step = &span[span.iter().rposition(|message| message.role == Role::Assistant)?..];
    let step = Vec::from_iter(step.iter().filter(|it| matches!(it.role, Role::Assistant | Role::Tool) && !it.hidden));
    let max_chars = (max_tokens * CHARS_PER_TOKEN / step.len().max(1)).max(MIN_MESSAGE_CHARS);
    let quotations = step.iter().map(|message| {
        let [_thinking, said, calls] = message.body_in_parts();
        format!("\n{}:{}", message.label(), masked_quote(format!("{said}\n{calls}"), max_chars))
    });
    (step.len() > 1).then(|| format!("{UNREAD_HEADING}{}", String::from_iter(quotations)))
}

pub fn context(text: &str) -> Option<String> {
    (!text.trim().is_empty()).then(|| format!("{CONTEXT_HEADING}{}", masked_quote(text.into(), MAX_CONTEXT_CHARS)))
}

fn masked_quote(mut text: String, max_chars: usize) -> String {
    secrets::mask(&mut text);
    format!("\n{}", quoted(&defuse(&without_marks(&trim_middle(text.trim(), max_chars)))))
}
