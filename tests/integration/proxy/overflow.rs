//! An upstream that finds a request too large.

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::agent::Agent;
use super::*;
use crate::support::upstream::DIALECTS;

const TOO_LONG: &str = r#"{"error":{"code":"context_length_exceeded"}}"#;

#[test]
fn a_window_that_nobody_named_is_learned_from_a_refusal_and_again_after_a_restart() {
    for dialect in DIALECTS {
        let (home, upstream) = (Home::new(), Upstream::start(8000));
        let mut agent = Agent::new(dialect);
        let server = before(&upstream.service, &home, &[]);
        let answers: Vec<_> = (0..40).flat_map(|_| agent.turn(&server)).collect();
        assert_eq!(upstream.refusals().len(), 1, "{dialect}");
        assert_eq!(answers.iter().filter(|answer| answer.header("x-recap-retries") == "1").count(), 1);
        assert_has(&server.get("/metrics"), &["recap_proxy_retries_total{proxy=\"up\"} 1\n"]);

        let server = before(&upstream.service, &home, &[]);
        assert_eq!(agent.turn(&server)[0].action(), "folded");
    }
}

#[test]
fn the_window_that_an_error_names_is_read() {
    let errors = [
        "prompt is too long: 213462 tokens > 3000 maximum",
        r#"{"message":"prompt is too long: 213462 tokens \u003e 3000 maximum"}"#,
        "input length and `max_tokens` exceed context limit: 195000 + 16384 > 3000, decrease input length",
        "This model's maximum context length is 3000 tokens. However, you requested 4120 tokens",
        "Requested token count exceeds the model's maximum context length of 3,000 tokens",
        "This model's maximum prompt length is 3000 but the request contains 537812 tokens",
        "request (17811 tokens) exceeds the available context size (3000 tokens), try increasing it",
        "The input token count (1058724) exceeds the maximum number of tokens allowed (3000).",
        "Input prompt (36893 tokens) is too long and exceeds limit of 3000",
    ];
    let upstream = MockService::start(|hit| match hit.body.len() > 13_000 {
        true => (StatusCode::BAD_REQUEST, hit.headers["x-error"].as_bytes().to_vec()),
        false => (StatusCode::OK, Vec::new()),
    });
    let home = Home::new();
    let mut server = before(&upstream, &home, &[]);
    for error in errors {
        let answered = post(&server, CHAT, &[("x-error", error), ("x-session-id", error)], &chat(40));
        assert_eq!((answered.action(), answered.header("x-recap-retries")), ("folded", "1"), "{error}");
        server.running.wait_for(&["its window is taken to be 3,000"]);
    }
}

