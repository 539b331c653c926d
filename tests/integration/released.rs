//! What version 1 of the stored formats looks like, as commit 7754f11 wrote it. Never write these files again.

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
