//! Compacting for an agent that keeps its conversation itself, and sends the messages as JSON.

mod array;
mod summarize;

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use array::ArrayRequest;

use super::{Recap, Request};
use crate::base::{Error, Result};
use crate::config::CompactionConfig;

const SUMMARY_CHARS: std::ops::RangeInclusive<usize> = 100..=500_000;

/// What any caller may choose.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choices {
    pub provider: Option<String>,
    pub fallback: Option<bool>,
    pub focus: Option<String>,
    pub timeout_ms: Option<u64>,
    pub max_chars: Option<usize>,
}

impl Choices {
    fn request(self, recap: &Recap) -> Result<Request> {
        if self.max_chars.is_some_and(|chars| !SUMMARY_CHARS.contains(&chars)) {
            return Err(Error::input(format!(
                "maxChars must be from {} to {}",
                SUMMARY_CHARS.start(),
                SUMMARY_CHARS.end()
            )));
        }
        let usual = Request::new(recap);
        let timeout = self.timeout_ms.map_or(Duration::MAX, Duration::from_millis).min(usual.rules.timeout);
        Ok(Request {
            rules: CompactionConfig { timeout, ..usual.rules },
            provider: self.provider.filter(|id| !id.trim().is_empty()),
            focus: self.focus,
            may_fall_back: self.fallback.unwrap_or(true),
            max_chars: self.max_chars,
            ..usual
        })
    }
}

pub fn parse(json: &[u8]) -> Result<Value> {
    crate::base::json::parse(&String::from_utf8_lossy(json))
        .map_err(|cause| Error::input(format!("the input is not valid JSON, or nests over 128 deep: {cause}")))
}

/// A request, with the messages taken out first so that they are not copied.
pub fn fields<T: DeserializeOwned>(mut json: Value) -> Result<(Vec<Value>, Choices, T)> {
    let Some(Value::Array(messages)) = json.get_mut("messages").map(Value::take) else {
        return Err(Error::input(r#"the input has no list of messages. Send {"messages": [...]}"#));
    };
    fn read<T: DeserializeOwned>(json: &Value) -> Result<T> {
        serde_path_to_error::deserialize(json)
            .map_err(|cause| Error::input(crate::base::text::one_line(&cause.to_string(), 300)))
    }
    Ok((messages, read(&json)?, read(&json)?))
}

fn each_message<T>(messages: &[Value], mut decode: impl FnMut(&Value) -> Result<T>) -> Result<Vec<T>> {
    let located =
        |(position, message)| decode(message).map_err(|cause| Error::input(format!("messages[{position}]: {cause}")));
    messages.iter().enumerate().map(located).collect()
}
