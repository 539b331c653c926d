//! How long a model service keeps a prompt in its cache, and what it charges for that.
//!
//! Prices are Anthropic's, as multiples of the price of an input token.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::formats::array::thinking::is_claude;
use crate::formats::request::Document;
use crate::text::pattern;

pub const READ_PRICE: f64 = 0.1;
pub const WRITE_PRICE: f64 = 1.25;
pub const OUTPUT_PRICE: f64 = 5.0;

/// Claude's cache lasts five minutes. Other services promise no exact time, and OpenAI's may last an hour.
pub fn usual_lifetime(model: &str) -> Duration {
    if is_claude(model) { Duration::from_mins(5) } else { Duration::from_hours(1) }
}

/// Returns the lifetime that `request` asks for, or else the usual one.
pub fn lifetime_of(request: &Document, model: &str) -> Duration {
    // Inside a text the quotes would be escaped, so a message that only talks about the cache does not match.
    static FOR_AN_HOUR: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""cache_control"\s*:\s*\{[^{}]*"ttl"\s*:\s*"1h""#));
    match request.fields.text("prompt_cache_retention").as_str() {
        "24h" => Duration::from_hours(24),
        _ if FOR_AN_HOUR.is_match(request.text) => Duration::from_hours(1),
        _ => usual_lifetime(model),
    }
}

/// The price of a prompt of `tokens`, of which the first `cached` are in the cache.
pub fn price(tokens: usize, cached: usize) -> f64 {
    READ_PRICE * cached.min(tokens) as f64 + WRITE_PRICE * tokens.saturating_sub(cached) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn the_request_or_its_model_gives_the_lifetime() {
        let marked = |mark| json!({ "messages": [{ "content": [{ "cache_control": mark }] }] });
        let for_an_hour = marked(json!({ "type": "ephemeral", "ttl": "1h" }));
        let cases = [
            ("claude-opus-4-6", marked(json!({ "type": "ephemeral" })), 300),
            ("anthropic/Claude-Sonnet-5", marked(json!({ "ttl": "5m" })), 300),
            ("claude-opus-4-6", json!({ "messages": [{ "content": for_an_hour.to_string() }] }), 300),
            ("claude-opus-4-6", for_an_hour, 3600),
            ("gpt-5", json!({ "input": [] }), 3600),
            ("gpt-5", json!({ "input": [], "prompt_cache_retention": "24h" }), 86_400),
        ];
        for (model, request, seconds) in cases {
            let text = format!("{request:#}");
            assert_eq!(lifetime_of(&Document::parse(text.as_bytes()).unwrap(), model).as_secs(), seconds, "{text}");
        }
    }
}
