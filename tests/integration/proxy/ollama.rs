//! Ollama drops what does not fit and answers 200, so recap must know its window beforehand.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Json;
use axum::routing::{get, post as on_post};

use super::*;
use crate::support::model::o200k;

const DEFAULT_WINDOW: usize = 4096;

/// It lists a model only once that is loaded, with the window that the last request asked for.
fn ollama() -> MockService {
    let loaded = Arc::new(AtomicUsize::new(0));
    let listed = loaded.clone();
    let list = async move || {
        let model = json!({ "name": "m:latest", "context_length": listed.load(Relaxed) });
        Json(json!({ "models": Vec::from_iter((model["context_length"] != 0).then_some(&model)) }))
    };
    let load = async move |Json(request): Json<Value>| {
        loaded.store(request["options"].get("num_ctx").map_or(DEFAULT_WINDOW, number), Relaxed);
        Json(json!({ "done": true, "done_reason": "load" }))
    };
    let routes = axum::Router::new().route("/api/ps", get(list)).route("/api/generate", on_post(load));
    let reply = json!({ "message": { "role": "assistant", "content": "By Ollama." }, "done": true });
    MockService::with_routes(routes, move |_| Json(reply.clone()))
}

fn start(ollama: &MockService, home: &Home) -> Server {
    Server::start(home, &["--proxy", &format!("up={}", ollama.url(""))])
}

/// Counts as the tokenizers of Qwen and Gemma do, which give each digit a token.
fn tokens(hit: &service::Hit) -> usize {
    let said = String::from_iter(items(&hit.json()).iter().map(text_of));
    o200k(&said.replace(|c: char| c.is_ascii_digit(), "")) + said.matches(|c: char| c.is_ascii_digit()).count()
}

#[test]
fn nothing_is_cut_on_any_route_with_no_window_configured() {
    for route in ["v1/chat/completions", "v1/messages", "v1/responses", OLLAMA] {
        for figures in [false, true] {
            let (home, ollama) = (Home::new(), ollama());
            let (server, mut messages) = (start(&ollama, &home), Vec::new());
            for turn in 0..30 {
                let report = if figures { "20261230091500123456 ".repeat(20) } else { filler(350) };
                messages.push(json!({ "role": "user", "content": format!("Report {turn}: {report}") }));
                let body = json!({ "model": "m", list_of(route.trim_start_matches("v1/")): messages });
                assert_eq!(post(&server, route, &[], &body).status, 200);
                messages.push(json!({ "role": "assistant", "content": "Noted." }));
            }
            let sizes = Vec::from_iter(ollama.hits().iter().map(tokens));
            assert!(sizes.len() == 30 && sizes.iter().all(|&size| size < DEFAULT_WINDOW), "{route}: {sizes:?}");
        }
    }
}

#[test]
fn the_window_is_the_one_that_the_request_will_run_with() {
    let (home, ollama) = (Home::new(), ollama());
    let (server, mut wide) = (start(&ollama, &home), chat(15));
    wide["options"] = json!({ "num_ctx": 16_384 });
    for _ in 0..2 {
        assert_eq!(post(&server, OLLAMA, &[], &wide).action(), "");
        assert_eq!(ollama.hits().pop().unwrap().json()["truncate"], false);
        assert_ne!(post(&server, "v1/chat/completions", &[], &chat(15)).action(), "");
    }
}

#[test]
fn with_the_summarizer_down_ollama_still_gets_nothing_that_it_would_cut() {
    let (ollama, model) = (ollama(), MockModel::start(|_| Answer::Status(401, "no".into())));
    for (has_last_resort, expected) in [(true, (200, "extractive")), (false, (413, ""))] {
        let home = Home::new();
        home.model(&model, 50_000).set("recap.lastResort", has_last_resort);
        let answered = post(&start(&ollama, &home), "v1/chat/completions", &[], &chat(30));
        assert_eq!((answered.status, answered.header("x-recap-summarizer")), expected, "{}", answered.body);
    }
    assert_eq!(ollama.hits().len(), 1);

    let home = Home::new();
    let pasted = json!({ "model": "m", "messages": [{ "role": "user", "content": filler(9000) }] });
    let answered = post(&start(&ollama, &home), "v1/chat/completions", &[], &pasted);
    assert!(answered.status == 413 && answered.body.contains("OLLAMA_CONTEXT_LENGTH"), "{}", answered.body);
    for (role, status) in [("control", 200), ("narrator", 413)] {
        let mut body = chat(30);
        body["messages"][0]["role"] = role.into();
        assert_eq!(post(&start(&ollama, &home), "v1/chat/completions", &[], &body).status, status);
    }
    assert!(ollama.hits().iter().all(|hit| tokens(hit) < DEFAULT_WINDOW));
}

#[test]
fn ollamas_own_model_summarizes_through_the_route_that_cannot_cut() {
    let (home, ollama) = (Home::new(), ollama());
    let server = start(&ollama, home.unguarded().compaction("provider", "builtin"));
    assert_eq!(post(&server, "v1/chat/completions", &[], &chat(12)).header("x-recap-summarizer"), "builtin");
    let hit = &ollama.hits()[0];
    assert_eq!((hit.path.as_str(), &hit.json()["truncate"]), ("/api/chat", &json!(false)));
    assert_eq!(hit.json()["options"]["num_ctx"], DEFAULT_WINDOW);
}
