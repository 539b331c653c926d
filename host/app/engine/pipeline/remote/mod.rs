//! Compacting for an agent that keeps its conversation itself, and sends the messages as JSON.

mod array;
mod last;
mod openclaw;
mod plan;
mod prepared;
mod shared_jobs;
mod span_request;
mod summarize;

use std::time::Duration;

use recap_core::conversation::{Identity, checked_id};
use recap_core::formats::request::Document;
use recap_core::{Error, Result};
use schemars::{JsonSchema, schema_for};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Recap, Request, RunOptions, Window};
use crate::config::{MIN_WINDOW, Scope};
pub use array::{ArrayOptions, CompactedArray};
pub use last::{LastCompaction, LastRequest};
pub use plan::{PlanOptions, Planned};
pub use span_request::{ROOM_IN_OPENCLAW, SpanOptions};
pub use summarize::{Preparation, SpanService, Summarized};

const SUMMARY_CHARS: std::ops::RangeInclusive<usize> = 100..=500_000;

/// The options that any caller may set.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// The provider's id, or `builtin`. By default the configured one. An object is taken for a router's rules, and ignored.
    #[serde(default, deserialize_with = "provider_id")]
    pub provider: Option<String>,
    /// Whether the built-in summarizer takes over from a provider that fails. By default it does.
    pub fallback: Option<bool>,
    /// What the summary should favour.
    pub focus: Option<String>,
    /// Lowers the configured `timeoutSeconds`.
    pub timeout_ms: Option<u64>,
    /// The summary's limit in UTF-16 units.
    #[schemars(range(min = *SUMMARY_CHARS.start(), max = *SUMMARY_CHARS.end()))]
    pub max_chars: Option<usize>,
    /// Whether only to try the provider: no hook runs, and nothing is archived or recorded.
    #[serde(default, deserialize_with = "or_default")]
    pub dry_run: bool,
    /// The caller's own id for this conversation. The archive and the history go by it.
    #[serde(default, deserialize_with = "conversation_id")]
    pub conversation: Option<String>,
    /// The id of the sub-agent whose messages these are, within that conversation.
    pub sub_agent: Option<String>,
}

/// Reads `provider`, ignoring OpenRouter's field of the same name, which holds its routing rules.
fn provider_id<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(field)? {
        Value::Object(_) => Ok(None),
        id => Option::deserialize(id).map_err(D::Error::custom),
    }
}

/// Reads `conversation`. In OpenAI's Responses API it may be an object that holds the id.
fn conversation_id<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    let field = Value::deserialize(field)?;
    Option::deserialize(field.get("id").unwrap_or(&field)).map_err(D::Error::custom)
}

fn or_default<'de, D: Deserializer<'de>>(field: D) -> Result<bool, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}

/// Reads the fields that any caller may send, and those of one route.
pub fn read_options<T: DeserializeOwned + JsonSchema>(document: &Document) -> Result<(Options, T)> {
    let schemas = [schema_for!(Options), schema_for!(T)];
    let fields = schemas.iter().filter_map(|schema| schema.get("properties")?.as_object());
    document.refuse_misspelt(&Vec::from_iter(fields.flat_map(|fields| fields.keys().map(String::as_str))))?;
    Ok((document.options(|_| true)?, document.options(|_| true)?))
}

impl Options {
    /// Builds the request. `sender` has the name that the agent gave itself, and that of its token.
    fn request(self, recap: &Recap, sender: &Identity) -> Result<Request> {
        if self.max_chars.is_some_and(|chars| !SUMMARY_CHARS.contains(&chars)) {
            return Err(Error::input(format!(
                "maxChars must be from {} to {}",
                SUMMARY_CHARS.start(),
                SUMMARY_CHARS.end()
            )));
        }
        let mut request = Request::new(recap, &Scope::of_caller(&sender.agent));
        request.identity = Identity {
            conversation: checked_id("conversation", self.conversation)?,
            thread: checked_id("subAgent", self.sub_agent)?,
            ..sender.clone()
        };
        request.options = RunOptions {
            provider: self.provider.filter(|id| !id.trim().is_empty()),
            focus: self.focus,
            dry_run: self.dry_run,
            may_fall_back: self.fallback.unwrap_or(true),
            max_chars: self.max_chars,
            ..request.options
        };
        let rules = &mut request.options.rules;
        rules.timeout = self.timeout_ms.map_or(Duration::MAX, Duration::from_millis).min(rules.timeout);
        Ok(request)
    }
}

/// The window that a request names, or else the `usual` one.
fn window_or(named: Option<u32>, usual: Window) -> Result<Window> {
    match named {
        Some(..MIN_WINDOW) => Err(Error::input(format!("window must be {MIN_WINDOW} tokens or more"))),
        Some(tokens) => Ok(Window::Tokens(tokens as usize)),
        None => Ok(usual),
    }
}
