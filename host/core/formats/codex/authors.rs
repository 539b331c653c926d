//! Determines who wrote a message that Codex stored in the user's role.

use std::collections::HashMap;

use crate::conversation::{AgentKind, Agents, Message, Origin, Role, attribute};
use crate::formats::decoder::Block;
use crate::formats::steps::Line;
use crate::json::raw::Fields;

const SPAWNED: &str = "You are the newly spawned agent";
const QUESTION_REPLY: &str = "<send_user_message_question_reply>";

pub struct Authors {
    /// Whether this version of Codex marks typed text at all.
    has_typed_events: bool,
    is_sub_agent: bool,
    /// Whether the reader is still in the copy of the parent's conversation with a person, which starts a fork.
    is_in_copy: bool,
    /// The origin of each typed text. A compaction repeats the text without the event that marks it as typed.
    typed: HashMap<String, Origin>,
}

/// Returns whether `line` is the event that follows text which was typed, rather than injected by Codex.
pub fn is_typed_event(line: &Line) -> bool {
    if line.kind != "event_msg" {
        return false;
    }
    let payload = line.fields.get("payload").fields();
    payload.text("type") == "user_message" || payload.get("item").fields().text("type") == "UserMessage"
}

/// Whether a message is followed by the event that marks it as typed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypedEvent {
    Present,
    Absent,
    /// A compaction kept the message but not its events.
    Unknown,
}

impl Authors {
    pub fn new(lines: &[Line]) -> Self {
        let mut sessions = lines.iter().filter(|line| line.kind == "session_meta");
        let session = sessions.next().map(|line| line.fields.get("payload").fields()).unwrap_or_default();
        Self {
            has_typed_events: lines.iter().any(is_typed_event),
            is_sub_agent: session.get("source").get("subagent").is_set(),
            is_in_copy: session.get("forked_from_id").is_set() || sessions.next().is_some(),
            typed: HashMap::new(),
        }
    }

    pub fn note_output(&mut self, output: &str) {
        self.is_in_copy &= !output.starts_with(SPAWNED);
    }

    /// Sets the origin of `message`, which was read from `item`. If Codex injected it, each block gets its own origin.
    pub fn attribute(&mut self, message: Message, item: &Fields, typed_event: TypedEvent) -> Vec<Message> {
        let kinds = item.get("internal_chat_message_metadata_passthrough").get("content_item_kinds").items();
        let is_typed =
            typed_event == TypedEvent::Present || kinds.iter().any(|kind| kind.json().starts_with("\"user."));
        let typist = if self.is_sub_agent && !self.is_in_copy { Origin::Outside } else { Origin::Person };
        let origin = match typed_event {
            TypedEvent::Unknown => self.typed.get(&message.text).copied().or(is_typed.then_some(typist)),
            _ => is_typed.then_some(typist),
        };
        if let Some(origin) = origin {
            self.typed.insert(message.text.clone(), origin);
            return vec![Message { is_from_person: true, ..by(message, origin) }];
        }
        let is_put_in = typed_event == TypedEvent::Absent && self.has_typed_events;
        let mut parts = Vec::new();
        for block in Block::all(item.get("content")) {
            let mut part = Message::new(Role::User, "");
            block.add_to(&mut part);
            let is_unmarked = attribute(vec![part.clone()], Agents::named(Some(AgentKind::Codex)))
                .iter()
                .any(|read| read.role == Role::User && read.text == part.text.trim());
            parts.push(Message {
                joins_previous: !parts.is_empty(),
                ..match is_unmarked {
                    true if is_put_in && !part.text.starts_with(QUESTION_REPLY) => part.by(Origin::Runtime, "notice"),
                    true => by(part, typist),
                    false => part,
                }
            });
        }
        parts
    }
}

fn by(message: Message, origin: Origin) -> Message {
    message.by(origin, if origin == Origin::Outside { "parent agent" } else { "" })
}
