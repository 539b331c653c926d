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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn the_reserve_and_the_tail_scale_with_the_window() {
        // Each row has the window and the configured reserve, floor and tail, then the resulting reserve and tail.
        let cases = [
            (1_000_000, [None; 3], (20_000, 20_000)),
            (16_000, [None; 3], (4000, 3200)),
            (16_000, [None, None, Some(20_000)], (4000, 6000)),
            (16_000, [Some(50_000), None, Some(100)], (8000, 100)),
            (200_000, [Some(1000), None, None], (20_000, 20_000)),
            (200_000, [Some(1000), Some(0), None], (1000, 20_000)),
        ];
        for (window, [reserve_tokens, reserve_tokens_floor, keep_recent_tokens], expected) in cases {
            let budget = Budget::new(
                &CompactionConfig { reserve_tokens, reserve_tokens_floor, keep_recent_tokens, ..config() },
                window,
            );
            assert_eq!((budget.reserve, budget.tail), expected, "{budget:?}");
            assert_eq!(budget.threshold(), window - expected.0);
        }
    }

    #[test]
    fn a_reply_gets_what_the_request_leaves() {
        let budget = Budget::new(&config(), 16_000);
        let rooms = [0, 14_000, 15_000, 15_001, 99_000].map(|tokens| budget.reply_tokens(tokens));
        assert_eq!(rooms, [Some(4000), Some(1300), Some(1000), None, None]);
    }

    #[test]
    fn a_summary_gets_an_eighth_of_the_window_in_its_language() {
        let limit =
            |window, text: &str| Budget::new(&config(), window).summary_chars(16_000, &span(&[vec![user(text)]]));
        let english = "Please summarize everything carefully";
        assert_eq!([100, 16_000, 1_000_000].map(|window| limit(window, english)), [500, 8000, 16_000]);
        assert!((2000..2500).contains(&limit(16_000, "请先检查数据库连接池的配置")));
    }
}
