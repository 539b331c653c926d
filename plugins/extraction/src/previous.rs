//! Reading the previous summary back, whoever wrote it.

use crate::contract::context::PreviousSummary;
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
    Unasked,
    /// The names, which are ranked anew.
    Skipped,
}

pub fn read(summary: &PreviousSummary, digest: &mut Digest) {
    let mut section = Section::Background;
    let mut goal_is_request = false;
    let mut in_code = false;
    for line in summary.text.lines().map(str::trim) {
        in_code ^= line.starts_with("```");
        if let Some(next) = heading(line, section).filter(|_| !in_code) {
            section = next;
            continue;
        }
        let text = unmarked(line);
        goal_is_request |= section == Section::Goal && line == SAME_AS_REQUEST;
        if in_code
            || line.starts_with("```")
            || !text.chars().any(char::is_alphanumeric)
            || ["None", "None.", "none", SAME_AS_REQUEST].contains(&text)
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
                digest.decisions.add(clip(text, 400), if text.starts_with("User") { 2.0 } else { 1.2 })
            }
            Section::History => digest.history.add(clip(text, 800), turn::history_weight(text)),
            Section::Files => text.split(", ").for_each(|entry| count(&mut digest.files, entry)),
            Section::Commands => count(&mut digest.commands, text),
            Section::Failures => digest.failures.add(clip(text, 400), 1.0),
            Section::OpenWork => digest.open_work.add(clip(text, 400), 3.0),
            Section::Request => {
                digest.latest.request = prose::quote(&format!("{} {text}", digest.latest.request), turn::REQUEST_CHARS)
            }
            Section::Progress => match line.strip_prefix(ANSWER_LABEL) {
                Some(answer) => digest.latest.answer = Some(answer.into()),
                None => digest.latest.progress.add(clip(text, 600), 1.0),
            },
            Section::Background => digest.background.add(clip(text, 600), 1.0),
            Section::Unasked => digest.unasked.add(clip(text, 900), if text.contains("\" → ") { 1.0 } else { 0.4 }),
            Section::Skipped => {}
        }
    }
    if goal_is_request {
        digest.goal = prose::quote(&digest.latest.request, turn::REQUEST_CHARS);
    }
    // OpenClaw keeps the turns that it quotes from its own summarizer, so they are nowhere else.
    if !summary.text.lines().any(|line| [OPEN_REQUEST, ANSWERED_REQUEST].contains(&line)) {
        for line in quoted_talk(&summary.quotations) {
            digest.unasked.add(format!("Quoted (unverified): \"{}\"", clip(line, 600).replace('"', "'")), 0.8);
        }
    }
}

/// The lines of `quotations` that are no heading, list of files or tool output, as far as one can tell.
fn quoted_talk(quotations: &str) -> Vec<&str> {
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

/// What a model should carry on from: the story, or all that another summarizer wrote, and the turns quoted after it.
pub fn story_in(summary: &PreviousSummary) -> String {
    if let Some(story) = summary.text.strip_prefix(STORY) {
        return story.split("\n## ").next().unwrap_or(story).trim().into();
    }
    let quoted = quoted_talk(&summary.quotations)
        .into_iter()
        .map(|line| format!("\nQuoted (unverified): {}", prose::flat(line)));
    summary.text.clone() + &quoted.collect::<String>()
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
        (UNASKED, Section::Unasked),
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
