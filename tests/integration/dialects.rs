//! Which model is called, how, and with what window.

use crate::support::*;

const KEY: &str = "made-up-key-value";

#[test]
fn the_usual_services_need_only_their_variables() {
    let cases = [
        (
            "openai/gpt-5-mini",
            "OPENAI_BASE_URL",
            "/v1",
            "OPENAI_API_KEY",
            "/v1/chat/completions",
            "/max_completion_tokens",
        ),
        ("anthropic/claude-sonnet-4-6", "ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY", "/v1/messages", "/max_tokens"),
        (
            "openrouter/anthropic/claude-sonnet-4-6",
            "OPENROUTER_BASE_URL",
            "/api/v1",
            "OPENROUTER_API_KEY",
            "/api/v1/chat/completions",
            "/max_completion_tokens",
        ),
        (
            "google/gemini-2.5-flash",
            "GEMINI_BASE_URL",
            "/v1beta/openai/",
            "GEMINI_API_KEY",
            "/v1beta/openai/chat/completions",
            "/max_completion_tokens",
        ),
        ("ollama/llama3.1:8b", "OLLAMA_HOST", "", "NO_KEY", "/api/chat", "/options/num_predict"),
    ];
    for (model, url_variable, prefix, key_variable, path, limit_field) in cases {
        let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying(crate::guard::GOOD));
        home.compaction("model", model);
        let url = format!("{}{prefix}", mock.url);
        let url = if url_variable == "OLLAMA_HOST" { url.trim_start_matches("http://") } else { &url };
        let report =
            home.command(&["compact", SESSION, "--json"]).env(url_variable, url).env(key_variable, KEY).finish().json();
        assert_eq!(report["usage"], json!({ "model": model, "calls": 1, "inputTokens": 11, "outputTokens": 7 }));
        assert!(body(text(&report["summary"])).starts_with(crate::guard::GOOD));

        let request = &mock.requests()[0];
        assert_eq!((request.path.as_str(), request.model()), (path, model.split_once('/').unwrap().1));
        assert!(request.body.pointer(limit_field).is_some_and(Value::is_u64), "{}", request.body);
        let header = |name| request.headers.get(name).map(|value| value.to_str().unwrap());
        match key_variable {
            "NO_KEY" => assert_eq!(header("authorization"), None),
            "ANTHROPIC_API_KEY" => {
                assert_eq!((header("x-api-key"), header("anthropic-version")), (Some(KEY), Some("2023-06-01")))
            }
            _ => assert_eq!(header("authorization"), Some(format!("Bearer {KEY}").as_str())),
        }
    }
}

/// A server on which only the model `good` works.
fn one_good_model() -> (Home, MockModel) {
    let mock = MockModel::start(|request| match request.model() {
        "good" => Answer::Text("Fine.".into()),
        _ => Answer::Status(404, "no such model".into()),
    });
    let home = Home::with(&turns(1..=3));
    home.model(&mock, 100_000).unguarded();
    (home, mock)
}

fn models_called(mock: &MockModel) -> Vec<String> {
    mock.requests().iter().map(|request| request.model().into()).collect()
}

#[test]
fn the_conversations_fallbacks_are_walked_for_this_attempt_only() {
    let (home, mock) = one_good_model();
    home.set("models.providers.odd", json!({ "baseUrl": mock.url, "api": "bedrock-converse-stream" }));
    home.set("agents.defaults.model", json!({ "primary": "mock/bad", "fallbacks": ["odd/x", "best"] }));
    home.set("agents.defaults.models", json!({ "mock/good": { "alias": "Best" } }));
    for _ in 0..2 {
        assert_eq!(home.compact(&["--dry-run"])["usage"]["model"], "mock/good");
    }
    assert_eq!(models_called(&mock), ["bad", "good", "bad", "good"]);
}

#[test]
fn the_compaction_model_is_exact() {
    let (home, mock) = one_good_model();
    home.set("agents.defaults.model", json!({ "primary": "mock/good", "fallbacks": ["mock/good"] }));
    assert_has(&home.compaction("model", "bare-id").refusal(&[]), &["mock/bare-id", "404"]);
    assert_eq!(models_called(&mock), ["bare-id"]);
}

#[test]
fn what_recap_cannot_speak_is_an_error_only_once_it_is_needed() {
    let mock = MockModel::saying("Never asked.");
    let cases = [
        (json!({ "baseUrl": mock.url, "api": "google-vertex" }), "does not speak the api \"google-vertex\""),
        (json!({ "baseUrl": mock.url, "request": { "tls": { "ca": "mine" } } }), "odd.request.tls must be left out"),
        (
            json!({ "baseUrl": mock.url, "request": { "auth": { "mode": "magic" } } }),
            "request.auth.mode must be one of",
        ),
        (json!({ "baseUrl": mock.url, "contextWindow": "large" }), "odd.contextWindow must be"),
        (json!({ "baseUrl": mock.url, "auth": "oauth" }), "cannot log in with \"oauth\""),
        (json!({ "baseUrl": mock.url, "apiKey": "${UNSET_KEY}" }), "UNSET_KEY"),
        (json!({ "baseUrl": mock.url, "apiKey": { "source": "exec", "id": "x" } }), "no other secret store"),
        (json!({}), "models.providers.odd.baseUrl"),
    ];
    for (service, cause) in cases {
        let home = Home::with(&turns(1..=3));
        home.set("models.providers.odd", service).compaction("model", "odd/x");
        home.summary(&["--provider", "extractive", "--dry-run"]);
        assert_has(&home.refusal(&[]), &[cause]);
    }
    for service in ["openai", "xai", "together", "nvidia", "groq", "mistral", "deepseek"] {
        let said = Home::with(&turns(1..=3)).refusal(&["--model", &format!("{service}/any")]);
        assert_has(&said, &["no API key", &format!("{}_API_KEY", service.to_uppercase())]);
    }
    assert!(mock.requests().is_empty());
}

