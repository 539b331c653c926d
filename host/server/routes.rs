//! The routes. `openapi.rs` describes them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Refusal, Server};
use crate::formats::request::Document;

type Shared = State<Arc<Server>>;

pub async fn summarize(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let recap = server.recap.clone();
    let answer = async move |body: bytes::Bytes| match recap.summarize(&Document::parse(&body)?).await? {
        Ok(summarized) => Ok(Json(summarized).into_response()),
        Err(reason) => Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "nothing-to-gain", reason)),
    };
    server.work(request, answer).await
}

pub async fn compact(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let recap = server.recap.clone();
    let answer = async move |body: bytes::Bytes| {
        let document = Document::parse(&body)?;
        let choices = (document.options(|_| true)?, document.options(|_| true)?);
        let compacted = recap.compact_array(&document, choices, false).await?;
        // A bare array has no other place for what its caller must know.
        let report = &compacted.report;
        let headers = [
            ("x-recap-unknown-blocks", report.unknown_blocks.to_string()),
            ("x-recap-thinking-removed", report.thinking_removed.to_string()),
            ("x-recap-over-window", report.over_window.to_string()),
        ];
        Ok(match document.is_bare() {
            true => (headers, [(CONTENT_TYPE, "application/json")], document.with_items(&compacted.messages))
                .into_response(),
            false => (headers, Json(compacted)).into_response(),
        })
    };
    server.work(request, answer).await
}

pub async fn providers(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let recap = server.recap.clone();
    server
        .work(request, async move |_| Ok(Json(recap.registry().list(&recap.setup().config).await).into_response()))
        .await
}

pub async fn openapi() -> Json<Value> {
    Json(super::openapi::description())
}

pub async fn metrics(State(server): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], server.metrics.text())
}

pub async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}
