//! Google's `generateContent`, and its stream.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{ApiSpec, Chat, Item, MessageFormat, WireFormat};
use crate::conversation::outcome::reads_as_failure;
use crate::conversation::{Message, Role, ToolCall};
use crate::formats::blocks::{self, readable};
use crate::formats::decoder::Decoder;
use crate::formats::model::{LlmError, Reply, Request, Stop, Target, Tool, count};
use crate::formats::summary::summary_message;
use crate::json::raw::{Fields, Raw};
use crate::json::{list, string};

const METHODS: [&str; 2] = ["generateContent", "streamGenerateContent"];
/// The signature that Google documents for a call that its model did not sign.
const UNSIGNED_CALL: &str = "skip_thought_signature_validator";

pub struct Gemini;

impl MessageFormat for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Google's Gemini"
    }

    fn recognizes(&self, Item { fields: item, .. }: &Item) -> bool {
        // The parts of the AI SDK's UI messages, of A2A and of Pydantic AI each say what they are.
        let is_tagged = |part: &Raw| part.fields().first(&["type", "kind", "part_kind"]).is_set();
        let has_parts = item.has("parts") && !item.first(&["content", "type", "kind"]).is_set();
        (has_parts || item.text("role") == "model" && !item.has("content"))
            && role_of(item).is_some()
            && !parts_of(item.get("parts")).iter().any(is_tagged)
    }

    fn recognizes_request(&self, request: &Fields) -> bool {
        request.has("contents")
    }

    fn outputs<'a>(&self, item: &Item<'a>) -> Vec<Raw<'a>> {
        let response = |part: Raw<'a>| part.fields().first(&["functionResponse", "function_response"]).fields();
        let responses = parts_of(item.fields.get("parts")).into_iter().map(response).filter(|it| it.has("name"));
        // Media in a response's own parts would outlast its text.
        responses
            .map(|response| if response.has("parts") { Raw::default() } else { response.get("response") })
            .collect()
    }

    fn output(&self, text: &str) -> Value {
        json!({ "output": text })
    }

    fn decode(&self, item: &Item, decoder: &mut Decoder) -> Result<(), String> {
        let Some(role) = role_of(&item.fields).filter(|_| self.recognizes(item)) else {
            return Chat.decode(item, decoder);
        };
        // Clients store each chunk of a streamed reply as an item, and a signature may be in another chunk than its call.
        let continues_reply =
            std::mem::replace(&mut decoder.is_in_reply, role == Role::Assistant) && decoder.is_in_reply;
        let (mut message, mut ids) = (Message::new(role, ""), CallIds::default());
        for part in parts_of(item.fields.get("parts")) {
            let fields = part.fields();
            let call = fields.first(&["functionCall", "function_call"]).fields();
            let response = fields.first(&["functionResponse", "function_response"]).fields();
            if call.has("name") {
                message.tool_calls.push(decoder.call(ids.next(&call), call.text("name"), call.get("args")));
            } else if response.has("name") {
                let (output, is_error) = output(&response);
                decoder.push_result(ids.next(&response), output, is_error);
            } else {
                add_part(part, &mut message);
            }
        }
        match decoder.messages.last_mut().filter(|(_, last)| continues_reply && last.role == Role::Assistant) {
            Some((_, reply)) => reply.absorb(message),
            None => decoder.push_rest(message),
        }
        Ok(())
    }

    fn summary_item(&self, summary: &str) -> String {
        json!({ "role": "user", "parts": [{ "text": summary_message(summary) }] }).to_string()
    }

    fn reply_item(&self, text: &str) -> String {
        json!({ "role": "model", "parts": [{ "text": text }] }).to_string()
    }
}

/// Calls often have no id. Their results then come under the same names, in the same order.
#[derive(Default)]
struct CallIds(HashMap<String, usize>);

impl CallIds {
    fn next(&mut self, call_or_response: &Fields) -> String {
        call_or_response.get("id").text().unwrap_or_else(|| {
            let name = call_or_response.text("name");
            let number = self.0.entry(name.clone()).and_modify(|number| *number += 1).or_insert(1);
            format!("{name}#{number}")
        })
    }
}

fn role_of(item: &Fields) -> Option<Role> {
    match item.text("role").to_lowercase().as_str() {
        "model" => Some(Role::Assistant),
        "user" | "function" | "tool" | "" => Some(Role::User),
        _ => None,
    }
}

/// The service takes one part in the place of a list.
fn parts_of(parts: Raw) -> Vec<Raw> {
    if parts.is_object() { vec![parts] } else { parts.items() }
}

/// Decodes `parts` that hold no call or result into a message.
pub fn plain(role: Role, parts: Raw) -> Message {
    let mut message = Message::new(role, "");
    parts_of(parts).into_iter().for_each(|part| add_part(part, &mut message));
    message
}

