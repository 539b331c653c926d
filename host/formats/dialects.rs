//! Reading OpenAI's and Anthropic's messages. Their fields do not clash, so one reader takes both.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::json::{list, string};
use crate::base::text::{head, tail};
use crate::base::{Error, Result};
use crate::conversation::{Message, Role, ToolCall, ToolResult};

/// The results that `json` holds, then the rest of it. `tool_names` collects the names of calls by id.
pub fn decode(json: &Value, tool_names: &mut HashMap<String, String>) -> Result<Vec<Message>> {
    let role = match json["role"].as_str() {
        Some("system" | "developer") => Role::System,
        Some("user") => Role::User,
        Some("assistant") => Role::Assistant,
        Some("tool" | "function") => Role::Tool,
        _ => {
            return Err(Error::input(
                "its role must be system, developer, user, assistant or tool, as OpenAI and Anthropic have them",
            ));
        }
    };
    let result = |id: &Value, content: &Value, is_error: bool| {
        let tool_name = tool_names.get(string(id)).cloned().unwrap_or_default();
        let result = ToolResult { call_id: string(id).into(), tool_name, is_error, status: None };
        Message { tool_result: Some(result), ..from_content(Role::Tool, content) }
    };
    if role == Role::Tool {
        return Ok(vec![result(
            json.get("tool_call_id").unwrap_or(&json["name"]),
            &json["content"],
            reads_as_failure(&from_content(role, &json["content"]).text),
        )]);
    }
    let results = list(&json["content"]).filter(|block| block["type"] == "tool_result");
    let mut messages: Vec<_> =
        results.map(|block| result(&block["tool_use_id"], &block["content"], block["is_error"] == true)).collect();

    let mut message = from_content(role, &json["content"]);
    let call = |id: &Value, function: &Value| ToolCall {
        id: string(id).into(),
        name: string(&function["name"]).into(),
        arguments: arguments(function.get("arguments").unwrap_or(&function["input"])),
    };
    let calls = list(&json["tool_calls"]).map(|it| call(&it["id"], it.get("function").unwrap_or(&it["custom"])));
    let old_call = json.get("function_call").filter(|it| it.is_object()).map(|it| call(&it["name"], it));
    let uses =
        list(&json["content"]).filter(|block| block["type"] == "tool_use").map(|block| call(&block["id"], block));
    message.tool_calls = calls.chain(old_call).chain(uses).collect();
    tool_names.extend(message.tool_calls.iter().map(|call| (call.id.clone(), call.name.clone())));
    if messages.is_empty() || !message.text.is_empty() || !message.images.is_empty() {
        messages.push(message);
    }
    Ok(messages)
}

/// OpenAI's results have no error flag, so agents say it in the text.
fn reads_as_failure(output: &str) -> bool {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^[\s\[{\x22]*(error|traceback|fatal|failed)\b").expect("the pattern is valid")
    });
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)exit(ed)?( with)?[ _]?(code|status)[ :=\x22]{1,4}[1-9]|\b[1-9]\d* failed\b|BUILD FAIL")
            .expect("the pattern is valid")
    });
    OPENING.is_match(head(output, 100)) || ENDING.is_match(head(output, 100)) || ENDING.is_match(tail(output, 300))
}

fn from_content(role: Role, content: &Value) -> Message {
    let joined = |field: &str| list(content).filter_map(|block| block[field].as_str()).collect::<Vec<_>>().join("\n");
    let images = list(content).filter(|block| block["type"] == "image" || block["type"] == "image_url");
    Message {
        thinking: joined("thinking"),
        images: images.map(|block| block["source"]["media_type"].as_str().unwrap_or("image/*").into()).collect(),
        ..Message::new(role, content.as_str().map_or_else(|| joined("text"), String::from))
    }
}

/// Providers are promised JSON text, and a model's arguments are not always that.
fn arguments(value: &Value) -> String {
    let parsed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    parsed.as_ref().unwrap_or(value).to_string()
}
