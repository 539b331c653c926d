//! What the routes do.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use recap_core::Error;
use recap_core::formats::request::Document;
use serde_json::{Value, json};

use super::{ApiError, Server};
use crate::engine::pipeline::remote::read_options;
use crate::os::blocking;
use crate::storage::archive::{Archive, RecallRequest};
use crate::storage::history::History;

pub const AGENT_HEADER: &str = "x-recap-agent";
const MAX_AGENT_CHARS: usize = 40;

type Shared = State<Arc<Server>>;

pub async fn summarize(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (recap, agent) = (server.recap.clone(), agent_of(&request));
    let answer = async move |body: bytes::Bytes, stats| match recap
        .summarize(&Document::parse_with_stats(&body, stats)?, &agent)
        .await?
    {
        Ok(summarized) => Ok(Json(summarized).into_response()),
        Err(reason) => Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "nothing-to-gain", reason)),
    };
    server.work(request, answer).await
}

pub async fn compact(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let (recap, agent) = (server.recap.clone(), agent_of(&request));
    let answer = async move |body: bytes::Bytes, stats| {
        let document = Document::parse_with_stats(&body, stats)?;
        let compacted = recap.compact_array(&document, read_options(&document)?, &agent).await?;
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

/// Returns the name that the caller gives itself, or else its route.
fn agent_of(request: &Request) -> String {
    let named = request.headers().get(AGENT_HEADER).and_then(|name| name.to_str().ok());
    let name = named.filter(|name| !name.is_empty()).unwrap_or(request.uri().path());
    recap_core::text::printable_line(name, MAX_AGENT_CHARS)
}

pub async fn recall(State(server): Shared, request: Request) -> Result<Response, ApiError> {
    let recap = server.recap.clone();
    let answer = async move |body: bytes::Bytes, _| {
        let json =
            serde_json::from_slice(&body).map_err(|cause| Error::input(format!("the body is not JSON: {cause}")));
        let question = RecallRequest::read(json?)?;
        let archive = Archive::if_enabled(&recap.setup().config.archive)?;
        Ok(Json(blocking(move || archive.recall(&question)).await?).into_response())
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
    let path = server.recap.setup().config.history.clone();
    let totals = blocking(move || Some(History::read(&path?).ok()?.totals())).await;
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], server.metrics.text(totals))
}

pub async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}
