//! What the host adds to a summary, and how the two share one limit.
//!
//! The summarizer is promised half of the limit and the quoted turns a sixth.
//! Failures, files and identifiers share the last third. What one part leaves,
//! the others may use.

use std::collections::HashSet;

use super::files::FileLists;
use super::identifiers::Identifiers;
use super::{Span, turns};
use crate::base::text::{chars, one_line, whole_lines};
use crate::config::{CompactionConfig, IdentifierPolicy, Mode};

const FAILURES_HEADING: &str = "## Tool Failures";
const MAX_FAILURES: usize = 8;
const FAILURE_CHARS: usize = 240;
const EARLIER: &str = " (earlier)";
const TRIMMED: &str = "\n[The rest did not fit the summary's limit.]";
const SEPARATOR: &str = "\n\n";
/// Split turn, recent turns, failures, two file lists and identifiers.
const SEPARATORS_CHARS: usize = 6 * SEPARATOR.len();

/// Which of the host's sections the caller wants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suffix {
    All,
    /// For an agent that adds the turns, failures and files itself.
    IdentifiersOnly,
}

pub struct Safeguard<'a> {
    span: &'a Span,
    pub files: FileLists,
    max_chars: usize,
    /// `None` quotes no turn at all.
    recent_turns: Option<usize>,
    facts: Vec<String>,
    identifiers: Option<Identifiers<'a>>,
}

pub struct Assembled {
    pub text: String,
    /// How much of the summarizer's text did not fit.
    pub trimmed_chars: usize,
}

impl<'a> Safeguard<'a> {
    pub fn new(span: &'a Span, config: &CompactionConfig, mode: Mode, suffix: Suffix, max_chars: usize) -> Self {
        let max_chars = max_chars.saturating_sub(SEPARATORS_CHARS);
        let guarded = mode == Mode::Safeguard;
        let mut files = FileLists::from_summary(span.previous_summary.as_deref().unwrap_or_default());
        files.read.extend_from_slice(&span.files.read);
        files.modified.extend_from_slice(&span.files.modified);
        let files = files.with(&span.messages);

        let mut facts = Vec::new();
        if suffix == Suffix::All {
            facts.extend(guarded.then(|| failures(span, max_chars / 16)));
            facts.extend(files.render(max_chars / 6 - total(&facts)));
        }
        let strict = guarded && config.identifier_policy == IdentifierPolicy::Strict;
        Self {
            span,
            files,
            max_chars,
            recent_turns: (guarded && suffix == Suffix::All).then_some(config.recent_turns),
            facts,
            identifiers: strict.then(|| Identifiers::new(span)),
        }
    }

    /// The room that the summarizer is told it has.
    pub fn body_chars(&self) -> usize {
        self.room_for_body("")
    }

    fn room_for_body(&self, body: &str) -> usize {
        let facts = total(&self.facts);
        let identifiers = self.identifiers(body, self.max_chars / 3 - facts);
        self.max_chars - facts - chars(&identifiers) - total(&self.turns(self.max_chars / 6))
    }

    /// `body` with the host's sections. Those give way where the whole would reach `max_tokens`.
    pub fn assemble(&self, body: &str, max_tokens: usize) -> Assembled {
        let whole = body.trim();
        let promised = self.body_chars();
        let room = if chars(whole) <= promised { promised } else { self.room_for_body(whole).max(promised) };
        let (body, trimmed_chars) = match chars(whole) <= room {
            true => (whole.to_owned(), 0),
            false => {
                let kept = whole_lines(whole, room.saturating_sub(TRIMMED.len()));
                (format!("{kept}{TRIMMED}"), chars(whole) - chars(kept))
            }
        };
        let mut left = self.max_chars.saturating_sub(chars(&body) + total(&self.facts));
        loop {
            let for_turns = total(&self.turns((self.max_chars / 6).min(left)));
            let identifiers = self.identifiers(&body, (left - for_turns).min(self.max_chars / 3));
            let turns = self.turns((left - chars(&identifiers)).min(self.max_chars / 3));
            let added = total(&turns) + chars(&identifiers);
            let parts = [&body].into_iter().chain([&identifiers]).chain(&turns).chain(&self.facts);
            let text = parts.map(String::as_str).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(SEPARATOR);
            if added == 0 || super::summary_tokens(&text) < max_tokens {
                return Assembled { text, trimmed_chars };
            }
            left = added * 2 / 3;
        }
    }

    fn turns(&self, max_chars: usize) -> Vec<String> {
        self.recent_turns.map_or(Vec::new(), |count| turns::render(self.span, count, max_chars))
    }

    fn identifiers(&self, body: &str, max_chars: usize) -> String {
        let present = || [body].into_iter().chain(self.facts.iter().map(String::as_str));
        self.identifiers.as_ref().map_or(String::new(), |identifiers| identifiers.missing_from(present(), max_chars))
    }
}

fn total(parts: &[String]) -> usize {
    parts.iter().map(|part| chars(part)).sum()
}

/// The newest distinct failures, topped up from those of the previous summary.
fn failures(span: &Span, max_chars: usize) -> String {
    let new = span.messages.iter().rev().filter_map(|message| {
        let result = message.tool_result.as_ref().filter(|result| result.is_error)?;
        let status = result.status.as_ref().map_or(String::new(), |status| format!(" ({status})"));
        let output = if message.text.trim().is_empty() { "failed with no output" } else { &message.text };
        Some(format!(
            "- {}: {}",
            one_line(&format!("{}{status}", result.tool_name), 100),
            one_line(output, FAILURE_CHARS)
        ))
    });
    let section =
        span.previous_summary.as_deref().and_then(|summary| summary.rsplit_once(&format!("\n{FAILURES_HEADING}\n")));
    let listed = section.into_iter().flat_map(|(_, rest)| rest.lines().take_while(|line| line.starts_with("- ")));
    let earlier: Vec<_> =
        listed.filter(|line| !line.starts_with("- ...")).map(|line| line.trim_end_matches(EARLIER)).collect();
    let earlier = earlier.into_iter().rev().map(|line| format!("{line}{EARLIER}"));

    let mut seen = HashSet::new();
    let all: Vec<_> =
        new.chain(earlier).filter(|line| seen.insert(line.trim_end_matches(EARLIER).to_owned())).collect();
    let mut room = max_chars.saturating_sub(FAILURES_HEADING.len() + "\n- ...and 1000000 more".len());
    let fits = |line: &&String| room.checked_sub(chars(line) + 1).map(|left| room = left).is_some();
    let mut lines: Vec<_> = all.iter().filter(fits).take(MAX_FAILURES).cloned().collect();
    if lines.is_empty() {
        return String::new();
    }
    lines.reverse();
    if lines.len() < all.len() {
        lines.push(format!("- ...and {} more", all.len() - lines.len()));
    }
    format!("{FAILURES_HEADING}\n{}", lines.join("\n"))
}
