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
        r"reduce the length of the messages|range of input length should be|(body|payload size) exceeds.{0,20} [0-9]+ bytes",
        r"prompt has [0-9,]+ tokens?, but.{0,40}context size|(longer than|exceeds) (the )?max(imum)?[ _]model[ _]len",
        "上下文(过长|超出|长度超)|超出最大上下文|请压缩上下文",
    ])
});

/// The group of each pattern is the limit. The first two are Anthropic's, and the third is vLLM's.
static TOO_MUCH_MEDIA: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"too (?:much media|many images)[^>\\]{0,60}(?:>|\\u003e) ([0-9]+)",
        r"for many-image requests",
        r"(?:at most|maximum of|up to|no more than|limit of) ([0-9]+) (?:input )?(?:image|PDF page|document|media)",
        r"(?:number|count) of (?:images|media|image links)\W.{0,40}(?:exceed|too |allowed|limit)|image count.{0,30}exceed",
        r"too (?:much media|many (?:images|image inputs|pictures|documents|PDF pages))",
    ])
});

static RATE_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"rate[ _-]?limit|tokens per (second|min|hour|day)|\bTP[MD]\b|quota|throttl|too many requests|please wait",
    ])
});

static NOT_ABOUT_THE_WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        RATE_LIMIT.as_str(),
        r"credits|can only afford|billing",
        r"(took|taking|waited) too long|timed out|image.{0,40}(too large|exceeds)",
        // These are about one field, such as the id of a call.
        r"(\b|_)(id|name|description|user|key|instructions)\W{1,5}(string |is )?too long",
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

/// The limit that a refused request was over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Excess {
    Tokens {
        stated_window: Option<usize>,
    },
    /// The request had too many images or pages of documents.
    Media {
        stated_limit: Option<usize>,
    },
    Bytes,
}

impl Excess {
    /// Returns `None` if a shorter conversation would not cure the error.
    pub fn of(status: Option<u16>, text: &str) -> Option<Self> {
        static BYTES: LazyLock<Regex> =
            LazyLock::new(|| any_of(&[r"request_too_large|(payload|body|entity).{0,30}(too large|exceeds)"]));
        let is_rate_limit = status == Some(429) || RATE_LIMIT.is_match(text);
        if let Some(found) = TOO_MUCH_MEDIA.captures(text).filter(|_| !is_rate_limit) {
            let stated = found.iter().skip(1).flatten().next();
            return Some(Self::Media { stated_limit: stated.and_then(|limit| limit.as_str().parse().ok()) });
        }
        is_context_overflow(status, text).then(|| match stated_window(text) {
            None if status == Some(413) || BYTES.is_match(text) => Self::Bytes,
            stated_window => Self::Tokens { stated_window },
        })
    }
}

/// Returns whether one request has more tokens than its account may send in a minute, so that waiting cannot help.
pub fn exceeds_rate_limit_alone(text: &str) -> bool {
    static FIGURES: LazyLock<Regex> =
        LazyLock::new(|| any_of(&[r"\bI?TPM\b.{0,10}Limit:? ([0-9]+),(?: Used:? [0-9]+,)? Requested:? ~?([0-9]+)"]));
    FIGURES.captures(text).is_some_and(|figures| figures[2].parse::<u64>().ok() > figures[1].parse().ok())
}

/// Returns the window that the text of an overflow error states, if it states one.
fn stated_window(text: &str) -> Option<usize> {
    static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r"(?:context|prompt|model) (?:length|size|window)(?: is| of)? \(?([0-9][0-9,]{2,})",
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
            "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
            "Invalid 'messages': array too long. Expected an array with maximum length 2048",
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
            (400, "Invalid 'messages[7].tool_calls[0].id': string too long. Expected a string with maximum length 40"),
            (400, "Invalid 'input[3].call_id': string too long"),
            (400, "Invalid request: the tool's name is too long"),
            (504, "The request took too long"),
        ];
        for (status, text) in others {
            assert!(!is_context_overflow(Some(status), text), "{text}");
        }
    }

    #[test]
    fn a_refusal_names_the_limit_that_was_passed() {
        let media = |stated_limit| Some(Excess::Media { stated_limit });
        let cases = [
            (400, "Too much media: 0 document pages + 101 images > 100", media(Some(100))),
            (400, r"too many images and documents: 120 + 0 \u003e 100", media(Some(100))),
            (400, "At most 4 image(s) may be provided in one prompt.", media(Some(4))),
            (400, "A maximum of 100 PDF pages may be provided.", media(Some(100))),
            (400, "Exceeded maximum number of images (50) allowed in the request.", media(None)),
            (400, "image dimensions exceed max allowed size for many-image requests: 2000 pixels", media(None)),
            (400, "Too many images in request. Max is 20.", media(None)),
            (413, "", Some(Excess::Bytes)),
            (400, "Request payload size exceeds the limit: 20971520 bytes.", Some(Excess::Bytes)),
            (
                400,
                "prompt is longer than the maximum model length of 4096",
                Some(Excess::Tokens { stated_window: Some(4096) }),
            ),
            (500, "Context size has been exceeded.", Some(Excess::Tokens { stated_window: None })),
            (429, "Too many images per minute", None),
            (400, "image exceeds 5 MB maximum", None),
        ];
        for (status, text, excess) in cases {
            assert_eq!(Excess::of(Some(status), text), excess, "{text}");
        }
    }

    #[test]
    fn only_a_request_that_no_minute_has_room_for_exceeds_a_rate_limit_alone() {
        crate::fixtures::assert_separates(
            exceeds_rate_limit_alone,
            &["Request too large on tokens per min (TPM): Limit 30000, Requested 37313."],
            &["on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000.", "(TPD): Limit 100, Requested 200"],
        );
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
