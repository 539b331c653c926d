//! Folds outlast a renewed key and a restart, and go to nobody who has not sent their text.

use super::agent::Agent;
use super::*;
use crate::archive::{count, stored_bytes};
use crate::support::upstream::extends;

const WINDOW: [&str; 2] = ["--window", "8000"];

fn under(key: &str, server: &Server, body: &Value) -> String {
    post(server, CHAT, &[("authorization", key)], body).action().into()
}

#[test]
fn a_renewed_key_costs_no_summary_and_no_second_copy() {
    let (home, upstream) = (Home::new(), Upstream::start(8000));
    let (model, gate) = gated_model(home.set("recap.archive.enabled", true).set("recap.proxies.up.window", 8000));
    gate.open();
    let server = before(&upstream.service, &home, &[]);
    assert_eq!(under("first", &server, &chat(22)), "folded");
    let (sent, mut renewed) = (upstream.last(), chat(23));
    assert_eq!(under("second", &server, &renewed), "reused");
    assert!(extends(&sent, &upstream.last()));
    renewed["messages"][0]["content"] = "Be good. It is now Tuesday.".into();
    assert_eq!((under("third", &server, &renewed).as_str(), model.requests().len()), ("reused", 1));

    assert_eq!(under("third", &server, &chat(44)), "folded");
    assert_eq!((count(&home, "conversations"), count(&home, "entries WHERE text LIKE '%@a9 %'")), (1, 1));
}

#[test]
fn another_key_gets_a_fold_only_with_all_that_its_summarizer_saw() {
    let (home, upstream) = (Home::new(), Upstream::start(8000));
    let server = before(&upstream.service, home.actor("markers"), &WINDOW);
    let mut whole = chat(22);
    whole["messages"][2]["reasoning_content"] = "The walrus is in the shed.".into();
    assert_eq!(under("owner", &server, &whole), "folded");
    assert_eq!(under("twin", &server, &whole), "reused");
    // The thinking, the system prompt and the tail.
    for (place, field) in [(2, "reasoning_content"), (0, "content"), (89, "content")] {
        let mut lacking = whole.clone();
        lacking["messages"][place][field] = "Something else.".into();
        assert_eq!(under("owner", &server, &lacking), "reused");
        assert_eq!(under(&format!("stranger{place}"), &server, &lacking), "folded", "{place}");
    }
}

#[test]
fn with_the_archive_on_a_restart_costs_no_summary_and_keeps_the_prompt_cache() {
    for dialect in ALL_DIALECTS {
        let (home, upstream) = (Home::new(), Upstream::start(8000));
        home.script_actor("js", "count").set("recap.archive.enabled", true);
        let (mut server, mut agent) = (before(&upstream.service, &home, &WINDOW), Agent::new(dialect));
        let turns_until_fold = |agent: &mut Agent, server: &Server| {
            assert!((0..30).any(|_| agent.turn(server).iter().any(|it| it.action() == "folded")), "{dialect}")
        };
        turns_until_fold(&mut agent, &server);
        agent.turn(&server);
        server.stop();

        let (server, sent) = (before(&upstream.service, &home, &WINDOW), upstream.accepted());
        agent.headers.push(("authorization", "renewed".into()));
        assert_eq!(agent.turn(&server)[0].action(), "reused", "{dialect}");
        assert!(extends(sent.last().unwrap(), &upstream.accepted()[sent.len()]), "{dialect}");
        turns_until_fold(&mut agent, &server);
        assert_has(&upstream.last().to_string(), &["compaction 2."]);
        assert_eq!(upstream.refusals(), [""; 0]);
    }
}

#[test]
fn a_stored_fold_leaves_with_its_conversation_which_stays_forgotten_under_a_renewed_key() {
    for session in [&[][..], &[("x-session-id", "main")]] {
        let (home, upstream) = (Home::new(), Upstream::start(8000));
        let start = || before(&upstream.service, home.actor("markers").set("recap.archive.enabled", true), &WINDOW);
        let send = |server: &Server, key, turns| {
            post(server, CHAT, &[session, &[("authorization", key)]].concat(), &chat(turns)).action().to_owned()
        };
        let mut server = start();
        assert_eq!([send(&server, "first", 22), send(&server, "renewed", 23)], ["folded", "reused"]);
        wait_until("the fold is stored under both keys", || count(&home, "folds") == 2);
        server.stop();
        assert_has(&stored_bytes(&home), &["seen: @u1"]);
        home.run(&["archive", "forget", &handle_in(&upstream.last().to_string())]).ok();
        assert_eq!(send(&start(), "renewed", 24), "folded");
        assert_lacks(&stored_bytes(&home), &["@u1"]);
    }
}

#[test]
fn a_fold_that_version_3_of_the_archive_stored_is_still_used() {
    let (home, upstream) = (Home::on_sqlite(), Upstream::start(8000));
    home.set("recap.archive", json!({ "enabled": true, "maxAgeDays": 36_500 }));
    home.write(crate::archive::FILE, std::fs::read(repo("tests/fixtures/archives/3.sqlite")).unwrap());
    let body = serde_json::from_slice(&std::fs::read(repo("tests/fixtures/archives/3.request.json")).unwrap()).unwrap();
    assert_eq!(ask(&before(&upstream.service, &home, &["--window", "2000"]), &body).action(), "reused");
    assert_has(&items(&upstream.last())[0].to_string(), &["Never water the cactus."]);
}
