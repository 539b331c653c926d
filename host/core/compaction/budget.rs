//! How a window is divided. OpenClaw's defaults assume a large one, so each is capped by a share of it.

use super::{RECENT_MESSAGES, Span};
use crate::compaction::settings::CompactionConfig;
use crate::conversation::tokens::estimate_tokens;
use crate::text::{chars, head};

const DEFAULT_RESERVE: usize = 16_384;
const DEFAULT_RESERVE_FLOOR: usize = 20_000;
pub const DEFAULT_TAIL: usize = 20_000;
const MIN_SUMMARY_CHARS: usize = 500;

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub window: usize,
    /// The tokens that are kept free for the model's reply.
    pub reserve: usize,
    /// The target size of the tail, in tokens.
    pub tail: usize,
    /// The tail's limit, however large its messages are.
    pub max_tail: usize,
}

impl Budget {
    pub fn new(config: &CompactionConfig, window: usize) -> Self {
        let scaled =
            |setting: Option<usize>, default: usize| setting.map_or(default.min(window / 4), |set| set.min(window / 2));
        let reserve = scaled(config.reserve_tokens, DEFAULT_RESERVE)
            .max(scaled(config.reserve_tokens_floor, DEFAULT_RESERVE_FLOOR));
        let max_tail = (window - reserve) / 2;
        let tail = config.keep_recent_tokens.unwrap_or(DEFAULT_TAIL.min(window / 5)).min(max_tail);
        Self { window, reserve, tail, max_tail }
    }

    /// Returns the context size above which a live conversation is compacted.
    pub fn threshold(&self) -> usize {
        self.window - self.reserve
    }

    /// Returns the fewest tokens that must be left for the reply if a request is to fit.
    pub fn min_reply(&self) -> usize {
        (self.window / 16).min(1024)
    }

    /// Returns the room for the reply to a request of `tokens`, allowing for an estimate that is a little low.
    pub fn reply_tokens(&self, tokens: usize) -> Option<usize> {
        let left = self.window.checked_sub(tokens).filter(|&left| left >= self.min_reply())?;
        Some(left.saturating_sub(tokens / 20).min(self.reserve.max(4 * self.min_reply())).max(self.min_reply()))
    }

    /// Caps `setting` at an eighth of the window, measured in characters of the span's language.
    pub fn summary_chars(&self, setting: usize, span: &Span) -> usize {
        let samples = || span.messages.iter().rev().take(RECENT_MESSAGES).map(|message| head(&message.text, 500));
        let (sample_chars, sample_tokens) =
            (samples().map(chars).sum::<usize>(), samples().map(estimate_tokens).sum::<usize>());
        let chars_per_token =
            if sample_tokens == 0 { 4.0 } else { (sample_chars as f64 / sample_tokens as f64).min(4.0) };
        setting.min((((self.window / 8) as f64 * chars_per_token) as usize).max(MIN_SUMMARY_CHARS))
    }
}
