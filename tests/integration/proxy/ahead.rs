//! Summaries are written in the background, before a request needs them.

use super::*;
use crate::support::server::{answer, send};

/// With this window a summary is prepared from 11 turns on, needed from 15, and a request of 20 no longer fits.
fn start(home: &Home, upstream: &Upstream) -> Server {
    before(&upstream.service, home.set("recap.proxies.up.window", 8000), &[])
}

fn outcomes(home: &Home) -> Vec<String> {
    let history = home.run(&["history", "--json"]).json();
    history["compactions"].as_array().unwrap().iter().map(|record| text(&record["outcome"]).into()).collect()
}

#[test]
fn a_request_that_fits_goes_on_untouched_while_its_summary_is_written() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let (model, gate) = gated_model(home.set("recap.archive.enabled", true));
    let server = start(&home, &upstream);
    assert_eq!((ask(&server, &chat(9)).action(), model.requests().len()), ("", 0));
    for (turns, action) in [(12, ""), (13, ""), (16, "preparing"), (17, "preparing")] {
        assert_eq!(ask(&server, &chat(turns)).action(), action);
        assert_eq!(upstream.service.hits().pop().unwrap().body, chat(turns).to_string());
    }
    assert!(outcomes(&home).is_empty() && home.run(&["archive", "list", "--json"]).json() == json!([]));

    gate.open();
    assert_eq!([20, 21].map(|turns| ask(&server, &chat(turns)).action().to_owned()), ["folded", "reused"]);
    let sent = upstream.last().to_string();
    assert_has(&sent, &["By the model.", "@u13 ", "@u21 "]);
    assert_has(&home.run(&["recall", &handle_in(&sent), "Change part 1"]).ok().stdout, &["← match"]);
    assert_eq!(model.requests()[1..].iter().filter(|request| request.prompt().contains("@u2 ")).count(), 0);
    assert_eq!(outcomes(&home), ["compacted"]);
}

#[test]
fn a_summary_that_was_prepared_for_the_archive_stays_out_of_it_once_that_is_off() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    home.set("recap.archive.enabled", true).set("recap.proxies.up.window", 8000);
    let mut server = before(&upstream.service, &home, &["--verbose"]);
    assert_eq!(ask(&server, &chat(12)).action(), "");
    server.running.wait_for(&["has prepared a summary"]);
    home.set("recap.archive.enabled", false).source();
    server.running.wait_for(&["reloaded the config"]);
    assert_eq!(ask(&server, &chat(21)).action(), "folded");
    assert!(!home.path(crate::archive::FILE).exists());
}

#[test]
fn a_summary_outlives_the_caller_that_hung_up() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let (model, gate) = gated_model(&home);
    let (server, body) = (start(&home, &upstream), chat(22).to_string());
    let begin = || {
        send(&server.address, "POST /proxy/up/chat/completions", &format!("content-length: {}\r\n", body.len()), &body)
    };
    let first = begin();
    wait_until("the model is asked", || !model.requests().is_empty());
    drop(first);
    let second = begin();
    gate.open();
    assert_eq!((answer(second).0, model.requests().len()), (200, 1));
    assert_has(&upstream.last().to_string(), &["By the model."]);
}

#[test]
fn a_request_over_a_window_that_is_only_listed_is_tried_before_it_waits() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let (_model, gate) = gated_model(&home);
    let mut body = chat(45);
    body["model"] = "gpt-3.5-turbo".into();
    assert_eq!(ask(&before(&upstream.service, &home, &[]), &body).action(), "preparing");
    gate.open();
}

#[test]
fn the_history_counts_the_tokens_of_a_summary_that_no_request_needed() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let (_model, gate) = gated_model(&home);
    gate.open();
    let mut server = before(&upstream.service, home.set("recap.proxies.up.window", 8000), &["--verbose"]);
    assert_eq!(ask(&server, &chat(12)).action(), "");
    server.running.wait_for(&["has prepared a summary"]);
    server.stop();
    let totals = &home.run(&["history", "--json"]).json()["totals"];
    assert!(totals["compactions"] == 0 && totals["failures"] == 0 && totals["modelTokens"] == 18, "{totals}");
    assert_eq!(outcomes(&home), ["discarded"]);
}

#[test]
fn an_agent_that_rewrites_an_early_message_each_turn_has_a_bounded_cost_and_evicts_nobody() {
    let (home, upstream) = (Home::new(), Upstream::start(8000));
    let (model, gate) = gated_model(home.set("recap.archive.enabled", true));
    gate.open();
    let server = start(&home, &upstream);
    let other = || post(&server, CHAT, &[("x-session-id", "other")], &chat(22)).action().to_owned();
    assert_eq!(other(), "folded");
    for turns in 20..40 {
        let mut body = chat(turns);
        body["messages"][1]["content"] = format!("It is now {turns} past ten. Change part 1.").into();
        assert_eq!(ask(&server, &body).action(), "folded");
        assert_has(&upstream.last().to_string(), &[&format!("@u{} ", turns + 1)]);
    }
    assert_eq!((model.requests().len(), crate::archive::count(&home, "spans"), other().as_str()), (3, 3, "reused"));
    assert_eq!(server.running.said().matches("rewrites an early message").count(), 1);
}

#[test]
fn an_agent_with_a_sliding_window_does_not_pay_for_a_summary_each_turn() {
    let (home, upstream) = (Home::new(), Upstream::start(8000));
    let (model, gate) = gated_model(&home);
    gate.open();
    let server = start(&home, &upstream);
    for last in (21..41).chain(53..73) {
        let first = last - if last < 50 { 19 } else { 12 };
        let messages = [crate::arrays::openai(first..=last), vec![json!({ "role": "user", "content": "Go on." })]];
        assert_eq!(ask(&server, &json!({ "model": "m", "messages": messages.concat() })).status, 200);
    }
    assert!(model.requests().len() <= 4, "{}", model.requests().len());
}
