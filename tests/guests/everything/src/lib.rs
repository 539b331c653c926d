//! Uses every function of the contract. A build of it for each released version is kept in tests/compat.

use exports::recap::compaction::compaction_provider::{self, ProviderError, ProviderInfo, Request};
use exports::recap::compaction::hooks::{self, After, Before};
use recap::compaction::host::{Level, estimate_tokens, log};
use recap::compaction::llm;

wit_bindgen::generate!({ path: "../../../wit", world: "observing-llm-provider" });

struct Everything;

impl compaction_provider::Guest for Everything {
    fn info() -> ProviderInfo {
        ProviderInfo { label: "Uses the whole contract".into(), version: "1.0.0".into() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        let user = request.messages[0].text.clone();
        let refused = |_| ProviderError::Other("the model refused".into());
        let max_tokens = estimate_tokens(&user).min(llm::max_prompt_tokens().map_err(refused)?);
        let answer = llm::complete(&llm::Prompt { system: request.instructions, user, max_tokens }).map_err(refused)?;
        Ok(format!("{} messages: {answer}", request.messages.len()))
    }
}

impl hooks::Guest for Everything {
    fn before_compaction(event: Before) {
        log(Level::Warn, &format!("before {} messages", event.message_count));
    }

    fn after_compaction(event: After) {
        log(Level::Warn, &format!("after {}", event.summarizer));
    }
}

export!(Everything);
