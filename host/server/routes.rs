//! The routes. `openapi.json` describes them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Refusal, Server};
use crate::pipeline::remote;

type Shared = State<Arc<Server>>;

pub async fn summarize(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let recap = server.recap.clone();
    let answer = async move |body: bytes::Bytes| {
        let request = remote::fields(remote::parse(&body)?)?;
        drop(body);
        let (report, files) = recap.summarize(request).await?;
        if let Some(reason) = report.reason {
            return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "nothing-to-gain", reason));
        }
        let answer = json!({
            "summary": report.summary,
            "summarizer": report.summarizer,
            "fallback": report.fallback,
            "readFiles": files.read,
            "modifiedFiles": files.modified,
        });
        Ok(Json(answer).into_response())
    };
    server.work(request, answer).await
}

pub async fn compact(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let recap = server.recap.clone();
    let answer = async move |body: bytes::Bytes| {
        let json = remote::parse(&body)?;
        let is_bare = json.is_array();
        let request = remote::fields(if is_bare { json!({ "messages": json }) } else { json })?;
        let compacted = recap.compact_array(request, false).await?;
        Ok(if is_bare { Json(compacted.messages).into_response() } else { Json(compacted).into_response() })
    };
    server.work(request, answer).await
}

pub async fn providers(State(server): Shared, request: Request) -> Result<Response, Refusal> {
    let recap = server.recap.clone();
    server
        .work(request, async move |_| Ok(Json(recap.registry().list(&recap.setup().config).await).into_response()))
        .await
}

pub async fn openapi() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))
}

pub async fn metrics(State(server): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], server.metrics.text())
}

pub async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}
