//! What the host adds to a summary, and how the two share one limit.
//!
//! The summarizer is promised half of the limit. The host keeps room only for what the summarizer's text lacks, and
//! what one part leaves, the others may use. Modified files and the dialogue get room before names do.

use std::sync::{Arc, OnceLock};

use super::files::FileLists;
use super::frame::{self, Section};
use super::identifiers::Identifiers;
use super::turns::Turns;
use super::{MaskedSpan, failures, work};
use crate::compaction::settings::{CompactionConfig, IdentifierPolicy, Mode};
use crate::conversation::{Message, Origin};
use crate::text::{chars, whole_lines};

/// Below this limit a section's marks and heading would take more than it could hold.
const MIN_CHARS_FOR_SECTIONS: usize = 400;

/// These are percentages of the limit.
const FOR_WORK: usize = 10;
/// The first is reserved for the turns, and the second is the most that they take after a short text.
const FOR_TURNS: (usize, usize) = (16, 33);
/// The most that the failures take.
const FOR_FAILURES: usize = 5;
/// The most that is reserved for the modified files. A longer list shows in full only where the other parts leave room.
const FOR_MODIFIED: usize = 25;
/// The most that names take after a short text, and the most that the files that were only read take.
const FOR_NAMES: usize = 33;
const FOR_READ: usize = 3;
const MIN_FOR_NAMES: usize = 2;
/// Meaning matters more than names, so this percentage is reserved for them only of the limit's excess over a minimum.
const FOR_NAMES_BEYOND: usize = 54;
const CHARS_BEFORE_NAMES: usize = 8000;
/// So much of each request, and of each reply that ends a turn, comes before any name.
const REQUEST_CHARS: usize = 300;
const CONCLUSION_CHARS: usize = 120;
/// This is enough for one failure or a few paths.
const MIN_LIST_CHARS: usize = 420;
const ONE_PATH_CHARS: usize = 100;
/// A list needs a little more room than it fills, for a line such as "...and 5 more".
const LIST_SLACK_CHARS: usize = 64;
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
    limit: usize,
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
    /// The room that is reserved for failures, files and names together.
    kept_for_lists: usize,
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
        let for_names = max_chars.saturating_sub(CHARS_BEFORE_NAMES) * FOR_NAMES_BEYOND / 100;
        let enough = if is_long { for_names + max_chars * MIN_FOR_NAMES / 100 } else { usize::MAX };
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
        let for_dialogue = dialogue_chars(&masked, max_chars);
        let mut safeguard = Self {
            masked,
            files,
            limit: layout.max_chars,
            max_chars,
            body_chars: 0,
            recent_turns,
            work,
            failures,
            lists_files: has_suffix,
            lists_names,
            kept_for_lists: 0,
            names,
        };
        let room = safeguard.room_before_lists("");
        let modified = if has_suffix { safeguard.files.modified_chars() } else { 0 };
        let fixed = chars(&safeguard.failures(room / 8)) + modified.min(safeguard.share(FOR_MODIFIED).max(room / 4));
        let for_names = for_names.max(safeguard.share(MIN_FOR_NAMES)).min(room.saturating_sub(fixed + for_dialogue));
        safeguard.kept_for_lists = (fixed + for_names).min(room - max_chars / 2);
        // If the lists will be full, the summarizer need not wait for the rest of the names to be ranked.
        let body_chars = match lists_names && safeguard.names.get().is_none() {
            true => room - safeguard.kept_for_lists,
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
        let lists = self.lists(body, self.kept_for_lists).chars();
        self.room_before_lists(body) - if lists == 0 { 0 } else { (lists + LIST_SLACK_CHARS).min(self.kept_for_lists) }
    }

    fn room_before_lists(&self, body: &str) -> usize {
        let turns = self.turns(body).map_or(0, |turns| chars(&turns.render(self.share(FOR_TURNS.0))));
        self.max_chars - chars(&self.work) - turns
    }

    /// Frames `body` with the host's sections, which shrink if the whole would reach `max_tokens`.
    ///
    /// `inner` has the id and the text of each provider that the summarizer called.
    pub fn assemble(&self, author: &str, body: &str, inner: &[(String, String)], max_tokens: usize) -> Assembled {
        let (body, trimmed_chars) = fit(frame::defuse(body.trim()), self.body_chars, |text| self.room_for(text));
        let (missing_turns, marks) = (self.turns(&body), frame::inner_marks(&body, inner));
        let turns = |room: usize| missing_turns.as_ref().map_or(String::new(), |turns| turns.render(room));
        let mut left = self.max_chars.saturating_sub(chars(&body) + chars(&self.work) + chars(&marks));
        loop {
            let for_turns = chars(&turns(self.share(FOR_TURNS.0).min(left)));
            let lists = self.lists(&body, left - for_turns);
            let turns = turns((left - lists.chars()).min(self.share(FOR_TURNS.1)));
            let sections = [
                (Section::Turns, turns.as_str()),
                (Section::Work, &self.work),
                (Section::Failures, &lists.failures),
                (Section::Files, &lists.files),
                (Section::Identifiers, &lists.names),
            ];
            let mut text = frame::write(author, &body, &sections);
            if !marks.is_empty() && chars(&text) + chars(&marks) <= self.limit {
                text = frame::with_lines(&text, &marks);
            }
            let added = chars(&turns) + lists.chars();
            if added == 0 || super::summary_tokens(&text) < max_tokens {
                return Assembled { text, trimmed_chars };
            }
            left = added * 2 / 3;
        }
    }

    fn share(&self, percent: usize) -> usize {
        self.max_chars * percent / 100
    }

    fn turns(&self, body: &str) -> Option<Turns<'_>> {
        self.recent_turns.map(|count| Turns::missing_from(body, &self.masked.span, count))
    }

    /// Renders the failures, the files and the names that `body` lacks, within `max_chars` together.
    fn lists(&self, body: &str, max_chars: usize) -> Lists {
        let modified = if self.lists_files { self.files.modified_chars() } else { 0 };
        let failures = self.failures(max_chars.saturating_sub(modified).max(max_chars / 3));
        let left = max_chars - chars(&failures);
        let spare = left.saturating_sub(modified);
        let most = self.share(FOR_NAMES).max(MIN_LIST_CHARS);
        // With no names to list, their room goes to the files that were read.
        let for_read = if self.lists_names {
            (spare / 4).max(spare.min(ONE_PATH_CHARS)).min(self.share(FOR_READ).max(MIN_LIST_CHARS))
        } else {
            spare.min(most)
        };
        let files = if self.lists_files { self.files.render(left, for_read) } else { String::new() };
        let for_names = spare.saturating_sub(chars(&files).saturating_sub(modified)).min(most);
        let names = self.names().map(|names| names.section(&[body, &self.work, &failures, &files], for_names));
        Lists { names: names.unwrap_or_default(), failures, files }
    }

    fn failures(&self, max_chars: usize) -> String {
        failures::render(&self.failures, self.share(FOR_FAILURES).max(MIN_LIST_CHARS).min(max_chars))
    }
}

