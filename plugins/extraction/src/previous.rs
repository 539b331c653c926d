//! Reading the previous summary back, whoever wrote it.

use crate::contract::context::PreviousSummary;
use crate::dialogue::{Dialogue, Entry, Voice};
use crate::listen::tally;
use crate::pieces;
use crate::prose::{self, clip, unmarked};
use crate::render::{ANSWERED, COMMANDS, CONVERSATION, DAY, EXACT_WORDS, OPEN_REQUEST};

pub fn read(summary: &PreviousSummary, dialogue: &mut Dialogue) {
    let text = summary.text.as_str();
    match text.split_once(&format!("{EXACT_WORDS}\n")) {
        _ if !summary.is_own => {}
        Some((_, exact)) => return read_own(exact, dialogue),
        None if [CONVERSATION, OPEN_REQUEST].iter().any(|heading| text.starts_with(heading)) => {
            return read_own(text, dialogue);
        }
        None => {}
    }
    read_other(text, dialogue);
    // OpenClaw keeps the turns that it quotes from its own summarizer, so they are nowhere else.
    let lines = quoted_talk(&summary.quotations)
        .into_iter()
        .filter(|line| !text.contains(line.split_once(": ").map_or(*line, |it| prose::head(it.1, 60))));
    for line in lines {
        dialogue.entries.push(carried(Voice::Quoted("unverified".into()), None, &clip(line, 600)));
    }
}

fn carried(voice: Voice, day: Option<&str>, line: &str) -> Entry {
    Entry { is_carried: true, ..Entry::new(voice, day.map(String::from), pieces::of_summary(line)) }
}

/// Each entry is one line that opens with its label, so nothing that was quoted can open another.
fn read_own(text: &str, dialogue: &mut Dialogue) {
    let (text, commands) = text.split_once(&format!("\n{COMMANDS}\n")).unwrap_or((text, ""));
    let mut day = None;
    for line in text.lines() {
        if line == OPEN_REQUEST {
            dialogue.open = Some(dialogue.entries.len());
        } else if let Some(date) = line.strip_prefix(DAY) {
            day = Some(date);
        } else if let Some((label, words)) = line.split_once(": ") {
            let Some(voice) = Voice::read(label) else { continue };
            let is_explained = match voice {
                Voice::Agent => dialogue.entries.last().is_some_and(|last| last.is_persons() && last.is_explained),
                _ => words.ends_with(ANSWERED),
            };
            dialogue.entries.push(Entry { is_explained, ..carried(voice, day, words.trim_end_matches(ANSWERED)) });
        }
    }
    for line in commands.lines().rev().filter_map(|line| line.strip_prefix("- `")) {
        let Some((command, times)) = line.rsplit_once('`') else { continue };
        tally(&mut dialogue.commands, command, times.trim_start_matches(" ×").parse().unwrap_or(1));
    }
}

/// Another summarizer's text stays what it was, under its own headings.
pub fn read_other(text: &str, dialogue: &mut Dialogue) {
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
        let is_empty = ["", "none"].contains(&unmarked(&text).trim_matches(['.', '(', ')']).to_lowercase().as_str());
        // The host ranks the names anew.
        if is_empty || title.to_lowercase().contains("identifiers") {
            continue;
        }
        if OPEN_REQUEST.strip_prefix("## ") == Some(&title) {
            dialogue.open = Some(dialogue.entries.len());
        }
        let pieces = pieces::of_message(text.trim_start_matches("> "));
        dialogue.entries.push(Entry { is_carried: true, ..Entry::new(Voice::Earlier(title), None, pieces) });
    }
}

/// A Markdown heading, or one such as Claude Code's `1. Primary Request and Intent:`.
fn heading(line: &str) -> Option<String> {
    let (mark, title) = line.split_once(' ')?;
    let is_numbered = mark.strip_suffix('.').is_some_and(|number| number.parse::<u8>().is_ok())
        && title.trim_end().ends_with(':')
        && title.len() < 50;
    let title = title.replace(['(', ')', ':', '*'], "");
    (is_numbered || ["#", "##", "###"].contains(&mark)).then(|| clip(&title, 50))
}

/// The lines of `quotations` that are no heading, list of files or tool output, as far as one can tell.
pub fn quoted_talk(quotations: &str) -> Vec<&str> {
    let mut is_talk = true;
    let mut lines = Vec::new();
    for line in quotations.lines() {
        if line.starts_with("- User") || line.starts_with("- Assistant") {
            is_talk = true;
        } else if ["- Tool ", "## Tool Failures", "<", "⟦"].iter().any(|opening| line.starts_with(opening)) {
            is_talk = false;
        }
        if is_talk && !line.starts_with(['#', '*', '[']) && prose::substance(unmarked(line)) > 10 {
            lines.push(unmarked(line));
        }
    }
    lines
}
