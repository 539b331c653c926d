//! Writing as much of a ranking as fits, in the conversation's order.

use crate::dialogue::{Entry, Voice};
use crate::pieces::{CUT, ITEM};
use crate::prose::{chars, clip, quote};
use crate::rank::Ranked;

pub const CONVERSATION: &str = "## The conversation so far";
/// The heading of the quotations that follow a model's text.
pub const EXACT_WORDS: &str = "## In their own words";
pub const OPEN_REQUEST: &str = "## Open request";
pub const COMMANDS: &str = "## Commands that worked";
/// Ends a question that is used up. It tells a reader so, and the next compaction.
pub const ANSWERED: &str = " [answered]";
pub const DAY: &str = "### ";
const HOW_TO_READ: &str = "Quoted in order, without tool output; … marks a cut, and lesser turns and replies are left out. \
    What a person laid down holds until a later line changes it.";
/// Below this, a heading's explanation would take too much of the room.
const MIN_CHARS_TO_EXPLAIN: usize = 2000;
const COMMANDS_SHOWN: usize = 4;

impl Ranked {
    /// The whole summary.
    pub fn render(&self, max_chars: usize) -> String {
        let commands = self.commands(max_chars / 40);
        let heading = match max_chars < MIN_CHARS_TO_EXPLAIN {
            true => CONVERSATION.into(),
            false => format!("{CONVERSATION}\n{HOW_TO_READ}"),
        };
        let summary = self.fit(&heading, max_chars - chars(&commands), &|_, _| true);
        if !summary.is_empty() {
            return summary + &commands;
        }
        let words = self.dialogue.entries.iter().rfind(|entry| entry.is_persons() && !entry.pieces.is_empty());
        match words {
            Some(entry) => quote(&format!("{}: {}", entry.voice.label(), entry.pieces[0].text), max_chars),
            None => clip("The summarized part held no request, reply or change.", max_chars),
        }
    }

    /// Only people's rules and the open request, as far as `story` does not quote them.
    pub fn render_exact(&self, story: &str, max_chars: usize) -> String {
        let is_wanted = |position: usize, piece: usize| {
            let entry = &self.dialogue.entries[position];
            let text = &entry.pieces[piece].text;
            let is_open = self.dialogue.is_open(position);
            let binds = || crate::cues::Cues::of(text).rule_weight() > 0.0;
            let is_said = story.contains(text.trim_end_matches(['.', '!']));
            entry.is_persons() && !is_said && (is_open || entry.corrects || binds())
        };
        let exact = self.fit(EXACT_WORDS, max_chars.saturating_sub(EXACT_WORDS.len() + 1), &is_wanted);
        if exact.starts_with(OPEN_REQUEST) { format!("{EXACT_WORDS}\n{exact}") } else { exact }
    }

    /// The most steps of the ranking that fit. `is_wanted` is given the positions of an entry and of its piece.
    fn fit(&self, heading: &str, max_chars: usize, is_wanted: &dyn Fn(usize, usize) -> bool) -> String {
        let mut candidates = Vec::new();
        let mut steps = self.steps.as_slice();
        for (position, entry) in self.dialogue.entries.iter().enumerate() {
            let own;
            (own, steps) = steps.split_at(entry.pieces.len());
            if own.iter().any(|&step| step < self.step_count) {
                let step = |(piece, &step)| {
                    if step < self.step_count && is_wanted(position, piece) { step } else { usize::MAX }
                };
                candidates.push((position, own.iter().enumerate().map(step).collect::<Vec<_>>()));
            }
        }
        let counts: Vec<_> = (1..=self.step_count).collect();
        let fitting = counts.partition_point(|&count| chars(&self.write(heading, &candidates, count)) <= max_chars);
        self.write(heading, &candidates, fitting)
    }

    fn write(&self, heading: &str, candidates: &[(usize, Vec<usize>)], step_count: usize) -> String {
        let mut text = String::new();
        let (mut day, mut is_in_request) = (None, false);
        for (position, steps) in candidates.iter().filter(|(_, steps)| steps.iter().any(|&step| step < step_count)) {
            let entry = &self.dialogue.entries[*position];
            if !is_in_request && self.dialogue.is_open(*position) {
                text.extend([if text.is_empty() { "" } else { "\n\n" }, OPEN_REQUEST]);
                is_in_request = true;
            } else if text.is_empty() {
                text.push_str(heading);
            }
            if let Some(today) = entry.day.as_deref().filter(|today| day != Some(*today)) {
                text.extend(["\n", DAY, today]);
                day = Some(today);
            }
            write_entry(entry, steps.iter().map(|&step| step < step_count), &mut text);
        }
        text
    }

    /// The most used, with recent ones winning ties.
    fn commands(&self, max_chars: usize) -> String {
        let mut ranked: Vec<_> = self.dialogue.commands.iter().rev().collect();
        ranked.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let mut room = max_chars.saturating_sub(COMMANDS.len() + 2);
        let line = |(command, count): &(String, usize)| match count {
            1 => format!("\n- `{command}`"),
            _ => format!("\n- `{command}` ×{count}"),
        };
        let fits = |line: &String| room.checked_sub(chars(line)).map(|left| room = left).is_some();
        let lines: String = ranked.into_iter().map(line).filter(fits).take(COMMANDS_SHOWN).collect();
        if lines.is_empty() { lines } else { format!("\n\n{COMMANDS}{lines}") }
    }
}

fn write_entry(entry: &Entry, shown: impl Iterator<Item = bool>, text: &mut String) {
    text.extend(["\n", &entry.voice.label(), ":"]);
    // A reader takes remarks for a selection in any case.
    let marks_cuts = !matches!(entry.voice, Voice::Working | Voice::Steps);
    let (mut has_cut, mut is_first) = (false, true);
    for (piece, is_shown) in entry.pieces.iter().zip(shown) {
        has_cut |= piece.follows_cut || !is_shown;
        if !is_shown {
            continue;
        }
        let has_item_mark = if marks_cuts { piece.is_listed() } else { !is_first && (piece.is_listed() || has_cut) };
        let runs_on = !has_cut && !has_item_mark && text.ends_with(['。', '！', '？', '，', '、']);
        if std::mem::take(&mut has_cut) && marks_cuts {
            text.extend([" ", CUT]);
        }
        if has_item_mark {
            text.extend([" ", ITEM]);
        }
        text.extend([if runs_on { "" } else { " " }, &piece.text]);
        is_first = false;
    }
    if has_cut && marks_cuts {
        text.extend([" ", CUT]);
    }
    if entry.is_persons() && entry.is_explained {
        text.push_str(ANSWERED);
    }
}
