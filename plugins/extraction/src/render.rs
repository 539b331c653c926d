//! Renders as much of a ranking as fits the limit, in the conversation's order.

use crate::cues::Cues;
use crate::dialogue::{Speaker, SummaryLine};
use crate::lasting;
use crate::pieces::{CUT_MARK, ITEM_MARK};
use crate::rank::RankedDialogue;
use crate::text::{clip, clip_middle, utf16_len};

pub const CONVERSATION_HEADING: &str = "## The conversation so far";
/// The heading of the quotations that follow a model's text.
pub const VERBATIM_HEADING: &str = "## In their own words";
pub const OPEN_REQUEST_HEADING: &str = "## Open request";
/// A pipe or a missing flag can hide a failure, so this heading claims no success.
pub const COMMANDS_HEADING: &str = "## Commands used most";
/// This mark ends a question that was answered at length. Both the reader and the next compaction use it.
pub const ANSWERED_MARK: &str = " [answered]";
/// This mark ends a lasting message whose reply is left out, since the next compaction could not tell without that.
pub const KEEP_MARK: &str = " [keep]";
/// This mark opens the note of a call that failed or was refused just before a person spoke.
pub const STOPPED_MARK: &str = "[stopped at ";
pub const DAY_PREFIX: &str = "### ";
const HOW_TO_READ: &str = "Quoted in order, without tool output and lesser turns or replies; … marks a cut, and [ ] a note. \
    What a person laid down holds until a later line changes it. What the agent said while working may have proved wrong.";
/// Below this limit, [`HOW_TO_READ`] would take too much of the summary and is left out.
const MIN_CHARS_TO_EXPLAIN: usize = 2000;
const MAX_LATER_STEPS: usize = 12;
const MIN_CHARS_TO_FILL: usize = 80;
const COMMANDS_SHOWN: usize = 4;

impl RankedDialogue {
    /// Renders the whole summary within `max_chars`.
    pub fn render(&self, max_chars: usize) -> String {
        let commands = self.commands(max_chars / 40);
        let heading = match max_chars < MIN_CHARS_TO_EXPLAIN {
            true => CONVERSATION_HEADING.into(),
            false => format!("{CONVERSATION_HEADING}\n{HOW_TO_READ}"),
        };
        let summary = self.fit(&heading, max_chars - utf16_len(&commands), &|_, _| true);
        if !summary.is_empty() {
            return summary + &commands;
        }
        let words = self.dialogue.lines.iter().rfind(|line| line.is_from_person() && !line.pieces.is_empty());
        match words {
            Some(line) => clip_middle(&format!("{}: {}", line.speaker.label(), line.pieces[0].text), max_chars),
            None => clip("The summarized part held no request, reply or change.", max_chars),
        }
    }

    /// Renders only people's rules, corrections and the open request, leaving out what `narrative` already quotes.
    pub fn render_verbatim(&self, narrative: &str, max_chars: usize) -> String {
        let is_wanted = |position: usize, piece: usize| {
            let line = &self.dialogue.lines[position];
            let text = &line.pieces[piece].text;
            let is_open = self.dialogue.is_open(position);
            let is_rule = || Cues::of(text).rule_weight() > 0.0 || lasting::lists_rules(line);
            let is_in_narrative = narrative.contains(text.trim_end_matches(['.', '!']));
            line.is_from_person() && !is_in_narrative && (is_open || line.corrects || is_rule())
        };
        let verbatim = self.fit(VERBATIM_HEADING, max_chars.saturating_sub(VERBATIM_HEADING.len() + 1), &is_wanted);
        if verbatim.starts_with(OPEN_REQUEST_HEADING) { format!("{VERBATIM_HEADING}\n{verbatim}") } else { verbatim }
    }

