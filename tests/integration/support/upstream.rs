//! A model service that is as strict as the real ones, in each format that the proxy folds.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::model::o200k;
use super::rules::{GEMINI, Leniency, OLLAMA, as_cached, check, in_context, results_in};
use super::*;

pub const DIALECTS: [&str; 3] = ["chat/completions", "responses", "messages"];
/// It calls this tool once in each turn, if a request offers it.
const TOOL: &str = "lookup";
/// The content of its own `compaction` items. It refuses any other.
pub const SEALED: &str = "sealed by the service";
/// Claude Code and Codex have one of these in a request for a summary. The other agents offer no tools in theirs.
const ASKS_FOR_SUMMARY: [&str; 3] =
    ["create a detailed summary", "CONTEXT CHECKPOINT", r#""type":"compaction_trigger""#];

pub struct Upstream {
    pub service: MockService,
    state: Arc<Mutex<State>>,
}

type Summarizer = Arc<dyn Fn(&Hit) -> String + Send + Sync>;

#[derive(Default)]
struct State {
    summarizer: Option<Summarizer>,
    accepted: Vec<Value>,
    refusals: Vec<String>,
    next_usage: Option<usize>,
    /// Each is for one reply, and has the input tokens to report with it.
    next_calls: VecDeque<((String, Value), Option<usize>)>,
    leniency: Leniency,
    tokens: HashMap<String, usize>,
}

impl Upstream {
    pub fn start(window: usize) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let answer = move |hit: &Hit| {
            let summarizer = shared.lock().unwrap().summarizer.clone();
            let summary = summarizer.filter(|_| is_recaps_prompt(hit)).map(|summarizer| summarizer(hit));
            shared.lock().unwrap().answer(hit, window, summary)
        };
        Self { service: MockService::start(answer), state }
    }

    /// `summarizer` answers recap's prompts from now on. It may block, and holds up no other request.
    pub fn summarize_with(&self, summarizer: impl Fn(&Hit) -> String + Send + Sync + 'static) {
        self.state.lock().unwrap().summarizer = Some(Arc::new(summarizer));
    }

    /// The conversations that it answered. Its reply to the first is `Reply 0.`, and so on.
    pub fn accepted(&self) -> Vec<Value> {
        self.state.lock().unwrap().accepted.clone()
    }

    pub fn last(&self) -> Value {
        self.state.lock().unwrap().accepted.last().unwrap().clone()
    }

    pub fn refusals(&self) -> Vec<String> {
        self.state.lock().unwrap().refusals.clone()
    }

    /// Its next reply reports so many input tokens.
    pub fn report(&self, tokens: usize) {
        self.state.lock().unwrap().next_usage = Some(tokens);
    }

    /// Its next reply that has no call yet makes this one. In the Responses API, a `namespace/` may lead its name.
    pub fn call(&self, tool: &str, arguments: Value) {
        self.state.lock().unwrap().next_calls.push_back(((tool.into(), arguments), None));
    }

    /// The same, in a reply that reports so many input tokens.
    pub fn call_and_report(&self, tool: &str, arguments: Value, tokens: usize) {
        self.state.lock().unwrap().next_calls.push_back(((tool.into(), arguments), Some(tokens)));
    }

    /// For the agents that send two messages of the user in a row, as most services allow.
    pub fn taking_any_order(self) -> Self {
        self.state.lock().unwrap().leniency.takes_any_order = true;
        self
    }
}

/// Both `hybrid` and the built-in summarizer end a prompt with its limit.
pub fn is_recaps_prompt(hit: &Hit) -> bool {
    hit.body.contains("Use at most ")
}

pub fn asks_for_summary(request: &Value) -> bool {
    let has_tools = request["tools"][0].is_object() || items(request).iter().any(|item| item["tools"].is_array());
    let last = items(request).iter().rfind(|item| item["role"] != "system").map(Value::to_string).unwrap_or_default();
    !has_tools || ASKS_FOR_SUMMARY.iter().any(|words| last.contains(words))
}

pub fn items(request: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|list| request[list].as_array()).map_or(&[], Vec::as_slice)
}

/// Whether a prompt cache that holds `before` serves the start of `after`.
pub fn extends(before: &Value, after: &Value) -> bool {
    let [before, after] = [before, after].map(|request| Vec::from_iter(items(request).iter().map(as_cached)));
    after.starts_with(&before)
}

/// What a model answers, in no dialect yet.
struct Reply {
    number: usize,
    text: String,
    call: Option<(String, Value)>,
    is_sealed: bool,
    /// It thinks only for those who offer its own tool.
    signature: Option<String>,
    input_tokens: usize,
}

