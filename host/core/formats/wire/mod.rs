//! The formats that model services and their SDKs speak. A new one is a file here, and a line in the tables below.

pub mod anthropic;
mod chat;
pub mod gemini;
mod ollama;
pub mod responses;
mod vercel;

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub use anthropic::Anthropic;
pub use chat::Chat;
pub use gemini::Gemini;
pub use ollama::Ollama;
pub use responses::Responses;
pub use vercel::Vercel;

use super::decoder::{self, Block, Decoder};
use super::model::{LlmError, Reply, Request, Target};
use super::summary::summary_message;
use crate::conversation::{Message, Role};
use crate::json::raw::{Fields, Raw, splice};

pub type Format = &'static dyn MessageFormat;
pub type Api = &'static dyn WireFormat;

/// The formats of message arrays. An item belongs to the first that recognizes it.
pub const ARRAY_FORMATS: [Format; 5] = [&Anthropic, &Vercel, &Responses, &Chat, &Gemini];
/// The APIs that a model in the config can have.
pub const MODEL_APIS: [Api; 4] = [&Chat, &Responses, &Anthropic, &Ollama];
/// The APIs whose requests the proxy folds.
const PROXIED_APIS: [Api; 5] = [&Chat, &Responses, &Anthropic, &Ollama, &Gemini];

/// How a format writes its messages. An SDK's format has only this, and no [`WireFormat`].
pub trait MessageFormat: Sync {
    /// Returns the value of `--format`, and of a request's `format`.
    fn name(&self) -> &'static str;

    fn title(&self) -> &'static str;

    /// Returns whether only this format has such an item.
    fn recognizes(&self, item: &Item) -> bool;

    /// Returns whether only this format has such fields beside its messages.
    fn recognizes_request(&self, _request: &Fields) -> bool {
        false
    }

    /// Adds the item's messages to `decoder`. The error says what is wrong with the item.
    fn decode(&self, item: &Item, decoder: &mut Decoder) -> Result<(), String>;

    fn user_content(&self, text: String) -> Value {
        text.into()
    }

    /// Returns `summary` as the user's message in a request.
    fn summary_item(&self, summary: &str) -> String {
        json!({ "role": "user", "content": self.user_content(summary_message(summary)) }).to_string()
    }

    /// Returns `text` as the model's message in a request.
    fn reply_item(&self, text: &str) -> String {
        json!({ "role": "assistant", "content": text }).to_string()
    }

    /// Returns the output of each of the item's tool results, or none at all unless plain text can replace each.
    fn outputs<'a>(&self, item: &Item<'a>) -> Vec<Raw<'a>> {
        Vec::from_iter((decoder::role(&item.fields) == Some(Role::Tool)).then(|| item.fields.get("content")))
    }

    /// Returns `text` as one of those outputs.
    fn output(&self, text: &str) -> Value {
        text.into()
    }

    /// Returns whether `block` is thinking that Claude has signed.
    fn is_signed_thinking(&self, _block: &Block) -> bool {
        false
    }
}

/// All that recap knows of one model API: its messages, its requests and its replies.
pub trait WireFormat: Sync {
    fn spec(&self) -> &'static ApiSpec;

    /// `base_url` must have no trailing slash.
    fn url(&self, base_url: &str) -> String {
        format!("{base_url}{}", self.spec().route)
    }

    /// `path` must have no trailing slash.
    fn is_served_at(&self, path: &str) -> bool {
        path.ends_with(self.spec().route)
    }

    /// Returns the model that a `request` to `path` asks for.
    fn model_of(&self, _path: &str, request: &Fields) -> String {
        request.text("model")
    }

    /// Returns the path at which the model behind `path` streams its reply, and a parameter that the query needs.
    fn streaming_route(&self, path: &str) -> (String, Option<(&'static str, &'static str)>) {
        (path.into(), None)
    }

    fn request_body(&self, target: Target, request: Request) -> Value;

    /// Adds one event of a stream, or a whole answer, to `reply`.
    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), LlmError>;
}

/// The fixed facts of a model API.
pub struct ApiSpec {
    /// The value of `api` in the config, as OpenClaw spells it.
    pub name: &'static str,
    /// The suffix of a request's path.
    pub route: &'static str,
    pub messages: Format,
    /// The headers that every request must have.
    pub headers: &'static [(&'static str, &'static str)],
    /// The header that takes the key. Without one, the key is sent as a bearer token.
    pub key_header: Option<&'static str>,
    /// Whether a reply streams as lines of JSON rather than as server-sent events.
    pub streams_json_lines: bool,
    /// Each slot comes with the names of the parameters that go there, separated by spaces.
    parameters: &'static [(Slot, &'static str)],
}

