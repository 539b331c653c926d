//! Detects an upstream's answer that says the request was too large. The caller still gets the whole answer.

use std::convert::Infallible;
use std::future::ready;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use recap_core::formats::model::{error_in_event, is_context_overflow, stated_window};
use recap_core::formats::wire::{anthropic, responses};
use recap_core::json;
use recap_core::json::raw::Raw;
use tokio::time::timeout;

use super::encoding;
use crate::engine::llm::event_data;

/// How much of an answer is read. A Responses stream opens with two copies of the request's tools and instructions.
const MAX_BYTES: usize = 256 << 10;
/// A model service refuses a request as soon as it has counted its tokens.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The model services that refuse inside a stream have larger windows than this.
const MIN_TOKENS_FOR_STREAMS: usize = 4096;

pub enum Overflow {
    TooLarge {
        stated_window: Option<usize>,
    },
    /// The conversation has thinking that was signed under a fold which is lost. Only a new fold removes it.
    FoldIsLost,
}

impl Overflow {
    fn of(status: Option<u16>, error: &str, sent: Size) -> Option<Self> {
        if is_context_overflow(status, error) {
            return Some(Self::TooLarge { stated_window: stated_window(error) });
        }
        // A shorter conversation was never folded, so the client itself moved the thinking.
        let may_have_been_folded = sent.window.is_none_or(|window| sent.tokens > window / 2);
        (may_have_been_folded && anthropic::is_about_moved_thinking(error)).then_some(Self::FoldIsLost)
    }
}

/// The size of the request that was sent, by recap's estimate.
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
    let (mut rest, mut start, mut broke_off) = (body.into_data_stream().fuse(), Vec::new(), None);
    // Whatever is read here is kept, since the caller gets it too.
    let chunks = rest.by_ref().scan((), |(), chunk| {
        let chunk = chunk.map_err(|cause| broke_off = Some(Err(cause))).ok().inspect(|chunk| start.extend(chunk));
        ready(chunk.filter(|_| start.len() < MAX_BYTES))
    });
    let event = match is_stream {
        true => timeout(TIMEOUT, first_event(chunks)).await.ok().flatten(),
        false => timeout(TIMEOUT, chunks.count()).await.ok().and(None),
    };
    let start = Bytes::from(start);
    let error = match is_stream {
        true => event.and_then(|event| error_in_event(&json::parse(&event).ok()?)),
        false => encoding::unpack(&head.headers, &start, MAX_BYTES)
            .ok()
            .map(|text| json::unescaped(String::from_utf8_lossy(&text).into())),
    };
    let overflow = error.and_then(|error| Overflow::of((!is_stream).then_some(status.as_u16()), &error, sent));
    let body = stream::iter([Ok(start)].into_iter().chain(broke_off)).chain(rest);
    (Response::from_parts(head, Body::from_stream(body)), overflow)
}

/// The data of the first event that is more than an opening or a keep-alive.
async fn first_event(chunks: impl Stream<Item = Bytes> + Unpin) -> Option<String> {
    // A server that refuses a request may leave out the blank line after its error.
    let mut events = event_data(chunks.chain(stream::iter(["\n\n".into()])).map(Ok::<_, Infallible>));
    loop {
        let data = events.next().await?.ok()?.trim_end_matches("\n[DONE]").to_owned();
        let event = Raw::parse(&data).unwrap_or_default().fields();
        if !responses::is_opening_event(&event) && event.text("type") != "ping" {
            return Some(data);
        }
    }
}