impl State {
    fn answer(&mut self, hit: &Hit, window: usize, summary: Option<String>) -> Response {
        let path = hit.path.split('?').next().unwrap();
        let gemini = path.ends_with("enerateContent").then_some(GEMINI);
        let Some(dialect) = DIALECTS.into_iter().chain([OLLAMA]).find(|dialect| path.ends_with(dialect)).or(gemini)
        else {
            return StatusCode::NOT_FOUND.into_response();
        };
        if hit.headers.contains_key("upgrade") {
            return StatusCode::UPGRADE_REQUIRED.into_response();
        }
        // Anthropic's documented limit for a request.
        if dialect == "messages" && hit.body.len() > 32 << 20 {
            self.refusals.push("request_too_large".into());
            return (StatusCode::PAYLOAD_TOO_LARGE, r#"{"error":{"type":"request_too_large"}}"#).into_response();
        }
        let request = hit.json();
        let tools = request["tools"].as_array().into_iter().flatten().filter(|tool| tool["defer_loading"] != true);
        let shown = in_context(&request).unwrap_or_default().iter().chain([&request["system"]]).chain(tools);
        let parts = shown.filter(|_| window < usize::MAX).map(Value::to_string);
        let tokens = parts.map(|part| *self.tokens.entry(part).or_insert_with_key(|part| o200k(part))).sum();
        let fitting = |signature| if tokens > window { Err(too_long(dialect, tokens, window)) } else { Ok(signature) };
        let signature = match check(dialect, &request, self.leniency).and_then(fitting) {
            Ok(signature) => signature,
            Err(message) => {
                self.refusals.push(message.clone());
                return refusal(dialect, tokens > window, &message);
            }
        };
        let (number, has_tool) = (self.accepted.len(), request["tools"].to_string().contains(&format!("\"{TOOL}\"")));
        let last_said = items(&request).iter().rfind(|item| item["role"] != "system").unwrap();
        let own_call = (has_tool && results_in(last_said).is_empty()).then(|| (TOOL.into(), json!({ "page": number })));
        let (call, usage) = if asks_for_summary(&request) { None } else { self.next_calls.pop_front() }.unzip();
        let (is_summary, is_streamed) = (summary.is_some(), request["stream"] == true);
        let reply = Reply {
            number,
            text: summary.unwrap_or(format!("Reply {number}.")),
            call: call.or(own_call),
            is_sealed: last_said["type"] == "compaction_trigger",
            signature: has_tool.then_some(signature),
            input_tokens: usage.flatten().or(self.next_usage.take_if(|_| !is_summary)).unwrap_or(10),
        };
        self.accepted.push(request);
        match dialect {
            "messages" if is_summary && !is_streamed => axum::Json(reply.whole_in_anthropic()).into_response(),
            "messages" => stream(&reply.in_anthropic()),
            "responses" => stream(&reply.in_responses()),
            GEMINI if path.ends_with(":generateContent") => axum::Json(reply.in_gemini(true).remove(0)).into_response(),
            GEMINI => stream(&reply.in_gemini(false)),
            OLLAMA => axum::Json(reply.in_ollama()).into_response(),
            _ => stream(&reply.in_chat()),
        }
    }
}

fn too_long(dialect: &str, tokens: usize, window: usize) -> String {
    match dialect {
        "messages" => format!("prompt is too long: {tokens} tokens > {window} maximum"),
        GEMINI => format!("The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."),
        "responses" => "Your input exceeds the context window of this model.".into(),
        _ => format!("This model's maximum context length is {window} tokens. Your messages resulted in {tokens}."),
    }
}

fn refusal(dialect: &str, is_overflow: bool, message: &str) -> Response {
    let error = json!({ "type": "invalid_request_error", "message": message });
    if dialect == "responses" && is_overflow {
        let created = json!({ "type": "response.created", "response": { "id": "resp", "output": [], "error": null } });
        return stream(&[created, json!({ "type": "response.failed", "response": { "output": [], "error": error } })]);
    }
    (StatusCode::BAD_REQUEST, axum::Json(json!({ "type": "error", "error": error }))).into_response()
}

fn stream(events: &[Value]) -> Response {
    let frame = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    ([("content-type", "text/event-stream")], String::from_iter(events.iter().map(frame))).into_response()
}

impl Reply {
    fn id(&self, kind: &str) -> String {
        format!("{kind}_{}", self.number)
    }

