//! What the codecs of message lists share: the messages so far, and the calls that results refer to.

use std::collections::HashMap;

use super::blocks;
use crate::conversation::{Message, Role, ToolCall, ToolResult};
use crate::json::raw::{Fields, Raw};

#[derive(Default)]
pub struct Decoder {
    /// The messages, each with the index of the item that it starts in. One item can hold several messages.
    pub messages: Vec<(usize, Message)>,
    /// The index of the item that is being read.
    pub place: usize,
    /// Whether the last item was part of a reply that the next item may continue.
    pub is_in_reply: bool,
    tool_names: HashMap<String, String>,
}

impl Decoder {
    pub fn push(&mut self, mut message: Message) {
        message.joins_previous |= self.has_read_item();
        self.messages.push((self.place, message));
    }

    /// Leaves out an empty message, unless its item would then have none.
    pub fn push_rest(&mut self, message: Message) {
        if !message.is_empty() || !self.has_read_item() {
            self.push(message);
        }
    }

    fn has_read_item(&self) -> bool {
        self.messages.last().is_some_and(|(place, _)| *place == self.place)
    }

    /// Providers are promised JSON text. Some formats hold it in a string, where a model may have written anything.
    pub fn call(&mut self, id: String, name: String, arguments: Raw) -> ToolCall {
        let text = arguments.text();
        let arguments = text.as_deref().and_then(|text| Raw::parse(text).ok()).unwrap_or(arguments);
        self.tool_names.insert(id.clone(), name.clone());
        ToolCall { id, name, arguments: if arguments.is_set() { arguments.compact() } else { "{}".into() } }
    }

    /// Takes the `name` that a result gives its tool, for a call that is not known under the result's id.
    pub fn name_call(&mut self, call_id: &str, name: Option<String>) {
        if let Some(name) = name {
            self.tool_names.entry(call_id.into()).or_insert(name);
        }
    }

    pub fn push_result(&mut self, call_id: String, output: Message, is_error: bool) {
        let tool_name = self.tool_names.get(&call_id).cloned().unwrap_or_default();
        self.push(Message {
            tool_result: Some(ToolResult { call_id, tool_name, is_error, ..ToolResult::default() }),
            ..output
        });
    }
}

/// Returns whether `caller` is the id of a program that the service started before `message`, and that is making a
/// call in it. The service resumes that program, so the two must stay together.
pub fn is_called_by_earlier(caller: Raw, message: &Message) -> bool {
    caller.text().is_some_and(|id| !message.tool_calls.iter().any(|call| call.id == id))
}

pub fn role(item: &Fields) -> Option<Role> {
    match item.text("role").as_str() {
        // Granite models on Ollama are steered through `control`.
        "system" | "developer" | "control" => Some(Role::System),
        "user" => Some(Role::User),
        "assistant" => Some(Role::Assistant),
        "tool" | "function" => Some(Role::Tool),
        _ => None,
    }
}

pub struct Block<'a> {
    pub kind: String,
    pub fields: Fields<'a>,
    pub json: Raw<'a>,
}

impl<'a> Block<'a> {
    /// Returns the blocks of `content`. A string is one block of text.
    pub fn all(content: Raw<'a>) -> Vec<Self> {
        let blocks =
            if content.is_list() { content.items() } else { Vec::from_iter(content.is_set().then_some(content)) };
        blocks.into_iter().map(Self::of).collect()
    }

    pub fn of(json: Raw<'a>) -> Self {
        let fields = json.fields();
        Self { kind: if json.is_object() { fields.text("type") } else { "text".into() }, fields, json }
    }

    /// Adds a block that is not a tool call or result. Agents mix block types, so every format reads all of them.
    pub fn add_to(&self, message: &mut Message) {
        let fields = &self.fields;
        match self.kind.as_str() {
            "text" if !self.json.is_object() => {
                message.add_text(self.json.text().unwrap_or_else(|| self.json.compact()))
            }
            "text" | "input_text" | "output_text" => message.add_text(fields.text("text")),
            "refusal" => message.add_text(fields.text("refusal")),
            "thinking" | "reasoning" | "reasoning_text" | "summary_text" => {
                message.add_thinking(fields.first(&["thinking", "text"]).text().unwrap_or_default());
            }
            "redacted_thinking" => {}
            "image" | "image_url" | "input_image" | "image-data" | "image-url" | "computer_screenshot" => {
                let media_type = fields.get("source").get("media_type").text().or(fields.get("mediaType").text());
                message.images.push(media_type.unwrap_or_else(|| "image/*".into()));
            }
            "document" | "search_result" | "web_search_result" | "tool_reference" | "file" | "input_file"
            | "file-data" | "file-url" | "media" | "input_audio" => {
                message.attachments.push(blocks::attachment(&self.kind, self.json))
            }
            _ => message.attachments.push(blocks::unknown(self.json)),
        }
    }
}

/// Decodes `content` that holds no call or result into a message.
pub fn plain(role: Role, content: Raw) -> Message {
    let mut message = Message::new(role, "");
    for block in Block::all(content) {
        match block.kind.as_str() {
            "" if role == Role::Tool => message.add_text(block.json.compact()),
            _ => block.add_to(&mut message),
        }
    }
    message
}
