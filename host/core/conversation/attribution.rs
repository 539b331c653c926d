//! Splits stored messages into messages that each have one origin.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::markers::SILENCE;
use super::{Message, Origin, Role, authorship, tool_dialogue};

/// Returns the messages as a summarizer sees them. Only a person's words stay in the user's role, and words that went
/// through a tool get a message of their own.
pub fn attribute(stored: Vec<Message>) -> Vec<Message> {
    // Messages are popped at the front and their parts pushed at the back, so that a long span is never held twice.
    let mut messages = VecDeque::from(stored);
    let mut speaking_calls = HashMap::default();
    // Speech through tools waits here until a run of results ends, since results must stay beside their calls.
    let mut spoken: Vec<Message> = Vec::new();
    let mut last_sent = String::new();
    for _ in 0..messages.len() {
        let Some(mut message) = messages.pop_front().filter(|message| !message.hidden) else { continue };
        if let Some(result) = &message.tool_result {
            for said in tool_dialogue::through(speaking_calls.remove(&result.call_id).as_ref(), &message) {
                last_sent.clone_from(&said.text);
                spoken.push(Message { id: message.id.clone(), time: message.time, ..said });
            }
            message.inline_attachments();
            messages.push_back(message);
            continue;
        }
        messages.extend(spoken.drain(..));
        for call in &message.tool_calls {
            match tool_dialogue::may_speak(call) {
                true => speaking_calls.insert(call.id.clone(), call.clone()),
                false => speaking_calls.remove(&call.id),
            };
        }
        if message.is_closing() {
            let text = message.text.trim_matches(|c: char| c.is_whitespace() || "*`.".contains(c));
            // OpenClaw stores a copy of what its message tool sent.
            let is_copy =
                !text.is_empty() && last_sent.ends_with(message.text.trim()) && text.len() * 2 > last_sent.len();
            if SILENCE.contains(&text) || is_copy {
                message.origin = Origin::Runtime;
            }
        }
        push_parts(message, &mut messages);
    }
    messages.extend(spoken);
    messages.into()
}

fn push_parts(mut message: Message, messages: &mut VecDeque<Message>) {
    if message.attachments.is_empty() && message.role != Role::User {
        return messages.push_back(message);
    }
    let start = messages.len();
    let (id, time) = (message.id.clone(), message.time);
    for attachment in std::mem::take(&mut message.attachments) {
        let source = format!("{} block", attachment.kind);
        messages.push_back(Message {
            time,
            ..Message::new(Role::Custom, attachment.to_string()).by(Origin::Outside, &source)
        });
    }
    match (message.role, message.origin) {
        (Role::User, Origin::Person) => {
            let mut parts = authorship::split(&message);
            if let Some(words) = parts.last_mut() {
                words.images = message.images;
            }
            parts.retain(|part| !part.is_empty());
            messages.extend(parts);
        }
        (Role::User, _) => messages.push_back(Message { role: Role::Custom, ..message }),
        (Role::Other, _) if message.is_empty() && messages.len() > start => {}
        _ => messages.push_back(message),
    }
    messages.range_mut(start..).for_each(|part| part.id.clone_from(&id));
}

/// Returns the label of the person who speaks in a stored message, or else the label of its first part.
pub fn main_label(message: &Message) -> String {
    if message.role != Role::User || message.origin != Origin::Person {
        return message.label();
    }
    let parts = authorship::split(message);
    let speaks = |part: &&Message| part.origin == Origin::Person && !part.is_empty();
    parts.iter().find(speaks).or(parts.first()).unwrap_or(message).label()
}

pub fn has_several_people<'a>(messages: impl Iterator<Item = &'a Message>) -> bool {
    let mut names = messages.filter(|message| message.origin == Origin::Person).map(|message| &message.speaker);
    names.next().is_some_and(|first| names.any(|name| name != first))
}

#[cfg(test)]
mod tests;