/// Returns as much of `text` as fits, and the number of characters that were left out.
pub(super) fn fit(text: String, promised: usize, room_for: impl Fn(&str) -> usize) -> (String, usize) {
    const TRIMMED: &str = "\n[The rest did not fit the summary's limit.]";
    let length = chars(&text);
    if length <= promised || length <= room_for(&text) {
        return (text, 0);
    }
    // Measure the room again, since the part that is cut off may be what made the host's sections smaller.
    let earned = room_for(whole_lines(&text, promised)).max(promised);
    let notice = if earned > TRIMMED.len() { TRIMMED } else { "" };
    let kept = whole_lines(&text, earned - notice.len());
    (format!("{kept}{notice}"), length - chars(kept))
}

/// Estimates the room that the requests and conclusions need. About half of an earlier summary consists of them.
fn dialogue_chars(masked: &MaskedSpan, max_chars: usize) -> usize {
    let needed = |message: &Message| match message.origin {
        Origin::Person => message.text.len().min(REQUEST_CHARS),
        Origin::Agent if message.is_closing() => message.text.len().min(CONCLUSION_CHARS),
        _ => 0,
    };
    masked.previous.text.len().min(max_chars * 2 / 3) / 2 + masked.span.messages.iter().map(needed).sum::<usize>()
}
#[cfg(test)]
mod tests;
