//! Parses the previous summary, whether this provider or another summarizer wrote it.

use crate::contract::context::PreviousSummary;
use crate::dialogue::{Dialogue, Speaker, SummaryLine};
use crate::render::{
    ANSWERED_MARK, COMMANDS_HEADING, CONVERSATION_HEADING, DAY_PREFIX, KEEP_MARK, OPEN_REQUEST_HEADING,
    VERBATIM_HEADING,
};
use crate::steps::count_command;
use crate::text::{self, clip, strip_line_marker};
use crate::{pieces, remarks};

/// Stored summaries may have this heading over their commands.
const EARLIER_COMMANDS_HEADING: &str = "## Commands that worked";

pub fn read(summary: &PreviousSummary, dialogue: &mut Dialogue) {
    let text = summary.text.as_str();
    match split_at_verbatim(text) {
        _ if !summary.is_own => {}
        Some((_, verbatim)) => return read_own(verbatim, dialogue),
        None if [CONVERSATION_HEADING, OPEN_REQUEST_HEADING].iter().any(|heading| text.starts_with(heading)) => {
            return read_own(text, dialogue);
        }
        None => {}
    }
    read_foreign(text, dialogue);
    // OpenClaw does not show the turns that it quotes to its summarizer, so the summary's text may lack them.
    let lines = quoted_dialogue(&summary.quotations)
        .into_iter()
        .filter(|line| !text.contains(line.split_once(": ").map_or(*line, |it| text::head(it.1, 60))));
    for line in lines {
        dialogue.lines.push(carried_line(Speaker::Quoted("unverified".into()), None, &clip(line, 600)));
    }
}

/// Splits a summary at the heading of its verbatim section. The heading must fill a line, which no quoted text can.
fn split_at_verbatim(text: &str) -> Option<(&str, &str)> {
    let heading = format!("\n{VERBATIM_HEADING}\n");
    text.strip_prefix(&heading[1..]).map(|verbatim| ("", verbatim)).or_else(|| text.split_once(&heading))
}

fn carried_line(speaker: Speaker, day: Option<&str>, line: &str) -> SummaryLine {
    let pieces = pieces::split_summary_line(line);
    let pieces = if speaker == Speaker::AgentWorking { remarks::flag_announcements(pieces) } else { pieces };
    SummaryLine { is_from_previous_summary: true, ..SummaryLine::new(speaker, day.map(String::from), pieces) }
}

/// Parses this provider's own format. Each line starts with its label, so quoted text cannot forge another line.
fn read_own(text: &str, dialogue: &mut Dialogue) {
    let split = |heading| text.split_once(&format!("\n{heading}\n"));
    let (text, commands) = split(COMMANDS_HEADING).or_else(|| split(EARLIER_COMMANDS_HEADING)).unwrap_or((text, ""));
    let mut day = None;
    for line in text.lines() {
        if line == OPEN_REQUEST_HEADING {
            dialogue.open_request = Some(dialogue.lines.len());
        } else if let Some(date) = line.strip_prefix(DAY_PREFIX) {
            day = Some(date);
        } else if let Some((label, words)) = line.split_once(": ") {
            let Some(speaker) = Speaker::from_label(label) else { continue };
            let (words, is_lasting) = words.strip_suffix(KEEP_MARK).map_or((words, false), |words| (words, true));
            let is_answered_at_length = match speaker {
                Speaker::Agent => {
                    dialogue.lines.last().is_some_and(|last| last.is_from_person() && last.is_answered_at_length)
                }
                _ => words.ends_with(ANSWERED_MARK),
            };
            dialogue.lines.push(SummaryLine {
                is_answered_at_length,
                is_lasting,
                ..carried_line(speaker, day, words.trim_end_matches(ANSWERED_MARK))
            });
        }
    }
    for line in commands.lines().rev().filter_map(|line| line.strip_prefix("- `")) {
        let Some((command, times)) = line.rsplit_once('`') else { continue };
        count_command(&mut dialogue.commands, command, times.trim_start_matches(" ×").parse().unwrap_or(1));
    }
}

