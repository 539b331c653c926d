//! The routes. One table gives both the router and the OpenAPI description, whose schemas come from the handlers' types.

use std::sync::Arc;

use axum::routing::{MethodRouter, any, get, post};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::error::ErrorBody;
use super::{Server, handlers, proxied};
use crate::engine::llm::{ModelReply, Poll, Polled};
use crate::engine::pipeline::remote::{
    ArrayOptions, CompactedArray, LastCompaction, LastRequest, Options, PlanOptions, Planned, Preparation, SpanOptions,
    Summarized,
};
use crate::plugins::registry::Description;
use crate::storage::archive::{RecallRequest, RecallResponse};

const PROXY_PATH: &str = "/proxy/{name}/{rest}";
const AGENT_HEADER_USE: &str =
    "The caller's name in the history. The name of an agent also selects that agent's settings";
const ERRORS: &str = "400 bad-request, 401 unauthorized, 403 forbidden, 404 not-found, 405 wrong-method, 408 and 504 timeout, \
                        413 too-large, 422 provider-failed or nothing-to-gain, 500 internal, 502 model-failed, 503 busy";
const PROXY_ERRORS: &str = "426 no-websocket, or one of the other routes'";

/// A path as OpenAPI writes it, its handler, and its description.
type Route = (&'static str, MethodRouter<Arc<Server>>, Value);

fn table(schemas: &mut SchemaGenerator) -> [Route; 15] {
    let messages = json!({ "type": "array", "items": { "type": "object" } });
    let list_in = |field: &str| json!({ "type": "object", "required": [field], "properties": { field: messages } });
    let span = json!({ "allOf": [list_in("messages"), schema::<Options>(schemas), schema::<SpanOptions>(schemas)] });
    let situation = json!({ "allOf": [span, schema::<PlanOptions>(schemas)] });
    let list = json!({ "anyOf": [list_in("messages"), list_in("input"), list_in("contents")] });
    let array = json!({ "allOf": [list, schema::<Options>(schemas), schema::<ArrayOptions>(schemas)] });
    let compacted = json!({ "oneOf": [schema::<CompactedArray>(schemas), messages] });
    let agent = json!([{ "name": handlers::AGENT_HEADER, "in": "header", "description": AGENT_HEADER_USE, "schema": { "type": "string" } }]);
    let taking = |request: Value, parameters: &Value, mut operation: Value| {
        operation["requestBody"] = json!({ "required": true, "content": body(request) });
        operation["parameters"] = parameters.clone();
        json!({ "post": operation })
    };
    let plain = |summary: &str, answer: Value| json!({ "get": operation(summary, answer) });
    let object = || body(json!({ "type": "object" }));

    let summarize = operation("Summarize a span of an agent's messages", body(schema::<Summarized>(schemas)));
    let prepare = operation("Have a slow summarizer write a summary ahead", body(schema::<Preparation>(schemas)));
    let commit =
        operation("Take the prepared summary. Status 404 means that none fits", body(schema::<Summarized>(schemas)));
    let plan = operation("Ask the planner what to do before a request", body(schema::<Planned>(schemas)));
    let prompts = operation("Wait for prompts to a lent model", body(schema::<Polled>(schemas)));
    let replies = operation("Give a lent model's reply", object());
    let compact = operation("Compact a message array. A bare array gets a bare array", body(compacted));
    let recall =
        operation("Search what a summary left out, or open one entry", body(schema::<RecallResponse>(schemas)));
    let last = operation("Describe the last compaction of a session", body(schema::<LastCompaction>(schemas)));
    let public = |summary: &str| {
        let mut route = plain(summary, object());
        route["get"]["security"] = json!([]);
        route
    };
    [
        ("/v1/summarize", post(handlers::summarize), taking(span.clone(), &agent, summarize)),
        ("/v1/prepare", post(handlers::prepare), taking(span.clone(), &agent, prepare)),
        ("/v1/commit", post(handlers::commit), taking(span, &agent, commit)),
        ("/v1/plan", post(handlers::plan), taking(situation, &agent, plan)),
        ("/v1/prompts", post(handlers::prompts), taking(schema::<Poll>(schemas), &json!([]), prompts)),
        ("/v1/replies", post(handlers::replies), taking(schema::<ModelReply>(schemas), &json!([]), replies)),
        ("/v1/compact", post(handlers::compact), taking(json!({ "oneOf": [array, messages] }), &agent, compact)),
        ("/v1/recall", post(handlers::recall), taking(schema::<RecallRequest>(schemas), &json!([]), recall)),
        ("/v1/last", post(handlers::last), taking(schema::<LastRequest>(schemas), &agent, last)),
        (
            "/v1/providers",
            get(handlers::providers),
            plain("List the plugins", body(schema::<Vec<Description>>(schemas))),
        ),
        ("/healthz", get(handlers::health), public("Whether the server is up")),
        ("/readyz", get(handlers::health), public("Whether it wants requests. Status 503 means that it is stopping")),
        (
            "/metrics",
            get(handlers::metrics),
            plain("Prometheus metrics", json!({ "application/openmetrics-text": {} })),
        ),
        ("/openapi.json", get(async || Json(description())), plain("This description", object())),
        (PROXY_PATH, any(proxied::forward), proxy()),
    ]
}

pub fn router() -> Router<Arc<Server>> {
    let routes = table(&mut SchemaGenerator::default()).into_iter();
    // OpenAPI has no parameter that may be empty or hold slashes.
    routes.fold(Router::new(), |router, (path, handler, _)| {
        router.route(if path == PROXY_PATH { "/proxy/{*path}" } else { path }, handler)
    })
}

fn description() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let schemas = &mut settings.into_generator();
    let paths: Map<_, _> = table(schemas).into_iter().map(|(path, _, described)| (path.into(), described)).collect();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "recap", "version": "1" },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer" },
                "proxyToken": { "type": "apiKey", "in": "header", "name": proxied::TOKEN_HEADER },
            },
            "responses": { "Refusal": { "description": ERRORS, "content": body(schema::<ErrorBody>(schemas)) } },
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn proxy() -> Value {
    let parameter =
        |name: &str| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
    let mut post =
        operation("Forward to a model service, with any method. A long conversation is folded", json!({ "*/*": {} }));
    post["security"] = json!([{}, { "proxyToken": [] }]);
    post["responses"]["default"] =
        json!({ "description": format!("The service's own error, or a refusal: {PROXY_ERRORS}") });
    json!({ "parameters": [parameter("name"), parameter("rest")], "post": post })
}

fn schema<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    schemas.subschema_for::<T>().into()
}

fn body(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

fn operation(summary: &str, answer: Value) -> Value {
    let responses = json!({
        "200": { "description": "Done", "content": answer },
        "default": { "$ref": "#/components/responses/Refusal" },
    });
    json!({ "summary": summary, "responses": responses })
}
