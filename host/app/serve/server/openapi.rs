//! The OpenAPI description. Its schemas come from the types that the routes read and write.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::error::ErrorBody;
use crate::engine::pipeline::remote::{ArrayOptions, CompactedArray, Options, SpanOptions, Summarized};
use crate::plugins::registry::Description;
use crate::storage::archive::{RecallRequest, RecallResponse};

const ERRORS: &str = "400 bad-request, 401 unauthorized, 404 not-found, 405 wrong-method, 408 and 504 timeout, \
                        413 too-large, 422 provider-failed or nothing-to-gain, 500 internal, 502 model-failed, 503 busy";
const PROXY_ERRORS: &str = "403 forbidden, 426 no-websocket, or one of the other routes'";

pub fn description() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let schemas = &mut settings.into_generator();
    let messages = json!({ "type": "array", "items": { "type": "object" } });
    let list_in = |field: &str| json!({ "type": "object", "required": [field], "properties": { field: messages } });
    let span = json!({ "allOf": [list_in("messages"), schema::<Options>(schemas), schema::<SpanOptions>(schemas)] });
    let list = json!({ "anyOf": [list_in("messages"), list_in("input")] });
    let array = json!({ "allOf": [list, schema::<Options>(schemas), schema::<ArrayOptions>(schemas)] });
    let compacted = json!({ "oneOf": [schema::<CompactedArray>(schemas), messages] });
    let object = || body(json!({ "type": "object" }));

    let mut paths = json!({
        "/v1/summarize": { "post": operation("Summarize a span of OpenClaw or pi messages", body(schema::<Summarized>(schemas))) },
        "/v1/compact": { "post": operation("Compact a message array. A bare array gets a bare array", body(compacted)) },
        "/v1/recall": { "post": operation("Search what a summary left out, or open one entry", body(schema::<RecallResponse>(schemas))) },
        "/v1/providers": { "get": operation("List the plugins", body(schema::<Vec<Description>>(schemas))) },
        "/healthz": { "get": operation("Whether the server is up", object()) },
        "/metrics": { "get": operation("Prometheus metrics", json!({ "application/openmetrics-text": {} })) },
        "/openapi.json": { "get": operation("This description", object()) },
    });
    paths["/v1/summarize"]["post"]["requestBody"] = json!({ "required": true, "content": body(span) });
    paths["/v1/compact"]["post"]["requestBody"] =
        json!({ "required": true, "content": body(json!({ "oneOf": [array, messages] })) });
    paths["/v1/recall"]["post"]["requestBody"] =
        json!({ "required": true, "content": body(schema::<RecallRequest>(schemas)) });
    let agent = json!({ "name": super::routes::AGENT_HEADER, "in": "header", "description": "The caller's name in the history. The name of an agent also selects that agent's settings", "schema": { "type": "string" } });
    for route in ["/v1/summarize", "/v1/compact"] {
        paths[route]["post"]["parameters"] = json!([agent]);
    }
    paths["/proxy/{name}/{rest}"] = proxy();
    paths["/healthz"]["get"]["security"] = json!([]);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "recap", "version": "1" },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer" },
                "proxyToken": { "type": "apiKey", "in": "header", "name": super::proxied::TOKEN_HEADER },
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
