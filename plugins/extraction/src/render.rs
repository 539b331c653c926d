//! Fitting a digest into its budget.

use crate::contract::context;
use crate::digest::{Digest, Lines};
use crate::prose::{chars, clip, head, quote};

/// The heading of what a model wrote.
pub const STORY: &str = "## The story so far";
pub const GOAL: &str = "## Goal";
pub const RULES: &str = "## The user's rules";
pub const BACKGROUND: &str = "## Background";
pub const DECISIONS: &str = "## Decisions and findings";
pub const HISTORY: &str = "## Earlier requests and what was done";
pub const UNASKED: &str = "## From elsewhere (no person asked for this)";
pub const FILES: &str = "## Files changed";
pub const COMMANDS: &str = "## Commands that worked";
pub const FAILURES: &str = "## Failures not seen to be fixed";
pub const FOCUS: &str = "## On the focus";
pub const OPEN_WORK: &str = "## Open work";
pub const OPEN_REQUEST: &str = "## Open request";
pub const ANSWERED_REQUEST: &str = "## Latest request (answered)";
pub const PROGRESS: &str = "## Progress on it";
pub const IDENTIFIERS: &str = "## Identifiers";
pub const ANSWER_LABEL: &str = "The agent's reply: ";
pub const SAME_AS_REQUEST: &str = "The request below.";
const SEPARATOR: &str = "\n\n";

/// A section's heading, its percentage of the budget, and how it fills a given room.
type Section<'s> = (&'static str, usize, Box<dyn Fn(usize) -> String + 's>);

impl Digest {
    /// The whole summary.
    pub fn render(&self, max_chars: usize) -> String {
        let summary = self.fit(self.sections(), "", max_chars);
        if summary.is_empty() {
            clip("The summarized part held no request, reply or change.", max_chars)
        } else {
            summary
        }
    }

    /// Only what must be exact, to follow a `story` that someone else tells.
    pub fn render_facts(&self, story: &str, max_chars: usize) -> String {
        let mut sections = self.sections();
        sections
            .retain(|(heading, ..)| [GOAL, RULES, FILES, FAILURES, OPEN_REQUEST, ANSWERED_REQUEST].contains(heading));
        self.fit(sections, story, max_chars)
    }

    fn sections(&self) -> Vec<Section<'_>> {
        let list = |lines: Lines, half_life: f32| Box::new(move |room| self.list(&lines, half_life, room));
        let latest = &self.latest;
        let goal_is_latest = latest.request.starts_with(head(&self.goal, 200)) && self.history.0.is_empty();
        let goal = move |room: usize| match (self.goal.is_empty(), goal_is_latest) {
            (false, true) => clip(SAME_AS_REQUEST, room),
            _ => quoted(&self.goal, room),
        };
        let mut progress = latest.progress.clone();
        if !latest.changed.is_empty() {
            progress.add(format!("Changed {}", latest.changed.join(", ")), 5.0);
        }
        let progress = move |room: usize| match &latest.answer {
            Some(answer) if room > 2 * ANSWER_LABEL.len() => {
                format!("{ANSWER_LABEL}{}", quote(answer, room - ANSWER_LABEL.len()))
            }
            _ => self.list(&progress, 6.0, room.min(1600)),
        };
        let request_heading = if latest.answer.is_some() { ANSWERED_REQUEST } else { OPEN_REQUEST };
        vec![
            (GOAL, 7, Box::new(goal)),
            (RULES, 14, list(self.rules.clone(), 60.0)),
            (BACKGROUND, 14, list(self.background.clone(), f32::INFINITY)),
            (DECISIONS, 7, list(self.decisions.clone(), 10.0)),
            (HISTORY, 26, list(self.history.clone(), 12.0)),
            (UNASKED, 10, list(self.unasked.clone(), 6.0)),
            (FILES, 3, Box::new(|room| counted(&self.files, ", ", room.min(450)))),
            (COMMANDS, 3, Box::new(|room| counted(&self.commands, "\n", room.min(400)))),
            (FAILURES, 4, Box::new(|room| self.list(&self.failures, 2.0, room.min(700)))),
            (FOCUS, 30, list(self.on_focus.clone(), 100.0)),
            (OPEN_WORK, 5, list(self.open_work.clone(), 10.0)),
            (request_heading, 14, Box::new(|room| quoted(&latest.request, room))),
            (PROGRESS, 11, Box::new(progress)),
        ]
    }

    fn fit(&self, sections: Vec<Section>, told: &str, max_chars: usize) -> String {
        let names = |story: &str, room: usize| {
            let room = room.saturating_sub(SEPARATOR.len() + IDENTIFIERS.len());
            let list = self.lists_names.then(|| context::missing_names(&format!("{told}\n{story}"), room as u32));
            list.filter(|list| !list.is_empty()).map_or(String::new(), |list| format!("{IDENTIFIERS}\n{list}"))
        };
        let for_names = chars(&names("", max_chars / 4));
        let story = share_out(&sections, max_chars - for_names);
        let names = names(&story, (max_chars - chars(&story)).min((max_chars + chars(told)) / 3));
        [story, names].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(SEPARATOR)
    }

    /// The best lines that fit, in their own order. A line's worth halves every `half_life` newer ones.
    fn list(&self, lines: &Lines, half_life: f32, mut room: usize) -> String {
        let lines = &lines.0;
        let worth = |position: usize| {
            let recency = 0.5_f32.powf((lines.len() - 1 - position) as f32 / half_life);
            // The opening of a conversation sets its terms.
            let primacy = if half_life > 10.0 && position < 3 { 1.0 } else { 0.0 };
            lines[position].weight * (0.15 + recency.max(primacy)) * (1.0 + 8.0 * self.relevance(&lines[position].text))
        };
        let mut ranked: Vec<_> = (0..lines.len()).map(|position| (worth(position), position)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.retain(|&(_, position)| {
            room.checked_sub(chars(&lines[position].text) + 3).map(|left| room = left).is_some()
        });
        ranked.sort_by_key(|&(_, position)| position);
        ranked.iter().map(|&(_, position)| format!("- {}", lines[position].text)).collect::<Vec<_>>().join("\n")
    }
}

