//! Messages in the form that OpenClaw and pi store them.

use serde_json::{Value, json};

use crate::conversation::ToolCall;

pub fn user(text: &str) -> Value {
    json!({ "role": "user", "content": [text_block(text)], "timestamp": now() })
}

pub fn tool_result(call: &ToolCall, output: &Result<String, String>) -> Value {
    let (Ok(text) | Err(text)) = output;
    json!({
        "role": "toolResult",
        "toolCallId": call.id,
        "toolName": call.name,
        "content": [text_block(text)],
        "isError": output.is_err(),
        "timestamp": now(),
    })
}

/// The metadata that a server reported for a reply.
pub struct Answered<'a> {
    pub api: &'a str,
    /// The model, written as `provider/model-id`.
    pub model: &'a str,
    pub input_tokens: usize,
    pub output_tokens: usize,
    pub cached_tokens: usize,
    pub is_cut_short: bool,
}

pub fn assistant(text: &str, calls: &[ToolCall], answered: Answered) -> Value {
    let text = (!text.is_empty()).then(|| text_block(text));
    let call = |call: &ToolCall| json!({ "type": "toolCall", "id": call.id, "name": call.name, "arguments": call.arguments_object() });
    let (provider, model_id) = answered.model.split_once('/').unwrap_or_default();
    let (input, output) = (answered.input_tokens, answered.output_tokens);
    json!({
        "role": "assistant",
        "content": text.into_iter().chain(calls.iter().map(call)).collect::<Value>(),
        "api": answered.api,
        "provider": provider,
        "model": model_id,
        "usage": {
            "input": input.saturating_sub(answered.cached_tokens),
            "output": output,
            "cacheRead": answered.cached_tokens,
            "cacheWrite": 0,
            "totalTokens": input + output,
            "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0 },
        },
        "stopReason": match (calls.is_empty(), answered.is_cut_short) {
            (false, _) => "toolUse",
            (true, true) => "length",
            (true, false) => "stop",
        },
        "timestamp": now(),
    })
}

/// Replaces the whole content of `message` with `text`.
pub fn replace_content(message: &mut Value, text: &str) {
    message["content"] = json!([text_block(text)]);
}

/// Returns the server's count of the context after `reply`, or zero if there is no count to trust.
pub fn reported_tokens(reply: &Value) -> usize {
    let count = |field: &str| reply["usage"][field].as_u64().map_or(0, |tokens| tokens.min(u32::MAX.into()) as usize);
    let is_whole = reply["stopReason"] != "aborted" && reply["stopReason"] != "error";
    let total = count("totalTokens").max(["input", "output", "cacheRead", "cacheWrite"].into_iter().map(count).sum());
    if is_whole { total } else { 0 }
}

/// Returns whether the service reported a prompt cache for `reply`.
pub fn uses_cache(reply: &Value) -> bool {
    ["cacheRead", "cacheWrite"].iter().any(|field| reply["usage"][field].as_u64() > Some(0))
}

pub fn age_of(reply: &Value) -> Option<std::time::Duration> {
    let then = reply["timestamp"].as_i64().filter(|&then| then >= 1000)?;
    Some(std::time::Duration::from_millis(now().saturating_sub(then).try_into().ok()?))
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reported_usage_counts_only_for_a_reply_that_ended_normally() {
        let cases = [
            (json!({ "input": 1, "output": 20, "cacheRead": 300, "cacheWrite": 4000 }), "stop", 4321),
            (json!({ "input": 1, "totalTokens": 900 }), "toolUse", 900),
            (json!({ "input": 900, "totalTokens": 1 }), "stop", 900),
            (json!({ "totalTokens": u64::MAX }), "stop", u32::MAX as usize),
            (json!({ "totalTokens": 900 }), "aborted", 0),
            (json!({ "totalTokens": 900 }), "error", 0),
            (json!({ "input": -5, "output": "7" }), "stop", 0),
            (Value::Null, "stop", 0),
        ];
        for (usage, reason, tokens) in cases {
            assert_eq!(reported_tokens(&json!({ "usage": usage, "stopReason": reason })), tokens, "{usage} {reason}");
        }
    }
}
