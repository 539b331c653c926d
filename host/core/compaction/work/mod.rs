//! Work that is under way: where the agent works, its latest plan, and what it started that has not ended.

mod jobs;
mod plan;
mod worktree;

use foldhash::HashMap;

use super::frame::{Section, defuse};
use super::{Previous, Span};
use crate::conversation::Origin;
use crate::conversation::tools::{self, ToolClass};
use crate::text::chars;
use jobs::Jobs;
use plan::Plan;
use worktree::Worktree;

pub fn render(span: &Span, previous: &Previous, max_chars: usize) -> String {
    let carried = previous.section(Section::Work);
    let (mut plan, mut jobs) = (Plan::read(carried), Jobs::read(carried));
    let mut worktree = Worktree::read(carried);
    let mut calls = HashMap::default();
    for message in &span.messages {
        calls.extend(message.tool_calls.iter().map(|call| (&call.id, call)));
        let answered = message.tool_result.as_ref().and_then(|result| Some((calls.remove(&result.call_id)?, result)));
        if let Some((call, _)) = answered.filter(|(_, result)| !result.is_error) {
            worktree.see_result(call, &message.text);
        }
        match answered {
            Some((call, result)) if tools::named(&call.name) == Some(ToolClass::Plan) && !result.is_error => {
                plan.update(&call.arguments_object(), &message.text)
            }
            Some((call, _)) => jobs.see_result(call, message),
            None if message.origin == Origin::Person => plan.hear(message),
            None => jobs.see_notice(message),
        }
    }
    jobs.forget_due(span.messages.iter().rev().find_map(|message| message.sent()));

    let place = list(worktree::HEADING, worktree.lines(), max_chars);
    let max_chars = if place.is_empty() { max_chars } else { max_chars.saturating_sub(chars(&place) + 2) };
    let running = list(jobs::HEADING, jobs.lines(), max_chars / 2);
    let planned = list(plan::HEADING, plan.lines(), max_chars.saturating_sub(chars(&running) + 2));
    let running = list(jobs::HEADING, jobs.lines(), max_chars.saturating_sub(chars(&planned) + 2));
    Vec::from_iter([place, planned, running].into_iter().filter(|list| !list.is_empty())).join("\n\n")
}

/// Renders the lines that fit, in their original order. Those of the lowest rank get room first.
fn list(heading: &str, lines: Vec<(usize, String)>, max_chars: usize) -> String {
    let mut room = max_chars.saturating_sub(heading.len() + "\n- ...and 1000 more".len());
    let mut shown: Vec<_> = (0..lines.len()).collect();
    shown.sort_by_key(|&position| lines[position].0);
    shown.retain(|&position| room.checked_sub(chars(&lines[position].1) + 1).map(|left| room = left).is_some());
    if shown.is_empty() {
        return String::new();
    }
    shown.sort_unstable();
    let mut text = shown.iter().fold(heading.to_owned(), |text, &position| text + "\n" + &defuse(&lines[position].1));
    if shown.len() < lines.len() {
        text += &format!("\n- ...and {} more", lines.len() - shown.len());
    }
    text
}

#[cfg(test)]
mod tests;