/// Gives each section its share, and what the small ones leave to the large ones.
fn share_out(sections: &[Section], max_chars: usize) -> String {
    let write = |(heading, _, fill): &Section, room: usize| {
        let body = room.checked_sub(heading.len() + 1 + SEPARATOR.len()).map(fill).unwrap_or_default();
        if body.is_empty() { body } else { format!("{heading}\n{body}{SEPARATOR}") }
    };
    let mut written: Vec<_> = sections.iter().map(|section| write(section, max_chars)).collect();
    let mut left = max_chars;

    // However small the budget, the request and the rules come before all else.
    let is_vital = |position: usize| [OPEN_REQUEST, ANSWERED_REQUEST, RULES, GOAL].contains(&sections[position].0);
    let share = |position: usize| sections[position].1 * if is_vital(position) && max_chars < 4000 { 3 } else { 1 };
    let mut waiting: Vec<_> = (0..sections.len()).filter(|&position| !written[position].is_empty()).collect();
    waiting.sort_by_key(|&position| chars(&written[position]) * 100 / share(position));
    let mut shares: usize = waiting.iter().map(|&position| share(position)).sum();
    for position in waiting {
        let room = (left as u64 * share(position) as u64 / shares as u64) as usize;
        if chars(&written[position]) > room {
            written[position] = write(&sections[position], room);
        }
        left = left.saturating_sub(chars(&written[position]));
        shares -= share(position);
    }
    written.concat().trim_end().into()
}

fn quoted(text: &str, room: usize) -> String {
    if text.is_empty() || room < 20 { String::new() } else { format!("> {}", quote(text, room - 2)) }
}

/// The most used entries, with recent ones winning ties.
fn counted(counts: &[(String, usize)], separator: &str, mut room: usize) -> String {
    let mut ranked: Vec<_> = counts.iter().rev().collect();
    ranked.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let bullet = if separator == "\n" { "- " } else { "" };
    let entries = ranked
        .iter()
        .map(|(name, count)| if *count > 1 { format!("{bullet}{name} ×{count}") } else { format!("{bullet}{name}") });
    let fits = |entry: &String| room.checked_sub(chars(entry) + separator.len()).map(|left| room = left).is_some();
    entries.filter(fits).collect::<Vec<_>>().join(separator)
}
