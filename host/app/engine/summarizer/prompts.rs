//! Putting the prompts together. Whatever a user wrote goes inside tags, as data.

use recap_core::compaction::{CompactionConfig, IdentifierPolicy, Mode};
use recap_core::text::{head, tagged};

pub const SYSTEM: &str = include_str!("prompts/system.md").trim_ascii();
pub const NOTES: &str = include_str!("prompts/notes.md").trim_ascii();
pub const SUMMARY: &str = include_str!("prompts/summary.md").trim_ascii();
pub const CORRECTION: &str = include_str!("prompts/correction.md").trim_ascii();
pub const SAFEGUARD_FORMAT: &str = include_str!("prompts/safeguard.md").trim_ascii();
const DEFAULT_FORMAT: &str = include_str!("prompts/default.md").trim_ascii();
const IDENTIFIERS: &str = include_str!("prompts/identifiers.md").trim_ascii();
const FOCUS: &str = include_str!("prompts/focus.md").trim_ascii();

/// A focus is a topic, and must leave room for the conversation in a small window.
const MAX_FOCUS_CHARS: usize = 2000;

/// The form of the summary and the operator's guidance, for providers and the built-in summarizer alike.
pub fn instructions(config: &CompactionConfig, mode: Mode) -> String {
    let format = if mode == Mode::Safeguard { SAFEGUARD_FORMAT } else { DEFAULT_FORMAT };
    paragraphs(&[format, &guidance(config)])
}

/// The part of the instructions that also applies to notes.
pub fn guidance(config: &CompactionConfig) -> String {
    let identifiers = match &config.identifier_policy {
        IdentifierPolicy::Strict => IDENTIFIERS,
        IdentifierPolicy::Off => "",
        IdentifierPolicy::Custom(instructions) => instructions,
    };
    paragraphs(&[identifiers, config.custom_instructions.as_deref().unwrap_or_default()])
}

pub fn focus(focus: Option<&str>) -> String {
    focus.map_or(String::new(), |focus| paragraphs(&[FOCUS, &tagged("focus", head(focus, MAX_FOCUS_CHARS))]))
}

/// The limit is also given in words, because models keep to a word count better than to a character count.
pub fn length(max_chars: usize) -> String {
    format!("Use at most {max_chars} characters (about {} words). Reply with the text alone.", max_chars / 7)
}

pub fn paragraphs(parts: &[&str]) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
