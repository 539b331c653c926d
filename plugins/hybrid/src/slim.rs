//! Shortens a conversation for the model: what was said stays, and each run of tool calls becomes one line.

use std::collections::HashMap;

use extraction::DetailedMessage;
use extraction::contract::{Origin, Role};
use extraction::text::{clip, clip_middle};
use extraction::tools::{ToolAction, base_name, error_line, is_read_only};

/// Tool output is kept in this many last messages, because the agent may still be using it.
const RECENT_MESSAGES: usize = 6;
/// Replies are cut only above this length, where they are listings and not conclusions.
const MAX_REPLY_CHARS: usize = 16_000;
const MAX_PERSON_CHARS: usize = 4000;
/// A shorter remark only announces the call after it.
const MIN_REMARK_BYTES: usize = 120;
const MAX_REMARK_CHARS: usize = 400;
const MAX_LISTED: usize = 8;

/// What the agent did with tools since anyone last spoke.
#[derive(Default)]
struct ToolActivity {
    changed: Vec<String>,
    used: Vec<String>,
    /// The last failed call and its error. It is cleared when the same call succeeds.
    failed: Option<(String, String)>,
}

/// Returns a line for each message that has content, oldest first.
pub fn lines(messages: &[DetailedMessage]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut calls = HashMap::new();
    let (mut activity, mut day) = (ToolActivity::default(), None);
    for (position, detailed) in messages.iter().enumerate() {
        let (message, text) = (detailed.message, detailed.text());
        let is_recent = position + RECENT_MESSAGES >= messages.len();
        calls.extend(detailed.calls().map(|(call, action)| (&call.id, (action, action.describe(call)))));
        if let Some(result) = &message.tool_result {
            if let Some((action, attempt)) = calls.get(&result.call_id) {
                activity.add(action, attempt, result.is_error.then_some(text));
            }
            if !is_recent || result.is_error {
                continue;
            }
        }
        let is_remark = !message.tool_calls.is_empty() && !is_recent;
        let line = match detailed.origin() {
            _ if text.is_empty() || is_remark && text.len() < MIN_REMARK_BYTES => continue,
            _ if message.tool_result.is_some() => format!("[output] {}", clip_middle(text, 400)),
            Origin::Person => {
                let name = detailed.speaker().map_or(String::new(), |name| format!(" ({name})"));
                format!("User{name}: {}", clip_middle(text, MAX_PERSON_CHARS))
            }
            Origin::Agent if is_remark => format!("Agent (working): {}", clip_middle(text, MAX_REMARK_CHARS)),
            Origin::Agent => format!("Agent: {}", clip_middle(text, MAX_REPLY_CHARS)),
            Origin::Summary => format!("Earlier summary: {}", clip_middle(text, MAX_REPLY_CHARS)),
            Origin::Outside => format!("Quoted ({}): {}", detailed.source(), clip(&detailed.unwrapped_text(), 600)),
            Origin::Runtime if message.role == Role::Shell => format!("Note: {}", clip(text, 400)),
            // A notice matters only as the cause of a reply.
            Origin::Runtime if message.role != Role::Assistant && is_answered(&messages[position + 1..]) => {
                format!("Note ({})", detailed.source())
            }
            Origin::Runtime => continue,
        };
        if !is_remark {
            lines.extend(std::mem::take(&mut activity).line());
        }
        if let Some(today) = detailed.day().filter(|today| day.as_ref() != Some(today)) {
            lines.push(format!("[{today}]"));
            day = Some(today);
        }
        lines.push(line);
    }
    lines.extend(activity.line());
    lines
}

fn is_answered(later: &[DetailedMessage]) -> bool {
    later.first().is_some_and(|next| next.origin() == Origin::Agent)
}

impl ToolActivity {
    fn add(&mut self, action: &ToolAction, attempt: &str, failure: Option<&str>) {
        let note = |list: &mut Vec<String>, text: String| {
            list.retain(|known| *known != text);
            list.push(text);
            list.drain(..list.len().saturating_sub(MAX_LISTED));
        };
        self.failed.take_if(|(failed, _)| failed == attempt);
        match (action, failure) {
            (ToolAction::Read(_) | ToolAction::SendMessage | ToolAction::Plan, _) => {}
            (ToolAction::Run(command), _) if is_read_only(command) => {}
            (_, Some(output)) => self.failed = Some((attempt.into(), error_line(output))),
            (ToolAction::Change(paths), _) => {
                paths.iter().for_each(|path| note(&mut self.changed, clip(base_name(path), 80)))
            }
            (ToolAction::Run(_) | ToolAction::Other, _) => note(&mut self.used, clip(attempt, 80)),
        }
    }

    fn line(self) -> Option<String> {
        let changed = (!self.changed.is_empty()).then(|| format!("changed {}", self.changed.join(", ")));
        let last_used = &self.used[self.used.len().saturating_sub(MAX_LISTED / 2)..];
        let used = (!last_used.is_empty()).then(|| format!("ran {}", last_used.join(", ")));
        let failed = self.failed.map(|(attempt, error)| format!("{attempt} failed: {error}"));
        let parts: Vec<_> = [changed, used, failed].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("[tools] {}", parts.join("; ")))
    }
}
