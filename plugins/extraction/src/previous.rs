//! Reading the previous summary back, whoever wrote it.

use crate::cues::Cues;
use crate::digest::{Digest, tally};
use crate::prose::{self, clip, unmarked};
use crate::render::*;
use crate::turn;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Goal,
    Rules,
    Decisions,
    History,
    Files,
    Commands,
    Failures,
    OpenWork,
    Request,
    Progress,
    Background,
    /// The turns that recap or OpenClaw quote after a summary.
    Turns,
    /// What recap carries over itself, and the names, which are ranked anew.
    Skipped,
}

pub fn read(summary: &str, digest: &mut Digest) {
    let is_ours = summary.lines().any(|line| [OPEN_REQUEST, ANSWERED_REQUEST, HISTORY].contains(&line));
    let mut section = Section::Background;
    let mut turns = Vec::new();
    let mut in_code = false;
    for line in summary.lines().map(str::trim) {
        in_code ^= line.starts_with("```");
        if let Some(next) = heading(line, section).filter(|_| !in_code) {
            section = next;
            continue;
        }
        let text = unmarked(line);
        if in_code
            || line.starts_with("```")
            || !text.chars().any(char::is_alphanumeric)
            || ["None", "None.", SAME_AS_REQUEST].contains(&text)
        {
            continue;
        }
        match section {
            Section::Goal => digest.goal = clip(&format!("{} {text}", digest.goal), turn::REQUEST_CHARS),
            // A line that is here without a cue was a correction, or another summarizer's finding.
            Section::Rules => digest
                .rules
                .add(clip(text, 400), Some(Cues::of(text).rule_weight()).filter(|&weight| weight > 0.0).unwrap_or(2.0)),
            Section::Decisions => {
                digest.decisions.add(clip(text, 400), if text.starts_with("User: ") { 2.0 } else { 1.2 })
            }
            Section::History => digest.history.add(clip(text, 800), turn::history_weight(text)),
            Section::Files => text.split(", ").for_each(|entry| count(&mut digest.files, entry)),
            Section::Commands => count(&mut digest.commands, text),
            Section::Failures => digest.failures.add(clip(text, 400), 1.0),
            Section::OpenWork => digest.open_work.add(clip(text, 400), 3.0),
            Section::Request => {
                digest.latest.request = prose::quote(&format!("{} {text}", digest.latest.request), turn::REQUEST_CHARS)
            }
            Section::Progress => match text.strip_prefix(ANSWER_LABEL) {
                Some(answer) => digest.latest.answer = Some(answer.into()),
                None => digest.latest.progress.add(clip(text, 600), 1.0),
            },
            Section::Background => digest.background.add(clip(text, 600), 1.0),
            Section::Turns => {
                turns.extend(text.strip_prefix("User: ").map(|said| (!line_is_split_turn(summary, line), said)))
            }
            Section::Skipped => {}
        }
    }
    if digest.goal.is_empty() && summary.contains(SAME_AS_REQUEST) {
        digest.goal = prose::quote(&digest.latest.request, turn::REQUEST_CHARS);
    }
    // OpenClaw keeps the quoted turns from its summarizer, so they are nowhere else.
    if !is_ours {
        turns.sort_by_key(|&(is_earlier, _)| !is_earlier);
        turns.into_iter().for_each(|(_, said)| turn::hear(said, digest));
    }
}

/// The part of a summary that a model should carry on from: the story, or all before the host's own sections.
pub fn story_in(summary: &str) -> &str {
    match summary.strip_prefix(STORY) {
        Some(story) => story.split("\n## ").next().unwrap_or(story).trim(),
        None => summary.split("\n## Further identifiers").next().unwrap_or(summary),
    }
}

/// The split turn is quoted first, although it came last.
fn line_is_split_turn(summary: &str, line: &str) -> bool {
    summary.split_once("## Recent turns").is_none_or(|(before, _)| before.contains(line))
}

fn count(counts: &mut Vec<(String, usize)>, entry: &str) {
    let counted = entry.rsplit_once(" ×").and_then(|(name, times)| Some((name, times.parse().ok()?)));
    let (name, times) = counted.unwrap_or((entry, 1));
    tally(counts, name.into(), times);
}

/// The section that `line` opens, if it is a heading. Other summarizers' headings go by their words.
fn heading(line: &str, current: Section) -> Option<Section> {
    let ours = [
        (DECISIONS, Section::Decisions),
        (HISTORY, Section::History),
        (FILES, Section::Files),
        (COMMANDS, Section::Commands),
        (FAILURES, Section::Failures),
        (OPEN_REQUEST, Section::Request),
        (ANSWERED_REQUEST, Section::Request),
        (PROGRESS, Section::Progress),
    ];
    if let Some(&(_, section)) = ours.iter().find(|(heading, _)| *heading == line) {
        return Some(section);
    }
    if line.starts_with("**Turn Context") || line.starts_with("## Recent turns") {
        return Some(Section::Turns);
    }
    if line.ends_with("-files>") || line.ends_with("-rules>") || line == "## Tool Failures" {
        return Some(Section::Skipped);
    }
    let title = line.strip_prefix('#').filter(|rest| rest.trim_start_matches('#').starts_with(' '))?.to_lowercase();
    let by_word = [
        ("identifiers", Section::Skipped),
        ("goal|objective", Section::Goal),
        ("rule|constraint|preference", Section::Rules),
        ("decision", Section::Decisions),
        ("user ask", Section::Request),
        ("todo|open work|next step|remaining|pending|in progress|blocked", Section::OpenWork),
    ];
    let known = by_word.iter().find(|(words, _)| words.split('|').any(|word| title.contains(word)));
    // An unknown subheading belongs to the section that it is in.
    let unknown = if line.starts_with("###") && current != Section::OpenWork { current } else { Section::Background };
    Some(known.map_or(unknown, |&(_, section)| section))
}
