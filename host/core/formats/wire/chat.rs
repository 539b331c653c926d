//! OpenAI's Chat Completions.

use serde_json::{Value, json};

use super::{ApiSpec, Item, MessageFormat, Slot, WireFormat};
use crate::conversation::outcome::reads_as_failure;
use crate::conversation::{Message, Origin, Role, ToolCall};
use crate::formats::decoder::{Block, Decoder, plain};
use crate::formats::model::{LlmError, Reply, Request, Stop, Target, Tool, count};
use crate::json::{list, string};

pub struct Chat;

impl MessageFormat for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn recognizes(&self, Item { fields: item, blocks, .. }: &Item) -> bool {
        let is_ours =
            |block: &Block| ["image_url", "input_audio"].contains(&block.kind.as_str()) || block.fields.has("file");
        item.first(&["tool_calls", "tool_call_id", "function_call"]).is_set() || blocks.iter().any(is_ours)
    }

    fn title(&self) -> &'static str {
        "OpenAI Chat Completions"
    }

    fn decode(&self, item: &Item, decoder: &mut Decoder) -> Result<(), String> {
        let (role, item) = (item.role()?, &item.fields);
        let mut message = plain(role, item.get("content"));
        if role == Role::Tool {
            let is_error = reads_as_failure(&message.text);
            let call_id = item.first(&["tool_call_id", "tool_name", "name"]).text().unwrap_or_default();
            decoder.name_call(&call_id, item.first(&["tool_name", "name"]).text());
            decoder.push_result(call_id, message, is_error);
            return Ok(());
        }
        if role == Role::User {
            message = message.by(Origin::Person, &item.text("name"));
        }
        message.add_text(item.text("refusal"));
        message.add_text(item.get("audio").get("transcript").text().unwrap_or_default());
        // These fields are not OpenAI's own. The servers that imitate it add them.
        message.add_thinking(item.first(&["reasoning_content", "reasoning", "thinking"]).text().unwrap_or_default());
        message.images.extend(item.get("images").items().iter().map(|_| "image/*".into()));
        for call in item.get("tool_calls").items() {
            let call = call.fields();
            let tool = call.first(&["function", "custom"]).fields();
            // Ollama's calls may have no id, and its results then name their tool.
            let id = call.get("id").text().unwrap_or_else(|| tool.text("name"));
            message.tool_calls.push(decoder.call(id, tool.text("name"), tool.first(&["arguments", "input"])));
        }
        if item.get("function_call").is_object() {
            let call = item.get("function_call").fields();
            message.tool_calls.push(decoder.call(call.text("name"), call.text("name"), call.get("arguments")));
        }
        decoder.push(message);
        Ok(())
    }

    /// Detects Claude's entries in OpenRouter's `reasoning_details`. Other models need theirs back.
    fn is_signed_thinking(&self, Block { kind, fields, .. }: &Block) -> bool {
        kind.starts_with("reasoning.")
            && match fields.text("format").as_str() {
                "" | "unknown" => !fields.text("signature").is_empty(),
                format => format.starts_with("anthropic"),
            }
    }
}

impl WireFormat for Chat {
    fn spec(&self) -> &'static ApiSpec {
        &ApiSpec {
            name: "openai-completions",
            route: "/chat/completions",
            messages: &Chat,
            headers: &[],
            key_header: None,
            streams_json_lines: false,
            parameters: &[
                (Slot::Field, "temperature top_p seed stop frequency_penalty presence_penalty reasoning_effort"),
                (Slot::Field, "service_tier chat_template_kwargs provider providerOptions"),
                (Slot::Spread, "extra_body"),
            ],
        }
    }

    fn request_body(&self, target: Target, request: Request) -> Value {
        let mut body = json!({
            "model": target.model_id,
            "messages": messages(request, encode),
            "stream": true,
            "stream_options": { "include_usage": true },
            target.max_tokens_field: request.max_tokens,
        });
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(Tool::as_function).collect();
        }
        body
    }

    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
        // Google repeats running totals in every chunk, so the last figure counts.
        reply.input_tokens = count(&event["usage"]["prompt_tokens"]).or(reply.input_tokens);
        reply.output_tokens = count(&event["usage"]["completion_tokens"]).or(reply.output_tokens);
        reply.cached_tokens =
            count(&event["usage"]["prompt_tokens_details"]["cached_tokens"]).unwrap_or(reply.cached_tokens);
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        reply.text += string(&delta["content"]);
        // Mistral sends a list, with the model's thoughts among its parts.
        reply
            .text
            .extend(list(&delta["content"]).filter(|part| part["type"] == "text").map(|part| string(&part["text"])));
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
                return Err(LlmError::transient(format!(
                    "the model failed in mid-reply ({})",
                    choice["finish_reason"]
                )));
            }
            // These are OpenAI's own reasons, and those of the servers that imitate it.
            "stop" | "end" | "tool_calls" | "function_call" | "end_turn" | "tool_use" | "stop_sequence" | "eos"
            | "eos_token" => Some(Stop::Finished),
            unknown => return Err(LlmError::unknown_ending(unknown)),
        };
        Ok(())
    }
}

/// A message of any role but assistant and tool is sent as the user's.
fn encode(message: &Message) -> Value {
    let call = |call: &ToolCall| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments } });
    match (message.role, &message.tool_result) {
        (_, Some(result)) => json!({ "role": "tool", "tool_call_id": result.call_id, "content": message.text }),
        (Role::Assistant, _) if message.tool_calls.is_empty() => {
            json!({ "role": "assistant", "content": message.text })
        }
        (Role::Assistant, _) => json!({
            "role": "assistant",
            "content": Some(&message.text).filter(|text| !text.is_empty()),
            "tool_calls": message.tool_calls.iter().map(call).collect::<Value>(),
        }),
        _ => json!({ "role": "user", "content": message.text }),
    }
}

pub(super) fn messages(request: Request, convert: fn(&Message) -> Value) -> Value {
    let system = (!request.system.is_empty()).then(|| json!({ "role": "system", "content": request.system }));
    system.into_iter().chain(request.messages.iter().map(convert)).collect()
}
