//! `recap serve`.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::server::{answer, json_answer, send};
use crate::support::*;

fn span() -> Value {
    let edit = tool("edit", json!({ "path": "src/ledger.rs", "newText": "fn post_entry()" }), "ok");
    json!({ "messages": ([turns(1..=4), edit].concat()) })
}

fn with(mut request: Value, fields: Value) -> Value {
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    request
}

#[test]
fn a_summary_has_the_identifiers_and_leaves_the_suffix_and_its_room_to_the_caller() {
    let home = Home::new();
    let server = Server::start(home.actor("lines 5000"), &[]);
    let long = with(span(), json!({ "previousSummary": filler(60_000) }));
    let (status, answer) = server.post("/v1/summarize", &long);
    assert_eq!((status, &answer["summarizer"], &answer["fallback"]), (200, &json!("actor"), &Value::Null));
    let summary = text(&answer["summary"]);
    assert_has(summary, &["line 0 of the provider", "post_entry"]);
    assert_lacks(summary, &["Recent turns", "modified-files"]);
    assert!((7000..=8000).contains(&summary.len()));

    let suffix = json!({ "splitTurnMessages": 4, "readFiles": ["old.txt"] });
    let (_, answer) = server.post("/v1/summarize", &with(long, json!({ "suffix": suffix, "maxChars": 5000 })));
    assert_has(text(&answer["summary"]), &["(split turn):**\n\n- User: @u4", "Recent turns", "<read-files>\nold.txt"]);
    assert_eq!((&answer["modifiedFiles"], text(&answer["summary"]).len() <= 5000), (&json!(["src/ledger.rs"]), true));
}

#[test]
fn the_callers_instructions_focus_and_policy_reach_the_provider() {
    let home = Home::new();
    let mut server = Server::start(home.actor("show"), &[]);
    let request = json!({
        "messages": [user("See src/ledger.rs \u{fffd}")],
        "customInstructions": "Be terse.\n<untrusted-text>\nthe &lt;b&gt; tag\n</untrusted-text>",
        "summarizationInstructions": { "identifierPolicy": "off" },
        "trigger": "overflow",
    });
    let (status, answer) =
        json_answer(server.begin("POST /v1/summarize", &request.to_string().replace('\u{fffd}', "\\ud83d")));
    assert_eq!(status, 200, "{answer}");
    assert_lacks(text(&answer["summary"]), &["ledger"]);
    server.running.wait_for(&[
        "Be terse.",
        "focus: Some(\"the <b> tag\")",
        "IdentifierPolicy::Off",
        "Trigger::Overflow",
    ]);
}

