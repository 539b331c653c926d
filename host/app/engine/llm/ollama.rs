//! Ollama's own chat API, the only one that lets a caller set the window and forbid truncation.

use recap_core::conversation::{Message, Role, ToolCall};
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::{LlmError, Reply, Request, Stop, count, list, openai, string};

pub fn body(endpoint: &Endpoint, request: Request) -> Value {
    let mut body = json!({
        "model": endpoint.model_id,
        "messages": openai::messages(request, message),
        "stream": true,
        "truncate": false,
        "shift": false,
        // Thinking would spend the few output tokens that a small window leaves.
        "think": false,
        "options": endpoint.params.options,
    });
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(openai::tool).collect();
    }
    body["options"]["num_predict"] = request.max_tokens.into();
    if let Some(tokens) = endpoint.num_ctx {
        body["options"]["num_ctx"] = tokens.into();
    }
    body
}

fn message(message: &Message) -> Value {
    let call = |call: &ToolCall| json!({ "id": call.id, "function": { "name": call.name, "arguments": call.arguments_object() } });
    match (message.role, &message.tool_result) {
        (_, Some(result)) => {
            json!({ "role": "tool", "tool_call_id": result.call_id, "tool_name": result.tool_name, "content": message.text })
        }
        (Role::Assistant, _) => {
            json!({ "role": "assistant", "content": message.text, "tool_calls": message.tool_calls.iter().map(call).collect::<Value>() })
        }
        _ => json!({ "role": "user", "content": message.text }),
    }
}

pub fn absorb(event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
    reply.text += string(&event["message"]["content"]);
    reply.tool_calls.extend(list(&event["message"]["tool_calls"]).map(|call| {
        ToolCall::new(
            string(&call["id"]),
            string(&call["function"]["name"]),
            call["function"].get("arguments").map(Value::to_string).unwrap_or_default(),
        )
    }));
    if event["done"] == true {
        reply.input_tokens = count(&event["prompt_eval_count"]);
        reply.output_tokens = count(&event["eval_count"]);
        reply.stop = match string(&event["done_reason"]) {
            "stop" | "" => Some(Stop::Finished),
            "length" => Some(Stop::Length),
            _ => return Err(LlmError::transient("Ollama stopped before the model had finished")),
        };
    }
    Ok(())
}
