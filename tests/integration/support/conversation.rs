//! Messages and transcripts as agents write them.

use serde_json::{Value, json};

pub const TIME: &str = "2026-01-01T00:00:00.000Z";

/// About `tokens` tokens that say nothing.
pub fn filler(tokens: usize) -> String {
    "the quick brown fox jumps over one lazy dog. ".repeat(tokens.div_ceil(10))
}

pub fn user(text: impl AsRef<str>) -> Value {
    json!({ "role": "user", "content": text.as_ref(), "timestamp": 1 })
}

pub fn assistant(text: impl AsRef<str>) -> Value {
    json!({ "role": "assistant", "content": [{ "type": "text", "text": text.as_ref() }], "stopReason": "stop", "timestamp": 1 })
}

pub fn calls(calls: &[(&str, &str, Value)]) -> Value {
    let call = |(id, name, arguments): &(&str, &str, Value)| json!({ "type": "toolCall", "id": id, "name": name, "arguments": arguments });
    json!({ "role": "assistant", "content": calls.iter().map(call).collect::<Value>(), "stopReason": "toolUse", "timestamp": 1 })
}

pub fn result(id: &str, text: impl AsRef<str>) -> Value {
    let content = json!([{ "type": "text", "text": text.as_ref() }]);
    json!({ "role": "toolResult", "toolCallId": id, "toolName": "tool", "content": content, "isError": false, "timestamp": 1 })
}

/// A call and its result.
pub fn tool(name: &str, arguments: Value, output: impl AsRef<str>) -> Vec<Value> {
    let mut result = result("call", output);
    result["toolName"] = name.into();
    vec![calls(&[("call", name, arguments)]), result]
}

pub fn failed_tool(name: &str, arguments: Value, output: &str) -> Vec<Value> {
    let mut pair = tool(name, arguments, output);
    pair[1]["isError"] = true.into();
    pair
}

/// Turns of about 420 tokens. Turn 3 is marked `@u3` and `@a3`.
pub fn turns(numbers: std::ops::RangeInclusive<usize>) -> Vec<Value> {
    let turn = |number| {
        [user(format!("@u{number} Tell me more about foxes.")), assistant(format!("@a{number} {}", filler(400)))]
    };
    numbers.flat_map(turn).collect()
}

pub fn header(version: u32) -> Value {
    json!({ "type": "session", "version": version, "id": "test", "timestamp": TIME, "cwd": "/" })
}

/// An entry with `fields`, or a message entry if they have a role.
pub fn entry(id: &str, parent: impl Into<Value>, fields: Value) -> Value {
    let mut entry = if fields["role"].is_string() { json!({ "type": "message", "message": fields }) } else { fields };
    entry["id"] = id.into();
    entry["parentId"] = parent.into();
    entry["timestamp"] = TIME.into();
    entry
}

/// Entries that follow each other, with ids such as `e1`.
pub fn chain(messages: &[Value], first_id: usize, mut parent: Value) -> Vec<Value> {
    let link = |(id, message): (usize, &Value)| {
        let id = format!("e{id}");
        entry(&id, std::mem::replace(&mut parent, id.clone().into()), message.clone())
    };
    (first_id..).zip(messages).map(link).collect()
}

pub fn lines(entries: &[Value]) -> String {
    entries.iter().map(|entry| format!("{entry}\n")).collect()
}

pub fn transcript(messages: &[Value]) -> String {
    lines(&[header(3)]) + &lines(&chain(messages, 1, Value::Null))
}

pub fn text_of(message: &Value) -> String {
    let blocks = message["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    let plain = [message["content"].as_str(), message["summary"].as_str().map(super::body), message["output"].as_str()];
    plain.into_iter().flatten().chain(blocks).collect()
}

/// The first word of each message.
pub fn openings(messages: &[Value]) -> Vec<String> {
    messages.iter().map(|message| text_of(message).split_whitespace().next().unwrap_or_default().to_owned()).collect()
}
