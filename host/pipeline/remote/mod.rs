//! Compacting for an agent that keeps its conversation itself, and sends the messages as JSON.

mod array;
mod summarize;

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

pub use array::{ArrayChoices, CompactedArray};
pub use summarize::{SpanChoices, Summarized};

use super::{Recap, Request};
use crate::base::{Error, Result};
use crate::config::CompactionConfig;

const SUMMARY_CHARS: std::ops::RangeInclusive<usize> = 100..=500_000;

/// What any caller may choose.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Choices {
    /// The provider's id, or `builtin`. By default the configured one.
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
    /// It comes in a header, since a request's own fields may be a service's.
    #[serde(skip)]
    pub agent: Option<String>,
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
            agent: self.agent.unwrap_or(usual.agent),
            provider: self.provider.filter(|id| !id.trim().is_empty()),
            focus: self.focus,
            may_fall_back: self.fallback.unwrap_or(true),
            max_chars: self.max_chars,
            ..usual
        })
    }
}