fn add_part(part: Raw, message: &mut Message) {
    let fields = part.fields();
    let media = fields.first(&["inlineData", "inline_data", "fileData", "file_data"]);
    let media_type = media.fields().first(&["mimeType", "mime_type"]).text().unwrap_or_default();
    match fields.get("text").text().or_else(|| part.text()) {
        Some(text) if fields.get("thought").is_true() => message.add_thinking(text),
        Some(text) => message.add_text(text),
        None if media_type.starts_with("image/") => message.images.push(media_type),
        None if media.is_set() => message.attachments.push(blocks::attachment("file", media)),
        // The rest is the work of Google's own tools, such as `executableCode`, each under its own name.
        None => {
            let contents = fields.all().into_iter().filter(|(_, value)| value.is_object());
            message.attachments.extend(contents.map(|(name, value)| blocks::attachment(name, value)));
        }
    }
}

/// Returns a result, and whether it reports a failure. Clients wrap a tool's text in a field such as `output`.
fn output(response: &Fields) -> (Message, bool) {
    let value = response.get("response");
    let text = match value.fields().all().as_slice() {
        [(name, only)] if *name != "error" => only.text(),
        _ => None,
    };
    let text = text.unwrap_or_else(|| if value.is_object() { value.compact() } else { readable(value) });
    let mut message = Message::new(Role::Tool, text);
    response.get("parts").items().into_iter().for_each(|part| add_part(part, &mut message));
    let is_error = reads_as_failure(&message.text);
    (message, is_error)
}

impl WireFormat for Gemini {
    fn spec(&self) -> &'static ApiSpec {
        &ApiSpec {
            name: "gemini",
            route: ":streamGenerateContent",
            messages: &Gemini,
            headers: &[],
            key_header: Some("x-goog-api-key"),
            streams_json_lines: false,
            parameters: &[],
        }
    }

    fn is_served_at(&self, path: &str) -> bool {
        path.rsplit_once(':').is_some_and(|(_, method)| METHODS.contains(&method))
    }

    fn model_of(&self, path: &str, _: &Fields) -> String {
        let name = path.rsplit('/').next().unwrap_or_default();
        name.rsplit_once(':').map_or(name, |(model, _)| model).into()
    }

    fn streaming_route(&self, path: &str) -> (String, Option<(&'static str, &'static str)>) {
        let model = path.rsplit_once(':').map_or(path, |(model, _)| model);
        (format!("{model}{}", self.spec().route), Some(("alt", "sse")))
    }

    fn request_body(&self, _: Target, request: Request) -> Value {
        let from_model = |message: &Message| message.role == Role::Assistant;
        let turns = request.messages.chunk_by(|a, b| from_model(a) == from_model(b)).map(|turn| {
            let role = if from_model(&turn[0]) { "model" } else { "user" };
            json!({ "role": role, "parts": turn.iter().flat_map(encode).collect::<Value>() })
        });
        let mut body = json!({ "contents": turns.collect::<Value>(), "generationConfig": { "maxOutputTokens": request.max_tokens } });
        if !request.system.is_empty() {
            body["systemInstruction"] = json!({ "parts": [{ "text": request.system }] });
        }
        if !request.tools.is_empty() {
            let tool = |tool: &Tool| json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters });
            body["tools"] = json!([{ "functionDeclarations": request.tools.iter().map(tool).collect::<Value>() }]);
        }
        body
    }

    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), LlmError> {
        let usage = &event["usageMetadata"];
        let output = ["candidatesTokenCount", "thoughtsTokenCount"].into_iter().filter_map(|name| count(&usage[name]));
        reply.input_tokens = count(&usage["promptTokenCount"]).or(reply.input_tokens);
        reply.output_tokens = output.reduce(|sum, tokens| sum + tokens).or(reply.output_tokens);
        reply.cached_tokens = count(&usage["cachedContentTokenCount"]).unwrap_or(reply.cached_tokens);
        let candidate = &event["candidates"][0];
        for part in list(&candidate["content"]["parts"]).filter(|part| part["thought"] != true) {
            reply.text += string(&part["text"]);
            reply.tool_calls.extend(part.get("functionCall").map(|call| {
                let arguments = call.get("args").map(Value::to_string).unwrap_or_default();
                ToolCall::new(string(&call["id"]), string(&call["name"]), arguments)
            }));
        }
        reply.stop = match string(&candidate["finishReason"]) {
            _ if event["promptFeedback"]["blockReason"].is_string() => Some(Stop::Refused),
            "" => reply.stop,
            "STOP" => Some(Stop::Finished),
            "MAX_TOKENS" => Some(Stop::Length),
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => Some(Stop::Refused),
            unknown => return Err(LlmError::unknown_ending(unknown)),
        };
        Ok(())
    }
}

fn encode(message: &Message) -> Vec<Value> {
    if let Some(result) = &message.tool_result {
        let response = json!({ if result.is_error { "error" } else { "output" }: message.text });
        return vec![json!({ "functionResponse": { "name": result.tool_name, "response": response } })];
    }
    let text = (!message.text.is_empty()).then(|| json!({ "text": message.text }));
    let call = |call: &ToolCall| json!({ "functionCall": { "name": call.name, "args": call.arguments_object() }, "thoughtSignature": UNSIGNED_CALL });
    text.into_iter().chain(message.tool_calls.iter().map(call)).collect()
}
