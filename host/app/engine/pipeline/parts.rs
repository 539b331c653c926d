//! A span in parts that a guest can hold.

use std::borrow::Cow;
use std::ops::Range;

use recap_core::compaction::cut::legal_cuts;
use recap_core::conversation::Message;
use recap_core::text::trim_middle;
use recap_sandbox::Limits;

/// A JavaScript or Python guest holds its input several times over.
const MEMORY_PER_INPUT_BYTE: usize = 64;
const MAX_PART_BYTES: usize = 4 << 20;
/// What a message costs a guest besides its text.
const MESSAGE_OVERHEAD_BYTES: usize = 128;

/// Returns the size of a part. One message may take a quarter of that.
pub fn max_bytes(limits: Limits) -> usize {
    MAX_PART_BYTES.min(limits.memory_bytes / MEMORY_PER_INPUT_BYTE)
}

/// Splits the messages into ranges of about `max_bytes` that keep calls with their results. There is at least one.
pub fn ranges(messages: &[Message], max_bytes: usize) -> Vec<Range<usize>> {
    let size = |message: &Message| message.bytes().min(max_bytes / 4) + MESSAGE_OVERHEAD_BYTES;
    let (mut ranges, mut start, mut used) = (Vec::new(), 0, 0);
    if messages.iter().map(size).sum::<usize>() > max_bytes {
        let shapes: Vec<_> = messages.iter().map(Message::pairing).collect();
        let legal = legal_cuts(&shapes.iter().collect::<Vec<_>>());
        for (position, message) in messages.iter().enumerate() {
            // A call with more results than a guest can hold has to be split from some of them.
            if used + size(message) > max_bytes && (legal[position] || used > 2 * max_bytes) && position > start {
                ranges.push(start..position);
                (start, used) = (position, 0);
            }
            used += size(message);
        }
    }
    ranges.push(start..messages.len());
    ranges
}

/// Trims the messages that are too long for a part of `max_bytes`.
pub fn fitting(messages: &[Message], max_bytes: usize) -> Cow<'_, [Message]> {
    if messages.iter().all(|message| message.bytes() <= max_bytes / 4) {
        return messages.into();
    }
    messages.iter().map(|message| trimmed(message, max_bytes / 4)).collect()
}

/// Removes the middle of a message that is over `max_bytes`.
fn trimmed(message: &Message, max_bytes: usize) -> Message {
    if message.bytes() <= max_bytes {
        return message.clone();
    }
    // A character takes up to three bytes.
    let max_chars = max_bytes / 3 / (2 + message.tool_calls.len());
    let mut tool_calls = message.tool_calls.clone();
    for call in tool_calls.iter_mut().filter(|call| call.arguments.len() > max_chars) {
        call.arguments = serde_json::json!({ "trimmed": trim_middle(&call.arguments, max_chars) }).to_string();
    }
    Message {
        text: trim_middle(&message.text, max_chars).into(),

        thinking: trim_middle(&message.thinking, max_chars).into(),
        tool_calls,

        tool_result: message.tool_result.clone(),
        images: message.images.clone(),
        id: message.id.clone(),
        speaker: message.speaker.clone(),
        attachments: Vec::new(),
        retraction: message.retraction.clone(),
        ..*message
    }
}
