//! OpenAI's chat completions, which most other servers also speak.

use recap_core::conversation::{Message, ToolCall};
use recap_core::formats::chat;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::{LlmError, Reply, Request, Stop, Tool, count, list, string};

pub fn body(endpoint: &Endpoint, request: Request) -> Value {
    let mut body = json!({
        "model": endpoint.model_id,
        "messages": messages(request, chat::encode),
        "stream": true,
        "stream_options": { "include_usage": true },
        endpoint.max_tokens_field(): request.max_tokens,
    });
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    body
}

pub fn messages(request: Request, convert: fn(&Message) -> Value) -> Value {
    let system = (!request.system.is_empty()).then(|| json!({ "role": "system", "content": request.system }));
    system.into_iter().chain(request.messages.iter().map(convert)).collect()
}

pub fn tool(tool: &Tool) -> Value {
    json!({ "type": "function", "function": { "name": tool.name, "description": tool.description, "parameters": tool.parameters } })
}

pub fn absorb(event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
    // Google repeats running totals in every chunk, so the last figure counts.
    reply.input_tokens = count(&event["usage"]["prompt_tokens"]).or(reply.input_tokens);
    reply.output_tokens = count(&event["usage"]["completion_tokens"]).or(reply.output_tokens);
    reply.cached_tokens =
        count(&event["usage"]["prompt_tokens_details"]["cached_tokens"]).unwrap_or(reply.cached_tokens);
    let choice = &event["choices"][0];
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    reply.text += string(&delta["content"]);
    // Mistral sends a list, with the model's thoughts among its parts.
    reply.text.extend(list(&delta["content"]).filter(|part| part["type"] == "text").map(|part| string(&part["text"])));
    for piece in list(&delta["tool_calls"]) {
        let id = string(&piece["id"]);
        let by_id = reply.tool_calls.iter().position(|call| call.id == id);
        let known =
            if id.is_empty() { count(&piece["index"]).filter(|&at| at < reply.tool_calls.len()) } else { by_id };
        let position = known.unwrap_or_else(|| {
            reply.tool_calls.push(ToolCall::new(id, string(&piece["function"]["name"]), String::new()));
            reply.tool_calls.len() - 1
        });
        reply.tool_calls[position].arguments += string(&piece["function"]["arguments"]);
    }
    reply.stop = match string(&choice["finish_reason"]).to_lowercase().as_str() {
        _ if !string(&delta["refusal"]).is_empty() || reply.stop == Some(Stop::Refused) => Some(Stop::Refused),
        "" => reply.stop,
        "length" | "model_length" | "max_tokens" => Some(Stop::Length),
        "content_filter" => Some(Stop::Refused),
        "error" | "network_error" | "abort" | "insufficient_system_resource" => {
            return Err(LlmError::transient(format!("the model failed in mid-reply ({})", choice["finish_reason"])));
        }
        // Beside OpenAI's own, those of the servers that imitate it.
        "stop" | "end" | "tool_calls" | "function_call" | "end_turn" | "tool_use" | "stop_sequence" | "eos"
        | "eos_token" => Some(Stop::Finished),
        unknown => return Err(LlmError::unknown_ending(unknown)),
    };
    Ok(())
}
