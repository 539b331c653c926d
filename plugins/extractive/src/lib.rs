//! A summary made of the conversation's own sentences. It needs no model.

use std::mem::ManuallyDrop;

use extraction::contract::{Guest, ProviderError, ProviderInfo, Request};
use extraction::{DetailedMessage, Dialogue, render_to_fit};

struct Extractive;

impl Guest for Extractive {
    fn info() -> ProviderInfo {
        ProviderInfo { label: "Quotes what matters; needs no model".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        // The instance ends with this call, so freeing these would only take time.
        let request = ManuallyDrop::new(request);
        let messages = ManuallyDrop::new(DetailedMessage::from_request(&request));
        // The room can grow to twice `max_chars`.
        let ranked =
            ManuallyDrop::new(Dialogue::from_request(&request, &messages).rank(2 * request.max_chars as usize));
        Ok(render_to_fit(&request, |max_chars| ranked.render(max_chars)))
    }
}

extraction::bindings::export!(Extractive with_types_in extraction::bindings);
