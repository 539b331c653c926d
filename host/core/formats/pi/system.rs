//! pi's system messages, which patch the prompt and the tools as a conversation goes on.

use serde_json::{Map, Value, json};

use crate::conversation::tokens::{PER_MESSAGE, estimate_tokens};
use crate::json::list;

/// Folds system messages into the one that a compaction entry carries.
pub fn replay<'a>(messages: impl Iterator<Item = &'a Value>) -> Option<Value> {
    let mut messages = messages.peekable();
    messages.peek()?;
    let mut texts = Vec::new();
    let mut sections = Map::new();
    let mut tools = Map::new();
    for message in messages {
        texts.push(content_text(&message["content"]));
        for (name, section) in message["sections"].as_object().into_iter().flatten() {
            match section {
                Value::Null => sections.shift_remove(name),
                section => sections.insert(name.clone(), section.clone()),
            };
        }
        for tool in list(&message["toolsRemoved"]) {
            tools.shift_remove(&tool["name"].to_string());
        }
        for tool in list(&message["toolsAdded"]) {
            tools.insert(tool["name"].to_string(), tool.clone());
        }
    }
    texts.retain(|text| !text.is_empty());
    let mut replayed = json!({ "role": "system", "content": texts.join("\n\n") });
    if !sections.is_empty() {
        replayed["sections"] = sections.into();
    }
    if !tools.is_empty() {
        replayed["toolsAdded"] = tools.into_values().collect();
    }
    Some(replayed)
}

/// Returns the system prompt that a replayed message amounts to.
pub fn prompt(replayed: &Value) -> String {
    let sections = replayed["sections"].as_object().into_iter().flat_map(Map::values);
    let parts = [&replayed["content"]].into_iter().chain(sections).filter_map(Value::as_str);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn tokens(replayed: &Value) -> usize {
    let tools: usize = list(&replayed["toolsAdded"]).map(|tool| estimate_tokens(&tool.to_string())).sum();
    PER_MESSAGE + estimate_tokens(&prompt(replayed)) + tools
}

fn content_text(content: &Value) -> String {
    let blocks = || list(content).filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
    content.as_str().map_or_else(blocks, str::to_owned)
}
