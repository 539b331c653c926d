//! A summary as a message, for the formats that have no place of their own for one.

const SUMMARY_LEAD: &str = "This summary stands for the earlier part of our conversation:";
/// The reply that recap puts between a summary and a message of the user.
pub const ACKNOWLEDGEMENT: &str = "Understood. I will go on from this summary.";

/// Wraps a summary as the user's message that starts a request.
pub fn summary_message(summary: &str) -> String {
    format!("{SUMMARY_LEAD}\n{}", crate::text::tagged("summary", summary))
}

/// Returns the summary in a message that [`summary_message`] wrote, and the text after it.
pub fn summary_in(message: &str) -> Option<(&str, &str)> {
    message.strip_prefix(SUMMARY_LEAD)?.strip_prefix("\n<summary>\n")?.split_once("\n</summary>")
}

/// Extracts a framed summary from the message in which Claude Code wraps it in words of its own.
pub fn framed_in_claude_code(message: &str) -> Option<&str> {
    let (_, summary) = message.strip_prefix("This session is being continued")?.split_once("\nSummary:\n")?;
    let last_line = summary.find("\n⟦end ").filter(|_| summary.starts_with("⟦summary by "))?;
    Some(&summary[..last_line + summary[last_line..].find('⟧')? + '⟧'.len_utf8()])
}
