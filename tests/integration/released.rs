//! Files as the commits 7754f11 and 72742a1 stored them. Never write these again.

use crate::support::*;

fn stored(name: &str) -> String {
    std::fs::read_to_string(repo("tests/fixtures/7754f11").join(name)).unwrap()
}

#[track_caller]
fn assert_carried(summary: &str) {
    assert_has(line_with(summary, "Earlier summary (Goal):"), &["charged twice"]);
    assert_has(line_with(summary, "Earlier summary (The user's rules):"), &["Never edit anything under migrations/"]);
    assert_has(summary, &["9c41e7b"]);
}

#[track_caller]
fn assert_lists_carried(summary: &str) {
    assert_has(section(summary, "Tool Failures"), &["test_captures_once", "(earlier)"]);
    assert_has(summary.split_once("<modified-files>").unwrap().1, &["billing/idempotency.py"]);
}

#[test]
fn a_successor_and_its_archive_carry_over() {
    let home = Home::new();
    home.write("archive.jsonl", stored("archive.jsonl"));
    home.write(SESSION, stored("successor.jsonl"));
    assert!(number(&home.run(&["recall", SESSION, "PAY-1187", "--json"]).json()["total"]) > 0);
    for _ in 0..2 {
        home.say(&turns(1..=8));
        let summary = home.summary(&[]);
        assert_carried(&summary);
        assert_lists_carried(&summary);
    }
    assert_eq!(home.status(&[])["compactions"], 3);
}

#[test]
fn an_array_carries_over() {
    let mut messages: Vec<Value> = serde_json::from_str(&stored("array.json")).unwrap();
    messages.extend(crate::arrays::openai(1..=8));
    let compacted = crate::arrays::through_stdin(&Home::new(), &messages.into());
    assert_carried(text(&compacted[0]["content"]));
    assert_lists_carried(text(&compacted[0]["content"]));
}

#[test]
fn a_summary_that_went_to_openclaw_carries_over() {
    let home = Home::new();
    let previous = stored("bridge-summary.txt") + "\n\n## Recent turns preserved verbatim\n- User: Go on.";
    let (_, answer) = Server::start(&home, &[])
        .post("/v1/summarize", &json!({ "messages": turns(1..=8), "previousSummary": previous }));
    assert_carried(text(&answer["summary"]));
}

/// Its archive and history are of pi's bridge with two spans, a proxy's fold of `request.json`, and `recap compact -`.
fn home_of_72742a1() -> Home {
    let home = Home::new();
    for (name, path) in [("archive.sqlite", crate::archive::FILE), ("history.jsonl", ".recap/history.jsonl")] {
        home.write(path, std::fs::read(repo("tests/fixtures/72742a1").join(name)).unwrap());
    }
    home.set("recap.archive", json!({ "enabled": true, "maxAgeDays": 36_500 }));
    home
}

/// What that commit printed.
fn printed(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(repo("tests/fixtures/72742a1").join(name)).unwrap()).unwrap()
}

fn without_ids(mut list: Value) -> Value {
    for item in list.as_array_mut().unwrap() {
        item.as_object_mut()
            .unwrap()
            .retain(|name, value| !(["id", "conversation", "project"].contains(&&**name) && value.is_null()));
    }
    list
}

#[test]
fn an_archive_and_a_history_open_whole_and_each_handle_gives_what_it_gave() {
    let (home, before) = (home_of_72742a1(), printed("printed.json"));
    let mut history = home.run(&["history", "--json"]).json();
    history["compactions"] = without_ids(history["compactions"].take());
    assert_eq!(history, before["history"]);
    assert_eq!(without_ids(home.run(&["archive", "list", "--json"]).json()), before["list"]);
    assert_eq!(before["recalled"].as_object().unwrap().len(), 4);
    for (handle, recalled) in before["recalled"].as_object().unwrap() {
        let now = home.run(&["recall", handle, "walrus heron marmot stoat", "--json", "--limit", "9"]).json();
        assert!(entries_in(&now).is_superset(&entries_in(recalled)), "{now}");
    }
}

/// The entries that a search shows, whichever of them its ranking has made the matches.
fn entries_in(answer: &Value) -> std::collections::BTreeSet<String> {
    let of_match = |mut found: Value| {
        let around = ["before", "after"].map(|side| found.as_object_mut().unwrap().shift_remove(side).unwrap());
        around.into_iter().flat_map(|side| side.as_array().unwrap().clone()).chain([found])
    };
    answer["matches"].as_array().unwrap().iter().cloned().flat_map(of_match).map(|entry| entry.to_string()).collect()
}

#[test]
fn its_conversations_go_on_and_stay_forgotten() {
    let (home, before, upstream) = (home_of_72742a1(), printed("printed.json"), Upstream::start(usize::MAX));
    let fold = |home: &Home| {
        let (server, body) =
            (crate::proxy::before(&upstream.service, home, &["--window=2000"]), printed("request.json").to_string());
        let headers = format!("authorization: Bearer none\r\nx-session-id: one\r\ncontent-length: {}\r\n", body.len());
        server::answer(server::send(&server.address, "POST /proxy/up/chat/completions", &headers, &body));
        upstream.last().to_string()
    };
    let handle = handle_in(&fold(&home));
    assert!(before["recalled"].get(&handle).is_some(), "the proxy's span is not stored again");
    let server = Server::start(&home, &[]);
    let next = |previous: &Value| {
        server
            .post(
                "/v1/summarize",
                &json!({ "messages": turns(1..=3), "conversation": "s", "previousSummary": previous }),
            )
            .1
    };
    next(&before["summary"]);
    assert_has(&crate::archive::search(&server, text(&next(&"Its own.".into())["summary"]), "walrus"), &["> walrus"]);

    let home = home_of_72742a1();
    home.run(&["archive", "forget", &handle]).ok();
    assert_has(&fold(&home), &["⟦recall, forgotten⟧"]);
    assert_lacks(&crate::archive::stored_bytes(&home), &["marmot"]);
}
