//! Anthropic's Messages.

use serde_json::{Value, json};

use super::{ApiSpec, Chat, Item, MessageFormat, Slot, WireFormat, without_version};
use crate::conversation::{Message, Origin, Role, ToolCall};
use crate::formats::blocks::readable;
use crate::formats::decoder::{Block, Decoder, is_called_by_earlier, plain};
use crate::formats::model::{ErrorClass, LlmError, Reply, Request, Stop, Target, Tool, count};
use crate::json::raw::{Fields, Raw, mentions};
use crate::json::{list, string};

pub struct Anthropic;

impl MessageFormat for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn recognizes(&self, Item { blocks, .. }: &Item) -> bool {
        let others = ["thinking", "redacted_thinking", "document", "search_result", "compaction"];
        blocks.iter().any(|block| is_call(block) || is_result(block) || others.contains(&block.kind.as_str()))
    }

    fn title(&self) -> &'static str {
        "Anthropic Messages"
    }

    fn recognizes_request(&self, request: &Fields) -> bool {
        request.has("system")
    }

    fn outputs<'a>(&self, item: &Item<'a>) -> Vec<Raw<'a>> {
        // The results of the service's own tools have other types, and must stay as they are.
        item.blocks.iter().filter(|block| block.kind == "tool_result").map(|it| it.fields.get("content")).collect()
    }

    fn decode(&self, item: &Item, decoder: &mut Decoder) -> Result<(), String> {
        match (item.role()?, item.blocks.iter().rposition(is_compaction)) {
            (Role::Tool, _) => return Chat.decode(item, decoder),
            // The service drops all that precedes its own summary, and needs that block back as it is.
            (role, Some(position)) => {
                decoder.push(Message::new(Role::System, item.blocks[position].fields.text("content")));
                decode(role, &item.blocks[position + 1..], decoder);
            }
            (role, None) => decode(role, &item.blocks, decoder),
        }
        Ok(())
    }

    fn is_signed_thinking(&self, block: &Block) -> bool {
        block.kind == "redacted_thinking" || block.kind == "thinking" && !block.fields.text("signature").is_empty()
    }
}

impl WireFormat for Anthropic {
    fn spec(&self) -> &'static ApiSpec {
        &ApiSpec {
            name: "anthropic-messages",
            route: "/messages",
            messages: &Anthropic,
            headers: &[("anthropic-version", "2023-06-01")],
            key_header: Some("x-api-key"),
            streams_json_lines: false,
            parameters: &[
                (Slot::Field, "temperature top_p top_k service_tier inference_geo provider providerOptions"),
                (Slot::List("stop_sequences"), "stop"),
                (Slot::Spread, "extra_body"),
            ],
        }
    }

    fn url(&self, base_url: &str) -> String {
        format!("{}/v1/messages", without_version(base_url))
    }

    fn request_body(&self, target: Target, request: Request) -> Value {
        let mut body = json!({
            "model": target.model_id,
            "max_tokens": request.max_tokens,
            "stream": true,
            "messages": encode(request.messages),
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

    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
        let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
        let input = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
            .map(|field| count(&usage[field]));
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
}

/// This also matches the calls of tools that the service runs itself, such as `server_tool_use`.
fn is_call(block: &Block) -> bool {
    block.kind.ends_with("tool_use")
}

fn is_result(block: &Block) -> bool {
    block.kind.ends_with("tool_result")
}

/// A block without content stands for a compaction that failed, and the service ignores it.
fn is_compaction(block: &Block) -> bool {
    block.kind == "compaction" && block.fields.get("content").is_set()
}

/// Returns the last summary that the service itself wrote into `item`.
pub fn compaction_in(item: Raw) -> Option<Raw> {
    let content = mentions(item.json(), r#""compaction""#).then(|| item.get("content")).filter(|it| it.is_list())?;
    Block::all(content).into_iter().rfind(is_compaction).map(|block| block.json)
}

/// Returns whether `item` is a system message that the user's next message clears.
pub fn lasts_one_turn(item: Raw) -> bool {
    mentions(item.json(), r#""clear_at""#) && item.fields().text("clear_at") == "next_user_message"
}

pub fn decode(role: Role, blocks: &[Block], decoder: &mut Decoder) {
    let mut message = Message::new(role, "");
    for block in blocks {
        let fields = &block.fields;
        if is_call(block) {
            message.joins_previous |= is_called_by_earlier(fields.get("caller").get("tool_id"), &message);
            message.tool_calls.push(decoder.call(fields.text("id"), fields.text("name"), fields.get("input")));
        } else if is_result(block) {
            // The service's own tools are answered inside the reply that called them.
            if role == Role::Assistant && !message.is_empty() {
                decoder.push(std::mem::replace(&mut message, Message::new(role, "")));
            }
            let (output, has_failed) = output(fields.get("content"));
            decoder.push_result(fields.text("tool_use_id"), output, has_failed || fields.get("is_error").is_true());
        } else if block.kind == "compaction" {
            let summary = Message::new(Role::Custom, fields.text("content")).by(Origin::Summary, "");
            if is_compaction(block) {
                decoder.push(summary);
            }
        } else {
            block.add_to(&mut message);
        }
    }
    decoder.push_rest(message);
}

/// Returns a result's content, and whether it reports a failure. Only the service's own tools give an object.
fn output(content: Raw) -> (Message, bool) {
    if !content.is_object() {
        return (plain(Role::Tool, content), false);
    }
    let fields = content.fields();
    let has_failed =
        fields.text("type").ends_with("_error") || fields.get("return_code").number().is_some_and(|code| code != 0.0);
    (Message::new(Role::Tool, readable(content)), has_failed)
}

/// A message of any role but assistant is sent as the user's.
fn encode(messages: &[Message]) -> Value {
    // The results of parallel calls must share one message.
    let from_assistant = |message: &Message| message.role == Role::Assistant;
    let turns = messages.chunk_by(|a, b| from_assistant(a) == from_assistant(b)).map(|turn| {
        let role = if from_assistant(&turn[0]) { "assistant" } else { "user" };
        json!({ "role": role, "content": turn.iter().flat_map(blocks).collect::<Value>() })
    });
    turns.collect()
}

fn blocks(message: &Message) -> Vec<Value> {
    if let Some(result) = &message.tool_result {
        let id = tool_use_id(&result.call_id);
        return vec![
            json!({ "type": "tool_result", "tool_use_id": id, "content": message.text, "is_error": result.is_error }),
        ];
    }
    let text = (!message.text.trim().is_empty()).then(|| json!({ "type": "text", "text": message.text }));
    let call = |call: &ToolCall| json!({ "type": "tool_use", "id": tool_use_id(&call.id), "name": call.name, "input": call.arguments_object() });
    text.into_iter().chain(message.tool_calls.iter().map(call)).collect()
}

/// Ids that other models made, such as `read:0`, have characters that Anthropic refuses.
fn tool_use_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
