//! A model server on loopback that provokes faults and records requests, in every dialect.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

pub struct MockModel {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    routes: Arc<Mutex<Value>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct Request {
    /// How many came before it.
    pub number: usize,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Clone)]
pub enum Answer {
    Text(String),
    /// Text that ends at the token limit.
    CutShort(String),
    Status(u16, String),
    RetryAfter(u32),
    /// The events of a stream that then closes.
    Events(Vec<Value>),
    /// A first word, and then silence.
    Stall,
    Json(Value),
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap()
    }

    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().or(self.body["input"].as_array()).unwrap()
    }

    pub fn prompt(&self) -> String {
        let system = self.body["system"].as_str().or(self.body["instructions"].as_str()).map(String::from);
        system.into_iter().chain(self.messages().iter().map(super::text_of)).collect::<Vec<_>>().join("\n")
    }

    pub fn max_tokens(&self) -> usize {
        let fields = ["/max_tokens", "/max_completion_tokens", "/max_output_tokens", "/options/num_predict"];
        super::number(fields.iter().find_map(|field| self.body.pointer(field)).unwrap())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The prompt by a real tokenizer.
    pub fn prompt_tokens(&self) -> usize {
        let calls = self.messages().iter().filter_map(|message| message.get("tool_calls")).map(Value::to_string);
        o200k(&(self.prompt() + &calls.collect::<String>())) + 4 * self.messages().len()
    }

    /// The error of a server whose window this request and its reply do not fit.
    pub fn overflow(&self, window: usize) -> Option<Answer> {
        let tokens = self.prompt_tokens() + self.max_tokens();
        let message =
            format!("This model's maximum context length is {window} tokens. However, you requested {tokens} tokens.");
        (tokens > window).then(|| Answer::Status(400, json!({ "error": { "message": message } }).to_string()))
    }
}

pub fn o200k(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len()
}

impl MockModel {
    pub fn saying(text: &'static str) -> Self {
        Self::start(move |_| Answer::Text(text.into()))
    }

    /// `answer` runs on a thread of its own, so it may block.
    pub fn start(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let (requests, routes) = (Arc::<Mutex<Vec<Request>>>::default(), Arc::<Mutex<Value>>::default());
        let (recorded, routed, answer) = (requests.clone(), routes.clone(), Arc::new(answer));
        let handle = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            if body["messages"].is_null() && body["input"].is_null() {
                let json = routed.lock().unwrap().get(uri.path()).cloned();
                return json.map(axum::Json).ok_or(StatusCode::NOT_FOUND).into_response();
            }
            let request = {
                let mut requests = recorded.lock().unwrap();
                let request = Request { number: requests.len(), path: uri.path().into(), headers, body };
                requests.push(request.clone());
                request
            };
            respond(uri.path(), tokio::task::spawn_blocking(move || answer(&request)).await.unwrap())
        };
        let (address, _stop) =
            super::service::serve(axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable()));
        Self { url: format!("http://{address}"), requests, routes, _stop }
    }

    /// Answers a question about the server itself.
    pub fn route(&self, path: &str, json: Value) {
        self.routes.lock().unwrap()[path] = json;
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn forget(&self) {
        self.requests.lock().unwrap().clear();
    }

    pub fn prompts(&self) -> String {
        self.requests().iter().map(Request::prompt).collect::<Vec<_>>().join("\n")
    }
}

fn respond(path: &str, answer: Answer) -> Response {
    let (events, stalls) = match answer {
        Answer::Status(status, body) => return (StatusCode::from_u16(status).unwrap(), body).into_response(),
        Answer::RetryAfter(seconds) => {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())], "slow down")
                .into_response();
        }
        Answer::Json(json) => return axum::Json(json).into_response(),
        Answer::Text(text) => (events(path, &text, false), false),
        Answer::CutShort(text) => (events(path, &text, true), false),
        Answer::Events(events) => (events, false),
        Answer::Stall => (events(path, "Half a sentence", false)[..1].to_vec(), true),
    };
    let is_ollama = path == "/api/chat";
    let frames = events.into_iter().map(move |event| {
        Ok::<_, Infallible>(if is_ollama { format!("{event}\n") } else { format!("data: {event}\n\n") })
    });
    let silence = stream::pending().take(usize::from(stalls));
    let content_type = if is_ollama { "application/x-ndjson" } else { "text/event-stream" };
    ([("content-type", content_type)], Body::from_stream(stream::iter(frames).chain(silence))).into_response()
}

fn events(path: &str, text: &str, cut_short: bool) -> Vec<Value> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let reason = |finished, cut| if cut_short { cut } else { finished };
    if path == "/api/chat" {
        let piece = |text| json!({ "message": { "role": "assistant", "content": text }, "done": false });
        let done = json!({
            "message": { "role": "assistant", "content": "" },
            "done": true,
            "done_reason": reason("stop", "length"),
            "prompt_eval_count": 11,
            "eval_count": 7,
        });
        vec![piece(first), piece(second), done]
    } else if path.ends_with("/responses") {
        let item = |content| json!({ "type": "message", "id": "msg_1", "role": "assistant", "content": content });
        let whole = item(json!([{ "type": "output_text", "text": text }]));
        let piece = |text| json!({ "type": "response.output_text.delta", "output_index": 0, "content_index": 0, "item_id": "msg_1", "delta": text });
        let status = reason("completed", "incomplete");
        let response = json!({
            "status": status,
            "incomplete_details": cut_short.then(|| json!({ "reason": "max_output_tokens" })),
            "output": [whole],
            "usage": { "input_tokens": 11, "output_tokens": 7 },
        });
        vec![
            json!({ "type": "response.output_item.added", "output_index": 0, "item": item(json!([])) }),
            piece(first),
            piece(second),
            json!({ "type": "response.output_item.done", "output_index": 0, "item": whole }),
            json!({ "type": format!("response.{status}"), "response": response }),
        ]
    } else if path.ends_with("/messages") {
        let piece = |text| json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } });
        vec![
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": 11, "output_tokens": 1 } } }),
            piece(first),
            json!({ "type": "ping" }),
            piece(second),
            json!({ "type": "message_delta", "delta": { "stop_reason": reason("end_turn", "max_tokens") }, "usage": { "output_tokens": 7 } }),
            json!({ "type": "message_stop" }),
        ]
    } else {
        vec![
            delta(json!({ "content": first }), None),
            delta(json!({ "content": second }), Some(reason("stop", "length"))),
            json!({ "choices": [], "usage": { "prompt_tokens": 11, "completion_tokens": 7 } }),
        ]
    }
}

/// An event of OpenAI's stream.
pub fn delta(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish_reason }] })
}
