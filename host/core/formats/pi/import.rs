//! Converts another agent's history to a session file.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::provenance::Recorded;
use super::record::ATTACHMENT;
use crate::conversation::{Message, Role};
use crate::formats::steps::{Compaction, Event, Step};

#[derive(Serialize)]
struct ImportedEntry<'a> {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Stored<'a>>,
}

#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    fields: Value,
    content: Vec<Block<'a>>,
}

/// A call's arguments stay text, so that no number in them is rounded.
#[derive(Serialize)]
struct Block<'a> {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a RawValue>,
}

/// `cwd` is the folder that the agent worked in.
pub fn session(steps: &[Step], cwd: Option<String>) -> Vec<u8> {
    let mut lines = format!("{}\n", json!({ "type": "session", "version": 3, "cwd": cwd })).into_bytes();
    let mut parent = None;
    for step in steps {
        let time =
            step.time.and_then(|time| jiff::Timestamp::from_millisecond(time).ok()).map(|time| format!("{time:.3}"));
        let mut fields =
            json!({ "type": "message", "id": step.id, "parentId": parent.replace(&step.id), "timestamp": time });
        if let Event::Compaction(Compaction { summary, first_kept, tokens_before, duration_ms }) = &step.event {
            fields["type"] = "compaction".into();
            fields["summary"] = summary.as_str().into();
            fields["firstKeptEntryId"] = first_kept.as_ref().unwrap_or(&step.id).as_str().into();
            fields["tokensBefore"] = tokens_before.map(|tokens| tokens as u64).into();
            fields["durationMs"] = (*duration_ms).into();
        }
        let entry = ImportedEntry { fields, message: step.message().map(|message| stored(message, step.time)) };
        serde_json::to_writer(&mut lines, &entry).expect("a vector takes any JSON");
        lines.push(b'\n');
    }
    lines
}

fn stored(message: &Message, time: Option<i64>) -> Stored<'_> {
    let role = match message.role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool => "toolResult",
        Role::Shell | Role::Custom | Role::BranchSummary | Role::Other => "custom",
    };
    let mut fields = json!({ "role": role, "timestamp": time, "recap": Recorded::of(message) });
    if let Some(result) = &message.tool_result {
        fields["toolCallId"] = result.call_id.as_str().into();
        fields["toolName"] = result.tool_name.as_str().into();
        fields["isError"] = result.is_error.into();
        if let Some(Ok(answers)) = result.answers.as_deref().map(crate::json::parse) {
            fields["details"] = json!({ "answers": answers });
        }
    }

    let mut blocks = Vec::new();
    blocks.extend((!message.thinking.is_empty()).then(|| json!({ "type": "thinking", "thinking": message.thinking })));
    blocks.extend((!message.text.is_empty()).then(|| json!({ "type": "text", "text": message.text })));
    blocks.extend(message.images.iter().map(|media_type| json!({ "type": "image", "mimeType": media_type })));
    for attached in &message.attachments {
        blocks.push(json!({ "type": ATTACHMENT, "kind": attached.kind, "text": attached.text, "isUnknown": attached.is_unknown }));
    }
    let mut content: Vec<_> = blocks.into_iter().map(|fields| Block { fields, arguments: None }).collect();
    for call in &message.tool_calls {
        let fields = json!({ "type": "toolCall", "id": call.id, "name": call.name });
        content.push(Block { fields, arguments: serde_json::from_str(&call.arguments).ok() });
    }
    Stored { fields, content }
}
