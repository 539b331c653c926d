//! A summary is prepared once, and is committed only if it still fits.

use super::*;

pub fn prepare(server: &Server, request: &Value) -> (String, usize) {
    let (answer, prompts) = Exchange::begin(server, "prepare", request).finish(server, "Prepared.");
    (answer["outcome"].as_str().map_or_else(|| answer.to_string(), String::from), prompts)
}

pub fn commit(server: &Server, request: &Value) -> (u16, Value) {
    Exchange::begin(server, "commit", request).answer()
}

#[test]
fn it_is_paid_for_once_and_all_that_came_later_is_kept() {
    let home = providing(ASKS);
    let server = Server::start(home.set("recap.archive.enabled", true), &[]);
    assert_eq!(prepare(&server, &request(&turns(1..=8))), ("prepared".into(), 1));
    assert_eq!(prepare(&server, &request(&turns(1..=9))), ("prepared".into(), 0));
    assert!(history(&home).is_empty() && !home.path(crate::archive::FILE).exists());

    let (status, answer) = commit(&server, &request(&turns(1..=11)));
    assert_eq!((status, body(text(&answer["summary"])), number(&answer["messagesKept"])), (200, "Prepared.", 6));
    let recalled = home.run(&["recall", &handle_in(text(&answer["summary"])), "foxes"]).ok().stdout;
    assert!(recalled.contains("@u8") && !recalled.contains("@u9"), "{recalled}");
    assert_eq!(prepare(&server, &request(&turns(1..=11))).1, 0, "a request that was overtaken by the commit");
    assert_eq!(commit(&server, &request(&turns(1..=11))).0, 404);
    assert_eq!(history(&home), ["compacted 103"]);
}

#[test]
fn a_summary_that_no_longer_fits_is_dropped_and_its_tokens_are_counted() {
    let later = || request(&turns(1..=10));
    let cases = [
        (request(&[turns(1..=3), turns(5..=10)].concat()), "has changed"),
        (request(&turns(1..=7)), "has changed"),
        (with(later(), "previousSummary", "Another start."), "has changed"),
        (with(later(), "focus", "The hens."), "another focus"),
        (with(later(), "provider", "hybrid"), "another focus, provider"),
        (with(later(), "maxExtraTokens", 100), "too much has come"),
    ];
    let home = providing(ASKS);
    let server = Server::start(&home, &[]);
    for (done, (changed, reason)) in cases.iter().enumerate() {
        assert_eq!(prepare(&server, &request(&turns(1..=8))), ("prepared".into(), 1));
        let (status, refusal) = commit(&server, changed);
        assert_eq!(status, 404, "{reason}");
        assert_has(&refusal.to_string(), &[reason]);
        wait_until("it is in the history", || history(&home) == vec!["discarded 103"; done + 1]);
    }
}

#[test]
fn it_belongs_to_one_conversation_and_to_the_plugin_and_the_config_that_wrote_it() {
    let (home, usual) = (providing(ASKS), request(&turns(1..=8)));
    let mut server = Server::start(&home, &[]);
    prepare(&server, &usual);
    for (field, other) in [("conversation", "two"), ("subAgent", "helper"), ("agent", "opencode")] {
        assert_eq!(commit(&server, &with(usual.clone(), field, other)).0, 404, "{field}");
    }
    assert_eq!(prepare(&server, &usual).1, 0);
    home.write(".recap/plugins/mine.js", home.read(".recap/plugins/mine.js").replace("From", "Anew from"));
    wait_until("the new plugin is asked", || prepare(&server, &usual).1 == 1);
    home.compaction("keepRecentTokens", 900);
    server.running.wait_for(&["reloaded the config"]);
    assert_eq!(commit(&server, &usual).0, 404);
    assert_has(&prepare(&server, &with(usual, "conversation", Value::Null)).0, &["Send its id"]);
}

#[test]
fn a_commit_waits_for_a_summary_that_is_being_written() {
    let home = providing(ASKS);
    let server = Server::start(&home, &[]);
    let preparing = Exchange::begin(&server, "prepare", &request(&turns(1..=8)));
    let prompt = preparing.prompt(&server).unwrap();
    let committing = Exchange::begin(&server, "commit", &request(&turns(1..=9)));
    assert_eq!(committing.poll(&server, &[])["prompts"], json!([]));
    preparing.reply(&server, &prompt, "At last.");
    assert_eq!(body(text(&committing.answer().1["summary"])), "At last.");
}

#[test]
fn only_a_slow_summarizer_is_prepared_for_and_a_failure_is_not_repeated() {
    let home = providing("() => 'Quick.'");
    let server = Server::start(home.set("recap.plugins.mine.allow.llm", false), &[]);
    let by = |provider: &str| with(request(&turns(1..=8)), "provider", provider);
    for provider in ["extractive", "mine"] {
        assert_eq!(prepare(&server, &by(provider)), ("not-needed".into(), 0));
    }
    assert_eq!(prepare(&server, &with(by("builtin"), "messages", json!([]))), ("too-early".into(), 0));
    assert_eq!(Exchange::begin(&server, "prepare", &by("builtin")).finish(&server, "").0["outcome"], "failed");
    assert_eq!(prepare(&server, &by("builtin")), ("failed".into(), 0));
}

#[test]
fn it_is_started_again_when_an_agent_that_quit_is_resumed() {
    let home = providing(ASKS);
    let server = Server::start(&home, &[]);
    let quitting = Exchange::begin(&server, "prepare", &request(&turns(1..=8)));
    quitting.prompt(&server).unwrap();
    drop(quitting);
    wait_until("it is prepared", || prepare(&server, &request(&turns(1..=9))) == ("prepared".into(), 1));
    assert_eq!(commit(&server, &request(&turns(1..=10))).0, 200);
}

#[test]
fn a_commit_that_waits_in_vain_is_followed_by_a_request_that_stops_the_job() {
    let home = providing(ASKS);
    let server = Server::start(&home, &[]);
    let preparing = Exchange::begin(&server, "prepare", &request(&turns(1..=8)));
    preparing.prompt(&server).unwrap();
    assert_eq!(commit(&server, &with(request(&turns(1..=9)), "timeoutMs", 300)).0, 504);
    Exchange::begin(&server, "summarize", &request(&turns(1..=9))).finish(&server, "Anew.");
    assert_eq!(preparing.answer().1["outcome"], "failed");
}

#[test]
fn a_server_that_stops_does_not_wait_for_it() {
    let home = providing(ASKS);
    let mut server = Server::start(&home, &["--grace", "3600"]);
    let preparing = Exchange::begin(&server, "prepare", &request(&turns(1..=8)));
    preparing.prompt(&server).unwrap();
    server.stop();
    assert_eq!(preparing.answer().1["outcome"], "failed");
    assert_lacks(&server.running.said(), &["has not asked for prompts"]);
}
