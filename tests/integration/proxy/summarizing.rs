//! Who writes a fold's summary, and what happens if nobody does.

use super::*;
use crate::support::server::send;

const WINDOW: [&str; 2] = ["--window", "4000"];

#[test]
fn with_no_model_configured_the_requests_own_takes_over_with_its_key() {
    for (dialect, header) in [(CHAT, "authorization"), ("responses", "api-key"), ("messages", "x-api-key")] {
        let (home, upstream, key) = (Home::new(), Upstream::start(4000), made_up_key());
        let server = before(&upstream.service, home.actor("fail").unguarded(), &WINDOW);
        let mut messages = turns(1..=10);
        messages[0] = user(format!("It printed {key} there."));
        messages.push(user("And now?"));
        let body =
            json!({ "model": "their-model", if dialect == "responses" { "input" } else { "messages" }: messages });
        let headers = [(header, key.as_str()), ("anthropic-version", "2023-06-01"), ("x-trace", "1")];
        let answered = post(&server, &format!("{dialect}?api-version=7"), &headers, &body);
        assert_eq!((answered.action(), answered.header("x-recap-summarizer")), ("folded", "builtin"));

        let hits = upstream.service.hits();
        assert!(hits.len() > 1 && !hits[0].headers.contains_key("x-trace"));
        for hit in &hits {
            assert_eq!((&hit.path, &hit.json()["model"]), (&format!("/v1/{dialect}?api-version=7"), &body["model"]));
            assert_eq!(hit.headers[header], key);
            assert_lacks(&hit.body, &[&key]);
        }
        assert_has(&upstream.last().to_string(), &[&format!("Reply {}.", hits.len() - 2)]);
        assert_lacks(&server.running.said(), &[&key]);
    }
}

#[test]
fn a_configured_model_never_gets_the_callers_key() {
    let (home, upstream, model) = (Home::new(), Upstream::start(4000), MockModel::saying("By the model."));
    let server =
        before(&upstream.service, home.model(&model, 50_000).unguarded().set("recap.proxies.up.window", 4000), &[]);
    let key = format!("Bearer {}", made_up_key());
    assert_eq!(post(&server, CHAT, &[("authorization", &key)], &chat(10)).action(), "folded");
    assert_eq!((model.requests().len(), model.requests()[0].header("authorization")), (1, None));
    assert_has(&upstream.last().to_string(), &["By the model."]);
}

#[test]
fn a_summarizer_whose_address_is_the_proxy_goes_past_it() {
    let (home, upstream) = (Home::new(), Upstream::start(100_000));

    let mut server = before(&upstream.service, home.unguarded(), &["--window", "4000"]);
    let address = format!("{}/proxy/up", server.url().replace("127.0.0.1", "localhost"));
    let agents =
        json!({ "defaults": { "compaction": { "model": "openai/gpt-5-mini", "qualityGuard": { "enabled": false } } } });
    home.write(CONFIG, json!({ "agents": agents, "env": { "vars": { "OPENAI_BASE_URL": address } } }).to_string());
    server.running.wait_for(&["reloaded the config"]);
    assert_eq!(ask(&server, &chat(10)).header("x-recap-summarizer"), "builtin");
    assert_eq!(upstream.accepted()[0]["model"], "gpt-5-mini");
    assert_has(&server.get("/metrics"), &["recap_requests_total{route=\"/proxy/{*path}\",status=\"200\"} 1\n"]);

    // Another process does go through it, and its long request is not folded.
    home.write(SESSION, transcript(&turns(1..=20)));
    assert_eq!(home.compact(&[])["summarizer"], "builtin");
    assert_has(&upstream.last().to_string(), &["@u1 ", "@u20 "]);
    assert_has(&server.get("/metrics"), &["action=\"folded\"} 1\n"]);
}

#[test]
fn if_nobody_can_summarize_the_request_goes_on_as_it_came() {
    let (home, upstream) = (Home::new(), Upstream::start(100_000));
    let model = MockModel::start(|_| Answer::Status(401, "no".into()));
    let mut server = before(&upstream.service, home.actor("panic").model(&model, 50_000), &WINDOW);
    assert_eq!(ask(&server, &chat(10)).action(), "failed");
    assert_eq!(upstream.service.hits()[0].body, chat(10).to_string());
    server.running.wait_for(&["could not fold a request", "Check the API key"]);
}

#[test]
fn concurrent_requests_share_one_summary_though_their_histories_end_differently() {
    let (home, upstream) = (Home::new(), Upstream::start(4000));
    let (model, gate) = gated_model(home.set("recap.proxies.up.window", 4000));
    let server = before(&upstream.service, &home, &[]);
    let begin = |turns| {
        let body = chat(turns).to_string();
        send(&server.address, "POST /proxy/up/chat/completions", &format!("content-length: {}\r\n", body.len()), &body)
    };
    let mut callers = vec![begin(10)];
    wait_until("the model is asked", || !model.requests().is_empty());
    callers.extend([10, 10, 11, 11].map(begin));
    gate.open();
    assert!(callers.into_iter().all(|caller| server::answer(caller).0 == 200));
    assert_eq!(model.requests().iter().filter(|request| request.prompt().contains("@u2 ")).count(), 1);
    assert_has(&server.get("/metrics"), &["action=\"folded\"} 1\n", "action=\"reused\"} 4\n"]);
}

#[test]
fn a_summarizer_that_hung_is_not_waited_for_again_until_the_request_overflows() {
    let (home, upstream) = (Home::new(), Upstream::start(8000));
    let model =
        MockModel::start(|request| if request.number == 0 { Answer::Stall } else { Answer::Text("Back.".into()) });
    home.model(&model, 50_000).unguarded().compaction("timeoutSeconds", 5).set("recap.proxies.up.window", 4000);
    let server = before(&upstream.service, &home, &[]);
    assert_eq!([10, 11].map(|turns| ask(&server, &chat(turns)).action().to_owned()), ["failed", "failed"]);
    assert_eq!(model.requests().len(), 1);
    assert_eq!(ask(&server, &chat(30)).header("x-recap-summarizer"), "builtin");
}

#[test]
fn a_word_in_the_place_of_a_key_is_not_masked() {
    let (home, upstream) = (Home::new(), Upstream::start(4000));
    let (mut server, mut body) = (before(&upstream.service, &home, &WINDOW), chat(10));
    body["messages"][1]["content"] = "Never change anything in the config.".into();
    assert_eq!(post(&server, CHAT, &[("authorization", "Bearer anything")], &body).action(), "folded");
    assert_has(&upstream.last().to_string(), &["User: Never change anything in the config."]);
    server.running.wait_for(&["extractive summarized 35 messages"]);
}
