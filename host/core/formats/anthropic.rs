//! Anthropic's Messages.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::blocks::readable;
use super::decoder::{Block, Decoder, plain};
use crate::conversation::{Message, Origin, Role, ToolCall};
use crate::json::raw::{Fields, Raw};
use crate::text::pattern;

/// Whether no other format has such a message.
pub fn recognizes(blocks: &[Block]) -> bool {
    let others = ["thinking", "redacted_thinking", "document", "search_result", "compaction"];
    blocks.iter().any(|block| is_call(block) || is_result(block) || others.contains(&block.kind.as_str()))
}

/// Also those of the tools that the service runs itself, such as `server_tool_use`.
fn is_call(block: &Block) -> bool {
    block.kind.ends_with("tool_use")
}

fn is_result(block: &Block) -> bool {
    block.kind.ends_with("tool_result")
}

pub fn decode(role: Role, blocks: &[Block], decoder: &mut Decoder) {
    let mut message = Message::new(role, "");
    for block in blocks {
        let fields = &block.fields;
        if is_call(block) {
            message.tool_calls.push(decoder.call(fields.text("id"), fields.text("name"), fields.get("input")));
        } else if is_result(block) {
            // The service's own tools are answered inside the reply that called them.
            if role == Role::Assistant && !message.is_empty() {
                decoder.push(std::mem::replace(&mut message, Message::new(role, "")));
            }
            let (output, has_failed) = output(fields.get("content"));
            decoder.push_result(fields.text("tool_use_id"), output, has_failed || fields.get("is_error").is_true());
        } else if block.kind == "compaction" {
            decoder.push(Message::new(Role::Custom, fields.text("content")).by(Origin::Summary, ""));
        } else {
            block.add_to(&mut message);
        }
    }
    decoder.push_rest(message);
}

/// A result's content, and whether it tells of a failure. Only the service's own tools give an object.
fn output(content: Raw) -> (Message, bool) {
    if !content.is_object() {
        return (plain(Role::Tool, content), false);
    }
    let fields = content.fields();
    let has_failed =
        fields.text("type").ends_with("_error") || fields.get("return_code").number().is_some_and(|code| code != 0.0);
    (Message::new(Role::Tool, readable(content)), has_failed)
}

pub fn is_signed_thinking(block: &Block) -> bool {
    block.kind == "redacted_thinking" || block.kind == "thinking" && !block.fields.text("signature").is_empty()
}

/// Whether the service would refuse signed thinking in this request once the messages before it have changed.
///
/// Models do from version 5.1 on, unless the request asks for such blocks to be dropped. One that is not named may.
pub fn refuses_moved_thinking(request: &Fields) -> bool {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"claude-(?:[a-z]+-)?([0-9])(?:[-.]([0-9])(?:[^0-9]|$))?"));
    let behavior = request.get("thinking").get("block_binding").get("prefix_mismatch_behavior").text();
    let model = request.text("model");
    let is_older = VERSION
        .captures(&model)
        .is_some_and(|found| (&found[1], found.get(2).map_or("0", |minor| minor.as_str())) < ("5", "1"));
    behavior.as_deref() != Some("drop_block") && !is_older
}

/// Whether `error` is the refusal of such thinking.
pub fn is_about_moved_thinking(error: &str) -> bool {
    error.contains("bound to a different conversation")
}

/// A message of any role but assistant is sent as the user's.
pub fn encode(messages: &[Message]) -> Value {
    // The results of parallel calls must share one message.
    let from_assistant = |message: &Message| message.role == Role::Assistant;
    let turns = messages.chunk_by(|a, b| from_assistant(a) == from_assistant(b)).map(|turn| {
        let role = if from_assistant(&turn[0]) { "assistant" } else { "user" };
        json!({ "role": role, "content": turn.iter().flat_map(blocks).collect::<Value>() })
    });
    turns.collect()
}

fn blocks(message: &Message) -> Vec<Value> {
    if let Some(result) = &message.tool_result {
        let id = tool_use_id(&result.call_id);
        return vec![
            json!({ "type": "tool_result", "tool_use_id": id, "content": message.text, "is_error": result.is_error }),
        ];
    }
    let text = (!message.text.trim().is_empty()).then(|| json!({ "type": "text", "text": message.text }));
    let call = |call: &ToolCall| json!({ "type": "tool_use", "id": tool_use_id(&call.id), "name": call.name, "input": call.arguments_object() });
    text.into_iter().chain(message.tool_calls.iter().map(call)).collect()
}

/// Ids that other models made, such as `read:0`, have characters that Anthropic refuses.
fn tool_use_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
