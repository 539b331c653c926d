//! A conversation with its bulk taken out: old tool output is masked, and repeated reads are collapsed.

use std::collections::{HashMap, HashSet};

use extraction::contract::{Message, Role};
use extraction::prose::{clip, quote};
use extraction::tools::{Action, cause};

/// The messages whose output may still be in use.
const RECENT_MESSAGES: usize = 8;

/// A line for each message and each call, oldest first.
pub fn lines(messages: &[Message]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut read = HashSet::new();
    let mut attempts = HashMap::new();
    for (position, message) in messages.iter().enumerate() {
        let (text, is_recent) = (&message.text, position + RECENT_MESSAGES >= messages.len());
        lines.extend(match (message.role, &message.tool_result) {
            _ if text.trim().is_empty() => None,
            (_, Some(result)) if result.is_error => Some(format!(
                "[failed] {}: {}",
                attempts.get(&result.call_id).unwrap_or(&result.tool_name),
                cause(text)
            )),
            (_, Some(_)) => is_recent.then(|| format!("[output] {}", quote(text, 600))),
            (Role::User, _) => Some(format!("User: {}", quote(text, 3000))),
            (Role::Assistant, _) => Some(format!(
                "Agent: {}",
                quote(text, if message.tool_calls.is_empty() || is_recent { 900 } else { 200 })
            )),
            _ => Some(format!("Note: {}", clip(text, 400))),
        });
        for call in &message.tool_calls {
            let action = Action::of(call);
            let attempt = action.describe(call);
            let line = format!("[call] {attempt}");
            let is_repeat =
                matches!(action, Action::Read(path) if !read.insert(path.clone())) || lines.last() == Some(&line);
            lines.extend((!is_repeat).then_some(line));
            attempts.insert(&call.id, attempt);
        }
    }
    lines
}
