//! Parses the previous summary, whether this provider or another summarizer wrote it.

use crate::contract::context::PreviousSummary;
use crate::dialogue::{Dialogue, Speaker, SummaryLine};
use crate::ingest::count_command;
use crate::pieces;
use crate::render::{
    ANSWERED_MARK, COMMANDS_HEADING, CONVERSATION_HEADING, DAY_PREFIX, OPEN_REQUEST_HEADING, VERBATIM_HEADING,
};
use crate::text::{self, clip, strip_line_marker};

pub fn read(summary: &PreviousSummary, dialogue: &mut Dialogue) {
    let text = summary.text.as_str();
    match text.split_once(&format!("{VERBATIM_HEADING}\n")) {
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

fn carried_line(speaker: Speaker, day: Option<&str>, line: &str) -> SummaryLine {
    SummaryLine {
        is_from_previous_summary: true,
        ..SummaryLine::new(speaker, day.map(String::from), pieces::split_summary_line(line))
    }
}

/// Parses this provider's own format. Each line starts with its label, so quoted text cannot forge another line.
fn read_own(text: &str, dialogue: &mut Dialogue) {
    let (text, commands) = text.split_once(&format!("\n{COMMANDS_HEADING}\n")).unwrap_or((text, ""));
    let mut day = None;
    for line in text.lines() {
        if line == OPEN_REQUEST_HEADING {
            dialogue.open_request = Some(dialogue.lines.len());
        } else if let Some(date) = line.strip_prefix(DAY_PREFIX) {
            day = Some(date);
        } else if let Some((label, words)) = line.split_once(": ") {
            let Some(speaker) = Speaker::from_label(label) else { continue };
            let is_answered_at_length = match speaker {
                Speaker::Agent => {
                    dialogue.lines.last().is_some_and(|last| last.is_from_person() && last.is_answered_at_length)
                }
                _ => words.ends_with(ANSWERED_MARK),
            };
            dialogue.lines.push(SummaryLine {
                is_answered_at_length,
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
    for line in text.lines() {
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
