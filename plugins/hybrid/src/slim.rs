//! A conversation with its bulk taken out: old tool output is masked, and repeated reads are collapsed.

use std::collections::{HashMap, HashSet};

use extraction::contract::{Origin, Role};
use extraction::prose::{clip, quote};
use extraction::tools::{Action, cause};
use extraction::{Said, user_label};

/// The messages whose output may still be in use.
const RECENT_MESSAGES: usize = 8;

/// A line for each message and each call, oldest first.
pub fn lines(messages: &[Said]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut read = HashSet::new();
    let mut attempts = HashMap::new();
    for (position, said) in messages.iter().enumerate() {
        let (message, text) = (said.message, said.words());
        let is_recent = position + RECENT_MESSAGES >= messages.len();
        lines.extend(match (said.origin(), &message.tool_result) {
            _ if text.is_empty() => None,
            (_, Some(result)) if result.is_error => {
                let attempt = attempts.get(&result.call_id).unwrap_or(&result.tool_name);
                Some(format!("[failed] {}: {}", clip(attempt, 200), cause(text)))
            }
            (_, Some(_)) => is_recent.then(|| format!("[output] {}", quote(text, 600))),
            (Origin::Person, _) => Some(format!("{}: {}", user_label(said.speaker()), quote(text, 3000))),
            (Origin::Agent, _) => {
                let max_chars = if message.tool_calls.is_empty() || is_recent { 900 } else { 200 };
                Some(format!("Agent: {}", quote(text, max_chars)))
            }
            (Origin::Summary, _) => Some(format!("Earlier summary: {}", quote(text, 6000))),
            (Origin::Outside, _) => Some(format!("Quoted ({}): {}", said.source(), clip(&said.report(), 600))),
            (Origin::Runtime, _) if message.role == Role::Assistant => None,
            (Origin::Runtime, _) if said.speaker().is_some() => Some(format!("Note ({})", said.source())),
            (Origin::Runtime, _) => Some(format!("Note: {}", clip(text, 400))),
        });
        for (call, action) in said.calls() {
            let attempt = action.describe(call);
            let line = format!("[call] {attempt}");
            let is_repeat = matches!(action, Action::Read(path) if !read.insert(path)) || lines.last() == Some(&line);
            lines.extend((!is_repeat).then_some(line));
            attempts.insert(&call.id, attempt);
        }
    }
    lines
}
