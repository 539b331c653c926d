//! A bad answer is never stored.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt, stream};

use crate::support::model::delta;
use crate::support::*;

fn home_for(mock: &MockModel) -> Home {
    let home = Home::with(&turns(1..=3));
    home.model(mock, 100_000).unguarded();
    home
}

macro_rules! is_refused {
    ($($name:ident: $answer:expr => $cause:literal;)*) => {$(
        #[test]
        fn $name() {
            let mock = MockModel::start(|_| $answer);
            assert_has(&home_for(&mock).refusal(&[]), &["mock/m", $cause, "unchanged"]);
            assert!(mock.requests().len() <= 12);
        }
    )*};
}

is_refused! {
    status_500: Answer::Status(500, "boom".into()) => "status 500 (boom)";
    a_dropped_stream: Answer::Events(vec![delta(json!({ "content": "Half a sum" }), None)]) => "ended before";
    a_stop_for_length: Answer::CutShort("Half a sum".into()) => "cut short";
    only_reasoning: Answer::Events(vec![delta(json!({ "content": null, "reasoning": "hm" }), Some("stop"))]) => "empty";
    a_content_filter: Answer::Events(vec![delta(json!({ "content": "So" }), Some("content_filter"))]) => "refused";
    an_error_in_the_stream: Answer::Events(vec![json!({ "error": { "message": "upstream died" } })]) => "upstream died";
    an_error_with_status_200: Answer::Json(json!({ "error": { "message": "no credit", "code": 402 } })) => "no credit";
    an_error_as_the_text: Answer::Text("Error: upstream unavailable".into()) => "is an error message";
    an_unknown_finish_reason: Answer::Events(vec![delta(json!({ "content": "So" }), Some("recitation"))]) => "\"recitation\"";
    a_wait_of_a_day: Answer::RetryAfter(86_400) => "status 429";
    endless_overflow: Answer::Status(400, "context length exceeded".into()) => "refuses even";
    a_redirect: Answer::Status(307, String::new()) => "Redirects are not followed";
}

#[test]
fn an_errors_text_is_not_stored_in_default_mode_but_a_summary_about_one_is() {
    let home = |mock: &MockModel| {
        let home = home_for(mock);
        home.compaction("mode", "default");
        home
    };
    assert_has(&home(&MockModel::saying("API Error: 529 Overloaded")).refusal(&[]), &["is an error message"]);
    let summary = "The user reported: 502 Bad Gateway.";
    assert_eq!(body(&home(&MockModel::saying(summary)).summary(&[])), summary);
}

#[test]
fn passing_faults_are_retried() {
    let mock = MockModel::start(|request| match request.number {
        0 => Answer::RetryAfter(1),
        1 => Answer::Status(529, "overloaded".into()),
        _ => Answer::Text("Fine.".into()),
    });
    let run = home_for(&mock).run(&["compact", SESSION, "--json", "--verbose"]);
    assert_has(&run.stderr, &["trying again in 1.0s"]);
    assert_eq!(run.json()["usage"]["calls"], 3);
}

#[test]
fn a_stalled_stream_is_given_up_and_the_next_call_works() {
    let mock =
        MockModel::start(|request| if request.number == 0 { Answer::Stall } else { Answer::Text("Fine.".into()) });
    assert!(body(&home_for(&mock).set("models.providers.mock.timeoutSeconds", 2).summary(&[])).starts_with("Fine."));
}

#[test]
fn the_whole_timeout_bounds_the_model_too() {
    let mock = MockModel::start(|_| Answer::Stall);
    assert_has(&home_for(&mock).compaction("timeoutSeconds", 1).refusal(&[]), &["ran out of its 1s"]);
}

#[test]
fn a_key_that_the_server_echoes_reaches_no_output() {
    let (key, header) = ("plain-words-for-a-key", "another/secret");
    let echo = move |request: &model::Request| format!("bad credentials: {:?} {key} {header}", request.path);
    let answers: [fn(String) -> Answer; 4] = [
        |echo| Answer::Status(401, json!({ "error": { "message": echo } }).to_string()),
        |echo| Answer::Status(401, json!({ "error": { "message": echo } }).to_string().replace('/', "\\/")),
        |echo| Answer::Events(vec![json!({ "error": { "message": echo, "code": 400 } })]),
        Answer::Text,
    ];
    for answer in answers {
        let mock = MockModel::start(move |request| answer(echo(request)));
        let home = home_for(&mock);
        home.actor("fail").set("models.providers.mock.apiKey", key).set("models.providers.mock.headers.X-Team", header);
        let run = home.run(&["compact", SESSION, "--json", "--verbose"]);
        let everything = run.stdout + &run.stderr + &home.read(SESSION);
        assert_has(&everything, &["bad credentials"]);
        assert_lacks(&everything, &[key, header]);
    }
}

