//! Codex's requests for a summary. `peers/clients.rs` has the real program.

use super::*;

const MARK: &str = r#"{"request_kind":"compaction"}"#;
const MARKED: [(&str, &str); 1] = [("x-codex-turn-metadata", MARK)];

fn asking(history: &[Value], last: Value) -> Value {
    json!({ "model": "m", "input": ([history, &[last]].concat()) })
}

fn item_in(answered: &Answered) -> Value {
    assert_eq!(answered.action(), "answered");
    serde_json::from_str::<Value>(&line_with(&answered.body, "\"item\":")["data: ".len()..]).unwrap()["item"].take()
}

#[test]
fn a_summary_as_text_is_carried_on_without_the_messages_that_codex_repeats() {
    let (home, upstream) = (Home::new(), Upstream::start(100_000));
    let server = before(&upstream.service, home.actor("markers").set("recap.proxies.up.fold", false), &[]);
    let summary_of = |history: &[Value]| {
        let mut body = asking(history, user("@prompt Write a handoff."));
        body["client_metadata"] = json!({ "x-codex-turn-metadata": MARK });
        text(&item_in(&post(&server, "responses", &[], &body))["content"][0]["text"]).to_owned()
    };
    let after = |summary: &str| {
        [vec![user("@u1 Kept."), user(format!("Another language model started this:\n{summary}"))], turns(2..=2)]
            .concat()
    };
    let first = summary_of(&turns(1..=1));
    assert_eq!(body(&summary_of(&after(&first))), "seen: @u1 @a1 @u2 @a2");
    assert_eq!(body(&summary_of(&after("Codex's own:"))), "Codex's own: @u1 @u2 @a2");
    assert!(upstream.service.hits().is_empty());
}

#[test]
fn a_summary_as_an_item_is_expanded_before_the_service_sees_it() {
    let (home, upstream) = (Home::new(), Upstream::start(100_000));
    let server = before(&upstream.service, home.actor("markers").set("recap.proxies.up.fold", false), &[]);
    let compact = |history: &[Value]| {
        item_in(&post(&server, "responses", &MARKED, &asking(history, json!({ "type": "compaction_trigger" }))))
    };
    let first = compact(&turns(1..=1));
    let second = compact(&[vec![first], turns(2..=2)].concat());
    assert_eq!(second["type"], "compaction");
    let packed = zstd::encode_all(asking(&[second], user("Go on.")).to_string().as_bytes(), 0).unwrap();
    assert_eq!(request(&server, "POST /proxy/up/responses", &[("content-encoding", "zstd")], packed).status, 200);
    assert_has(&text_of(&upstream.last()["input"][0]), &["seen: @u1 @a1 @u2 @a2\n"]);
}

#[test]
fn the_service_summarizes_if_recap_fails_or_only_it_can_read_the_history() {
    let sealed = json!({ "type": "compaction", "encrypted_content": "sealed" });
    for (script, history) in [("fail", turns(1..=3)), ("say Mine.", [vec![sealed], turns(1..=3)].concat())] {
        let (home, upstream, model) = (Home::new(), MockService::start(|_| "its own"), MockModel::saying("unused"));
        let server = before(&upstream, home.actor(script).model(&model, 50_000), &[]);
        let body = asking(&history, user("Write a handoff."));
        let answered = post(&server, "responses", &MARKED, &body);
        assert_eq!((answered.action(), answered.body.as_str()), ("failed", "its own"));
        assert_eq!((upstream.hits().last().unwrap().json(), model.requests().len()), (body, 0));
    }
}

#[test]
fn the_built_in_summarizer_takes_over_on_the_model_of_codexs_request() {
    let (home, upstream, shared) = (Home::new(), Upstream::start(100_000), MockModel::saying("unused"));
    upstream.summarize_with(|_| "By its own model.".into());
    let server = before(&upstream.service, home.actor("fail").model(&shared, 50_000).unguarded(), &[]);
    let body = asking(&turns(1..=8), json!({ "type": "compaction_trigger" }));
    let item = item_in(&post(&server, "responses", &MARKED, &body));
    assert_has(text(&item["encrypted_content"]), &["⟦summary by builtin⟧\nBy its own model."]);
    assert_eq!((&upstream.last()["model"], shared.requests().len()), (&json!("m"), 0));
}

