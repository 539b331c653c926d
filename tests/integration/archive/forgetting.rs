//! A conversation that its agent names: one in the archive whatever recap missed, and gone for good once forgotten.

use super::*;

fn in_session(server: &Server, id: &str, mark: &str, previous: &str) -> String {
    with_fields(server, json!({ "conversation": id }), mark, previous)
}

fn with_fields(server: &Server, mut request: Value, mark: &str, previous: &str) -> String {
    request["messages"] = json!([vec![user(format!("Remember the {mark}."))], reading(mark)].concat());
    request["previousSummary"] = previous.into();
    text(&server.post("/v1/summarize", &request).1["summary"]).into()
}

#[test]
fn a_missed_compaction_leaves_one_conversation() {
    let (home, server) = archiving();
    in_session(&server, "ours", "walrus", "");
    let theirs = in_session(&server, "theirs", "stoat", "");
    let latest = in_session(&server, "ours", "marmot", "The agent's own summary names a heron.");
    assert_has(&everything(&server, &latest), &["walrus", "heron", "marmot"]);
    assert_lacks(&everything(&server, &latest), &["stoat"]);
    assert_has(line_with(&home.run(&["archive", "list"]).ok().stdout, &handle_in(&latest)), &["ours"]);
    assert_eq!(home.run(&["history", "--conversation", "ours", "--json"]).json()["totals"]["compactions"], 2);

    assert_has(&home.run(&["archive", "forget", &handle_in(&latest)]).ok().stdout, &["of 2 spans"]);
    assert_lacks(&stored_bytes(&home), &["walrus", "heron", "marmot", "\"ours\""]);
    assert_has(&everything(&server, &theirs), &["stoat"]);
    assert_eq!(home.run(&["history", "--json"]).json()["totals"]["compactions"], 3);
}

#[test]
fn sub_agents_and_forks_are_recalled_apart_and_forgotten_together() {
    let (home, server) = archiving();
    let main = in_session(&server, "ours", "walrus", "");
    let of_sub_agent =
        |mark, previous| with_fields(&server, json!({ "conversation": "ours", "subAgent": "a" }), mark, previous);
    of_sub_agent("heron", "");
    in_session(&server, "fork", "otter", &main);
    let missed =
        [in_session(&server, "ours", "x", "Own."), of_sub_agent("x", "Own."), in_session(&server, "fork", "x", "Own.")];
    let marks = missed
        .map(|summary| ["walrus", "heron", "otter"].map(|mark| search(&server, &summary, mark).contains("← match")));
    assert_eq!(marks, [[true, false, false], [false, true, false], [true, false, true]]);

    home.run(&["archive", "forget", "ours"]).ok();
    assert_lacks(&stored_bytes(&home), &["walrus", "heron", "otter"]);
}

#[test]
fn a_forgotten_conversation_is_not_archived_again_by_any_link() {
    let (home, server) = archiving();
    let first = in_session(&server, "ours", "walrus", "");
    home.run(&["archive", "forget", &handle_in(&first)]).ok();
    let by_handle = with_fields(&server, json!({}), "heron", &first);
    let later = [
        with_fields(&server, json!({}), "heron", &by_handle),
        in_session(&server, "ours", "heron", "The agent's own summary names the walrus."),
        in_session(&server, "fork", "heron", &first),
        in_session(&server, "fork", "heron", "The agent's own summary names the walrus."),
        by_handle,
    ];
    later.iter().for_each(|summary| assert_has(summary, &["⟦recall, forgotten⟧"]));
    assert_lacks(&stored_bytes(&home), &["walrus", "heron"]);
    assert_has(&home.run(&["history"]).ok().stdout, &["since it was forgotten"]);
    handle_in(&in_session(&server, "new", "walrus", ""));
}

#[test]
fn an_id_opens_nothing_of_another_agents_and_forgets_only_if_it_is_one_agents() {
    let (home, server) = archiving();
    in_session(&server, "1", "walrus", "");
    let mut messages = crate::arrays::openai(1..=8);
    messages[0]["content"] =
        "This summary stands for the earlier part of our conversation:\n<summary>\nOwn.\n</summary>".into();
    let other = crate::arrays::through_stdin(&home, &json!({ "messages": messages, "conversation": "1" }));
    assert_lacks(&everything(&server, &other.to_string()), &["walrus"]);
    assert_has(&home.run(&["archive", "forget", "1"]).failed(), &["2 callers", "by its handle"]);
    assert_has(&home.run(&["archive", "forget", "2"]).failed(), &["no conversation with this id"]);
    assert_eq!(count(&home, "conversations"), 2);
}