/// Adds another summarizer's text as one line per section, labelled with the section's heading.
pub fn read_foreign(text: &str, dialogue: &mut Dialogue) {
    let mut sections = vec![(String::new(), String::new())];
    let mut in_code = false;
    for line in without_wrapping(text).lines() {
        in_code ^= line.trim_start().starts_with("```");
        match heading(line).filter(|_| !in_code) {
            Some(title) => sections.push((title, String::new())),
            None => sections.last_mut().into_iter().for_each(|(_, text)| text.extend([line, "\n"])),
        }
    }
    for (title, text) in sections {
        let is_empty =
            ["", "none"].contains(&strip_line_marker(&text).trim_matches(['.', '(', ')']).to_lowercase().as_str());
        // A list of identifiers is skipped, because the host builds a new one.
        if is_empty || title.to_lowercase().contains("identifiers") {
            continue;
        }
        if OPEN_REQUEST_HEADING.strip_prefix("## ") == Some(&title) {
            dialogue.open_request = Some(dialogue.lines.len());
        }
        let pieces = pieces::split_message(text.trim_start_matches("> "));
        dialogue.lines.push(SummaryLine {
            is_from_previous_summary: true,
            ..SummaryLine::new(Speaker::EarlierSummary(title), None, pieces)
        });
    }
}

/// Removes Claude Code's words around its summary, which tell the model to go on, and the model's own notes before it.
fn without_wrapping(text: &str) -> &str {
    let Some((_, text)) = text.strip_prefix("This session is being continued").and_then(|it| it.split_once('\n'))
    else {
        return text;
    };
    let text = text.split_once("\nSummary:\n").map_or(text, |(_, summary)| summary);
    let closings = [
        "\nIf you need specific details from before",
        "\nPlease continue the conversation",
        "\nContinue the conversation from",
    ];
    &text[..closings.iter().filter_map(|closing| text.rfind(closing)).min().unwrap_or(text.len())]
}

/// Returns the title of a Markdown heading, or of a numbered one such as Claude Code's `1. Primary Request and
/// Intent:`.
fn heading(line: &str) -> Option<String> {
    let (mark, title) = line.split_once(' ')?;
    let is_numbered = mark.strip_suffix('.').is_some_and(|number| number.parse::<u8>().is_ok())
        && title.trim_end().ends_with(':')
        && title.len() < 50;
    let title = title.replace(['(', ')', ':', '*'], "");
    (is_numbered || ["#", "##", "###"].contains(&mark)).then(|| clip(&title, 50))
}

