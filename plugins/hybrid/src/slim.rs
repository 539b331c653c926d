//! A conversation with its bulk taken out: the words stay, and each stretch of tool calls becomes one line.

use std::collections::HashMap;

use extraction::Said;
use extraction::contract::{Origin, Role};
use extraction::prose::{clip, quote};
use extraction::tools::{Action, base_name, cause, only_looks};

/// The messages whose output may still be in use.
const RECENT_MESSAGES: usize = 6;
/// No conclusion is this long. What is, is a listing.
const WHOLE_CHARS: usize = 16_000;
const PERSONS_CHARS: usize = 4000;
/// A shorter remark only announces the call after it.
const MIN_REMARK_BYTES: usize = 120;
const REMARK_CHARS: usize = 400;
const MAX_LISTED: usize = 8;

/// What the agent did since anyone last spoke.
#[derive(Default)]
struct Work {
    changed: Vec<String>,
    used: Vec<String>,
    /// The last failure, until the same call works.
    failed: Option<(String, String)>,
}

/// A line for each message that says something, oldest first.
pub fn lines(messages: &[Said]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut calls = HashMap::new();
    let (mut work, mut day) = (Work::default(), None);
    for (position, said) in messages.iter().enumerate() {
        let (message, text) = (said.message, said.words());
        let is_recent = position + RECENT_MESSAGES >= messages.len();
        calls.extend(said.calls().map(|(call, action)| (&call.id, (action, action.describe(call)))));
        if let Some(result) = &message.tool_result {
            if let Some((action, attempt)) = calls.get(&result.call_id) {
                work.add(action, attempt, result.is_error.then_some(text));
            }
            if !is_recent || result.is_error {
                continue;
            }
        }
        let is_remark = !message.tool_calls.is_empty() && !is_recent;
        let line = match said.origin() {
            _ if text.is_empty() || is_remark && text.len() < MIN_REMARK_BYTES => continue,
            _ if message.tool_result.is_some() => format!("[output] {}", quote(text, 400)),
            Origin::Person => {
                let name = said.speaker().map_or(String::new(), |name| format!(" ({name})"));
                format!("User{name}: {}", quote(text, PERSONS_CHARS))
            }
            Origin::Agent if is_remark => format!("Agent (working): {}", quote(text, REMARK_CHARS)),
            Origin::Agent => format!("Agent: {}", quote(text, WHOLE_CHARS)),
            Origin::Summary => format!("Earlier summary: {}", quote(text, WHOLE_CHARS)),
            Origin::Outside => format!("Quoted ({}): {}", said.source(), clip(&said.report(), 600)),
            Origin::Runtime if message.role == Role::Shell => format!("Note: {}", clip(text, 400)),
            // A notice matters only as the cause of a reply.
            Origin::Runtime if message.role != Role::Assistant && is_answered(&messages[position + 1..]) => {
                format!("Note ({})", said.source())
            }
            Origin::Runtime => continue,
        };
        if !is_remark {
            lines.extend(std::mem::take(&mut work).line());
        }
        if let Some(today) = said.day().filter(|today| day.as_ref() != Some(today)) {
            lines.push(format!("[{today}]"));
            day = Some(today);
        }
        lines.push(line);
    }
    lines.extend(work.line());
    lines
}

fn is_answered(later: &[Said]) -> bool {
    later.first().is_some_and(|next| next.origin() == Origin::Agent)
}

impl Work {
    fn add(&mut self, action: &Action, attempt: &str, failure: Option<&str>) {
        let note = |list: &mut Vec<String>, text: String| {
            list.retain(|known| *known != text);
            list.push(text);
            list.drain(..list.len().saturating_sub(MAX_LISTED));
        };
        self.failed.take_if(|(failed, _)| failed == attempt);
        match (action, failure) {
            (Action::Read(_) | Action::Speak | Action::Plan, _) => {}
            (Action::Run(command), _) if only_looks(command) => {}
            (_, Some(output)) => self.failed = Some((attempt.into(), cause(output))),
            (Action::Change(paths), _) => {
                paths.iter().for_each(|path| note(&mut self.changed, clip(base_name(path), 80)))
            }
            (Action::Run(_) | Action::Other, _) => note(&mut self.used, clip(attempt, 80)),
        }
    }

    fn line(self) -> Option<String> {
        let changed = (!self.changed.is_empty()).then(|| format!("changed {}", self.changed.join(", ")));
        let last_used = &self.used[self.used.len().saturating_sub(MAX_LISTED / 2)..];
        let used = (!last_used.is_empty()).then(|| format!("ran {}", last_used.join(", ")));
        let failed = self.failed.map(|(attempt, cause)| format!("{attempt} failed: {cause}"));
        let parts: Vec<_> = [changed, used, failed].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("[tools] {}", parts.join("; ")))
    }
}
