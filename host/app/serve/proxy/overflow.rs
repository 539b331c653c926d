//! Whether the upstream's answer says that the request was too large. The answer stays whole.

use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use recap_core::formats::model::{error_in_event, is_context_overflow, stated_window};
use recap_core::formats::wire::{anthropic, responses};
use recap_core::json;
use recap_core::json::raw::Raw;
use tokio::time::{Instant, timeout_at};

use super::encoding;

/// A Responses stream opens with two copies of the request's tools and instructions.
const MAX_BYTES: usize = 256 << 10;
/// A service refuses a request as soon as it has counted its tokens.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The services that refuse inside a stream have larger windows than this.
const MIN_TOKENS_FOR_STREAMS: usize = 4096;

pub enum Overflow {
    TooLarge {
        stated_window: Option<usize>,
    },
    /// The history has thinking that was signed under a fold which is lost. Only a new fold takes that out.
    FoldIsLost,
}

impl Overflow {
    fn of(status: Option<u16>, error: &str, sent: Size) -> Option<Self> {
        if is_context_overflow(status, error) {
            return Some(Self::TooLarge { stated_window: stated_window(error) });
        }
        // In a shorter history it was the client that moved the thinking.
        let may_have_been_folded = sent.window.is_none_or(|window| sent.tokens > window / 2);
        (may_have_been_folded && anthropic::is_about_moved_thinking(error)).then_some(Self::FoldIsLost)
    }
}

/// What was sent, by recap's estimate.
#[derive(Clone, Copy)]
pub struct Size {
    pub tokens: usize,
    pub window: Option<usize>,
}

impl Size {
    pub const UNREAD: Self = Self { tokens: usize::MAX, window: None };
}

/// Reads an error to its end, and a stream up to its first event with content. Only then is it too late to try again.
pub async fn look_for(response: Response, sent: Size) -> (Response, Option<Overflow>) {
    let (status, headers) = (response.status(), response.headers());
    let is_stream = status.is_success()
        && headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        && !headers.contains_key(CONTENT_ENCODING);
    if !(status.is_client_error() || status.is_server_error() || is_stream && sent.tokens >= MIN_TOKENS_FOR_STREAMS) {
        return (response, None);
    }
    let (head, body) = response.into_parts();
    let (mut rest, deadline) = (body.into_data_stream().fuse(), Instant::now() + TIMEOUT);
    let (mut start, mut broke_off) = (Vec::new(), None);
    let mut events = Events::default();
    while start.len() < MAX_BYTES && broke_off.is_none() && !(is_stream && events.first_in(&start).is_some()) {
        match timeout_at(deadline, rest.next()).await {
            Ok(Some(Ok(chunk))) => start.extend(chunk),
            Ok(Some(Err(cause))) => broke_off = Some(Err(cause)),
            Ok(None) | Err(_) => break,
        }
    }
    let start = Bytes::from(start);
    let error = match is_stream {
        true => events.first_in(&start).and_then(|event| error_in_event(&json::parse(event).ok()?)),
        false => {
            encoding::unpack(&head.headers, &start, MAX_BYTES).ok().map(|text| String::from_utf8_lossy(&text).into())
        }
    };
    let overflow = error.and_then(|error| Overflow::of((!is_stream).then_some(status.as_u16()), &error, sent));
    let body = stream::iter([Ok(start)].into_iter().chain(broke_off)).chain(rest);
    (Response::from_parts(head, Body::from_stream(body)), overflow)
}

/// The start of a stream, read as it grows.
#[derive(Default)]
struct Events {
    passed: usize,
}

impl Events {
    /// The data of the first whole event that is more than an opening or a keep-alive.
    fn first_in<'a>(&mut self, start: &'a [u8]) -> Option<&'a str> {
        loop {
            let end = self.passed + memchr::memchr(b'\n', &start[self.passed..])?;
            if let Some(data) = start[self.passed..end].strip_prefix(b"data:") {
                let data = str::from_utf8(data).unwrap_or_default().trim();
                let event = Raw::parse(data).unwrap_or_default().fields();
                if !responses::is_opening_event(&event) && event.text("type") != "ping" {
                    return Some(data);
                }
            }
            self.passed = end + 1;
        }
    }
}
