//! What the host adds to a summary, and how the two share one limit.
//!
//! The summarizer is promised over half of the limit. The host keeps room only for what the
//! summarizer's text lacks, and what one part leaves, the others may use.

use std::sync::{Arc, OnceLock};

use super::files::FileLists;
use super::frame::{self, Section};
use super::identifiers::Identifiers;
use super::turns::Turns;
use super::{MaskedSpan, failures, work};
use crate::compaction::settings::{CompactionConfig, IdentifierPolicy, Mode};
use crate::conversation::Message;
use crate::text::{chars, whole_lines};

const TRIMMED: &str = "\n[The rest did not fit the summary's limit.]";
/// Below this limit a section's marks and heading would take more than it could hold.
const MIN_CHARS_FOR_SECTIONS: usize = 400;

/// The percentage of the limit that is reserved for a section, and the most that it takes after a short text.
const FOR_WORK: usize = 10;
const FOR_TURNS: (usize, usize) = (16, 33);
const FOR_FAILURES: (usize, usize) = (3, 6);
const FOR_FILES: (usize, usize) = (5, 12);
/// The lists' share, which includes failures and files. Meaning matters more than names, so a small limit reserves only
/// the first percentage. A larger one reserves `FOR_LISTS_BEYOND` percent of its excess over `CHARS_BEFORE_NAMES`.
const FOR_LISTS: (usize, usize) = (12, 30);
const FOR_LISTS_BEYOND: usize = 45;
const CHARS_BEFORE_NAMES: usize = 6000;
/// This is enough for one failure or a few paths.
const MIN_LIST_CHARS: usize = 420;
/// A shorter span is ranked in a millisecond or two, so its summarizer can wait to be told its exact room.
const LONG_SPAN_BYTES: usize = 256 << 10;

/// Which of the host's sections the caller wants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suffix {
    All,
    /// Only the work and the identifiers are added, for an agent that adds the turns, failures and files itself.
    IdentifiersOnly,
}

pub struct Safeguard {
    masked: Arc<MaskedSpan>,
    pub files: FileLists,
    /// The limit, less the frame's marks.
    max_chars: usize,
    /// The limit that is promised to the summarizer.
    pub body_chars: usize,
    /// The number of recent turns to quote. With `None`, not even a split turn is quoted.
    recent_turns: Option<usize>,
    work: String,
    failures: Vec<String>,
    lists_files: bool,
    lists_names: bool,
    names: OnceLock<Identifiers>,
}

struct Lists {
    failures: String,
    files: String,
    names: String,
}

impl Lists {
    fn chars(&self) -> usize {
        chars(&self.failures) + chars(&self.files) + chars(&self.names)
    }
}

/// The options for assembling a summary.
pub struct Layout<'a> {
    pub mode: Mode,
    pub suffix: Suffix,
    pub max_chars: usize,
    /// The longest id that the summarizer may turn out to have.
    pub author: &'a str,
}

pub struct Assembled {
    pub text: String,
    /// The number of characters of the summarizer's text that did not fit.
    pub trimmed_chars: usize,
}

impl Safeguard {
    /// This reads the whole span on every core, so async code must call it on a blocking thread.
    pub fn new(masked: Arc<MaskedSpan>, config: &CompactionConfig, layout: Layout) -> Self {
        let MaskedSpan { span, previous } = &*masked;
        let has_sections = layout.max_chars >= MIN_CHARS_FOR_SECTIONS;
        let max_chars = layout.max_chars.saturating_sub(frame::overhead_chars(layout.author, has_sections));
        let is_guarded = has_sections && layout.mode == Mode::Safeguard;
        let has_suffix = has_sections && layout.suffix == Suffix::All;
        let mut files = FileLists::read(previous.section(Section::Files));
        files.read.extend_from_slice(&span.files.read);
        files.modified.extend_from_slice(&span.files.modified);
        let lists_names = is_guarded && config.identifier_policy == IdentifierPolicy::Strict;
        let is_long = span.messages.iter().map(Message::bytes).sum::<usize>() >= LONG_SPAN_BYTES;
        let enough = if is_long { kept_for_lists(max_chars) } else { usize::MAX };
        let (names, (files, work, failures)) = rayon::join(
            || lists_names.then(|| Identifiers::unless_over(enough, span, previous)).flatten(),
            || {
                let work = is_guarded.then(|| work::render(span, previous, max_chars * FOR_WORK / 100));
                let failures = (is_guarded && has_suffix).then(|| failures::find(span, previous));
                (files.with(&span.messages), work.unwrap_or_default(), failures.unwrap_or_default())
            },
        );
        let recent_turns = (is_guarded && has_suffix).then_some(config.recent_turns);
        let names = names.map(OnceLock::from).unwrap_or_default();
        let safeguard = Self {
            masked,
            files,
            max_chars,
            body_chars: 0,
            recent_turns,
            work,
            failures,
            lists_files: has_suffix,
            lists_names,
            names,
        };
        // If the lists will be full, the summarizer need not wait for the rest of the names to be ranked.
        let body_chars = match lists_names && safeguard.names.get().is_none() {
            true => safeguard.room_before_lists("") - kept_for_lists(max_chars),
            false => safeguard.room_for(""),
        };
        Self { body_chars, ..safeguard }
    }

