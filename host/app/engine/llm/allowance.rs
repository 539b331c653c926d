//! The tokens that one compaction may spend on models.

use parking_lot::Mutex;
use recap_core::formats::model::LlmError;
use recap_core::text::thousands;

/// An answer shorter than this is not worth the cost of its prompt.
const MIN_ANSWER_TOKENS: usize = 100;

#[derive(Default)]
pub struct Allowance {
    limit: Option<usize>,
    /// The tokens spent so far, plus the most that the requests under way can cost.
    spent: Mutex<usize>,
}

impl Allowance {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Sets aside the most that a request can cost, and returns how long its answer may be.
    pub fn reserve(&self, prompt_tokens: usize, wanted: usize) -> Result<usize, LlmError> {
        let mut spent = self.spent.lock();
        let limit = self.limit.unwrap_or(usize::MAX);
        let granted = limit.saturating_sub(*spent + prompt_tokens).min(wanted);
        if granted < wanted.min(MIN_ANSWER_TOKENS) {
            let (needed, left) = (thousands(prompt_tokens), thousands(limit.saturating_sub(*spent)));
            return Err(LlmError::permanent(format!(
                "a request of {needed} tokens does not fit the {left} that are left of recap.maxModelTokens. Raise it"
            )));
        }
        *spent += prompt_tokens + granted;
        Ok(granted)
    }

    pub fn settle(&self, reserved: usize, cost: usize) {
        let mut spent = self.spent.lock();
        *spent = *spent - reserved + cost;
    }
}
