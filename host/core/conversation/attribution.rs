//! Splits stored messages into messages that each have one origin.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::markers::{COMMAND_OUTPUT, SILENCE};
use super::{Agents, Message, Origin, Role, authorship, outcome, text_tools, tool_dialogue};

/// Returns the messages as a summarizer sees them. Only a person's words stay in the user's role, and words that went
/// through a tool get a message of their own. A result is an error if anything shows that its call failed.
pub fn attribute(mut stored: Vec<Message>, agents: Agents) -> Vec<Message> {
    text_tools::convert(&mut stored, agents);
    mark_failures(&mut stored, agents);
    // Messages are popped at the front and their parts pushed at the back, so that a long span is never held twice.
    let mut messages = VecDeque::from(stored);
    let mut speaking_calls = HashMap::default();
    // Speech through tools waits here until a run of results ends, since results must stay beside their calls.
    let mut spoken: Vec<Message> = Vec::new();
    let mut last_sent = String::new();
    for _ in 0..messages.len() {
        let Some(mut message) = messages.pop_front().filter(|message| !message.hidden) else { continue };
        if let Some(result) = &message.tool_result {
            for said in tool_dialogue::through(speaking_calls.remove(&result.call_id).as_ref(), &message, agents) {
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
        // The agent's own program wrote this in the model's place, so it neither answers nor ends a turn.
        if message.is_closing() && message.origin == Origin::Runtime && message.speaker.is_some() {
            message.role = Role::Custom;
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
        push_parts(message, &mut messages, agents);
    }
    messages.extend(spoken);
    mark_local_commands(messages.make_contiguous());
    messages.into()
}

fn mark_failures(messages: &mut [Message], agents: Agents) {
    let mut calls = HashMap::default();
    let mut failed = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        calls.extend(message.tool_calls.iter().map(|call| (&call.id, call)));
        let call = message.tool_result.as_ref().and_then(|result| calls.remove(&result.call_id));
        failed.extend(call.is_some_and(|call| outcome::has_failed(call, message, agents)).then_some(position));
    }
    failed.into_iter().for_each(|position| messages[position].tool_result.iter_mut().for_each(|it| it.is_error = true));
}

/// A bare command that Claude Code answered itself, such as `/login`, said nothing to the model.
fn mark_local_commands(messages: &mut [Message]) {
    for position in 1..messages.len() {
        let [command, output] = &mut messages[position - 1..=position] else { continue };
        let is_bare = || command.text.starts_with('/') && !command.text.contains(char::is_whitespace);
        let is_output = output.origin == Origin::Runtime && output.speaker.as_deref() == Some(COMMAND_OUTPUT);
        if is_output && command.role == Role::User && is_bare() {
            *command = Message { role: Role::Custom, ..std::mem::take(command) }.by(Origin::Runtime, "command");
        }
    }
}

fn push_parts(mut message: Message, messages: &mut VecDeque<Message>, agents: Agents) {
    if std::mem::take(&mut message.is_interrupted) && !message.text.trim().is_empty() {
        message.text += " [interrupted]";
    }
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
            let mut parts = authorship::split(&message, agents);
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
pub fn main_label(message: &Message, agents: Agents) -> String {
    of_main_part(message, agents, Message::label)
}

/// Returns the origin of the part that [`main_label`] names.
pub fn main_origin(message: &Message, agents: Agents) -> Origin {
    of_main_part(message, agents, |part| part.origin)
}

fn of_main_part<T>(message: &Message, agents: Agents, read: fn(&Message) -> T) -> T {
    if message.role != Role::User || message.origin != Origin::Person {
        return read(message);
    }
    let parts = authorship::split(message, agents.with_signs("", [message]));
    let speaks = |part: &&Message| part.origin == Origin::Person && !part.is_empty();
    read(parts.iter().find(speaks).or(parts.first()).unwrap_or(message))
}

pub fn has_several_people<'a>(messages: impl Iterator<Item = &'a Message>) -> bool {
    let mut names = messages.filter(|message| message.origin == Origin::Person).map(|message| &message.speaker);
    names.next().is_some_and(|first| names.any(|name| name != first))
}

#[cfg(test)]
mod tests;
