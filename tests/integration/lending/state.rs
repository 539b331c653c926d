//! A provider's state comes back by the conversation.

use super::*;

fn counting() -> Home {
    let home = providing("null");
    home.write(".recap/plugins/mine.js", COUNTER);
    home
}

/// Returns the summary, and the count in it.
fn count(server: &Server, conversation: &str, previous: &str, turn: usize) -> (String, String) {
    let request =
        with(with(request(&turns(turn..=turn + 7)), "previousSummary", previous), "conversation", conversation);
    let answer = Exchange::begin(server, "summarize", &request).answer().1;
    (text(&answer["summary"]).into(), body(text(&answer["summary"])).replace(|it: char| !it.is_ascii_digit(), ""))
}

#[test]
fn it_follows_a_conversation_through_a_rewind_and_reaches_no_other() {
    for is_archived in [false, true] {
        let home = counting();
        let server = Server::start(home.set("recap.archive.enabled", is_archived), &[]);
        let (first, _) = count(&server, "one", "", 10);
        let (second, two) = count(&server, "one", &first, 20);
        assert_eq!([two, count(&server, "one", &second, 30).1], ["2", "3"]);
        assert_eq!(count(&server, "one", &first, 40).1, "2", "it was rewound");
        assert_eq!(count(&server, "one", "The agent wrote this one.", 50).1, "3");
        assert_eq!([count(&server, "two", &second, 60).1, count(&server, "one", "", 70).1], ["1", "1"]);
    }
}

#[test]
fn it_outlasts_a_restart_only_in_the_archive_and_is_forgotten_with_it() {
    for (is_archived, forgets, expected) in [(false, false, "1"), (true, false, "2"), (true, true, "1")] {
        let home = counting();
        let mut server = Server::start(home.set("recap.archive.enabled", is_archived), &[]);
        let (first, _) = count(&server, "one", "", 10);
        if forgets {
            home.run(&["archive", "forget", &handle_in(&first)]).ok();
        } else {
            server.stop();
            server = Server::start(&home, &[]);
        }
        assert_eq!(count(&server, "one", &first, 20).1, expected, "{is_archived} {forgets}");
    }
}

#[test]
fn a_summary_that_was_never_committed_saves_none() {
    let home = counting();
    let server = Server::start(&home, &[]);
    let (first, _) = count(&server, "one", "", 10);
    let early = with(request(&turns(20..=27)), "previousSummary", first);
    assert_eq!(Exchange::begin(&server, "prepare", &early).answer().1["outcome"], "prepared");
    assert_eq!(count(&server, "one", "The agent wrote this one.", 30).1, "2");
}

#[test]
fn one_that_version_4_of_the_archive_stored_is_still_given() {
    let home = providing_in(Home::on_sqlite(), "null");
    home.write(".recap/plugins/mine.js", COUNTER);
    let stored = |ending: &str| std::fs::read(repo(&format!("tests/fixtures/archives/4.{ending}"))).unwrap();
    home.set("recap.archive", json!({ "enabled": true, "maxAgeDays": 36_500 }));
    home.write(crate::archive::FILE, stored("sqlite"));
    let summary = String::from_utf8(stored("txt")).unwrap();
    assert_eq!(count(&Server::start(&home, &[]), "one", &summary, 10).1, "42");
}

#[test]
fn a_message_array_has_it_if_its_caller_names_the_conversation() {
    let home = counting();
    let server = Server::start(home.compaction("keepRecentTokens", 100), &[]);
    for (conversation, counts) in [(json!("one"), [1, 2, 3]), (Value::Null, [1, 1, 1])] {
        let mut messages = Vec::new();
        for count in counts {
            messages.extend(crate::arrays::openai(1..=8));
            let answer = server.post("/v1/compact", &json!({ "messages": messages, "conversation": conversation })).1;
            assert_eq!(body(text(&answer["summary"])), format!("Compaction {count}."));
            messages = answer["messages"].as_array().unwrap().clone();
        }
    }
}

#[test]
fn one_that_was_prepared_before_its_conversation_was_forgotten_is_not_kept() {
    let home = counting();
    let server = Server::start(home.set("recap.archive.enabled", true), &[]);
    let (first, _) = count(&server, "one", "", 10);
    let later = with(request(&turns(20..=27)), "previousSummary", &first[..]);
    assert_eq!(Exchange::begin(&server, "prepare", &later).answer().1["outcome"], "prepared");
    home.run(&["archive", "forget", &handle_in(&first)]).ok();
    let committed = Exchange::begin(&server, "commit", &later).answer().1;
    assert_eq!(count(&server, "one", text(&committed["summary"]), 30).1, "1");
}