#[test]
fn a_providers_state_comes_back_by_codexs_session() {
    let (home, upstream) = (Home::new(), Upstream::start(100_000));
    home.write(".recap/plugins/counter.js", COUNTER);
    let server = before(&upstream.service, home.compaction("provider", "counter"), &[]);
    let mut earlier = Vec::new();
    for (session, count) in [("ours", 1), ("ours", 2), ("ours", 3), ("theirs", 1)] {
        let body = asking(&[earlier, turns(count..=count)].concat(), json!({ "type": "compaction_trigger" }));
        earlier = vec![item_in(&post(&server, "responses", &[MARKED[0], ("session-id", session)], &body))];
        assert_has(&earlier[0].to_string(), &[&format!("Compaction {count}.")]);
    }
}

#[test]
fn the_undo_makes_each_stored_summary_a_message_and_moves_no_other_byte() {
    let (home, upstream) = (Home::new(), Upstream::start(100_000));
    let server = before(&upstream.service, home.actor("markers"), &[]);
    let compact = |history: &[Value]| {
        item_in(&post(&server, "responses", &MARKED, &asking(history, json!({ "type": "compaction_trigger" }))))
    };
    let item = compact(&turns(1..=1));
    let sealed = json!({ "type": "compaction", "encrypted_content": "sealed" });
    let compacted =
        |item: &Value| json!({ "type": "compacted", "payload": { "replacement_history": [user("Größe"), item] } });
    let rollout = lines(&[user(item.to_string()), compacted(&sealed), compacted(&item)]) + "{\"torn recap-summary:";
    let files = [".codex/sessions/2026/01/a.jsonl", ".codex/archived_sessions/b.jsonl"];
    let modified = |file: &str| home.path(file).metadata().unwrap().modified().unwrap();
    let times = files.map(|file| modified(home.write(file, &rollout).to_str().unwrap()));

    for changed in [2, 0] {
        assert_eq!(home.run(&["bridge", "codex", "--undo", "--json"]).json()["sessions"], changed);
    }
    assert_eq!(files.map(modified), times);
    let (stored, place) = (home.read(files[0]), rollout.rfind(&item.to_string()).unwrap());
    let end = place + item.to_string().len();
    assert_eq!((&stored[..place], &stored[end..]), (&rollout[..place], &rollout[end..]));
    let message: Value = serde_json::from_str(&stored[place..end]).unwrap();
    assert_has(
        text(&compact(&[vec![message], turns(2..=2)].concat())["encrypted_content"]),
        &["seen: @u1 @a1 @u2 @a2\n"],
    );
    assert_has(&home.run(&["bridge", "pi", "--undo"]).failed(), &["only Codex"]);
}

#[test]
fn the_archive_has_codexs_session_and_its_times_and_the_summary_has_the_unread_step() {
    let (home, upstream) = (Home::new(), Upstream::start(100_000));
    let server = before(&upstream.service, home.set("recap.archive.enabled", true), &[]);
    let mut history = turns(1..=3);
    history[0]["internal_chat_message_metadata_passthrough"] = json!({ "create_time": 1_767_225_600.5 });
    history.push(json!({ "type": "function_call", "call_id": "c", "name": "exec_command", "arguments": "{}" }));
    history.push(json!({ "type": "function_call_output", "call_id": "c", "output": format!("{} half was skipped", filler(500)) }));
    let headers = [MARKED[0], ("session-id", "ours")];
    let item =
        item_in(&post(&server, "responses", &headers, &asking(&history, json!({ "type": "compaction_trigger" }))));
    assert_has(&item.to_string(), &["half was skipped"]);
    assert_eq!(home.run(&["archive", "list", "--json"]).json()[0]["conversation"], "ours");
    assert_has(&home.run(&["recall", &handle_in(&item.to_string()), "@u1"]).ok().stdout, &["2026-01-01T00:00:00Z"]);
}
