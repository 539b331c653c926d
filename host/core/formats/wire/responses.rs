//! The items of OpenAI's Responses, which its Agents SDK and Codex use too.

use serde_json::{Value, json};

use super::{ApiSpec, Chat, Item, MessageFormat, Slot, WireFormat};
use crate::conversation::outcome::reads_as_failure;
use crate::conversation::{Message, Origin, Role, ToolCall};
use crate::formats::blocks::{self, readable};
use crate::formats::decoder::{self, Block, Decoder, is_called_by_earlier, plain};
use crate::formats::model::{LlmError, Reply, Request, Stop, Target, Tool, count};
use crate::json::raw::{Fields, Raw};
use crate::json::{list, string};

/// The service refuses a lower limit.
const MIN_OUTPUT_TOKENS: usize = 16;

pub struct Responses;

impl MessageFormat for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn recognizes(&self, Item { fields: item, blocks, .. }: &Item) -> bool {
        let kind = item.text("type");
        let is_ours =
            |block: &Block| ["input_text", "output_text", "input_image", "input_file"].contains(&block.kind.as_str());
        is_call(&kind)
            || is_result(&kind)
            || is_carried(item)
            || ["reasoning", "item_reference"].contains(&kind.as_str())
            || blocks.iter().any(is_ours)
    }

    fn title(&self) -> &'static str {
        "OpenAI Responses and its Agents SDK"
    }

    fn recognizes_request(&self, request: &Fields) -> bool {
        request.has("input")
    }

    fn outputs<'a>(&self, item: &Item<'a>) -> Vec<Raw<'a>> {
        let takes_text =
            ["function_call_output", "custom_tool_call_output"].contains(&item.fields.text("type").as_str());
        Vec::from_iter(takes_text.then(|| item.fields.get("output")))
    }

    fn decode(&self, item: &Item, decoder: &mut Decoder) -> Result<(), String> {
        // An item that has a type needs no role.
        match item.role() {
            Ok(Role::Tool) => return Chat.decode(item, decoder),
            Err(problem) if item.fields.text("type").is_empty() => return Err(problem),
            _ => decode(item.json, &item.fields, decoder),
        }
        Ok(())
    }

    fn user_content(&self, text: String) -> Value {
        json!([{ "type": "input_text", "text": text }])
    }

    /// Detects Claude's thinking as a whole item, which is how OpenRouter carries it.
    fn is_signed_thinking(&self, item: &Block) -> bool {
        item.kind == "reasoning" && item.fields.text("format").starts_with("anthropic")
    }
}

