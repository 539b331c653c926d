//! OpenAI's Responses.

use recap_core::conversation::ToolCall;
use recap_core::formats::responses;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::{LlmError, Reply, Request, Stop, Tool, count, list, string};

/// The service refuses a lower limit.
const MIN_OUTPUT_TOKENS: usize = 16;

pub fn body(endpoint: &Endpoint, request: Request) -> Value {
    let system = (!request.system.is_empty()).then(|| json!({ "role": "system", "content": request.system }));
    let mut body = json!({
        "model": endpoint.model_id,
        "input": system.into_iter().chain(request.messages.iter().flat_map(responses::encode)).collect::<Value>(),
        "stream": true,
        "store": false,
        "max_output_tokens": request.max_tokens.max(MIN_OUTPUT_TOKENS),
    });
    if !request.tools.is_empty() {
        let tool = |tool: &Tool| json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false });
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    body
}

pub fn absorb(event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
    match string(&event["type"]) {
        "response.output_text.delta" => reply.text += string(&event["delta"]),
        "response.refusal.delta" => reply.stop = Some(Stop::Refused),
        "response.output_item.done" => reply.tool_calls.extend(call(&event["item"])),
        "response.completed" | "response.incomplete" | "response.failed" => {
            return finish(&event["response"], string(&event["type"]), reply);
        }
        // A server that ignores `stream` sends the response alone.
        "" if event["output"].is_array() => return finish(event, "", reply),
        _ => {}
    }
    Ok(())
}

fn call(item: &Value) -> Option<ToolCall> {
    let [id, name, arguments] = ["call_id", "name", "arguments"].map(|field| string(&item[field]).to_owned());
    (item["type"] == "function_call").then_some(ToolCall::new(id, name, arguments))
}

fn finish(response: &Value, event: &str, reply: &mut Reply) -> Result<(), LlmError> {
    let usage = &response["usage"];
    (reply.input_tokens, reply.output_tokens) = (count(&usage["input_tokens"]), count(&usage["output_tokens"]));
    reply.cached_tokens = count(&usage["input_tokens_details"]["cached_tokens"]).unwrap_or(0);
    let parts =
        || list(&response["output"]).filter(|item| item["type"] == "message").flat_map(|item| list(&item["content"]));
    if reply.text.is_empty() {
        reply.text = parts().map(|part| string(&part["text"])).collect();
    }
    if reply.tool_calls.is_empty() {
        reply.tool_calls = list(&response["output"]).filter_map(call).collect();
    }
    let is_refused = reply.stop == Some(Stop::Refused) || parts().any(|part| part["type"] == "refusal");
    let status = event.strip_prefix("response.").filter(|it| *it != "completed" || response["status"].is_null());
    reply.stop = Some(
        match (status.unwrap_or(string(&response["status"])), string(&response["incomplete_details"]["reason"])) {
            (_, "content_filter") => Stop::Refused,
            _ if is_refused => Stop::Refused,
            ("completed", _) => Stop::Finished,
            ("incomplete", "max_output_tokens" | "max_tokens") => Stop::Length,
            ("failed", _) => return Err(LlmError::transient("the model failed in mid-reply")),
            (status, reason) => return Err(LlmError::unknown_ending(format!("{status} {reason}").trim())),
        },
    );
    Ok(())
}
