//! A request to a model, its reply and its errors, whatever wire format they travel in.

mod error;
mod overflow;

use serde_json::{Map, Value, json};

pub use error::{ErrorClass, LlmError, error_in_event};
pub use overflow::{Excess, is_context_overflow};

use crate::conversation::{Message, ToolCall};

/// A tool that the model may call.
#[derive(Debug, Clone)]
pub struct Tool {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) parameters: Value,
}

impl Tool {
    /// `parameters` is the JSON Schema of the tool's arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// The tool as Chat Completions declares it.
    pub(super) fn as_function(&self) -> Value {
        json!({ "type": "function", "function": { "name": self.name, "description": self.description, "parameters": self.parameters } })
    }

    #[doc(hidden)]
    pub fn tokens(&self) -> usize {
        crate::conversation::tokens::estimate_tokens(&self.as_function().to_string())
    }
}

/// A request to a model. Messages of any role but assistant and tool are sent as the user's.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
    pub max_tokens: usize,
}

/// The settings of the model that a request's body is built for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub model_id: &'a str,
    /// The name of the output limit's field. Chat Completions has had two, and a server accepts only one.
    pub max_tokens_field: &'a str,
    /// The window that Ollama is to allocate. Without one it chooses.
    pub num_ctx: Option<usize>,
    /// The parameters that go into [`Slot::Options`](super::wire::Slot::Options).
    pub options: &'a Map<String, Value>,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    /// The reason why the reply ended. It is `None` until the server says that the reply is complete.
    pub stop: Option<Stop>,
    pub input_tokens: Option<usize>,
    pub output_tokens: Option<usize>,
    /// The part of the input that came from the prompt cache.
    pub cached_tokens: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Finished,
    Length,
    Refused,
}

/// Reads a token count from a server's answer.
pub fn count(value: &Value) -> Option<usize> {
    value.as_u64().map(|count| count.min(u32::MAX.into()) as usize)
}