#[test]
fn an_overflow_is_known_behind_the_escapes_of_json() {
    // Python's `json.dumps` writes 上下文过长 in this way.
    let refusal = r#"{"error": {"message": "\u4e0a\u4e0b\u6587\u8fc7\u957f"}}"#;
    let refused = std::sync::atomic::AtomicBool::new(false);
    let mock = MockModel::start(move |_| match refused.swap(true, std::sync::atomic::Ordering::Relaxed) {
        false => Answer::Status(400, refusal.into()),
        true => Answer::Text("Shorter notes.".into()),
    });
    assert_has(&home_for(&mock).summary(&[]), &["Shorter notes."]);
}

#[test]
fn a_request_that_is_too_large_for_a_minute_or_for_vllm_is_split() {
    let refusals = [
        (429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 37313."),
        (400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
    ];
    for (status, refusal) in refusals {
        let mock = MockModel::start(move |request| match request.prompt_tokens() > 3000 {
            true => Answer::Status(status, json!({ "error": { "message": refusal } }).to_string()),
            false => Answer::Text("Shorter notes.".into()),
        });
        let home = Home::with(&turns(1..=20));
        assert_has(&home.model(&mock, 100_000).unguarded().summary(&[]), &["Shorter notes."]);
    }
}

#[test]
fn a_field_that_the_service_refuses_is_left_out() {
    // These are the answers of Mistral, and of ChatGPT's backend (ChatMock issue 103, LangAlpha pull request 100).
    let refusal = |request: &model::Request| match &request.body {
        body if body["stream_options"].is_object() => {
            Some((422, json!([{ "type": "extra_forbidden", "loc": ["body", "stream_options"] }])))
        }
        body if body["input"][0]["role"] == "system" => Some((400, json!("System messages are not allowed"))),
        body if body["input"].is_array() && body["instructions"].is_null() => {
            Some((400, json!("Instructions are required")))
        }
        body if body["max_output_tokens"].is_number() => Some((400, json!("Unsupported parameter: max_output_tokens"))),
        _ => None,
    };
    for api in ["openai-completions", "openai-responses"] {
        let mock = MockModel::start(move |request| match refusal(request) {
            Some((status, detail)) => Answer::Status(status, json!({ "detail": detail }).to_string()),
            None => Answer::Text("Fine.".into()),
        });
        assert_has(&home_for(&mock).set("models.providers.mock.api", api).summary(&[]), &["Fine."]);
        assert_eq!(mock.requests().len(), 2, "{api}");
    }
}

#[test]
fn the_wait_that_gemini_states_in_its_body_is_kept() {
    let details = json!([{ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.2s" }]);
    let mock = MockModel::start(move |request| match request.number {
        0 => Answer::Status(
            429,
            json!([{ "error": { "code": 429, "message": "quota", "details": details } }]).to_string(),
        ),
        _ => Answer::Text("Fine.".into()),
    });
    assert_has(&home_for(&mock).run(&["compact", SESSION, "--verbose"]).ok().stderr, &["trying again in 1.2s"]);
}

#[test]
fn claude_may_send_only_pings_for_longer_than_a_stall_lasts() {
    let service = MockService::start(|_| {
        let answer = json!({ "content": [{ "type": "text", "text": "Thought through." }], "stop_reason": "end_turn" });
        let events = stream::repeat(json!({ "type": "ping" })).take(50).chain(stream::iter([answer]));
        Body::from_stream(events.then(async |event| {
            tokio::time::sleep(Duration::from_millis(100)).await;
            Ok::<_, Infallible>(format!("data: {event}\n\n"))
        }))
    });
    let home = Home::with(&turns(1..=3));
    let provider = json!({ "baseUrl": service.url(""), "api": "anthropic-messages", "timeoutSeconds": 3, "contextWindow": 100_000 });
    home.unguarded().set("models.providers.claude", provider).compaction("model", "claude/m");
    assert_has(&home.summary(&[]), &["Thought through."]);
}