impl ApiSpec {
    /// Returns where a parameter of the config goes in a request, or `None` if this API does not take it.
    pub fn slot_of(&self, parameter: &str) -> Option<Slot> {
        self.parameters.iter().find(|(_, names)| names.split(' ').any(|name| name == parameter)).map(|(slot, _)| *slot)
    }
}

/// The place of a parameter in a request's body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// The parameter is a field of the body, under its own name.
    Field,
    /// The parameter is the field with this name, which takes a list even for one value.
    List(&'static str),
    /// The parameter is a field of the body's `options`.
    Options,
    /// The parameter is an object whose fields are all merged into the body.
    Spread,
}

/// One entry of a request's list of messages.
pub struct Item<'a> {
    pub json: Raw<'a>,
    pub fields: Fields<'a>,
    pub blocks: Vec<Block<'a>>,
}

impl<'a> Item<'a> {
    pub fn new(json: Raw<'a>) -> Self {
        let fields = json.fields();
        Self { json, blocks: Block::all(fields.get("content")), fields }
    }

    fn role(&self) -> Result<Role, String> {
        decoder::role(&self.fields)
            .ok_or_else(|| unsupported("its role must be system, developer, user, assistant or tool"))
    }

    /// Returns the format that the item's shape identifies, if any does.
    pub fn format(&self) -> Option<Format> {
        // Gateways put other formats' blocks in a chat message, whose calls must still be read.
        if self.fields.first(&["tool_calls", "tool_call_id"]).is_set() {
            return Some(&Chat);
        }
        ARRAY_FORMATS.into_iter().find(|format| format.recognizes(self))
    }

    /// Decodes the item by itself, so its results lack their tools' names.
    pub fn messages(&self, usual: Format) -> Result<Vec<Message>, String> {
        let mut decoder = Decoder::default();
        self.decode(usual, &mut decoder)?;
        Ok(decoder.messages.into_iter().map(|(_, message)| message).collect())
    }

    /// Returns the item with new `texts` for some of its tool results, each given with its number among them.
    pub fn with_outputs<'t>(&self, usual: Format, texts: impl Iterator<Item = (usize, &'t str)>) -> String {
        let (format, json) = (self.format().unwrap_or(usual), self.json.json());
        let outputs = format.outputs(self);
        let edit = |(number, text): (usize, &str)| {
            Some((outputs.get(number).filter(|it| it.is_set())?.place_in(json), format.output(text).to_string()))
        };
        String::from_utf8_lossy(&splice(json.as_bytes(), texts.filter_map(edit).collect())).into()
    }

    /// Decodes the item in its own format, or else in the `usual` one.
    pub fn decode(&self, usual: Format, decoder: &mut Decoder) -> Result<(), String> {
        // The AI SDK's UI messages have `parts` too, and Bedrock's blocks have no type.
        let is_unknown = self.fields.has("parts") && !self.fields.has("content") && !Gemini.recognizes(self)
            || self.blocks.iter().any(|block| block.kind.is_empty());
        if is_unknown && decoder::role(&self.fields).is_some_and(|role| role != Role::Tool) {
            return Err(unsupported("its content is in no known form"));
        }
        self.format().unwrap_or(usual).decode(self, decoder)
    }
}

fn unsupported(problem: &str) -> String {
    let known = ARRAY_FORMATS.map(|format| format!("{} ({})", format.title(), format.name())).join(", ");
    format!("{problem}. recap reads {known}. Convert the messages to one of these")
}

/// Returns the format called `name`, ignoring case.
pub fn named(name: &str) -> Result<Format, String> {
    let format = ARRAY_FORMATS.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
    format.ok_or_else(|| format!("it must be one of {}", ARRAY_FORMATS.map(MessageFormat::name).join(", ")))
}

/// Returns the API that a model service speaks at `path`, if the proxy folds it.
pub fn at_route(path: &str) -> Option<Api> {
    PROXIED_APIS.into_iter().find(|api| api.is_served_at(path.trim_end_matches('/')))
}

/// Strips a trailing `/v1`, since people write an address both with and without it.
pub fn without_version(base_url: &str) -> &str {
    base_url.strip_suffix("/v1").unwrap_or(base_url)
}

impl<F: MessageFormat + ?Sized> PartialEq<F> for dyn MessageFormat {
    fn eq(&self, other: &F) -> bool {
        self.name() == other.name()
    }
}

impl<F: WireFormat> PartialEq<F> for dyn WireFormat {
    fn eq(&self, other: &F) -> bool {
        self.spec().name == other.spec().name
    }
}

impl serde::Serialize for dyn MessageFormat {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl JsonSchema for dyn MessageFormat {
    fn schema_name() -> Cow<'static, str> {
        "Format".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": ARRAY_FORMATS.map(MessageFormat::name) })
    }
}

#[cfg(test)]
mod tests;
