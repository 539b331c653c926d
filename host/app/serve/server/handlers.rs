//! What the routes do.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use recap_core::Error;
use recap_core::conversation::Identity;
use recap_core::formats::request::Document;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::body::BodyLimit;
use super::budget::PER_BYTE;
use super::callers::Holder;
use super::{ApiError, Server};
use crate::engine::llm::Polled;
use crate::engine::pipeline::remote::{LastRequest, Summarized, read_options};
use crate::os::blocking;
use crate::storage::archive::{Archive, Owners, RecallRequest};
use crate::storage::history::HistoryStore;

pub const AGENT_HEADER: &str = "x-recap-agent";
const MAX_AGENT_CHARS: usize = 40;
/// No model writes more in one reply.
const MAX_REPLY_BYTES: usize = 2 << 20;
/// The channel may be on another replica, which a balancer of connections reaches only with a new one.
const RECONNECT: [(HeaderName, &str); 1] = [(CONNECTION, "close")];

type Shared = State<Arc<Server>>;

pub async fn summarize(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (shared, sender) = (server.clone(), sender_of(&request));
    let answer = async move |body: bytes::Bytes, stats| {
        summarized(shared.spans.summarize(&Document::parse_with_stats(&body, stats)?, &sender).await?)
    };
    server.work(request, answer).await
}

pub async fn prepare(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (shared, sender) = (server.clone(), sender_of(&request));
    let answer = async move |body: bytes::Bytes, stats| {
        // The summary may outlast this request, so it has memory of its own.
        let memory = shared.budget.reserve_for_summary(PER_BYTE * body.len(), false).await?;
        let document = Document::parse_with_stats(&body, stats)?;
        Ok(Json(shared.spans.prepare(&document, &sender, memory).await?).into_response())
    };
    server.work(request, answer).await
}

pub async fn commit(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (shared, sender) = (server.clone(), sender_of(&request));
    let answer = async move |body: bytes::Bytes, stats| {
        summarized(shared.spans.commit(&Document::parse_with_stats(&body, stats)?, &sender).await?)
    };
    server.work(request, answer).await
}

pub async fn plan(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (shared, sender) = (server.clone(), sender_of(&request));
    let answer = async move |body: bytes::Bytes, stats| {
        Ok(Json(shared.spans.plan(&Document::parse_with_stats(&body, stats)?, &sender).await?).into_response())
    };
    server.work(request, answer).await
}

fn summarized(outcome: Result<Summarized, String>) -> Result<Response, ApiError> {
    let nothing = |reason| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "nothing-to-gain", reason);
    Ok(Json(outcome.map_err(nothing)?).into_response())
}

pub async fn prompts(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    Ok(match server.spans.channels.poll(sender_of(&request), on_channel(&server, request).await?).await {
        Some(polled) => Json(polled).into_response(),
        None => (RECONNECT, Json(Polled::default())).into_response(),
    })
}

pub async fn replies(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    Ok(match server.spans.channels.reply(sender_of(&request), on_channel(&server, request).await?).await {
        Ok(id) => Json(json!({ "id": id })).into_response(),
        Err(unknown) => (RECONNECT, ApiError::from(unknown)).into_response(),
    })
}

/// Reads a poll or a reply. It takes no slot, since the request that waits for it may have the last one.
async fn on_channel<T: DeserializeOwned>(server: &Server, request: Request) -> Result<T, ApiError> {
    let limit = BodyLimit { max_bytes: MAX_REPLY_BYTES.min(server.settings.max_body_bytes), per_byte: PER_BYTE };
    let body = server.read_body(request.into_body(), limit, &mut server.budget.pool.reserve()).await?;
    Ok(parse(&body)?)
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|cause| Error::input(format!("the body cannot be read: {cause}")))
}

pub async fn compact(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (shared, sender) = (server.clone(), sender_of(&request));
    let answer = async move |body: bytes::Bytes, stats| {
        let document = Document::parse_with_stats(&body, stats)?;
        let compacted =
            shared.recap.compact_array(&document, read_options(&document)?, &sender, Some(&shared.states)).await?;
        // The report also goes in headers, because a bare array has no other place for it.
        let report = &compacted.report;
        let headers = [
            ("x-recap-unknown-blocks", report.unknown_blocks.to_string()),
            ("x-recap-thinking-removed", report.thinking_removed.to_string()),
            ("x-recap-over-window", report.over_window.to_string()),
        ];
        Ok(match document.is_bare() {
            true => {
                (headers, [(CONTENT_TYPE, "application/json")], compacted.result.applied_to(&document)).into_response()
            }
            false => (headers, Json(compacted)).into_response(),
        })
    };
    server.work(request, answer).await
}

/// Returns the name of the request's token, and the name that its agent gives itself or else its route. The routes for
/// a span share their conversations.
fn sender_of(request: &Request) -> Identity {
    let holder = request.extensions().get::<Holder>().cloned().expect("the gate admits no request without a token");
    let named = request.headers().get(AGENT_HEADER).and_then(|name| name.to_str().ok());
    let route = if request.uri().path() == "/v1/compact" { "/v1/compact" } else { "/v1/summarize" };
    let name = named.filter(|name| !name.is_empty()).unwrap_or(route);
    Identity {
        caller: holder.into_name(),
        ..Identity::of_agent(recap_core::text::printable_line(name, MAX_AGENT_CHARS))
    }
}

pub async fn recall(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (recap, sender) = (server.recap.clone(), sender_of(&request));
    let answer = async move |body: bytes::Bytes, _| {
        let json =
            serde_json::from_slice(&body).map_err(|cause| Error::input(format!("the body is not JSON: {cause}")));
        let question = RecallRequest::read(json?)?;
        let archive = Archive::if_enabled(&recap.setup().config.archive)?;
        Ok(Json(blocking(move || archive.recall(&question, Owners::read_by(sender.caller.as_deref()))).await?)
            .into_response())
    };
    server.work(request, answer).await
}

pub async fn last(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (config, sender) = (server.recap.setup().config.clone(), sender_of(&request));
    let answer = async move |body: bytes::Bytes, _| {
        let question: LastRequest = parse(&body)?;
        Ok(Json(blocking(move || question.answer(&config, sender)).await?).into_response())
    };
    server.work(request, answer).await
}

pub async fn providers(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let recap = server.recap.clone();
    server
        .work(request, async move |_, _| Ok(Json(recap.registry().list(&recap.setup().config).await).into_response()))
        .await
}

pub async fn metrics(State(server): Shared) -> impl IntoResponse {
    let history = HistoryStore::of(&server.recap.setup().config);
    let totals = blocking(move || Some(history.ok()??.read().ok()?.totals())).await;
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], server.metrics.text(totals))
}

pub async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}
