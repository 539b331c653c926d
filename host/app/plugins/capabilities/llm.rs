//! The `llm` capability: the compaction model, given to a plugin within an allowance.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use recap_core::conversation::tokens::estimate_tokens;
use recap_sandbox::{CapabilityError, Completions, Limits, Prompt};
use tokio::sync::Semaphore;

use super::how_to_grant;
use crate::config::PluginConfig;
use crate::engine::llm::Chain;

/// A plugin's `llm` grant for one compaction, however many parts that has.
pub struct LlmGrant<'a> {
    id: &'a str,
    allowed: bool,
    limits: Limits,
    chain: &'a Chain<'a>,
    turns: Semaphore,
    reserved: Mutex<Reserved>,
}

#[derive(Default)]
struct Reserved {
    calls: usize,
    /// The tokens of all prompts, plus the most that the answers under way can have. The chain counts finished answers.
    tokens: usize,
}

impl<'a> LlmGrant<'a> {
    /// `concurrency` is the operator's limit on requests to the model at once.
    pub fn new(id: &'a str, config: &PluginConfig, chain: &'a Chain<'a>, concurrency: Option<usize>) -> Self {
        let turns = Semaphore::new(concurrency.unwrap_or(Semaphore::MAX_PERMITS));
        Self { id, allowed: config.allow_llm, limits: config.limits, chain, turns, reserved: Mutex::default() }
    }

    /// Reserves a call, and returns how many tokens its answer may have.
    fn reserve(&self, prompt_tokens: usize, wanted: usize) -> Result<usize, CapabilityError> {
        let mut reserved = self.reserved.lock();
        let spent = |what: &str, limit: usize, key: &str| {
            Err(CapabilityError::LimitReached(format!(
                "its allowance of {limit} model {what} is spent (recap.plugins.{}.limits.{key})",
                self.id
            )))
        };
        if reserved.calls >= self.limits.llm_calls {
            return spent("calls", self.limits.llm_calls, "llmCalls");
        }
        let used = reserved.tokens + self.chain.usage().output_tokens + prompt_tokens;
        if used >= self.limits.llm_tokens {
            return spent("tokens", self.limits.llm_tokens, "llmTokens");
        }
        let granted = wanted.min(self.limits.llm_tokens - used);
        reserved.calls += 1;
        reserved.tokens += prompt_tokens + granted;
        Ok(granted)
    }
}

pub(super) fn check_allowed(id: &str, is_allowed: bool) -> Result<(), CapabilityError> {
    let denial = || CapabilityError::Denied(format!("it needs the llm grant. {}", how_to_grant(id, true, &[])));
    is_allowed.then_some(()).ok_or_else(denial)
}

impl Completions for LlmGrant<'_> {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, CapabilityError>> {
        Box::pin(async {
            check_allowed(self.id, self.allowed)?;
            // A quarter of the window is for the answer, and the remaining margin allows for another tokenizer.
            Ok(self.chain.model().await?.window() * 3 / 5)
        })
    }

    fn complete(&self, prompt: Prompt) -> BoxFuture<'_, Result<String, CapabilityError>> {
        Box::pin(async move {
            check_allowed(self.id, self.allowed)?;
            let _turn = self.turns.acquire().await;
            let wanted = (prompt.max_tokens as usize).min(self.chain.model().await?.max_output_tokens());
            let max_tokens = self.reserve(estimate_tokens(&prompt.system) + estimate_tokens(&prompt.user), wanted)?;
            let answer = self.chain.complete(&prompt.system, &prompt.user, max_tokens).await;
            self.reserved.lock().tokens -= max_tokens;
            Ok(answer?)
        })
    }
}

/// A stub for the model, so that a provider that needs one can be checked with no key and at no cost.
#[derive(Default)]
pub struct StubModel {
    was_asked: AtomicBool,
}

impl StubModel {
    pub fn was_asked(&self) -> bool {
        self.was_asked.load(Ordering::Relaxed)
    }
}

impl Completions for StubModel {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, CapabilityError>> {
        Box::pin(async { Ok(16_000) })
    }

    fn complete(&self, _: Prompt) -> BoxFuture<'_, Result<String, CapabilityError>> {
        self.was_asked.store(true, Ordering::Relaxed);
        Box::pin(async { Ok("(The model's answer would be here.)".into()) })
    }
}
