//! The proxy, between a client and a model service.

mod access;
mod agent;
mod ahead;
mod codex;
mod folding;
mod forgetting;
mod histories;
mod lasting;
mod load;
mod ollama;
mod overflow;
mod passing;
mod planning;
mod privacy;
mod recovering;
mod replicas;
mod shapes;
mod summarizing;

use axum::http::HeaderMap;

use crate::support::rules::{GEMINI, OLLAMA};
use crate::support::service::Gate;
use crate::support::upstream::items;
use crate::support::*;

const CHAT: &str = "chat/completions";
const ALL_DIALECTS: [&str; 5] = [CHAT, "responses", "messages", OLLAMA, GEMINI];

fn list_of(dialect: &str) -> &'static str {
    match dialect {
        "responses" => "input",
        GEMINI => "contents",
        _ => "messages",
    }
}

/// A model for `home` that writes "By the model.", but only once the gate is open.
fn gated_model(home: &Home) -> (MockModel, Gate) {
    let gate = Gate::default();
    let held = gate.clone();
    let model = MockModel::start(move |_| {
        held.pass();
        Answer::Text("By the model.".into())
    });
    home.model(&model, 10_000_000).unguarded();
    (model, gate)
}

/// A server with the proxy `up`, which leads to `/v1` of `upstream`.
pub fn before(upstream: &MockService, home: &Home, args: &[&str]) -> Server {
    Server::start(home, &[&["--proxy", &format!("up={}", upstream.url("/v1"))], args].concat())
}

struct Answered {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Answered {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    fn action(&self) -> &str {
        assert_eq!(self.status, 200, "{}", self.body);
        self.header("x-recap-action")
    }
}

/// `route` is a method and a path.
fn request(server: &Server, route: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Answered {
    let (method, path) = route.split_once(' ').unwrap();
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
    let mut request = client.build().unwrap().request(method.parse().unwrap(), server.url() + path).body(body.into());
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let response = request.timeout(3 * usual_wait()).send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answered { status, headers, body: response.text().await.unwrap() }
    })
}

fn post(server: &Server, dialect: &str, headers: &[(&str, &str)], body: &Value) -> Answered {
    request(server, &format!("POST /proxy/up/{dialect}"), headers, body.to_string())
}

/// A Chat Completions request with `turns` of about 420 tokens, and a question.
fn chat(turns: usize) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": "Be good." })];
    messages.extend(crate::arrays::openai(1..=turns));
    messages.push(json!({ "role": "user", "content": format!("@u{} Change part {0}.", turns + 1) }));
    json!({ "model": "m", "messages": messages })
}

fn ask(server: &Server, body: &Value) -> Answered {
    post(server, CHAT, &[], body)
}

/// A made-up key, in no shape that masking knows.
fn made_up_key() -> String {
    ["plum", "tree", "on", "the", "hill"].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()), &mut packed)
        .unwrap();
    packed
}
