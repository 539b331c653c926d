//! The plain dialogue: a baseline that any summarizer should beat.

use recap_core::conversation::{Message, Origin, Role};
use recap_core::text::{chars, head, one_line};

/// Returns people's messages, and the agent's last text before each of them and at the end.
fn of(messages: &[Message]) -> Vec<&Message> {
    let mut dialogue: Vec<&Message> = Vec::new();
    for message in messages {
        if !matches!(message.origin, Origin::Person | Origin::Agent) || message.text.trim().is_empty() {
            continue;
        }
        dialogue.pop_if(|last| last.role == Role::Assistant && message.role == Role::Assistant);
        dialogue.push(message);
    }
    dialogue
}

/// Renders the dialogue, with every message clipped to the greatest length at which all fit. They must be split by speaker.
pub fn summary(messages: &[Message], max_chars: usize) -> String {
    let line = |message: &Message| one_line(&format!("{}: {}", message.label(), message.text), max_chars);
    let lines: Vec<_> = of(messages).into_iter().map(line).collect();
    let lengths: Vec<_> = lines.iter().map(|line| chars(line)).collect();
    let fits = |&clip: &usize| lengths.iter().map(|length| length.min(&clip) + 1).sum::<usize>() <= max_chars;
    let clip = Vec::from_iter(1..=lengths.iter().copied().max().unwrap_or(0)).partition_point(fits);
    head(&lines.iter().map(|line| head(line, clip)).collect::<Vec<_>>().join("\n"), max_chars).into()
}