    fn in_chat(&self) -> Vec<Value> {
        let mut delta = json!({ "role": "assistant", "content": self.text });
        if let Some((name, arguments)) = &self.call {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            delta["tool_calls"] =
                json!([{ "index": 0, "id": self.id("call"), "type": "function", "function": function }]);
        }
        let chunk = |delta, reason: Option<&str>| {
            let choice = json!({ "index": 0, "delta": delta, "finish_reason": reason });
            json!({ "id": self.id("chat"), "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice] })
        };
        let mut last = chunk(json!({}), Some(if self.call.is_some() { "tool_calls" } else { "stop" }));
        last["usage"] = json!({ "prompt_tokens": self.input_tokens, "completion_tokens": 3, "total_tokens": self.input_tokens + 3 });
        vec![chunk(delta, None), last]
    }

    fn in_gemini(&self, is_whole: bool) -> Vec<Value> {
        let call = |(name, args): &(String, Value)| json!({ "functionCall": { "name": name, "args": args }, "thoughtSignature": "c2lnbmVk" });
        let parts = Vec::from_iter([json!({ "text": self.text })].into_iter().chain(self.call.as_ref().map(call)));
        let chunk = |parts| json!({ "candidates": [{ "content": { "role": "model", "parts": parts } }] });
        let mut chunks = Vec::from_iter(parts.chunks(if is_whole { 2 } else { 1 }).map(chunk));
        let last = chunks.last_mut().unwrap();
        last["candidates"][0]["finishReason"] = "STOP".into();
        last["usageMetadata"] = json!({ "promptTokenCount": self.input_tokens, "candidatesTokenCount": 3 });
        chunks
    }

    fn in_ollama(&self) -> Value {
        let calls =
            self.call.iter().map(|(name, arguments)| json!({ "function": { "name": name, "arguments": arguments } }));
        let message = json!({ "role": "assistant", "content": self.text, "tool_calls": Vec::from_iter(calls) });
        json!({ "model": "m", "message": message, "done": true, "done_reason": "stop" })
    }

    fn in_responses(&self) -> Vec<Value> {
        let reasoning =
            json!({ "type": "reasoning", "id": self.id("rs"), "summary": [], "encrypted_content": "sealed" });
        let mut output = Vec::from_iter(self.signature.as_ref().map(|_| reasoning));
        output.push(match &self.call {
            _ if self.is_sealed => json!({ "type": "compaction", "encrypted_content": SEALED }),
            Some((name, arguments)) => {
                let id = self.signature.as_ref().map(|_| self.id("fc"));
                let mut call = json!({ "type": "function_call", "id": id, "call_id": self.id("call"), "name": name, "arguments": arguments.to_string() });
                if let Some((namespace, name)) = name.split_once('/') {
                    (call["namespace"], call["name"]) = (namespace.into(), name.into());
                }
                call
            }
            None => {
                let content = json!([{ "type": "output_text", "text": self.text, "annotations": [] }]);
                json!({ "type": "message", "id": self.id("msg"), "role": "assistant", "content": content })
            }
        });
        let mut events =
            vec![json!({ "type": "response.created", "response": { "id": self.id("resp"), "output": [] } })];
        for (index, item) in output.iter().enumerate() {
            events.push(json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
        }
        let usage =
            json!({ "input_tokens": self.input_tokens, "output_tokens": 3, "total_tokens": self.input_tokens + 3 });
        let response = json!({ "id": self.id("resp"), "status": "completed", "output": output, "usage": usage });
        events.push(json!({ "type": "response.completed", "response": response }));
        events
    }

    fn whole_in_anthropic(&self) -> Value {
        let mut message = self.in_anthropic().remove(0)["message"].take();
        message["content"] = json!([{ "type": "text", "text": self.text }]);
        (message["stop_reason"], message["usage"]["output_tokens"]) = ("end_turn".into(), 3.into());
        message
    }

    fn in_anthropic(&self) -> Vec<Value> {
        let usage = json!({ "input_tokens": self.input_tokens, "output_tokens": 1 });
        let message = json!({ "id": self.id("msg"), "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage });
        let thinking = self.signature.as_ref().map(|signature| {
            (
                json!({ "type": "thinking", "thinking": "Hm.", "signature": "" }),
                json!({ "type": "signature_delta", "signature": signature }),
            )
        });
        let text = (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": self.text }));
        let call = self.call.as_ref().map(|(name, arguments)| {
            let block = json!({ "type": "tool_use", "id": self.id("toolu"), "name": name, "input": {} });
            (block, json!({ "type": "input_json_delta", "partial_json": arguments.to_string() }))
        });
        let mut events = vec![json!({ "type": "message_start", "message": message })];
        for (index, (block, delta)) in thinking.into_iter().chain([text]).chain(call).enumerate() {
            events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let reason = if self.call.is_some() { "tool_use" } else { "end_turn" };
        events.push(
            json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 3 } }),
        );
        events.push(json!({ "type": "message_stop" }));
        events
    }
}
