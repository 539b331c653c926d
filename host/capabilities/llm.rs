//! The `llm` capability: the compaction model, lent to a plugin within an allowance.

use std::sync::Mutex;

use futures_util::future::BoxFuture;

use crate::base::Unpoisoned;
use crate::config::{Limits, PluginConfig};
use crate::conversation::tokens::estimate_tokens;
use crate::llm::{Chain, Class, LlmError};
use crate::sandbox::{Completions, LlmRefusal, Prompt};

/// Lasts for one compaction, however many parts it has.
pub struct LlmGrant<'a> {
    id: &'a str,
    allowed: bool,
    limits: Limits,
    chain: &'a Chain<'a>,
    /// Calls and tokens.
    spent: Mutex<(usize, usize)>,
}

impl<'a> LlmGrant<'a> {
    pub fn new(id: &'a str, config: &PluginConfig, chain: &'a Chain<'a>) -> Self {
        Self { id, allowed: config.allow_llm, limits: config.limits, chain, spent: Mutex::default() }
    }

    /// What an operator adds to give the grant.
    pub fn config_line(id: &str) -> String {
        format!("recap: {{ plugins: {{ {}: {{ allow: {{ llm: true }} }} }} }}", serde_json::Value::from(id))
    }

    fn check_allowed(&self) -> Result<(), LlmRefusal> {
        let denial = || {
            format!(
                "it needs the llm grant. To give it, add this to ~/.recap/recap.json: {}",
                Self::config_line(self.id)
            )
        };
        if self.allowed { Ok(()) } else { Err(LlmRefusal::Denied(denial())) }
    }

    /// Books a call, and returns how many tokens its answer may have.
    fn book(&self, prompt_tokens: usize, wanted: usize) -> Result<usize, LlmRefusal> {
        let (calls, tokens) = &mut *self.spent.unpoisoned();
        let spent = |what: &str, limit: usize, key: &str| {
            Err(LlmRefusal::LimitReached(format!(
                "its allowance of {limit} model {what} is spent (recap.plugins.{}.limits.{key})",
                self.id
            )))
        };
        if *calls >= self.limits.llm_calls {
            return spent("calls", self.limits.llm_calls, "llmCalls");
        }
        if *tokens + prompt_tokens >= self.limits.llm_tokens {
            return spent("tokens", self.limits.llm_tokens, "llmTokens");
        }
        *calls += 1;
        *tokens += prompt_tokens;
        Ok(wanted.min(self.limits.llm_tokens - *tokens))
    }
}

impl Completions for LlmGrant<'_> {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, LlmRefusal>> {
        Box::pin(async {
            self.check_allowed()?;
            // A quarter is for the answer, and the rest allows for another tokenizer.
            Ok(self.chain.model().await?.window.tokens * 3 / 5)
        })
    }

    fn complete(&self, prompt: Prompt) -> BoxFuture<'_, Result<String, LlmRefusal>> {
        Box::pin(async move {
            self.check_allowed()?;
            let max_tokens =
                self.book(estimate_tokens(&prompt.system) + estimate_tokens(&prompt.user), prompt.max_tokens)?;
            let before = self.chain.usage().output_tokens;
            let answer = self.chain.complete(&prompt.system, &prompt.user, max_tokens).await;
            self.spent.unpoisoned().1 += self.chain.usage().output_tokens - before;
            Ok(answer?)
        })
    }
}

impl From<LlmError> for LlmRefusal {
    fn from(error: LlmError) -> Self {
        if error.class == Class::Overflow { Self::TooLarge(error.message) } else { Self::Other(error.message) }
    }
}