    /// Renders as many steps of the ranking as fit. `is_wanted` filters by the positions of a line and of its piece.
    fn fit(&self, heading: &str, max_chars: usize, is_wanted: &dyn Fn(usize, usize) -> bool) -> String {
        let mut candidates = Vec::new();
        let mut steps = self.steps.as_slice();
        for (position, line) in self.dialogue.lines.iter().enumerate() {
            let own;
            (own, steps) = steps.split_at(line.pieces.len());
            if own.iter().any(|&step| step < self.step_count) {
                let step = |(piece, &step)| {
                    if step < self.step_count && is_wanted(position, piece) { step } else { usize::MAX }
                };
                candidates.push((position, own.iter().enumerate().map(step).collect::<Vec<_>>()));
            }
        }
        let counts: Vec<_> = (1..=self.step_count).collect();
        let fitting = counts.partition_point(|&count| utf16_len(&self.write(heading, &candidates, count)) <= max_chars);
        let mut text = self.write(heading, &candidates, fitting);
        // A long step that does not fit would leave its room to names, so the next few may take its place.
        let mut skipped = Vec::new();
        for step in (fitting..self.step_count).take(MAX_LATER_STEPS) {
            if fitting == 0 || utf16_len(&text) + MIN_CHARS_TO_FILL > max_chars {
                break;
            }
            let is_free = step > fitting && !self.needs[step].iter().any(|needed| skipped.contains(needed));
            match is_free.then(|| self.write(heading, &candidates, step + 1)).filter(|it| utf16_len(it) <= max_chars) {
                Some(longer) => text = longer,
                None => {
                    skipped.push(step);
                    let pieces = candidates.iter_mut().flat_map(|(_, steps)| steps);
                    pieces.filter(|it| **it == step).for_each(|it| *it = usize::MAX);
                }
            }
        }
        text
    }

    fn write(&self, heading: &str, candidates: &[(usize, Vec<usize>)], step_count: usize) -> String {
        let mut text = String::new();
        let (mut day, mut is_in_request) = (None, false);
        for (position, steps) in candidates.iter().filter(|(_, steps)| steps.iter().any(|&step| step < step_count)) {
            let line = &self.dialogue.lines[*position];
            if !is_in_request && self.dialogue.is_open(*position) {
                text.extend([if text.is_empty() { "" } else { "\n\n" }, OPEN_REQUEST_HEADING]);
                is_in_request = true;
            } else if text.is_empty() {
                text.push_str(heading);
            }
            if let Some(today) = line.day.as_deref().filter(|today| day != Some(*today)) {
                text.extend(["\n", DAY_PREFIX, today]);
                day = Some(today);
            }
            write_line(line, steps.iter().map(|&step| step < step_count), &mut text);
            let is_shown_whole = |position: usize| {
                let found = candidates.binary_search_by_key(&position, |(position, _)| *position);
                found.is_ok_and(|found| candidates[found].1.iter().all(|&step| step < step_count))
            };
            if line.is_lasting && !lasting::reply_to(&self.dialogue.lines, *position).is_some_and(is_shown_whole) {
                text.push_str(KEEP_MARK);
            }
        }
        text
    }

    /// Renders the section of the most used commands. Of two with equal counts, the more recent comes first.
    fn commands(&self, max_chars: usize) -> String {
        let mut ranked: Vec<_> = self.dialogue.commands.iter().rev().collect();
        ranked.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let mut room = max_chars.saturating_sub(COMMANDS_HEADING.len() + 2);
        let line = |(command, count): &(String, usize)| match count {
            1 => format!("\n- `{command}`"),
            _ => format!("\n- `{command}` ×{count}"),
        };
        let fits = |line: &String| room.checked_sub(utf16_len(line)).map(|left| room = left).is_some();
        let lines: String = ranked.into_iter().map(line).filter(fits).take(COMMANDS_SHOWN).collect();
        if lines.is_empty() { lines } else { format!("\n\n{COMMANDS_HEADING}{lines}") }
    }
}

