//! A refusal that a fold caused is undone, and one that misleads does no lasting harm.

use std::convert::Infallible;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};

use super::agent::Agent;
use super::*;

const TOO_LONG: &str =
    "data: {\"type\":\"response.failed\",\"response\":{\"error\":{\"code\":\"context_length_exceeded\"}}}\n\n";

#[test]
fn thinking_is_removed_only_where_it_is_refused_and_a_wrong_guess_costs_one_try() {
    // The last two have names that suggest the wrong treatment.
    for (model, refusals) in
        [("fable", 0), ("deepseek-v4-pro", 0), ("claude-opus-6-served-by-deepseek", 1), ("house-model", 1)]
    {
        let (home, upstream) = (Home::new(), Upstream::start(8000));
        let (server, mut agent) = (before(&upstream.service, &home, &["--window", "8000"]), Agent::new("messages"));
        agent.model = model;
        let answers: Vec<_> = (0..35).flat_map(|_| agent.turn(&server)).collect();
        assert!(answers.iter().filter(|answer| answer.action() == "folded").count() > 1, "{model}");
        assert_eq!(upstream.refusals().len(), refusals, "{model}: {:?}", upstream.refusals());
    }
}

#[test]
fn a_request_whose_fold_is_refused_goes_on_as_it_came() {
    let upstream = MockService::start(|hit| match (hit.body.contains("<summary>"), hit.body.contains("@u31 ")) {
        (true, _) => (StatusCode::BAD_REQUEST, "the filter was triggered"),
        (_, true) => (StatusCode::BAD_REQUEST, "prompt is too long"),
        _ => (StatusCode::OK, "ok"),
    });
    let home = Home::new();
    let server = before(&upstream, &home, &["--window", "4000"]);
    assert_eq!((ask(&server, &chat(12)).action(), upstream.hits().len()), ("failed", 2));
    assert_eq!((ask(&server, &chat(13)).action(), upstream.hits().len()), ("failed", 4), "one refusal may pass");
    assert_eq!((ask(&server, &chat(14)).action(), upstream.hits().len()), ("failed", 5), "what worked is remembered");
    assert_eq!(upstream.hits()[4].body, chat(14).to_string());
    let both_refused = post(&server, CHAT, &[("x-session-id", "other")], &chat(30));
    assert_eq!((both_refused.status, both_refused.body.as_str()), (400, "the filter was triggered"));
}

#[test]
fn one_refusal_that_states_no_window_does_not_shrink_a_large_one() {
    let errors = [
        (400, "Invalid 'messages[2].tool_calls[0].id': string too long. Expected a string with maximum length 40", 400),
        (500, "Context size has been exceeded.", 200),
        (200, r#"data: {"error":{"code":500,"message":"Context size has been exceeded."}}"#, 200),
    ];
    for ((status, error, first), model) in errors.into_iter().zip(["gpt-4.1", "local", "local"]) {
        let is_first = AtomicBool::new(true);
        let upstream = MockService::start(move |_| match is_first.swap(false, Relaxed) {
            true => (StatusCode::from_u16(status).unwrap(), error),
            false => (StatusCode::OK, "ok"),
        });
        let home = Home::new();
        let server = before(&upstream, &home, &[]);
        let [refused, next, later] = [16, 17, 60].map(|turns| {
            let mut body = chat(turns);
            body["model"] = model.into();
            ask(&server, &body)
        });
        assert_eq!((refused.status, next.action(), later.action()), (first, "", ""), "{error}");
    }
}

fn with_screenshots(count: usize, bytes: usize) -> Value {
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "A".repeat(bytes) } });
    let turn = |number| {
        let question =
            json!({ "role": "user", "content": [image, { "type": "text", "text": format!("Screen {number}.") }] });
        [question, json!({ "role": "assistant", "content": "Seen." })]
    };
    let messages = (0..count).flat_map(turn).chain([json!({ "role": "user", "content": "And now?" })]);
    json!({ "model": "claude-opus-5-1", "messages": Vec::from_iter(messages) })
}

#[test]
fn too_many_pictures_are_folded_away_for_the_price_of_one_refusal() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let server = before(&upstream.service, &home, &["--window", "1000000"]);
    for count in (99..260).step_by(2) {
        assert_eq!(post(&server, "messages", &[], &with_screenshots(count, 10)).action().is_empty(), count <= 100);
    }
    assert_eq!(upstream.refusals(), ["Too much media: 0 document pages + 101 images > 100"]);
}

#[test]
fn screenshots_that_outgrow_the_services_limit_in_bytes_are_folded_under_default_limits() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let server = before(&upstream.service, &home, &[]);
    let actions =
        [42, 43].map(|count| post(&server, "messages", &[], &with_screenshots(count, 1_100_000)).action().to_owned());
    assert_eq!((actions, upstream.refusals()), (["folded".into(), "reused".into()], vec!["request_too_large".into()]));
    assert_has(&items(&upstream.last())[0].to_string(), &["Screen 0."]);
}

#[test]
fn a_message_that_is_too_large_to_read_goes_on_as_it_came() {
    let (home, upstream) = (Home::new(), MockService::start(|hit| hit.body.len().to_string()));
    let body = with_screenshots(1, 10 << 20);
    let answered = post(&before(&upstream, &home, &["--max-memory", "128mb"]), "messages", &[], &body);
    assert_eq!(answered.body, body.to_string().len().to_string());
}

#[test]
fn an_overflow_is_seen_in_a_stream_that_is_unlabelled_compressed_or_kept_alive() {
    let mut unfinished = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    unfinished.write_all(TOO_LONG.as_bytes()).and_then(|()| unfinished.flush()).unwrap();
    let streams = [
        (("x-other", "1"), TOO_LONG.as_bytes().to_vec()),
        (("content-encoding", "gzip"), unfinished.get_ref().clone()),
        (("content-type", "text/event-stream"), format!("data: {{\"type\":\"keepalive\"}}\n\n{TOO_LONG}").into()),
    ];
    for (header, start) in streams {
        let upstream = MockService::start(move |hit| {
            let left_open = stream::iter([Ok::<_, Infallible>(start.clone())]).chain(stream::pending());
            match hit.body.contains("<summary>") {
                true => "ok".into_response(),
                false => ([header], Body::from_stream(left_open)).into_response(),
            }
        });
        assert_eq!(ask(&before(&upstream, &Home::new(), &[]), &chat(20)).body, "ok", "{header:?}");
    }
}

#[test]
fn after_an_overflow_that_came_too_late_the_next_request_is_folded() {
    let gate = Gate::default();
    let held = gate.clone();
    let upstream = MockService::start(move |hit| {
        let held = held.clone();
        let refusal = async move {
            tokio::task::spawn_blocking(move || held.pass()).await.unwrap();
            Ok::<_, Infallible>(Bytes::from(TOO_LONG))
        };
        if hit.body.contains("<summary>") { Body::from("ok") } else { Body::from_stream(stream::once(refusal)) }
    });
    let (home, body) = (Home::new(), chat(20).to_string());
    let server = before(&upstream, &home, &[]);
    let caller = server::send(
        &server.address,
        "POST /proxy/up/chat/completions",
        &format!("content-length: {}\r\n", body.len()),
        &body,
    );
    caller.peek(&mut [0]).unwrap();
    gate.open();
    assert_has(&server::answer(caller).1, &["context_length_exceeded"]);
    assert_eq!([20, 21].map(|turns| ask(&server, &chat(turns)).action().to_owned()), ["folded", "reused"]);
}