#[test]
fn a_refusal_is_seen_in_any_encoding_and_at_the_start_of_a_stream() {
    // Brotli's frame for bytes that are stored as they are.
    let brotli = [&((TOO_LONG.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes()[..3], TOO_LONG.as_bytes(), &[3]].concat();
    let refusals = [
        (400, ("content-encoding", "gzip"), gzip(TOO_LONG.as_bytes())),
        (400, ("content-encoding", "zstd"), zstd::encode_all(TOO_LONG.as_bytes(), 0).unwrap()),
        (400, ("content-encoding", "br"), brotli),
        (400, ("content-type", "application/json"), r#"{"error":"\u4e0a\u4e0b\u6587\u8fc7\u957f"}"#.into()),
        (413, ("content-type", "text/html"), "<h1>413</h1>".into()),
        (200, ("content-type", "text/event-stream"), format!(": PROCESSING\r\n\r\ndata: {TOO_LONG}\r\n\r\n").into()),
        (200, ("content-type", "text/event-stream"), format!("\u{feff}data: {TOO_LONG}\n\n").into()),
        (200, ("content-type", "text/event-stream"), format!("data: {TOO_LONG}\n").into()),
        (200, ("content-type", "text/event-stream"), format!("data: {TOO_LONG}\ndata: [DONE]\n\n").into()),
    ];
    for (status, header, refusal) in refusals {
        let upstream = MockService::start(move |hit| match hit.body.contains("<summary>") {
            true => "ok".into_response(),
            false => (StatusCode::from_u16(status).unwrap(), [header], refusal.clone()).into_response(),
        });
        assert_eq!(ask(&before(&upstream, &Home::new(), &[]), &chat(20)).body, "ok", "{header:?}");
    }
}

#[test]
fn after_three_retries_the_error_is_the_callers_and_those_folds_are_forgotten() {
    let upstream = MockService::start(|hit| match hit.body.contains("huge.pdf") {
        true => (StatusCode::BAD_REQUEST, TOO_LONG),
        false => (StatusCode::OK, "ok"),
    });
    let (home, mut body) = (Home::new(), chat(200));
    let server = before(&upstream, &home, &[]);
    body["messages"][801]["content"] = "Read huge.pdf".into();
    let answered = ask(&server, &body);
    assert_eq!((answered.status, answered.body.as_str(), answered.header("x-recap-retries")), (400, TOO_LONG, "3"));
    let sizes: Vec<_> = upstream.hits().iter().map(|hit| hit.body.len()).collect();
    assert!(sizes.len() == 4 && sizes.is_sorted_by(|earlier, later| earlier > later), "{sizes:?}");
    assert_eq!(ask(&server, &chat(200)).action(), "");
}

#[test]
fn a_request_that_cannot_shrink_and_any_other_error_are_not_sent_again() {
    let home = Home::new();
    let one_message = json!({ "messages": [user(filler(9000))] });
    let rate_limit = "Request too large on tokens per minute (TPM): Limit 6000";
    let moved = "the thinking block is bound to a different conversation";
    let cases =
        [(400, TOO_LONG, one_message), (413, rate_limit, chat(20)), (400, moved, chat(20)), (500, "oops", chat(20))];
    for (status, error, body) in cases {
        let upstream = MockService::start(move |_| (StatusCode::from_u16(status).unwrap(), error));
        let answered = ask(&before(&upstream, &home, &["--window", "100000"]), &body);
        assert_eq!((answered.status, answered.body.as_str(), upstream.hits().len()), (status, error, 1));
    }
}

#[test]
fn a_picture_that_the_estimate_misses_does_not_shrink_the_window_for_good() {
    for (status, error, flags) in [(400, TOO_LONG, &["--window", "100000"][..]), (413, "Too Large", &[])] {
        let upstream = MockService::start(move |hit| match hit.body.contains("image_url") {
            true => (StatusCode::from_u16(status).unwrap(), error),
            false => (StatusCode::OK, "ok"),
        });
        let home = Home::new();
        let server = before(&upstream, &home, flags);
        let with_picture = |turns| {
            let mut body = chat(turns);
            body["messages"][3]["content"] =
                json!([{ "type": "image_url", "image_url": { "url": "A".repeat(1 << 20) } }]);
            ask(&server, &body).action().to_owned()
        };
        assert_eq!([10, 11, 80].map(with_picture), ["folded", "reused", "reused"]);
    }
}

#[test]
fn a_model_costs_one_refusal_or_two_if_the_catalog_is_far_off() {
    let upstream = MockService::start(|hit| match hit.body.len() > 40_000 {
        true => (StatusCode::BAD_REQUEST, TOO_LONG),
        false => (StatusCode::OK, "ok"),
    });
    let home = Home::new();
    let server = before(&upstream, &home, &[]);
    for (model, turns, refusals) in [("gpt-4o", 19..50, 2), ("another", 50..53, 1)] {
        let retried = turns.filter(|&turns| {
            let mut body = chat(turns);
            body["model"] = model.into();
            let answered = ask(&server, &body);
            !answered.action().is_empty() && !answered.header("x-recap-retries").is_empty()
        });
        assert_eq!(retried.count(), refusals, "{model}");
    }
}

#[test]
fn a_message_that_was_too_large_and_is_withdrawn_costs_no_recent_turn() {
    let (home, upstream) = (Home::new(), Upstream::start(8000));
    let server = before(&upstream.service, &home, &["--window", "8000"]);
    assert_eq!(ask(&server, &chat(16)).action(), "folded");
    let (sent, mut pasted) = (upstream.last(), chat(16));
    pasted["messages"][65]["content"] = filler(12_000).into();
    assert_eq!(ask(&server, &pasted).status, 400);
    assert_eq!((ask(&server, &chat(16)).action(), upstream.last()), ("reused", sent));
}

#[test]
fn extractive_is_the_last_resort_unless_that_is_switched_off() {
    let (upstream, model) = (Upstream::start(4000), MockModel::start(|_| Answer::Status(401, "no".into())));
    for (is_allowed, expected) in [(true, (200, "extractive")), (false, (400, ""))] {
        let home = Home::new();
        home.actor("fail").model(&model, 50_000).set("recap.lastResort", is_allowed);
        let server = before(&upstream.service, &home, &["--window", "4000"]);
        let answered = ask(&server, &chat(20));
        assert_eq!((answered.status, answered.header("x-recap-summarizer")), expected);
        assert_has(&server.get("/metrics"), &["recap_fallbacks_total{reason=\"error\"} 1\n"]);
    }
}
