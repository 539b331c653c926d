//! Messages in the form that OpenClaw and pi store them.

use serde_json::{Value, json};

use crate::ToolCall;
use crate::llm::{Model, Reply, Stop, arguments_object};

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

pub fn assistant(reply: &Reply, model: &Model) -> Value {
    let text = (!reply.text.is_empty()).then(|| text_block(&reply.text));
    let call = |call: &ToolCall| json!({ "type": "toolCall", "id": call.id, "name": call.name, "arguments": arguments_object(call) });
    let (provider, model_id) = model.name.split_once('/').unwrap_or_default();
    let (input, output) = reply.input_tokens.map_or((0, 0), |input| (input, reply.output_tokens.unwrap_or(0)));
    json!({
        "role": "assistant",
        "content": text.into_iter().chain(reply.tool_calls.iter().map(call)).collect::<Value>(),
        "api": model.api(),
        "provider": provider,
        "model": model_id,
        "usage": {
            "input": input.saturating_sub(reply.cached_tokens),
            "output": output,
            "cacheRead": reply.cached_tokens,
            "cacheWrite": 0,
            "totalTokens": input + output,
            "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0 },
        },
        "stopReason": match reply.stop {
            _ if !reply.tool_calls.is_empty() => "toolUse",
            Some(Stop::Length) => "length",
            _ => "stop",
        },
        "timestamp": now(),
    })
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
