//! Talking to model servers. A key leaves this module only in a request's headers.

mod allowance;
mod anthropic;
mod caller_model;
mod catalog;
mod chain;
mod credentials;
mod endpoint;
mod error;
mod model;
mod ollama;
mod openai;
mod overflow;
mod params;
mod probe;
mod responses;
mod transport;

use recap_core::conversation::{Message, ToolCall};
use recap_core::json::{list, string};
use serde_json::Value;

pub(crate) use caller_model::CallerModel;
pub(crate) use chain::Chain;
pub use chain::ModelUsage;
pub(crate) use endpoint::USER_AGENT;
pub(crate) use error::{ErrorClass, LlmError, error_in_event};
pub(crate) use model::{Model, Models, NO_MODEL_WINDOW, Window};
pub use overflow::is_context_overflow;
pub(crate) use overflow::stated_window;

/// A tool that the model may call.
#[derive(Debug, Clone)]
pub struct Tool {
    name: String,
    description: String,
    parameters: Value,
}

impl Tool {
    /// `parameters` is the JSON Schema of the tool's arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    pub(crate) fn tokens(&self) -> usize {
        recap_core::conversation::tokens::estimate_tokens(&openai::tool(self).to_string())
    }
}

/// Messages of any role but assistant and tool are sent as the user's.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [Tool],
    pub max_tokens: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    /// `None` until the server says that the reply is complete.
    pub stop: Option<Stop>,
    pub input_tokens: Option<usize>,
    pub output_tokens: Option<usize>,
    /// The part of the input that came from the prompt cache.
    pub cached_tokens: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    Finished,
    Length,
    Refused,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Dialect {
    OpenAi,
    Responses,
    Anthropic,
    Ollama,
}

impl Dialect {
    const ALL: [Self; 4] = [Self::OpenAi, Self::Responses, Self::Anthropic, Self::Ollama];

    /// OpenClaw's name for it.
    fn api(self) -> &'static str {
        ["openai-completions", "openai-responses", "anthropic-messages", "ollama"][self as usize]
    }
}

fn count(value: &Value) -> Option<usize> {
    value.as_u64().map(|count| count.min(u32::MAX.into()) as usize)
}
