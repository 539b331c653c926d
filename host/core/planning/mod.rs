//! Deciding before a request what leaves its conversation: what a planner is shown, and what of its plan is done.

pub mod cache;
mod outline;
pub mod pruning;
mod rules;
mod stub;

use std::time::Duration;

pub use outline::{Outline, OutlinedMessage, OutlinedTool};
pub use rules::{Decision, Plan};
pub use stub::Stub;

/// What is known of the next request, beside its messages.
#[derive(Debug, Clone, Copy)]
pub struct Situation {
    /// The size of the whole request.
    pub tokens: usize,
    pub summary_tokens: usize,
    pub window: usize,
    /// The time since the conversation's last request.
    pub idle: Option<Duration>,
    pub cache_lifetime: Duration,
    /// Whether the request is so near the window that it is compacted in any case.
    pub is_forced: bool,
    pub can_cut: bool,
    pub is_summary_free: bool,
}

impl Situation {
    /// A request that fits, in a conversation whose last request is not known.
    pub fn at_rest(tokens: usize, summary_tokens: usize, window: usize) -> Self {
        let (idle, cache_lifetime) = (None, Duration::ZERO);
        Self {
            tokens,
            summary_tokens,
            window,
            idle,
            cache_lifetime,
            is_forced: false,
            can_cut: true,
            is_summary_free: true,
        }
    }

    /// A cache of unknown age counts as warm, since losing one costs more than missing a chance.
    pub fn is_cache_warm(&self) -> bool {
        self.idle.is_none_or(|idle| idle <= self.cache_lifetime)
    }
}
