//! The `host`, `llm`, `batch`, `providers` and `state` imports.

use super::bindings::{batch, host, llm, providers, state, types};
use super::capabilities::{Prompt, State};
use super::channel::in_batch;
use super::guest::Guest;

impl types::Host for Guest {}

impl host::Host for Guest {
    fn log(&mut self, level: host::Level, text: String) {
        self.log.log(level, &text);
    }

    fn estimate_tokens(&mut self, text: String) -> u32 {
        recap_core::conversation::tokens::estimate_tokens(&text) as u32
    }
}

impl llm::Host for Guest {
    async fn max_prompt_tokens(&mut self) -> Result<u32, llm::LlmError> {
        Ok(self.channel.max_prompt_tokens().await? as u32)
    }

    async fn complete(&mut self, prompt: llm::Prompt) -> Result<String, llm::LlmError> {
        self.channel.complete(prompt.into()).await
    }
}

impl batch::Host for Guest {
    async fn complete_all(
        &mut self,
        prompts: Vec<llm::Prompt>,
    ) -> wasmtime::Result<Vec<Result<String, llm::LlmError>>> {
        in_batch(prompts.into_iter().map(|prompt| self.channel.complete(prompt.into()))).await
    }
}

impl providers::Host for Guest {
    async fn summarize(
        &mut self,
        id: String,
        options: providers::Options,
    ) -> Result<String, providers::SummarizeError> {
        let memory_left = self.memory_left();
        self.channel.summarize(id, options, memory_left).await
    }
}

impl state::Host for Guest {
    fn load(&mut self) -> Option<String> {
        self.state.as_ref().and_then(State::load)
    }

    fn save(&mut self, text: String) -> Result<(), String> {
        self.state.as_ref().ok_or("state can be saved only from `summarize`")?.save(text)
    }
}

impl From<llm::Prompt> for Prompt {
    fn from(llm::Prompt { system, user, max_tokens }: llm::Prompt) -> Self {
        Self { system, user, max_tokens }
    }
}
