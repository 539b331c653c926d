//! The forms in which a caller may send the messages of a span.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::request::at;
use super::{claude_code, opencode, pi};
use crate::Result;
use crate::conversation::{MIN_SHARE, Message};
use crate::json::raw::Raw;

/// Each message of an item gets a copy of its id, so a longer id is dropped.
const MAX_ID_BYTES: usize = 256;

// Only pi's items have a `role` of their own. A server from before `messageForm` therefore refuses the other forms.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MessageForm {
    /// Each item is a message as pi and OpenClaw store it.
    #[default]
    Pi,
    /// Each item is `{ row, time, sent }`, with a row as Claude Code gives it to a hook.
    ClaudeCode,
    /// Each item is `{ info, parts }`, as opencode gives it to a plugin.
    Opencode,
}

#[derive(Default)]
pub struct Decoded {
    pub messages: Vec<Message>,
    /// For each message, this has the item at which a tail must start in order to hold it whole.
    pub starts: Vec<usize>,
    /// The first item held this summary.
    pub previous_summary: Option<String>,
    /// So many of the last messages are an unfinished turn. In pi's form, the caller counts them.
    pub open_turn: Option<usize>,
}

impl MessageForm {
    /// If the caller has named the previous summary, no item is taken for it. This uses every core, so it blocks.
    pub fn decode(self, items: &[Raw], has_previous_summary: bool) -> Result<Decoded> {
        match self {
            Self::ClaudeCode => claude_code::rows::decode(items, has_previous_summary),
            Self::Opencode => opencode::decode(items),
            Self::Pi => {
                let read = |(place, item): (usize, &Raw)| pi::decode_message(item.json()).map_err(|it| at(place, it));
                let results: Vec<_> =
                    items.par_iter().enumerate().with_min_len(MIN_SHARE).with_max_len(MIN_SHARE).map(read).collect();
                // Collecting twice makes the error that of the first bad message.
                let messages = results.into_iter().collect::<Result<_>>()?;
                Ok(Decoded { messages, starts: Vec::from_iter(0..items.len()), ..Decoded::default() })
            }
        }
    }
}

impl Decoded {
    pub(super) fn push(&mut self, message: Message, start: usize, id: Raw, time: Raw) {
        let id = if id.json().len() <= MAX_ID_BYTES { id.text() } else { None };
        self.messages.push(Message { id, time: time.number().map(|time| time as i64), ..message });
        self.starts.push(start);
    }
}

#[cfg(test)]
impl Decoded {
    /// This gives each message as `start label: body`.
    pub(super) fn lines(&self) -> Vec<String> {
        let line = |(message, start): (&Message, _)| format!("{start} {}: {}", message.label(), message.body());
        self.messages.iter().zip(&self.starts).map(line).collect()
    }
}
