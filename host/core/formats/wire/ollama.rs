//! Ollama's own chat API, the only one that lets a caller set the window and forbid truncation.

use serde_json::{Value, json};

use super::{ApiSpec, Chat, Slot, WireFormat, chat, without_version};
use crate::conversation::{Message, Role, ToolCall};
use crate::formats::model::{LlmError, Reply, Request, Stop, Target, Tool, count};
use crate::json::{list, string};

pub struct Ollama;

impl WireFormat for Ollama {
    fn spec(&self) -> &'static ApiSpec {
        &ApiSpec {
            name: "ollama",
            route: "/api/chat",
            // Ollama's messages look like those of Chat Completions, whose decoder reads their few extra fields too.
            messages: &Chat,
            headers: &[],
            key_header: None,
            streams_json_lines: true,
            parameters: &[
                (Slot::Options, "temperature top_p top_k seed stop frequency_penalty presence_penalty min_p typical_p"),
                (Slot::Options, "repeat_last_n repeat_penalty num_keep num_batch num_gpu main_gpu num_thread use_mmap"),
                (Slot::Field, "keep_alive"),
            ],
        }
    }

    fn url(&self, base_url: &str) -> String {
        format!("{}/api/chat", without_version(base_url))
    }

    fn request_body(&self, target: Target, request: Request) -> Value {
        let mut body = json!({
            "model": target.model_id,
            "messages": chat::messages(request, message),
            "stream": true,
            "truncate": false,
            "shift": false,
            // Thinking would spend the few output tokens that a small window leaves.
            "think": false,
            "options": target.options,
        });
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(Tool::as_function).collect();
        }
        body["options"]["num_predict"] = request.max_tokens.into();
        if let Some(tokens) = target.num_ctx {
            body["options"]["num_ctx"] = tokens.into();
        }
        body
    }

    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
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
