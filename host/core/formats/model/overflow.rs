//! Distinguishes a request that was too large from the errors that only sound like one.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

fn any_of(kinds: &[&str]) -> Regex {
    RegexBuilder::new(&kinds.join("|")).case_insensitive(true).build().expect("the patterns are valid")
}

static TOO_LARGE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        // These are error codes.
        r"request_too_large|exceed_context|context[ _]overflow",
        // These say that something exceeds the context.
        r"(exceed|greater than|longer than|larger than|too (long|large) for|not fit).{0,60}context[ _](length|window|size|limit)",
        r"context[ _](length|window|size|limit).{0,30}(exceed|overflow|is full|is only)",
        // The limit is stated, then what was sent.
        r"max(imum)? (context|prompt|input) (length|size)",
        // These call the input too big.
        r"\b(prompt|input|request|messages?|conversation)\b.{0,40}too (long|large)|too many (input|prompt) tokens",
        // These say that the input is over a maximum.
        r"\b(prompt|input|request|total)\b.{0,60}exceed.{0,40}(max|limit).{0,30}(tokens|size|length|context)",
        r"\b(prompt|input|total)[ _](tokens?|length)\b.{0,60}exceed.{0,40}(max|limit)|exceed.{0,20}model.{0,12}token limit",
        r"reduce the length of the messages|range of input length should be|body exceeds [0-9]+ bytes",
        r"prompt has [0-9,]+ tokens?, but.{0,40}context size",
        "上下文(过长|超出|长度超)|超出最大上下文|请压缩上下文",
    ])
});

static NOT_ABOUT_THE_WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"rate[ _-]?limit|tokens per (second|min|hour|day)|\bTP[MD]\b|quota|throttl|too many requests|please wait",
        r"credits|can only afford|billing",
        r"(took|taking|waited) too long|timed out|image.{0,40}(too large|exceeds)",
    ])
});

/// Whether a model's error means that the request was too large for its window,
/// so that a shorter one can succeed. `status` is the HTTP status, if there was one.
///
/// A request over a limit in bytes counts, since sending less cures it. Rate
/// limits do not, nor does an output limit that fills the window by itself.
pub fn is_context_overflow(status: Option<u16>, text: &str) -> bool {
    !matches!(status, Some(401 | 402 | 429))
        && (status == Some(413) || TOO_LARGE.is_match(text))
        && !NOT_ABOUT_THE_WINDOW.is_match(text)
        && !output_fills_window(text)
}

/// Returns the window that the text of an overflow error states, if it states one.
pub fn stated_window(text: &str) -> Option<usize> {
    static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r"(?:context|prompt) (?:length|size|window)(?: is| of)? \(?([0-9][0-9,]{2,})",
            r"(?:[0-9]|tokens) (?:>|\\u003e) ([0-9][0-9,]{2,})",
            r"(?:tokens allowed|limit of) \(?([0-9][0-9,]{2,})",
        ])
    });
    let figure = LIMIT.captures(text)?.iter().skip(1).flatten().next()?;
    figure.as_str().replace(',', "").parse().ok()
}

fn output_fills_window(text: &str) -> bool {
    static FIGURES: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[r"context length is ([0-9]+).*?\b([0-9]+) (?:in the (?:output|completion)|output tokens)"])
    });
    FIGURES.captures(text).is_some_and(|figures| figures[2].parse::<u64>().ok() >= figures[1].parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_is_distinguished_from_errors_that_sound_like_one() {
        let overflows = [
            "request_too_large",
            "context length exceeded",
            "input exceeds the maximum number of tokens",
            "input token count exceeds the maximum number of input tokens",
            "input is too long for the model",
            "ollama error: context length exceeded",
            r#"{"code":"context_length_exceeded"}"#,
            "Your conversation is longer than the context window of this deployment",
            "Total tokens 9000 exceeded the limit of the model",
            "上下文过长",
            "Please reduce the length of the messages or completion.",
            "Range of input length should be [1, 129024]",
            "Prompt has 9,100 tokens, but the configured context size is 8,192 tokens",
            "decoded body exceeds 4194304 bytes",
            "The maximum context length is 4096 tokens. You requested 5000 (4900 in the messages, 100 in the completion).",
        ];
        for text in overflows {
            assert!(is_context_overflow(Some(400), text), "{text}");
        }
        assert!(is_context_overflow(Some(413), "") && is_context_overflow(None, "prompt is too long"));
        let others = [
            (429, "prompt is too long for your plan right now"),
            (413, "Request too large: 9000 tokens per minute allowed"),
            (400, "max_tokens must be at most 8192"),
            (
                400,
                "The maximum context length is 4096 tokens. You requested 5000 (4 in the messages, 4996 in the completion).",
            ),
            (400, "The input image is too large"),
            (504, "The request took too long"),
        ];
        for (status, text) in others {
            assert!(!is_context_overflow(Some(status), text), "{text}");
        }
    }

    #[test]
    fn the_stated_window_is_the_limit_and_not_what_was_sent() {
        let cases = [
            ("The maximum context length is 4096 tokens. You requested 5000.", Some(4096)),
            ("prompt is too long: 210000 tokens > 200000 maximum", Some(200_000)),
            (r"210000 tokens \u003e 200000", Some(200_000)),
            ("Prompt has 9,100 tokens, but the configured context size is 8,192 tokens", Some(8192)),
            ("The input of 9000 tokens is too long", None),
        ];
        for (text, window) in cases {
            assert_eq!(stated_window(text), window, "{text}");
        }
    }
}
