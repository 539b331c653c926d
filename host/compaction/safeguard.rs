//! What the host adds to a summary, and how the two share one limit.
//!
//! The summarizer is promised half of the limit and the quoted turns a sixth.
//! Failures, files and identifiers share the last third. What one part leaves,
//! the others may use.

use super::files::FileLists;
use super::frame::{self, Section};
use super::identifiers::Identifiers;
use super::{Previous, Span, failures, turns};
use crate::base::text::{chars, whole_lines};
use crate::config::{CompactionConfig, IdentifierPolicy, Mode};

const TRIMMED: &str = "\n[The rest did not fit the summary's limit.]";
/// Below this limit a section's marks and heading would take more than it could hold.
const MIN_CHARS_FOR_SECTIONS: usize = 400;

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
    /// The limit, less the frame's marks.
    max_chars: usize,
    /// `None` quotes no turn at all.
    recent_turns: Option<usize>,
    failures: String,
    listed_files: String,
    pub identifiers: Option<Identifiers<'a>>,
}

/// How a summary is to be made up.
pub struct Layout<'a> {
    pub mode: Mode,
    pub suffix: Suffix,
    pub max_chars: usize,
    /// The longest id that its summarizer may turn out to have.
    pub author: &'a str,
}

pub struct Assembled {
    pub text: String,
    /// How much of the summarizer's text did not fit.
    pub trimmed_chars: usize,
}

impl<'a> Safeguard<'a> {
    pub fn new(span: &'a Span, previous: &'a Previous, config: &CompactionConfig, layout: Layout) -> Self {
        let has_sections = layout.max_chars >= MIN_CHARS_FOR_SECTIONS;
        let max_chars = layout.max_chars.saturating_sub(frame::overhead_chars(layout.author, has_sections));
        let is_guarded = has_sections && layout.mode == Mode::Safeguard;
        let has_suffix = has_sections && layout.suffix == Suffix::All;
        let mut files = FileLists::read(previous.section(Section::Files));
        files.read.extend_from_slice(&span.files.read);
        files.modified.extend_from_slice(&span.files.modified);
        let files = files.with(&span.messages);

        let failures = (is_guarded && has_suffix).then(|| failures::render(span, previous, max_chars / 16));
        let failures = failures.unwrap_or_default();
        let is_strict = is_guarded && config.identifier_policy == IdentifierPolicy::Strict;
        Self {
            span,
            max_chars,
            recent_turns: (is_guarded && has_suffix).then_some(config.recent_turns),
            listed_files: if has_suffix { files.render(max_chars / 6 - chars(&failures)) } else { String::new() },
            failures,
            files,
            identifiers: is_strict.then(|| Identifiers::new(span, previous)),
        }
    }

    /// The room that the summarizer is told it has.
    pub fn body_chars(&self) -> usize {
        self.room_for_body("")
    }

    fn room_for_body(&self, body: &str) -> usize {
        let identifiers = self.missing_names(body, self.max_chars / 3 - self.facts_chars());
        self.max_chars - self.facts_chars() - chars(&identifiers) - chars(&self.turns(self.max_chars / 6))
    }

    /// `body` with the host's sections, in their frame. Those give way where the whole would reach `max_tokens`.
    pub fn assemble(&self, author: &str, body: &str, max_tokens: usize) -> Assembled {
        let (body, trimmed_chars) = self.fit(frame::defuse(body.trim()));
        let mut left = self.max_chars.saturating_sub(chars(&body) + self.facts_chars());
        loop {
            let for_turns = chars(&self.turns((self.max_chars / 6).min(left)));
            let identifiers = self.missing_names(&body, (left - for_turns).min(self.max_chars / 3));
            let turns = self.turns((left - chars(&identifiers)).min(self.max_chars / 3));
            let sections = [
                (Section::Identifiers, identifiers.as_str()),
                (Section::Turns, &turns),
                (Section::Failures, &self.failures),
                (Section::Files, &self.listed_files),
            ];
            let text = frame::write(author, &body, &sections);
            let added = chars(&turns) + chars(&identifiers);
            if added == 0 || super::summary_tokens(&text) < max_tokens {
                return Assembled { text, trimmed_chars };
            }
            left = added * 2 / 3;
        }
    }

    /// As much of `body` as there is room for, and how much that leaves out.
    fn fit(&self, body: String) -> (String, usize) {
        let (length, promised) = (chars(&body), self.body_chars());
        let room = if length <= promised { promised } else { self.room_for_body(&body).max(promised) };
        if length <= room {
            return (body, 0);
        }
        let notice = if room > TRIMMED.len() { TRIMMED } else { "" };
        let kept = whole_lines(&body, room - notice.len());
        (format!("{kept}{notice}"), length - chars(kept))
    }

    fn facts_chars(&self) -> usize {
        chars(&self.failures) + chars(&self.listed_files)
    }

    fn turns(&self, max_chars: usize) -> String {
        self.recent_turns.map_or(String::new(), |count| turns::render(self.span, count, max_chars))
    }

    fn missing_names(&self, body: &str, max_chars: usize) -> String {
        let present = [body, &self.failures, &self.listed_files];
        self.identifiers.as_ref().map_or(String::new(), |identifiers| identifiers.section(&present, max_chars))
    }
}
