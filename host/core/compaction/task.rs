//! The request to a summarizer, whether that is a provider or the built-in one.

use serde::Serialize;

use super::Previous;
use super::safeguard::Safeguard;
use crate::compaction::settings::IdentifierPolicy;
use crate::conversation::Message;

/// An inner provider's text does not grow into this much of the room, so that its caller can add a few lines.
const MIN_RESERVED_PERCENT: usize = 4;

/// Why a compaction runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trigger {
    /// Somebody asked for it.
    Manual,
    /// The conversation came near the model's window.
    Threshold,
    /// The model refused a request as too large.
    Overflow,
    /// The transcript reached `maxActiveTranscriptBytes`.
    FileSize,
    /// A planner chose this moment.
    Planner,
    /// The calling agent did not say.
    Other,
}

#[derive(Clone, Copy)]
pub struct SummaryRequest<'a> {
    pub messages: &'a [Message],
    pub previous: Option<&'a Previous>,
    pub instructions: &'a str,
    pub identifier_policy: &'a IdentifierPolicy,
    pub focus: Option<&'a str>,
    pub trigger: Trigger,
    pub max_chars: usize,
    /// The room that is kept free for the provider that called this one.
    pub reserved_chars: usize,
    /// This part's number, and how many there are.
    pub part: (usize, usize),
    pub tail: &'a [Message],
    pub system_prompt: Option<&'a str>,
    pub safeguard: &'a Safeguard,
    /// Whether several people speak in the whole span and its tail, not only in this part.
    pub has_several_people: bool,
}

impl SummaryRequest<'_> {
    /// Returns the request for an inner provider that is given `max_chars`.
    pub fn for_inner(self, max_chars: usize) -> Self {
        let max_chars = max_chars.min(self.max_chars);
        // The room that a text earns can be given out only once, so it goes to the provider that writes most.
        let reserved_chars = match max_chars > self.max_chars / 2 {
            true => (self.max_chars - max_chars).max(self.max_chars * MIN_RESERVED_PERCENT / 100),
            false => usize::MAX,
        };
        Self { max_chars, reserved_chars, ..self }
    }

    /// Returns as much of `text` as fits, and the number of characters that were left out.
    pub fn fit(&self, text: String) -> (String, usize) {
        super::safeguard::fit(text, self.max_chars, |text| self.room_for(text))
    }

    /// Returns the character limit for a summary that says what `text` says.
    pub fn room_for(&self, text: &str) -> usize {
        // The summary of an earlier part is cut to `max_chars` before the next part gets it.
        let is_last = self.part.0 == self.part.1;
        if is_last {
            self.safeguard.room_for(text).saturating_sub(self.reserved_chars).max(self.max_chars)
        } else {
            self.max_chars
        }
    }
}
