//! The files that an agent would have to read again, once the message that showed them is gone.

use std::collections::HashMap;

use crate::{OutlinedMessage, Role, ToolClass};

/// The chance that a file which was in use just now is edited later, if it was only read and if it was changed before.
const CHANCE_IF_READ: f64 = 0.25;
const CHANCE_IF_CHANGED: f64 = 0.5;
/// That chance halves with every so many replies that do not use the file.
const HALF_LIFE: f64 = 10.0;

struct File {
    /// The message in which the agent last saw it.
    view: usize,
    /// The number of replies up to its last use.
    last_use: usize,
    is_changed: bool,
}

/// Returns for each message how many of the files that it was the last to show are expected to be needed again.
pub fn expected_rereads(messages: &[OutlinedMessage]) -> Vec<f64> {
    let (mut files, mut replies) = (HashMap::<&str, File>::new(), 0);
    for (position, message) in messages.iter().enumerate() {
        replies += usize::from(starts_reply(messages, position));
        for tool in &message.tools {
            let is_change = match (message.role, tool.class) {
                (Role::Assistant, ToolClass::Write) => true,
                (Role::Tool, ToolClass::Read) => false,
                _ => continue,
            };
            for path in &tool.paths {
                // A file that was never read is known from the call that wrote it.
                let file = files.entry(path).or_insert(File { view: position, last_use: 0, is_changed: false });
                file.view = if is_change { file.view } else { position };
                (file.last_use, file.is_changed) = (replies, file.is_changed || is_change);
            }
        }
    }
    let mut expected = vec![0.0; messages.len()];
    for file in files.values() {
        let chance = if file.is_changed { CHANCE_IF_CHANGED } else { CHANCE_IF_READ };
        expected[file.view] += chance * 0.5_f64.powf((replies - file.last_use) as f64 / HALF_LIFE);
    }
    expected
}

/// Some formats have several messages for one reply.
pub fn starts_reply(messages: &[OutlinedMessage], position: usize) -> bool {
    messages[position].role == Role::Assistant
        && messages[..position].last().is_none_or(|it| it.role != Role::Assistant)
}
