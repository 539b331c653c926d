//! OpenAI's Chat Completions.

use serde_json::{Value, json};

use super::decoder::{Block, Decoder, plain};
use super::outcome::reads_as_failure;
use crate::conversation::{Message, Origin, Role, ToolCall};
use crate::json::raw::Fields;

/// Whether no other format has such a message.
pub fn recognizes(item: &Fields, blocks: &[Block]) -> bool {
    let is_ours =
        |block: &Block| ["image_url", "input_audio"].contains(&block.kind.as_str()) || block.fields.has("file");
    item.first(&["tool_calls", "tool_call_id", "function_call"]).is_set() || blocks.iter().any(is_ours)
}

pub fn decode(role: Role, item: &Fields, decoder: &mut Decoder) {
    let mut message = plain(role, item.get("content"));
    if role == Role::Tool {
        let is_error = reads_as_failure(&message.text);
        return decoder.push_result(
            item.first(&["tool_call_id", "name"]).text().unwrap_or_default(),
            message,
            is_error,
        );
    }
    if role == Role::User {
        message = message.by(Origin::Person, &item.text("name"));
    }
    message.add_text(item.text("refusal"));
    message.add_text(item.get("audio").get("transcript").text().unwrap_or_default());
    // Not OpenAI's own, but what the servers that copy it add.
    message.add_thinking(item.first(&["reasoning_content", "reasoning", "thinking"]).text().unwrap_or_default());
    message.images.extend(item.get("images").items().iter().map(|_| "image/*".into()));
    for call in item.get("tool_calls").items() {
        let call = call.fields();
        let tool = call.first(&["function", "custom"]).fields();
        message.tool_calls.push(decoder.call(call.text("id"), tool.text("name"), tool.first(&["arguments", "input"])));
    }
    if item.get("function_call").is_object() {
        let call = item.get("function_call").fields();
        message.tool_calls.push(decoder.call(call.text("name"), call.text("name"), call.get("arguments")));
    }
    decoder.push(message);
}

/// A message of any role but assistant and tool is sent as the user's.
pub fn encode(message: &Message) -> Value {
    let call = |call: &ToolCall| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } });
    match (message.role, &message.tool_result) {
        (_, Some(result)) => json!({ "role": "tool", "tool_call_id": result.call_id, "content": message.text }),
        (Role::Assistant, _) if message.tool_calls.is_empty() => {
            json!({ "role": "assistant", "content": message.text })
        }
        (Role::Assistant, _) => json!({
            "role": "assistant",
            "content": Some(&message.text).filter(|text| !text.is_empty()),
            "tool_calls": message.tool_calls.iter().map(call).collect::<Value>(),
        }),
        _ => json!({ "role": "user", "content": message.text }),
    }
}
