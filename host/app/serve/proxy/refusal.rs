//! Detects an upstream's answer that another try could cure. The caller still gets the whole answer.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use recap_core::formats::array::thinking::is_about_moved_thinking;
use recap_core::formats::model::{Excess, error_in_event};
use recap_core::json;
use recap_core::json::raw::Raw;
use recap_core::text::pattern;
use regex::Regex;
use serde_json::Value;
use tokio::time::timeout;

use super::encoding;
use crate::engine::llm::event_data;

/// How much of an answer is read. A Responses stream opens with two copies of the request's tools and instructions.
const MAX_BYTES: usize = 256 << 10;
/// How long an answer is held back. Most services refuse a request as soon as they have counted its tokens.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The types of the events that say only that the request arrived, or that the connection lives.
static WITHOUT_CONTENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(ping|keep[_-]?alive|heartbeat|message_start|codex\..*|response\.(created|queued|in_progress|metadata))$",
    )
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Refusal {
    TooLarge {
        excess: Excess,
        is_server_error: bool,
    },
    /// The request has thinking that was signed after other messages.
    MovedThinking,
    /// The service finds some other fault with the request, which a fold may have caused.
    Invalid,
}

impl Refusal {
    /// An error inside a stream has no `status`.
    fn of(status: Option<u16>, error: &str) -> Option<Self> {
        // Local servers report with status 500 that their chat template refuses the messages.
        static OF_TEMPLATE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i)\broles?\b|template|jinja|system message"));
        static OF_SERVER: LazyLock<Regex> = LazyLock::new(|| pattern(r#""code":"?5[0-9][0-9]\b|server_error"#));
        static OF_REQUEST: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#""code":"?400\b|(?i)invalid_(request|argument|prompt)"#));
        if let Some(excess) = Excess::of(status, error) {
            let is_server_error = status.map_or_else(|| OF_SERVER.is_match(error), |status| status >= 500);
            return Some(Self::TooLarge { excess, is_server_error });
        }
        match status {
            _ if is_about_moved_thinking(error) => Some(Self::MovedThinking),
            Some(400 | 422) => Some(Self::Invalid),
            Some(500) => OF_TEMPLATE.is_match(error).then_some(Self::Invalid),
            None => OF_REQUEST.is_match(error).then_some(Self::Invalid),
            Some(_) => None,
        }
    }
}

/// Reads an error to its end. If `watches_success`, also reads a successful answer up to its first content, since only
/// then is it too late to try again. A refusal that comes after the timeout goes to `on_late`.
pub async fn look_for(
    response: Response,
    watches_success: bool,
    on_late: impl Fn(Refusal) + Send + 'static,
) -> (Response, Option<Refusal>) {
    let status = response.status();
    if !(status.is_client_error() || status.is_server_error() || status.is_success() && watches_success) {
        return (response, None);
    }
    let (head, body) = response.into_parts();
    let error_status = (!status.is_success()).then_some(status.as_u16());
    let mut scanner = Scanner { headers: head.headers.clone(), error_status, start: Vec::new(), skipped: 0 };
    let (mut rest, mut broke_off) = (body.into_data_stream().fuse(), None);
    let reading = async {
        loop {
            let chunk = rest.next().await.and_then(|chunk| chunk.map_err(|cause| broke_off = Some(Err(cause))).ok());
            if let Poll::Ready(refusal) = scanner.read(chunk.as_deref()) {
                return refusal;
            }
        }
    };
    let verdict = timeout(TIMEOUT, reading).await;
    // Whatever was read is kept, since the caller gets it too.
    let start = stream::iter([Ok(Bytes::from(scanner.start.clone()))].into_iter().chain(broke_off));
    let mut scanner = verdict.is_err().then_some(scanner);
    let watched = rest.map(Some).chain(stream::iter([None])).filter_map(move |chunk| {
        let bytes = chunk.as_ref().and_then(|chunk| chunk.as_deref().ok());
        if let Some(Poll::Ready(refusal)) = scanner.as_mut().map(|scanner| scanner.read(bytes)) {
            scanner = None;
            refusal.into_iter().for_each(&on_late);
        }
        std::future::ready(chunk)
    });
    (Response::from_parts(head, Body::from_stream(start.chain(watched))), verdict.ok().flatten())
}

/// Looks at the start of an answer. Its text shows whether it is a stream, since some services send no `Content-Type`.
struct Scanner {
    headers: HeaderMap,
    /// The status, if it is an error's.
    error_status: Option<u16>,
    /// The bytes so far, as they came.
    start: Vec<u8>,
    /// How much of the decoded text is known to hold no content.
    skipped: usize,
}

impl Scanner {
    /// Takes the next chunk, or `None` at the end.
    fn read(&mut self, chunk: Option<&[u8]>) -> Poll<Option<Refusal>> {
        self.start.extend(chunk.unwrap_or_default());
        let is_over = chunk.is_none() || self.start.len() >= MAX_BYTES;
        if self.error_status.is_some() && !is_over {
            return Poll::Pending;
        }
        let decoded = encoding::unpack_start(&self.headers, &self.start, MAX_BYTES);
        let text = String::from_utf8_lossy(&decoded);
        let error = match self.error_status {
            Some(_) => Poll::Ready(Some(json::unescaped(text.into()))),
            None => error_in(text.trim_start_matches('\u{feff}').trim_start(), &mut self.skipped, is_over),
        };
        match error {
            Poll::Pending if is_over => Poll::Ready(None),
            error => error.map(|error| Refusal::of(self.error_status, &error?)),
        }
    }
}

/// Returns the error that comes before any content in `text`, whose first `skipped` bytes are known to hold neither.
fn error_in(text: &str, skipped: &mut usize, is_over: bool) -> Poll<Option<String>> {
    if text.starts_with(['{', '[']) {
        return error_in_json(text.trim_start_matches('['));
    }
    let is_field = |name: &str| text.starts_with(name) || name.starts_with(text);
    if !["data:", "event:", "id:", "retry:", ":"].into_iter().any(is_field) {
        return Poll::Ready(None);
    }
    // A server that refuses a request may leave out the blank line after its error.
    let unread = [text.get(*skipped..).unwrap_or_default(), if is_over { "\n\n" } else { "" }].concat();
    let mut events = event_data(stream::iter([Ok::<_, Infallible>(Bytes::from(unread))]));
    while let Some(Ok(data)) = events.next().now_or_never().flatten() {
        let data = data.trim_end_matches("\n[DONE]");
        let kind = Raw::parse(data).unwrap_or_default().fields().text("type");
        if !WITHOUT_CONTENT.is_match(&kind) && !WITHOUT_CONTENT.is_match(data) && !["", "{}"].contains(&data) {
            return Poll::Ready(json::parse(data).ok().as_ref().and_then(error_in_event));
        }
    }
    *skipped = text.rfind("\n\n").unwrap_or(0);
    Poll::Pending
}

/// Returns the error that a JSON answer, or the first line of a stream of them, consists of.
fn error_in_json(text: &str) -> Poll<Option<String>> {
    match text.split('"').take(3).collect::<Vec<_>>().as_slice() {
        [_, "error", _] => match serde_json::Deserializer::from_str(text).into_iter::<Value>().next() {
            Some(Ok(json)) => Poll::Ready(error_in_event(&json)),
            _ => Poll::Pending,
        },
        [_, _, _] => Poll::Ready(None),
        _ => Poll::Pending,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_found_before_the_first_content_however_the_answer_is_split() {
        let error = r#"{"error":{"code":"context_length_exceeded"}}"#;
        let cases = [
            (format!("data: {error}\n\n"), true),
            (format!("\u{feff}: wait\r\n\r\ndata: {error}"), true),
            (format!("event: keepalive\ndata: {{\"type\":\"keepalive\"}}\n\ndata: {{}}\n\ndata: {error}\n\n"), true),
            (format!("data: {{\"type\":\"response.created\"}}\n\ndata: {error}\ndata: [DONE]\n\n"), true),
            (format!("\n \n{error}"), true),
            (format!("[{error}]"), true),
            (format!("data: {{\"choices\":[]}}\n\ndata: {error}\n\n"), false),
            (format!("{{\"message\":{error}}}\n"), false),
            ("The context length exceeded all hopes.".into(), false),
            (String::new(), false),
        ];
        for (answer, is_refusal) in cases {
            for size in [3, 7, 1000] {
                let mut scanner =
                    Scanner { headers: HeaderMap::new(), error_status: None, start: Vec::new(), skipped: 0 };
                let mut verdicts =
                    answer.as_bytes().chunks(size).map(Some).chain([None]).map(|chunk| scanner.read(chunk));
                let verdict = verdicts.find(Poll::is_ready).map(|verdict| verdict.map(|it| it.is_some()));
                assert_eq!(verdict, Some(Poll::Ready(is_refusal)), "{answer:?} in chunks of {size}");
            }
        }
    }

    #[test]
    fn only_a_fault_in_the_request_is_worth_another_try() {
        let passing = Refusal::TooLarge { excess: Excess::Tokens { stated_window: None }, is_server_error: true };
        let cases = [
            (Some(400), "thinking must be passed back", Some(Refusal::Invalid)),
            (Some(400), "The block is bound to a different conversation", Some(Refusal::MovedThinking)),
            (Some(500), "Conversation roles must alternate", Some(Refusal::Invalid)),
            (None, r#"{"error":{"type":"invalid_request_error"}}"#, Some(Refusal::Invalid)),
            (None, r#"{"error":{"type":"overloaded_error"}}"#, None),
            (None, r#"{"error":{"type":"server_error","message":"an invalid response"}}"#, None),
            (None, r#"{"error":{"code":500,"message":"Context size has been exceeded."}}"#, Some(passing)),
            (Some(500), "oops", None),
            (Some(401), "invalid key", None),
            (Some(429), "slow down", None),
        ];
        for (status, error, refusal) in cases {
            assert_eq!(Refusal::of(status, error), refusal, "{error}");
        }
    }
}
