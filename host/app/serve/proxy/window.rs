//! The window of a request's model, and when a request is too large for it.

use recap_core::compaction::CompactionConfig;
use recap_core::compaction::budget::Budget;

use super::limits::{Limits, Size};
use crate::config::MIN_WINDOW;
use crate::engine::llm::NO_MODEL_WINDOW;

#[derive(Clone, Copy, Default)]
pub struct Window {
    /// The operator's figure. A service may drop what exceeds it, so a larger request waits for its summary.
    pub configured: Option<usize>,
    /// The catalog's figure. An account may have more, so a larger request is tried.
    pub listed: Option<usize>,
    /// The figure that Ollama runs the model with.
    pub of_ollama: Option<usize>,
}

impl Window {
    pub fn known(self) -> Option<usize> {
        self.configured.into_iter().chain(self.of_ollama).min().or(self.listed)
    }

    pub fn tokens(self) -> usize {
        self.known().unwrap_or(NO_MODEL_WINDOW)
    }

    /// Returns the size above which Ollama might cut a request. Its tokenizers need up to a quarter more than estimated.
    pub fn safe_for_ollama(self) -> Option<usize> {
        self.of_ollama.map(|tokens| tokens / 5 * 4)
    }

    /// Returns whether a request of `tokens` must not be sent while a summary is still on its way.
    pub fn must_wait(self, tokens: usize) -> bool {
        self.configured.into_iter().chain(self.safe_for_ollama()).any(|limit| tokens > limit)
    }
}

/// The sizes at which one conversation is folded.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub limits: Limits,
    /// The tokens above which a request needs a fold.
    pub tokens: usize,
    /// The tokens that no fold takes away.
    fixed_tokens: usize,
}

impl Thresholds {
    pub fn new(rules: &CompactionConfig, window: Window, limits: Limits, fixed_tokens: usize) -> Self {
        let limits = limits.and(Limits::of_window(window.tokens()));
        let tokens = Budget::new(rules, limits.window).threshold().min(window.safe_for_ollama().unwrap_or(usize::MAX));
        Self { limits, tokens, fixed_tokens }
    }

    pub fn needs_fold(self, size: Size) -> bool {
        self.is_over(size, self.tokens, self.limits)
    }

    /// Returns whether a summary should be prepared, which is once three quarters of the room are used.
    pub fn is_near(self, size: Size) -> bool {
        let near = Limits { media: self.limits.media / 4 * 3, bytes: self.limits.bytes / 4 * 3, ..self.limits };
        self.is_over(size, self.tokens - self.lead(), near)
    }

    /// Returns the tokens by which a conversation grows while its summary is prepared.
    pub fn lead(self) -> usize {
        self.tokens.saturating_sub(self.fixed_tokens) / 4
    }

    /// A fold is of no use if the tools and the system prompt nearly fill the window.
    fn is_over(self, size: Size, tokens: usize, limits: Limits) -> bool {
        size.tokens > tokens && size.tokens.saturating_sub(self.fixed_tokens) > limits.window / 8
            || size.media > limits.media
            || size.bytes > limits.bytes
    }

    /// The window that the summary and the tail are measured against, less a share for what no fold takes away.
    pub fn foldable_window(self) -> usize {
        let window = self.limits.window;
        let part = window * self.tokens.saturating_sub(self.fixed_tokens) / self.tokens.max(1);
        part.max(window / 8).max(MIN_WINDOW as usize)
    }
}
