//! The fields of a message that say whose words it holds.

use serde::Deserialize;
use serde_json::{Value, json};

use super::loose::Loose;
use crate::conversation::{Message, Origin};

/// OpenClaw's `provenance` field.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Provenance<'a> {
    kind: Loose<'a>,
    source_tool: Loose<'a>,
}

/// The `__openclaw` field, which OpenClaw writes from 2026.9 on.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Sender<'a> {
    sender_is_owner: Loose<'a>,
    sender_id: Loose<'a>,
    sender_name: Loose<'a>,
    sender_username: Loose<'a>,
    sender_identity: Loose<'a, Identity<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Identity<'a> {
    sender_kind: Loose<'a>,
}

/// The `recap` field of a message that was imported from another agent's transcript.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Recorded<'a> {
    origin: Loose<'a>,
    speaker: Loose<'a>,
    #[serde(rename = "isVouched")]
    is_from_person: Loose<'a>,
    joins_previous: Loose<'a>,
}

/// A sender who is not the owner is still a person, since OpenClaw has no owner until `ownerAllowFrom` is set.
pub fn apply(message: Message, provenance: Option<&Provenance>, sender: Option<&Sender>) -> Message {
    let kind = provenance.and_then(|provenance| provenance.kind.text());
    let tool = provenance.and_then(|provenance| provenance.source_tool.text());
    match (kind, tool, sender) {
        (Some("inter_session"), Some("exec_approval_followup"), _) => message.by(Origin::Runtime, "finished command"),
        (Some("inter_session"), Some("subagent_announce"), _) => message.by(Origin::Outside, "sub-agent"),
        (Some("inter_session"), ..) => message.by(Origin::Outside, "another agent"),
        (Some("internal_system"), ..) => message.by(Origin::Runtime, tool.unwrap_or("notice")),
        (.., Some(sender)) => sender.apply(message),
        _ => message,
    }
}

impl Sender<'_> {
    fn apply(&self, message: Message) -> Message {
        let name =
            self.sender_name.text().or(self.sender_username.text()).or(self.sender_id.text()).unwrap_or_default();
        if self.sender_identity.object().is_some_and(|identity| identity.sender_kind.text() == Some("bot")) {
            return message.by(Origin::Outside, &format!("bot {name}"));
        }
        // A room event is stored as `#id Name: text`. Nobody said it to the agent.
        let line = message.text.strip_prefix('#').and_then(|rest| rest.split_once(' '));
        if !name.is_empty() && line.is_some_and(|(_, said)| said.starts_with(&format!("{name}: "))) {
            return message.by(Origin::Outside, "overheard in a room");
        }
        Message { is_from_person: self.sender_is_owner.is_true(), ..message.by(Origin::Person, name) }
    }
}

impl Recorded<'_> {
    pub fn of(message: &Message) -> Value {
        json!({
            "origin": message.origin,
            "speaker": message.speaker,
            "isVouched": message.is_from_person,
            "joinsPrevious": message.joins_previous,
        })
    }

    pub fn apply(&self, message: Message) -> Message {
        let origin = Origin::deserialize(Value::from(self.origin.text())).unwrap_or(message.origin);
        let (is_from_person, joins_previous) = (self.is_from_person.is_true(), self.joins_previous.is_true());
        Message { is_from_person, joins_previous, ..message.by(origin, self.speaker.text().unwrap_or_default()) }
    }
}