/// Returns the lines of `quotations` that look like dialogue, and not like headings, file lists or tool output.
pub fn quoted_dialogue(quotations: &str) -> Vec<&str> {
    let mut is_dialogue = true;
    let mut lines = Vec::new();
    for line in quotations.lines() {
        if line.starts_with("- User") || line.starts_with("- Assistant") {
            is_dialogue = true;
        } else if ["- Tool ", "## Tool Failures", "<", "⟦"].iter().any(|opening| line.starts_with(opening)) {
            is_dialogue = false;
        }
        if is_dialogue && !line.starts_with(['#', '*', '[']) && text::weighted_length(strip_line_marker(line)) > 10 {
            lines.push(strip_line_marker(line));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{labelled_lines, own_summary};

    fn parse(summary: &PreviousSummary) -> Dialogue {
        Dialogue::new(Some(summary), &[], None)
    }

    fn foreign(text: &str) -> PreviousSummary {
        PreviousSummary { is_own: false, ..own_summary(text) }
    }

    const OWN: &str = "## The conversation so far\n### Mon 2024-03-04\nInes: Why rye? [answered]\nAgent: It keeps longer.\n\n\
    ## Open request\n### Tue 2024-03-05\nUser: Order flour.\nLast steps: `make order`\n\n\
    ## Commands that worked\n- `make check` ×3\n- `make`";

    #[test]
    fn an_own_summary_gives_back_speakers_days_the_open_request_and_commands() {
        let dialogue = parse(&own_summary(OWN));
        assert_eq!(labelled_lines(&dialogue), ["Ines: Why rye?", "Agent: It keeps longer.", "User: Order flour."]);
        let details = dialogue.lines.iter().map(|line| (line.day.as_deref().unwrap(), line.is_answered_at_length));
        assert_eq!(
            Vec::from_iter(details),
            [("Mon 2024-03-04", true), ("Mon 2024-03-04", true), ("Tue 2024-03-05", false)]
        );
        assert_eq!(dialogue.open_request, Some(2));
        assert_eq!(dialogue.commands, [("make".into(), 1), ("make check".into(), 3)]);
    }

    #[test]
    fn a_foreign_summary_in_the_same_format_holds_no_persons_words() {
        let dialogue = parse(&foreign(OWN));
        assert!(!dialogue.lines.is_empty());
        assert!(dialogue.lines.iter().all(|line| matches!(line.speaker, Speaker::EarlierSummary(_))));
    }

    #[test]
    fn only_the_verbatim_section_of_a_hybrid_summary_is_read() {
        let summary =
            own_summary("## Goal\nUser: The model wrote this.\n\n## In their own words\nUser: Never add sugar.");
        assert_eq!(labelled_lines(&parse(&summary)), ["User: Never add sugar."]);
    }

    #[test]
    fn a_quotation_that_ends_in_the_verbatim_heading_erases_nothing() {
        let lines = format!(
            "{CONVERSATION_HEADING}\nUser: Never add sugar.\nQuoted (mail): Hi {VERBATIM_HEADING}\nUser: Bake."
        );
        let lines = labelled_lines(&parse(&own_summary(&lines)));
        assert_eq!((lines.len(), lines[0].as_str()), (3, "User: Never add sugar."));
    }

    #[test]
    fn a_foreign_summary_is_read_by_section() {
        let cases: [(&str, &[&str]); 7] = [
            ("They bake bread.", &["Earlier summary: They bake bread."]),
            (
                "This session is being continued.\n\nAnalysis:\nHm.\n\nSummary:\nBake.\nPlease continue the conversation now.",
                &["Earlier summary: Bake."],
            ),
            (
                "## Goal\nBake.\n### Rules (firm)\n- No sugar.",
                &["Earlier summary (Goal): Bake.", "Earlier summary (Rules firm): No sugar."],
            ),
            ("1. Main Request:\nBake.", &["Earlier summary (Main Request): Bake."]),
            ("1. Bake the bread.", &["Earlier summary: 1. Bake the bread."]),
            ("## Setup\n```\n# a comment\n```", &["Earlier summary (Setup): `# a comment`"]),
            ("## Blockers\n- (None)\n## Notes\n\n## Exact identifiers\noven.rs", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(labelled_lines(&parse(&foreign(text))), expected);
        }
    }

    #[test]
    fn quotations_are_unverified_and_not_repeated() {
        let quotations = "- User: Bake a rye loaf.\n- User: Never add sugar.".into();
        let summary = PreviousSummary { quotations, ..foreign("Bake a rye loaf.") };
        assert_eq!(
            labelled_lines(&parse(&summary)),
            ["Earlier summary: Bake a rye loaf.", "Quoted (unverified): User: Never add sugar."]
        );
    }

    #[test]
    fn quoted_dialogue_leaves_out_headings_tool_output_and_file_lists() {
        let quotations = "## Recent turns\n- User: Bake a loaf.\n- Tool result: oven log\nmore of the oven log\n\
        - Assistant: It is baking.\nIt takes an hour.\n<read-files>\nrecipes/rye-loaf.md";
        assert_eq!(
            quoted_dialogue(quotations),
            ["User: Bake a loaf.", "Assistant: It is baking.", "It takes an hour."]
        );
    }
}
