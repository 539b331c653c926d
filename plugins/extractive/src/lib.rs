//! A summary made of the conversation's own sentences. It needs no model.

use extraction::contract::{Guest, ProviderError, ProviderInfo, Request};
use extraction::{Dialogue, Said, fill};

struct Extractive;

impl Guest for Extractive {
    fn info() -> ProviderInfo {
        ProviderInfo { label: "Quotes what matters; needs no model".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        // The room can grow to twice `max_chars`.
        let ranked = Dialogue::of(&request, &Said::all(&request)).rank(2 * request.max_chars as usize);
        Ok(fill(&request, |max_chars| ranked.render(max_chars)))
    }
}

extraction::bindings::export!(Extractive with_types_in extraction::bindings);
