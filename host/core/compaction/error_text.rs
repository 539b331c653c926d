//! Detects error reports that a proxy, a model server or a provider returns in place of a summary.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::text::{head, pattern};

/// A summary may well be about an error, so an error phrase counts only at the start of a text of a few lines.
const MAX_LINES: usize = 3;
const MAX_BYTES: usize = 2000;

static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let labelled = r"(?:[\w.]+ ){0,2}[\w.]*(?:error|exception)(?: code)?(?: ?\(?\d{3}\)?)?(?:[:\]]| - |$)|(?:\w+ )?api error(?:[:(]| \(?\d|$)";
    let limits = r"(?:\w+ ){0,3}(?:credits?|quota|balance|limit) (?:has been |is |are )?(?:exhausted|depleted|reached|exceeded|used up)(?:[.:!,;(|]|$)|you(?:'ve| have) (?:reached|hit) the [\w ]{0,30}limit";
    let status = r"(?:http(?:/[\d.]+)? |status:? )[45]\d\d\b|[45]\d\d:? (?:status code|[a-z ]*(?:error|gateway|unavailable|requests?|unauthorized|forbidden|not found|timeout))";
    // These may also be the subject of a sentence, which an error does not go on with.
    let titles = r"(?:internal server error|bad gateway|gateway time-?out|service (?:temporarily )?unavailable|too many requests|rate[ _-]limit(?:ed| exceeded| reached)|payment required|quota exceeded)(?:[.:!,;(]| [-(]| for | on [\w.-]+:|$)";
    let funds = r"(?:(?:you|your \w+)(?: have| has| are| is|'ve|'re)? )?(?:insufficient|not enough|(?:run |ran )?out of|no (?:more|remaining)|do(?:es)?(?: not|n't) have (?:enough|sufficient|any)) (?:\w+ )?(?:credits?|quota|balance|funds)\b(?:[.:!,;(]| (?:to|for|in|on|left|remaining)\b|$)|this request requires more credits";
    let phrases = "request (?:failed|timed out)|upstream (?:connect|request|error)|\
        an? (?:unexpected |internal |unknown )?error (?:has )?occurred|something went wrong|overloaded[.!]?$|\
        (?:the |our )?(?:model|server|service|engine)s? (?:is|are) (?:currently |temporarily )?(?:overloaded|unavailable|busy)|\
        the server had an error|you(?:'ve| have)? (?:exceeded|hit|reached) your|(?:your )?credit balance is too low|\
        (?:invalid|incorrect) api key|prompt is too long|this model's maximum context";
    let account = r"(?:your|this|the account behind this) (?:api key|account|key|balance|credits?|quota|subscription|plan|trial)\b[ -~]{0,80}?\b(?:credits?|balance|quota|funds|top up|billing|suspended|expired|exhausted|too low|limit)\b";
    pattern(&format!(
        r"(?i-u)^(?:(?:sorry|oops)[,!] )?(?:{labelled}|{status}|{titles}|{limits}|{funds}|{phrases}|{account})"
    ))
});

/// A text that tells of work on an error is a summary, as "Fixed a TypeError: …" is.
static NARRATIVE: LazyLock<Regex> = LazyLock::new(|| {
    let verbs =
        "fix|resolv|debugg|investigat|trac|handl|diagnos|reproduc|address|remov|add|report|caus|solv|correct|avoid";
    let subjects = "found|saw|hit|got|user|agent|i|we|goal|task";
    pattern(&format!(
        r"(?i-u)^(?:(?:{verbs})(?:e|es|ed|ing)?|{subjects}) |\b(?:was|is now|been) (?:fixed|resolved|traced)\b"
    ))
});

pub fn is_error_text(text: &str) -> bool {
    let text = text.trim();
    let start = head(text, 40).to_lowercase();
    if ["<!doctype html", "<html", "traceback (most recent"].iter().any(|opening| start.starts_with(opening)) {
        return true;
    }
    let is_error_body = || {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        !json["error"].is_null() || json["object"] == "error" || json["type"] == "error"
    };
    let words = text.trim_start_matches(|c: char| c != '#' && !c.is_alphanumeric());
    text.len() < MAX_BYTES
        && (text.lines().count() <= MAX_LINES && OPENING.is_match(words) && !NARRATIVE.is_match(words)
            || is_error_body())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn an_error_is_recognized_but_a_summary_about_one_is_not() {
        let errors = [
            "API Error: 529 Overloaded",
            "Error: upstream unavailable",
            "502 Bad Gateway",
            "HTTP/1.1 503",
            "<!DOCTYPE html><title>Just a moment</title>",
            "Traceback (most recent call last):\n a\n b\n c\nKeyError",
            r#"{"type":"error","error":{"message":"no"}}"#,
            r#"[{"error":{"code":500}}]"#,
            "⚠️ Rate limit exceeded. Try again in 20s.",
            "litellm.APIConnectionError: the host is down",
            "Sorry, something went wrong.",
            "The model is currently overloaded",
            "You exceeded your current quota, please check your plan.",
            "The account behind this API key doesn't have enough credits. Please top up",
            "You have insufficient credits to make this request. Add more in the settings.",
            "Insufficient Balance",
            "Provider returned error: 429 rate limited",
            "Credits exhausted. Please top up.",
            "Monthly usage limit reached.",
            "You've reached the free daily limit.",
            "You've run out of credits.",
            "You don't have enough credits for this model.",
            "Rate limit reached for gpt-4o in organization x",
            "OpenAI API error (429): slow down",
            "Upstream error: no healthy host",
        ];
        let summaries = [
            "Error handling was added to the parser.",
            "The user reported: 502 Bad Gateway.",
            "## Error: 502\nFixed.",
            "Error: 502 was the symptom.\nThe cause was DNS.\nIt is fixed.\nTests pass.",
            "Overloaded operators were removed.",
            "404 rows were imported.",
            "Fixed a TypeError: cannot read properties of undefined, in cart.js.",
            "Fixed TypeError: x is null. Tests pass.",
            "TypeError: x is undefined was fixed in app.js.",
            "Debugged the error: the port was taken.",
            "API error handling was moved to one module.",
            "Rate-limited the login route to five tries.",
            "Insufficient funds handling was added to the checkout.",
            r#"{"goal":"ship","error":null}"#,
        ];
        assert_separates(is_error_text, &errors, &summaries);
    }
}