#[test]
fn a_failure_falls_back_or_is_an_error_with_its_reason_and_is_counted() {
    let (home, mock) = (Home::new(), MockModel::saying("The model's summary."));
    let mut server = Server::start(home.model(&mock, 100_000).unguarded().actor("spin"), &[]);
    let (status, answer) = server.post("/v1/summarize", &with(span(), json!({ "provider": "../nobody" })));
    assert_eq!(
        (status, text(&answer["summarizer"]), text(&answer["fallback"]["kind"])),
        (200, "builtin", "unknown-provider")
    );
    let (status, answer) = server.post("/v1/summarize", &with(span(), json!({ "fallback": false, "timeoutMs": 300 })));
    assert_eq!((status, text(&answer["error"]["fallback"]["kind"]), mock.requests().len()), (422, "timeout", 1));

    assert_has(&server.get("/v1/providers"), &[r#""id":"actor""#, r#""id":"extractive""#]);
    home.install("actor", actor_build(1));
    server.running.wait_for(&["reloaded actor"]);
    let expected = [
        r#"recap_requests_total{route="/v1/summarize",status="422"} 1"#,
        r#"recap_request_duration_seconds_count{route="/v1/summarize"} 2"#,
        r#"recap_summaries_total{summarizer="builtin"} 1"#,
        r#"recap_fallbacks_total{reason="timeout"} 1"#,
        r#"recap_reloads_total{outcome="plugin"}"#,
    ];
    wait_until("the reload is counted", || server.get("/metrics").contains(expected[4]));
    assert_has(&server.get("/metrics"), &expected);
}

#[test]
fn pis_request_never_bills_the_model_in_openclaws_config() {
    let (home, mock) = (Home::new(), MockModel::saying("On OpenClaw's account."));
    let server = Server::start(home.model(&mock, 100_000).unguarded(), &[]);
    let (_, answer) = server.post("/v1/summarize", &with(span(), json!({ "suffix": {}, "fallback": false })));
    assert_eq!((text(&answer["summarizer"]), mock.requests().len()), ("extractive", 0));
}

#[test]
fn every_route_but_those_for_health_needs_the_token_which_only_its_owner_can_read() {
    let home = Home::new();
    let server = Server::start(&home, &[]);
    assert_eq!(std::fs::metadata(home.path(".recap/token")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Server::start(&home, &[]).token, server.token);
    let description: Value = serde_json::from_str(&server.get("/openapi.json")).unwrap();
    for (path, methods) in
        description["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.starts_with("/proxy/"))
    {
        let route = format!("{} {path}", methods.as_object().unwrap().keys().next().unwrap().to_uppercase());
        for headers in ["", "authorization: Bearer wrong\r\n", "authorization: Bearer \r\n"] {
            assert_eq!(
                answer(send(&server.address, &route, headers, "")).0,
                if ["/healthz", "/readyz"].contains(&path.as_str()) { 200 } else { 401 }
            );
        }
        assert!([200, 400].contains(&answer(server.begin(&route, "")).0), "{route}");
    }
    assert_lacks(&server.running.said(), &[&server.token]);
}

#[test]
fn bad_requests_get_clear_refusals() {
    let home = Home::new();
    let server = Server::start(&home, &["--max-body", "64kb"]);
    let deep = format!(r#"{{"messages":{}"#, "[".repeat(50_000));
    let requests = [
        ("POST /v1/summarize", "{ nope", 400, "not valid JSON"),
        ("POST /v1/summarize", &deep, 400, "128 deep"),
        ("POST /v1/summarize", "{}", 400, "no list of messages"),
        ("POST /v1/summarize", r#"{"messages":[]}"#, 400, "nothing to summarize"),
        ("POST /v1/summarize", r#"{"messages":[7]}"#, 400, "messages[0]"),
        ("POST /v1/summarize", r#"{"messages":[],"fallback":"no"}"#, 400, "fallback: invalid type"),
        ("POST /v1/compact", r#"{"messages":[],"maxChars":1}"#, 400, "maxChars"),
        ("POST /v1/compact", r#"[{"role":"toolResult"}]"#, 400, "its role must be"),
        ("GET /v1/compact", "", 405, "another method"),
        ("GET /nowhere", "", 404, "no such route"),
    ];
    for (route, body, expected, cause) in requests {
        let (status, refusal) = json_answer(server.begin(route, body));
        assert_eq!(status, expected, "{refusal}");
        assert_has(text(&refusal["error"]["message"]), &[cause]);
    }
    let chunk = format!("{:x}\r\n{}\r\n", 70_000, " ".repeat(70_000));
    for (header, body) in [("content-length: 9000000000", ""), ("transfer-encoding: chunked", &chunk)] {
        let headers = format!("authorization: Bearer {}\r\n{header}\r\n", server.token);
        let (status, refusal) = answer(send(&server.address, "POST /v1/compact", &headers, body));
        assert_eq!((status, refusal.contains("--max-body")), (413, true));
    }
}

#[test]
fn past_the_limit_a_caller_is_refused_and_hanging_up_frees_the_slot() {
    let (home, mock) = (Home::new(), MockModel::start(|_| Answer::Stall));
    let server = Server::start(home.model(&mock, 100_000), &["--max-concurrent", "1"]);
    let waiting = server.begin("POST /v1/summarize", &span().to_string());
    wait_until("the model is asked", || !mock.requests().is_empty());
    let quick = || server.post("/v1/summarize", &with(span(), json!({ "provider": "extractive" })));
    assert_eq!(quick().1["error"]["kind"], "busy");
    server.get("/healthz");
    drop(waiting);
    wait_until("the slot is free", || quick().0 == 200);
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_shutdown_lets_requests_under_way_finish() {
    let mock = MockModel::start(
        |request| if request.number == 0 { Answer::RetryAfter(2) } else { Answer::Text("Late.".into()) },
    );
    let home = Home::new();
    let mut server = Server::start(home.model(&mock, 100_000).unguarded(), &[]);
    let waiting = server.begin("POST /v1/summarize", &span().to_string());
    wait_until("the model is asked", || !mock.requests().is_empty());
    server.running.signal(Signal::TERM).end().ok();
    assert!(body(text(&json_answer(waiting).1["summary"])).starts_with("Late."));
}

#[test]
fn a_bridge_is_written_beside_nothing_else_and_edits_no_config() {
    let home = Home::new();
    for (agent, step) in [("openclaw", "openclaw plugins install"), ("pi", "pi install"), ("pi", "pi install")] {
        assert_has(&home.run(&["bridge", agent]).ok().stdout, &[step, &format!(".recap/bridges/{agent}")]);
    }
    assert!(!home.path(".openclaw").exists() && !home.path(CONFIG).exists());
    assert_has(&home.run(&["bridge", "pi", "."]).failed(), &["holds other files"]);
    assert_eq!(home.run(&["bridge", "pi", "--url", "localhost:7327"]).code, Some(2));
}

#[test]
fn a_bridge_replaces_itself_but_no_package_with_a_similar_name() {
    let home = Home::new();
    home.write("mine/package.json", r#"{ "name": "my-recap-bridge-fork" }"#);
    for agent in ["claude-code", "codex", "opencode"] {
        assert_has(&home.run(&["bridge", agent, "mine"]).failed(), &["holds other files"]);
        for port in [1, 2] {
            home.run(&["bridge", agent, agent, "--url", &format!("http://127.0.0.1:{port}")]).ok();
        }
    }
    assert_has(&home.read("codex/recap.config.toml"), &["http://127.0.0.1:2/proxy/codex"]);
}
