//! A summary made of the conversation's own sentences. It needs no model.

use extraction::contract::{Guest, ProviderError, ProviderInfo, Request};
use extraction::{Digest, Said, within_input};

struct Extractive;

impl Guest for Extractive {
    fn info() -> ProviderInfo {
        ProviderInfo { label: "Quotes what matters; needs no model".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        let digest = Digest::of(&request, &Said::all(&request));
        Ok(within_input(&request, |max_chars| digest.render(max_chars)))
    }
}

extraction::bindings::export!(Extractive with_types_in extraction::bindings);
