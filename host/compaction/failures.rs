//! The tool calls that failed, across compactions.

use std::collections::HashSet;

use super::frame::{Section, defuse};
use super::{Previous, Span};
use crate::base::text::{chars, one_line};

pub const HEADING: &str = "## Tool Failures";
const MAX_FAILURES: usize = 8;
const FAILURE_CHARS: usize = 240;
const EARLIER: &str = " (earlier)";

/// The newest distinct failures, topped up from those of the previous summary.
pub fn render(span: &Span, previous: &Previous, max_chars: usize) -> String {
    let new = span.messages.iter().rev().filter_map(|message| {
        let result = message.tool_result.as_ref().filter(|result| result.is_error)?;
        let status = result.status.as_ref().map_or(String::new(), |status| format!(" ({status})"));
        let output = if message.text.trim().is_empty() { "failed with no output" } else { &message.text };
        Some(format!(
            "- {}: {}",
            defuse(&one_line(&format!("{}{status}", result.tool_name), 100)),
            defuse(&one_line(output, FAILURE_CHARS))
        ))
    });
    let listed = previous.section(Section::Failures).lines().filter(|line| line.starts_with("- "));
    let earlier: Vec<_> =
        listed.filter(|line| !line.starts_with("- ...")).map(|line| line.trim_end_matches(EARLIER)).collect();
    let earlier = earlier.into_iter().rev().map(|line| format!("{line}{EARLIER}"));

    let mut seen = HashSet::new();
    let all: Vec<_> =
        new.chain(earlier).filter(|line| seen.insert(line.trim_end_matches(EARLIER).to_owned())).collect();
    let mut room = max_chars.saturating_sub(HEADING.len() + "\n- ...and 1000000 more".len());
    let fits = |line: &&String| room.checked_sub(chars(line) + 1).map(|left| room = left).is_some();
    let mut lines: Vec<_> = all.iter().filter(fits).take(MAX_FAILURES).cloned().collect();
    if lines.is_empty() {
        return String::new();
    }
    lines.reverse();
    if lines.len() < all.len() {
        lines.push(format!("- ...and {} more", all.len() - lines.len()));
    }
    format!("{HEADING}\n{}", lines.join("\n"))
}