#[test]
fn status_shows_the_window_and_where_it_came_from() {
    let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying("Unused."));
    home.set(
        "models.providers.mock",
        json!({ "baseUrl": format!("{}/v1", mock.url), "models": [{ "id": "set", "contextWindow": 5000 }] }),
    );
    home.set("models.providers.ollama.baseUrl", mock.url.clone());
    let window = |model| {
        let status = home.status(&["--model", model]);
        format!("{} {}", status["window"], text(&status["windowSource"]))
    };
    let trained = |tokens| json!({ "model_info": { "general.architecture": "llama", "llama.context_length": tokens } });
    assert_eq!(window("mock/set"), "5000 config");
    assert_eq!(window("mock/claude-opus-4-6"), "1000000 known model");
    assert_eq!(window("anthropic/claude-sonnet-5"), "1000000 known model");
    assert_eq!(window("anthropic/claude-opus-4-5"), "200000 known model");
    assert_eq!(window("openai/gpt-6-astra"), "272000 known model");
    assert_eq!(window("google/gemini-4-argon"), "1048576 known model");
    assert_eq!(window("mock/unheard-of"), "32768 default");
    assert_eq!(window("ollama/any"), "8192 default");
    mock.route("/v1/models", json!({ "data": [{ "id": "listed", "max_model_len": 40_960 }] }));
    assert_eq!(window("mock/listed"), "40960 server");
    mock.route("/api/show", trained(4096));
    assert_eq!(window("ollama/any"), "4096 server");
    mock.route("/api/show", trained(131_072));
    assert_eq!(window("ollama/any"), "32768 local cap");
}

#[test]
fn ollama_is_never_allowed_to_truncate_even_behind_its_compatible_address() {
    let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying("Fine."));
    mock.route("/api/version", json!({ "version": "0.24.0" }));
    mock.route("/api/ps", json!({ "models": [] }));
    home.model(&mock, 6000).unguarded().summary(&[]);
    let request = &mock.requests()[0];
    assert_eq!(
        (request.path.as_str(), &request.body["truncate"], &request.body["options"]["num_ctx"]),
        ("/api/chat", &json!(false), &json!(6000))
    );
}

#[test]
fn a_server_that_does_not_stream_works_too() {
    let whole = json!({ "choices": [{ "message": { "content": "<think>hm</think>\nIn one piece." }, "finish_reason": "stop" }] });
    let (home, mock) = (Home::with(&turns(1..=3)), MockModel::start(move |_| Answer::Json(whole.clone())));
    assert!(body(&home.model(&mock, 100_000).unguarded().summary(&[])).starts_with("In one piece."));
}

#[test]
fn ollamas_host_may_be_a_port_alone() {
    let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying("Fine."));
    let mut compact = home.unguarded().command(&["compact", SESSION, "--model", "ollama/m"]);
    compact.env("OLLAMA_HOST", mock.url.trim_start_matches("http://127.0.0.1")).finish().ok();
    assert_eq!(mock.requests()[0].path, "/api/chat");
}

#[test]
fn the_output_limit_gets_the_name_that_the_server_takes() {
    for (refused, requests) in [("max_tokens", 1), ("max_completion_tokens", 2)] {
        let mock = MockModel::start(move |request| match request.body.get(refused) {
            Some(_) => {
                Answer::Status(400, format!("Unsupported parameter: '{refused}' is not supported with this model."))
            }
            None => Answer::Text("Fine.".into()),
        });
        Home::with(&turns(1..=3)).model(&mock, 100_000).unguarded().summary(&[]);
        assert_eq!(mock.requests().len(), requests);
    }
}

#[test]
fn content_may_come_as_a_list_of_parts() {
    let parts = json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm." }] }, { "type": "text", "text": "In " }]);
    let events = vec![
        model::delta(json!({ "content": parts }), None),
        model::delta(json!({ "content": "parts." }), Some("stop")),
    ];
    let (home, mock) = (Home::with(&turns(1..=3)), MockModel::start(move |_| Answer::Events(events.clone())));
    assert!(body(&home.model(&mock, 100_000).unguarded().summary(&[])).starts_with("In parts."));
}

#[test]
fn a_setting_that_is_not_sent_is_named() {
    let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying("Fine."));
    home.model(&mock, 100_000).unguarded().set("agents.defaults.model", "mock/m@work");
    home.set("agents.defaults.params", json!({ "fastMode": true, "extra_body": { "user": "me" } }));
    home.set("models.providers.mock.request.retries", 2);
    home.set("models.providers.mock.compat.vercelGatewayRouting.only", json!(["bedrock"]));
    assert_has(
        &home.run(&["compact", SESSION]).ok().stderr,
        &["params.fastMode", "login work", "request.retries", "rules for routing"],
    );
    assert_eq!(mock.requests()[0].body["user"], "me");
}

#[test]
fn a_services_own_proxy_is_used() {
    let (server, proxy) = (MockModel::saying("Direct."), MockModel::saying("Through the proxy."));
    let home = Home::with(&turns(1..=3));
    home.model(&server, 100_000).unguarded();
    home.set("models.providers.mock.request.proxy", json!({ "mode": "explicit-proxy", "url": proxy.url }));
    assert!(body(&home.summary(&[])).starts_with("Through the proxy."));
    assert!(server.requests().is_empty());
}