    /// Ranks the names, if that is still to do. Another thread may call it while the summarizer works.
    pub fn names(&self) -> Option<&Identifiers> {
        let MaskedSpan { span, previous } = &*self.masked;
        self.lists_names.then(|| self.names.get_or_init(|| Identifiers::new(span, previous)))
    }

    /// Returns the room for a text with the content of `body`. The less the host has to add, the more room there is.
    pub fn room_for(&self, body: &str) -> usize {
        self.room_before_lists(body) - self.lists(body, kept_for_lists(self.max_chars)).chars()
    }

    fn room_before_lists(&self, body: &str) -> usize {
        let turns = self.turns(body).map_or(0, |turns| chars(&turns.render(self.share(FOR_TURNS.0))));
        self.max_chars - chars(&self.work) - turns
    }

    /// Frames `body` with the host's sections, which shrink if the whole would reach `max_tokens`.
    pub fn assemble(&self, author: &str, body: &str, max_tokens: usize) -> Assembled {
        let (body, trimmed_chars) = self.fit(frame::defuse(body.trim()));
        let missing_turns = self.turns(&body);
        let turns = |room: usize| missing_turns.as_ref().map_or(String::new(), |turns| turns.render(room));
        let mut left = self.max_chars.saturating_sub(chars(&body) + chars(&self.work));
        loop {
            let for_turns = chars(&turns(self.share(FOR_TURNS.0).min(left)));
            let lists = self.lists(&body, (left - for_turns).min(self.share(FOR_LISTS.1)));
            let turns = turns((left - lists.chars()).min(self.share(FOR_TURNS.1)));
            let sections = [
                (Section::Turns, turns.as_str()),
                (Section::Work, &self.work),
                (Section::Failures, &lists.failures),
                (Section::Files, &lists.files),
                (Section::Identifiers, &lists.names),
            ];
            let text = frame::write(author, &body, &sections);
            let added = chars(&turns) + lists.chars();
            if added == 0 || super::summary_tokens(&text) < max_tokens {
                return Assembled { text, trimmed_chars };
            }
            left = added * 2 / 3;
        }
    }

    /// Returns as much of `body` as fits, and the number of characters that were left out.
    fn fit(&self, body: String) -> (String, usize) {
        let (length, promised) = (chars(&body), self.body_chars);
        if length <= promised || length <= self.room_for(&body) {
            return (body, 0);
        }
        // Measure the room again, since the part that is cut off may be what made the host's sections smaller.
        let earned = self.room_for(whole_lines(&body, promised)).max(promised);
        let notice = if earned > TRIMMED.len() { TRIMMED } else { "" };
        let kept = whole_lines(&body, earned - notice.len());
        (format!("{kept}{notice}"), length - chars(kept))
    }

    fn share(&self, percent: usize) -> usize {
        self.max_chars * percent / 100
    }

    fn turns(&self, body: &str) -> Option<Turns<'_>> {
        self.recent_turns.map(|count| Turns::missing_from(body, &self.masked.span, count))
    }

    /// Renders the failures, the files and the names that `body` lacks, within `max_chars` together.
    fn lists(&self, body: &str, max_chars: usize) -> Lists {
        let spare = max_chars.saturating_sub(kept_for_lists(self.max_chars));
        let room = |(kept, most): (usize, usize)| {
            (self.share(kept).max(MIN_LIST_CHARS) + spare / 3).min(self.share(most).max(MIN_LIST_CHARS))
        };
        let failures = failures::render(&self.failures, room(FOR_FAILURES).min(max_chars / 2));
        let left = max_chars - chars(&failures);
        // With no names to list, their room is the files'.
        let for_files = if self.lists_names { room(FOR_FILES).min(left) } else { left };
        let files = if self.lists_files { self.files.render(for_files) } else { String::new() };
        let present = [body, &self.work, &failures, &files];
        let names = self.names().map(|names| names.section(&present, left - chars(&files)));
        Lists { names: names.unwrap_or_default(), failures, files }
    }
}

fn kept_for_lists(max_chars: usize) -> usize {
    let beyond = max_chars.saturating_sub(CHARS_BEFORE_NAMES) * FOR_LISTS_BEYOND / 100;
    beyond.clamp(max_chars * FOR_LISTS.0 / 100, max_chars * FOR_LISTS.1 / 100)
}
#[cfg(test)]
mod tests;