impl WireFormat for Responses {
    fn spec(&self) -> &'static ApiSpec {
        &ApiSpec {
            name: "openai-responses",
            route: "/responses",
            messages: &Responses,
            headers: &[],
            key_header: None,
            streams_json_lines: false,
            parameters: &[
                (Slot::Field, "temperature top_p service_tier provider providerOptions"),
                (Slot::Spread, "extra_body"),
            ],
        }
    }

    fn request_body(&self, target: Target, request: Request) -> Value {
        let mut body = json!({
            "model": target.model_id,
            // ChatGPT's backend refuses a system message, and a request without this field.
            "instructions": request.system,
            "input": request.messages.iter().flat_map(encode).collect::<Value>(),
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

    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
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
}

/// No summary can replace these items: they set the conversation up, or only the service can read them.
const CARRIED: [&str; 4] = ["additional_tools", "configuration_update", "mcp_list_tools", "compaction"];

pub fn is_carried(item: &Fields) -> bool {
    CARRIED.contains(&item.text("type").as_str())
}

/// Returns whether `item` is a summary that only its service can read.
pub fn is_compaction(item: Raw) -> bool {
    item.get("type").json() == r#""compaction""#
}

fn is_call(kind: &str) -> bool {
    kind.ends_with("_call") || ["program", "mcp_approval_request"].contains(&kind)
}

fn is_result(kind: &str) -> bool {
    kind.ends_with("_output") || kind.ends_with("_call_result") || kind == "mcp_approval_response"
}

pub fn decode(json: Raw, item: &Fields, decoder: &mut Decoder) {
    let kind = item.text("type");
    let was_in_reply = std::mem::take(&mut decoder.is_in_reply);
    let call_id = item.first(&["call_id", "callId", "approval_request_id"]).text();
    match decoder::role(item) {
        _ if is_carried(item) => decoder.push(Message::new(Role::System, readable(json))),
        _ if is_result(&kind) => push_result(call_id.unwrap_or_else(|| item.text("id")), json, decoder),
        _ if is_call(&kind) => {
            // A call with no call id is run by the service, which puts the result in the same item.
            let is_hosted = !item.first(&["call_id", "callId"]).is_set() && kind != "mcp_approval_request";
            let id = call_id.filter(|_| !is_hosted).unwrap_or_else(|| item.text("id"));
            let name = item.get("name").text().unwrap_or_else(|| kind.trim_end_matches("_call").into());
            let arguments = item.first(&["arguments", "input", "action", "operation", "code", "queries"]);
            let call = decoder.call(id.clone(), name, arguments);
            add_to_reply(
                Message { tool_calls: vec![call], ..Message::new(Role::Assistant, "") },
                was_in_reply,
                decoder,
            );
            if let Some((_, reply)) = decoder.messages.last_mut() {
                reply.joins_previous |= is_called_by_earlier(item.get("caller").get("caller_id"), reply);
            }
            if is_hosted {
                push_result(id, json, decoder);
            }
        }
        _ if kind == "reasoning" => {
            let mut reasoning = Message::new(Role::Assistant, "");
            for block in [item.get("summary"), item.get("content")].into_iter().flat_map(Block::all) {
                reasoning.add_thinking(block.fields.text("text"));
            }
            add_to_reply(reasoning, was_in_reply, decoder);
        }
        Some(Role::Assistant) => add_to_reply(plain(Role::Assistant, item.get("content")), was_in_reply, decoder),
        Some(role @ (Role::User | Role::System)) if item.has("content") => {
            decoder.push(plain(role, item.get("content")))
        }
        _ => {
            let mut unknown = Message::new(Role::Other, "").by(Origin::Outside, "");
            unknown.attachments.push(blocks::unknown(json));
            decoder.push(Message { joins_previous: was_in_reply, ..unknown });
            decoder.is_in_reply = was_in_reply;
        }
    }
}

/// Returns the items that represent `message` in a request.
fn encode(message: &Message) -> Vec<Value> {
    if let Some(result) = &message.tool_result {
        return vec![json!({ "type": "function_call_output", "call_id": result.call_id, "output": message.text })];
    }
    let role = if message.role == Role::Assistant { "assistant" } else { "user" };
    let text = (!message.text.is_empty()).then(|| json!({ "role": role, "content": message.text }));
    let call = |call: &ToolCall| json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments });
    text.into_iter().chain(message.tool_calls.iter().map(call)).collect()
}

/// One reply is several items, and the service refuses reasoning without those that follow it.
fn add_to_reply(part: Message, was_in_reply: bool, decoder: &mut Decoder) {
    decoder.is_in_reply = true;
    match decoder.messages.last_mut().filter(|(_, last)| was_in_reply && last.role == Role::Assistant) {
        Some((_, reply)) => reply.absorb(part),
        None => decoder.push(Message { joins_previous: was_in_reply, ..part }),
    }
}

fn push_result(call_id: String, item: Raw, decoder: &mut Decoder) {
    let fields = item.fields();
    let output = match fields.first(&["output", "outputs", "results", "result", "tools", "error"]) {
        // An image that the service made is bare base64.
        output if output.is_set() && fields.text("type") != "image_generation_call" => plain(Role::Tool, output),
        _ => Message::new(Role::Tool, readable(item)),
    };
    let is_error = fields.get("error").is_set() || fields.text("status") == "failed" || reads_as_failure(&output.text);
    decoder.push_result(call_id, output, is_error);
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
