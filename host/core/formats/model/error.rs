//! Classes of model errors, by what can be done about them.

use std::time::Duration;

use serde_json::Value;

use super::overflow::{exceeds_rate_limit_alone, is_context_overflow};
use crate::json::list;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorClass {
    /// A shorter request can succeed.
    Overflow,
    /// The answer hit its token limit.
    CutShort,
    RateLimited,
    /// The same request can succeed later.
    Transient,
    /// Only another model, or the operator, can help.
    Permanent,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct LlmError {
    pub class: ErrorClass,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl LlmError {
    pub fn new(class: ErrorClass, message: impl std::fmt::Display) -> Self {
        Self { class, message: message.to_string(), retry_after: None }
    }

    pub fn permanent(message: impl std::fmt::Display) -> Self {
        Self::new(ErrorClass::Permanent, message)
    }

    pub fn transient(message: impl std::fmt::Display) -> Self {
        Self::new(ErrorClass::Transient, message)
    }

    /// Servers invent finish reasons for replies that were filtered or cut, so an unknown reason is an error.
    pub fn unknown_ending(reason: &str) -> Self {
        let reason = crate::text::printable_line(reason, 60);
        Self::permanent(format!(
            "the reply ended with the unknown finish reason \"{reason}\", so it may not be whole. Use another model"
        ))
    }

    /// Classifies an error response, or an error event in a stream if there is no `status`. `body` must hold no key.
    pub fn from_server(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Google wraps its error in a list.
        let json = json.get(0).unwrap_or(&json);
        let error = &json["error"];
        let status = status.or_else(|| error["code"].as_u64().and_then(|code| code.try_into().ok()));
        let is = |name: &str| error["type"] == name || error["code"] == name;
        let (class, hint) = match status {
            _ if is_context_overflow(status, body) || exceeds_rate_limit_alone(body) => (ErrorClass::Overflow, ""),
            _ if is("insufficient_quota") => (ErrorClass::Permanent, " Check the account's billing."),
            Some(401 | 403) => (ErrorClass::Permanent, " Check the API key."),
            Some(404) => (ErrorClass::Permanent, " Check the model's name and the baseUrl."),
            Some(300..=399) => (ErrorClass::Permanent, " Redirects are not followed: set baseUrl to the new address."),
            Some(429) => (ErrorClass::RateLimited, ""),
            None if is("rate_limit_error") || is("rate_limit_exceeded") => (ErrorClass::RateLimited, ""),
            None | Some(408 | 409 | 499 | 500 | 502..) => (ErrorClass::Transient, ""),
            Some(_) => (ErrorClass::Permanent, ""),
        };
        let text = [&error["message"], error, &json["message"]].into_iter().find_map(Value::as_str).unwrap_or(body);
        let mut text = text.to_owned();
        crate::conversation::secrets::mask(&mut text);
        let text = crate::text::printable_line(&text, 500);
        let status = status.map_or("an error".into(), |status| format!("status {status}"));
        // Google states its wait in the body, as in `"retryDelay": "37s"`.
        let delay = list(&error["details"]).find_map(|it| it["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok());
        Self {
            retry_after: delay.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            ..Self::new(class, format!("the server answered with {status} ({text}).{hint}").trim_end_matches('.'))
        }
    }
}

/// Returns the error that an event of a stream reports, as JSON.
pub fn error_in_event(event: &Value) -> Option<String> {
    let is_error = |it: &&Value| !it["error"].is_null() || it["type"] == "error";
    let error = [event, &event["response"]].into_iter().find(is_error)?;
    // A failed response repeats its request and its text, whose words must not decide the error's class.
    let is_response = error["output"].is_array();
    Some(if is_response { serde_json::json!({ "error": error["error"] }).to_string() } else { error.to_string() })
}

impl From<crate::Error> for LlmError {
    fn from(error: crate::Error) -> Self {
        Self::permanent(error)
    }
}

impl From<LlmError> for crate::Error {
    fn from(error: LlmError) -> Self {
        Self::new(crate::ErrorKind::Model, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn an_error_is_classed_by_what_can_be_done_about_it() {
        use ErrorClass::*;
        let cases = [
            (Some(400), "prompt is too long", Overflow, "status 400 (prompt is too long)"),
            (Some(400), r#"{"message":"bad field"}"#, Permanent, "(bad field)"),
            (Some(401), r#"{"error":"who?"}"#, Permanent, "(who?). Check the API key"),
            (Some(404), "", Permanent, "the model's name"),
            (Some(307), "", Permanent, "Redirects are not followed"),
            (Some(429), "slow\n\x1b[31mdown", RateLimited, "(slow down)"),
            (Some(429), r#"{"error":{"type":"insufficient_quota"}}"#, Permanent, "billing"),
            (Some(408), "", Transient, "status 408"),
            (Some(501), "", Permanent, "status 501"),
            (Some(529), r#"[{"error":{"message":"busy"}}]"#, Transient, "(busy)"),
            (None, r#"{"error":{"code":402,"message":"no credit"}}"#, Permanent, "status 402 (no credit)"),
            (None, r#"{"error":{"type":"rate_limit_error"}}"#, RateLimited, "an error"),
            (None, "upstream died", Transient, "an error (upstream died)"),
            (Some(500), &format!("PGPASSWORD={}", "correcthorse"), Transient, "(PGPASSWORD=[redacted])"),
        ];
        for (status, body, class, words) in cases {
            let error = LlmError::from_server(status, body);
            assert_eq!(error.class, class, "{status:?} {body}");
            assert_has(&error.message, &[words]);
        }
    }

    #[test]
    fn an_event_gives_its_error_without_the_text_of_its_response() {
        let cases = [
            (json!({ "error": "no" }), Some(r#"{"error":"no"}"#)),
            (json!({ "type": "error" }), Some(r#"{"type":"error"}"#)),
            (json!({ "response": { "output": ["prompt is too long"], "error": "no" } }), Some(r#"{"error":"no"}"#)),
            (json!({ "response": { "error": null }, "delta": "error" }), None),
        ];
        for (event, error) in cases {
            assert_eq!(error_in_event(&event).as_deref(), error);
        }
    }
}