fn write_line(line: &SummaryLine, shown: impl Iterator<Item = bool>, text: &mut String) {
    text.extend(["\n", &line.speaker.label(), ":"]);
    let starts_unmarked = matches!(line.speaker, Speaker::AgentWorking | Speaker::LastSteps);
    let (mut has_cut, mut is_first, mut is_new_remark) = (false, true, false);
    for (piece, is_shown) in line.pieces.iter().zip(shown) {
        has_cut |= piece.follows_cut || !is_shown;
        // A remark stays apart from the one before, even if its opening is cut.
        is_new_remark |= starts_unmarked && piece.is_listed() && piece.level == 0;
        if !is_shown {
            continue;
        }
        let has_item_mark = (std::mem::take(&mut is_new_remark) || piece.is_listed()) && !(starts_unmarked && is_first);
        let runs_on = !has_cut && !has_item_mark && text.ends_with(['。', '！', '？', '，', '、']);
        if std::mem::take(&mut has_cut) {
            text.extend([" ", CUT_MARK]);
        }
        if has_item_mark {
            text.extend([" ", ITEM_MARK]);
        }
        text.extend([if runs_on { "" } else { " " }, &piece.text]);
        is_first = false;
    }
    if has_cut {
        text.extend([" ", CUT_MARK]);
    }
    if line.is_from_person() && line.is_answered_at_length {
        text.push_str(ANSWERED_MARK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Dialogue;
    use crate::fixtures::*;
    use crate::pieces::split_message;

    fn ranked(messages: &[Fixture]) -> RankedDialogue {
        dialogue(messages).rank(100_000)
    }

    fn conversation() -> [Fixture; 7] {
        [
            user("Tune the piano. Never move it.").at("2024-03-04T09:00:00Z"),
            run("make tune"),
            output("ok"),
            agent("It is tuned.").at("2024-03-04T09:05:00Z"),
            user("The pedal squeaks.").at("2024-03-05T09:00:00Z"),
            agent("I oiled the pedal."),
            user("Polish the lid."),
        ]
    }

    #[test]
    fn a_summary_has_the_conversation_by_day_then_the_open_request_then_commands() {
        let expected = "## The conversation so far\n### Mon 2024-03-04\nUser: Tune the piano. Never move it.\nAgent: It is tuned.\n\
        ### Tue 2024-03-05\nUser: The pedal squeaks.\nAgent: I oiled the pedal.\n\n\
        ## Open request\nUser: Polish the lid.\n\n## Commands used most\n- `make tune`";
        assert_eq!(ranked(&conversation()).render(1900), expected);
    }

    #[test]
    fn only_a_large_limit_has_room_for_the_explanation() {
        for (limit, expected) in [(MIN_CHARS_TO_EXPLAIN - 1, false), (MIN_CHARS_TO_EXPLAIN, true)] {
            assert_eq!(ranked(&conversation()).render(limit).contains(HOW_TO_READ), expected, "{limit}");
        }
    }

    #[test]
    fn a_tight_limit_keeps_the_open_request() {
        let open_request = "## Open request\nUser: Polish the lid.";
        assert_eq!(ranked(&conversation()).render(open_request.len()), open_request);
        assert_eq!(ranked(&conversation()).render(open_request.len() - 1), "User: Polish the lid.");
    }

    #[test]
    fn a_conversation_without_content_still_gets_a_summary() {
        for messages in [&[][..], &[heartbeat()], &[user("")]] {
            assert_eq!(ranked(messages).render(500), "The summarized part held no request, reply or change.");
        }
    }

    #[test]
    fn a_summary_survives_being_read_back() {
        let summary = ranked(&conversation()).render(4000);
        assert_eq!(Dialogue::new(Some(&own_summary(&summary)), &[], None).rank(8000).render(4000), summary);
    }

    #[test]
    fn omitted_pieces_leave_one_cut_mark() {
        let cases = [
            (Speaker::Agent, [true, true, true], "\nAgent: One. Two. • Three"),
            (Speaker::Agent, [true, false, false], "\nAgent: One. …"),
            (Speaker::Agent, [false, true, false], "\nAgent: … Two. …"),
            (Speaker::Agent, [true, false, true], "\nAgent: One. … • Three"),
            (Speaker::AgentWorking, [true, false, true], "\nAgent (working): One. … • Three"),
        ];
        for (speaker, shown, expected) in cases {
            let mut text = String::new();
            write_line(
                &SummaryLine::new(speaker, None, split_message("One.\nTwo.\n- Three")),
                shown.into_iter(),
                &mut text,
            );
            assert_eq!(text, expected);
        }
    }

    #[test]
    fn commands_are_listed_by_use_and_then_by_recency_as_far_as_they_fit() {
        let ranked =
            ranked(&Vec::from_iter(["a", "a", "b", "c", "d", "e"].into_iter().flat_map(|it| [run(it), output("ok")])));
        assert_eq!(ranked.commands(500), "\n\n## Commands used most\n- `a` ×2\n- `e`\n- `d`\n- `c`");
        assert_eq!(ranked.commands(35), "\n\n## Commands used most\n- `a` ×2");
        assert_eq!(ranked.commands(20), "");
    }

    #[test]
    fn the_verbatim_section_has_the_rules_and_the_open_request_that_the_narrative_lacks() {
        let messages = [
            user("Never move the piano."),
            agent("I must not forget."),
            user("The pedal squeaks."),
            agent("Oiled."),
            user("Polish the lid."),
        ];
        let cases = [
            ("", "## In their own words\nUser: Never move the piano.\n\n## Open request\nUser: Polish the lid."),
            ("Never move the piano!", "## In their own words\n## Open request\nUser: Polish the lid."),
            ("Never move the piano. Polish the lid.", ""),
        ];
        for (narrative, expected) in cases {
            assert_eq!(ranked(&messages).render_verbatim(narrative, 500), expected);
        }
    }
}
