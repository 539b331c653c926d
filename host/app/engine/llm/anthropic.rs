//! Anthropic's messages API.

use recap_core::conversation::ToolCall;
use recap_core::formats::anthropic;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::{ErrorClass, LlmError, Reply, Request, Stop, Tool, count, list, string};

pub fn body(endpoint: &Endpoint, request: Request) -> Value {
    let mut body = json!({
        "model": endpoint.model_id,
        "max_tokens": request.max_tokens,
        "stream": true,
        "messages": anthropic::encode(request.messages),
    });
    if !request.system.is_empty() {
        body["system"] = request.system.into();
    }
    if !request.tools.is_empty() {
        let tool = |tool: &Tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters });
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    body
}

pub fn absorb(event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
    let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
    let input =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"].map(|field| count(&usage[field]));
    reply.input_tokens = input.into_iter().flatten().reduce(|sum, tokens| sum + tokens).max(reply.input_tokens);
    reply.output_tokens = count(&usage["output_tokens"]).or(reply.output_tokens);
    reply.cached_tokens = count(&usage["cache_read_input_tokens"]).unwrap_or(reply.cached_tokens);

    let delta = &event["delta"];
    for block in list(&event["content"]).chain([&event["content_block"], delta]) {
        match string(&block["type"]) {
            "text" | "text_delta" => reply.text += string(&block["text"]),
            "tool_use" => {
                let input = block.get("input").filter(|input| input.as_object().is_some_and(|it| !it.is_empty()));
                reply.tool_calls.push(ToolCall::new(
                    string(&block["id"]),
                    string(&block["name"]),
                    input.map(Value::to_string).unwrap_or_default(),
                ));
            }
            "input_json_delta" => {
                if let Some(call) = reply.tool_calls.last_mut() {
                    call.arguments += string(&block["partial_json"]);
                }
            }
            _ => {}
        }
    }
    reply.stop = match string(event.get("stop_reason").unwrap_or(&delta["stop_reason"])) {
        "" => reply.stop,
        "max_tokens" | "pause_turn" => Some(Stop::Length),
        "refusal" => Some(Stop::Refused),
        "model_context_window_exceeded" => {
            return Err(LlmError::new(ErrorClass::Overflow, "the reply ran into the end of the window"));
        }
        "end_turn" | "tool_use" | "stop_sequence" => Some(Stop::Finished),
        unknown => return Err(LlmError::unknown_ending(unknown)),
    };
    Ok(())
}
