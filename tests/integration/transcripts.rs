//! Reading every version and entry type, damaged files, and what is appended.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn home_of(entries: &[Value]) -> Home {
    let home = Home::new();
    home.write(SESSION, lines(entries));
    home
}

pub fn version_1(messages: &[Value]) -> String {
    let entries = messages.iter().map(|message| json!({ "type": "message", "timestamp": TIME, "message": message }));
    lines(&[json!({ "type": "session", "id": "old", "timestamp": TIME, "cwd": "/" })])
        + &lines(&entries.collect::<Vec<_>>())
}

/// Every entry type of version 3, with pi's system messages and edits.
pub fn every_entry_type() -> Vec<Value> {
    let system = |fields: Value| {
        let mut message = json!({ "role": "system", "content": "", "timestamp": 1 });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        message
    };
    let start = vec![
        system(
            json!({ "content": "Be kind.", "sections": { "cwd": "/a", "old": "x" }, "toolsAdded": [{ "name": "read" }, { "name": "write" }] }),
        ),
        user("hidden later"),
        assistant("edited later"),
        json!({ "type": "model_change", "provider": "p", "modelId": "m" }),
        json!({ "type": "custom", "customType": "state", "data": { "deep": [1] } }),
        json!({ "type": "custom_message", "customType": "note", "content": "noted", "display": true }),
        json!({ "type": "branch_summary", "fromId": "e2", "summary": "branched" }),
        json!({ "type": "branch_summary", "fromId": "e2", "summary": "" }),
        json!({ "type": "label", "targetId": "e2", "label": "here" }),
        json!({ "type": "from_the_future", "anything": true }),
        json!({ "role": "bashExecution", "command": "ls", "output": "listed", "exitCode": 0, "timestamp": 1 }),
        json!({ "type": "context_edit", "targetId": "e2", "replacement": null }),
        json!({ "type": "context_edit", "targetId": "e3", "replacement": { "content": "first edit" } }),
        json!({ "type": "context_edit", "targetId": "e3", "replacement": { "content": "replaced" } }),
    ];
    let patch = system(json!({ "sections": { "old": null, "cwd": "/b" }, "toolsRemoved": [{ "name": "write" }] }));
    [start, turns(1..=6), vec![patch], turns(7..=7)].concat()
}

#[test]
fn every_entry_type_is_read_as_pi_reads_it() {
    let context = Home::with(&every_entry_type()).context();
    assert_eq!(openings(&context[..6]), ["Be", "replaced", "noted", "branched", "listed", "@u1"]);
    assert_eq!(
        context[2],
        json!({ "role": "custom", "customType": "note", "content": "noted", "display": true, "timestamp": 1767225600000_u64 })
    );
    assert_eq!(context[3]["role"], "branchSummary");
}

#[test]
fn the_system_prompt_is_carried_over_and_leads_the_context() {
    let home = Home::with(&every_entry_type());
    home.compaction("keepRecentTokens", 800);
    home.summary(&[]);
    let context = home.context();
    assert_eq!(context.iter().filter(|message| message["role"] == "system").count(), 1);
    assert_eq!(context[0]["content"], "Be kind.");
    assert_eq!(context[0]["sections"], json!({ "cwd": "/b" }));
    assert_eq!(context[0]["toolsAdded"], json!([{ "name": "read" }]));

    home.say(&turns(8..=14));
    home.summary(&[]);
    assert_eq!(home.context()[0]["sections"], json!({ "cwd": "/b" }));
}

#[test]
fn only_the_active_branch_counts() {
    let home = home_of(&[
        header(3),
        entry("a", (), user("root")),
        entry("b", "a", assistant("left")),
        entry("c", "a", assistant("taken")),
    ]);
    assert_eq!(openings(&home.context()), ["root", "taken"]);
}

#[test]
fn version_1_gets_an_entry_with_an_index_and_no_ids() {
    let home = Home::new();
    let old = version_1(&turns(1..=6)).replacen('\n', "\nnot json\n\n", 1);
    home.write(SESSION, &old);
    home.compaction("keepRecentTokens", 420).summary(&[]);
    assert!(home.read(SESSION).starts_with(&old));
    assert_eq!(home.last_entry()["firstKeptEntryIndex"], 11);
    assert_eq!(home.last_entry().get("id"), None);
    assert_eq!(openings(&home.context()[1..]), ["@u6", "@a6"]);
}

#[test]
fn version_2_calls_custom_messages_hook_messages() {
    let home = home_of(&[header(2), entry("a", (), json!({ "role": "hookMessage", "content": "hi" }))]);
    assert_eq!(home.context()[0]["role"], "custom");
}

#[test]
fn version_4_has_resets_leaves_and_side_entries() {
    let mut aside = entry("side", "d", user("aside"));
    aside["appendMode"] = "side".into();
    let home = home_of(&[
        header(4),
        entry("a", (), user("forgotten")),
        entry("b", "a", user("kept")),
        entry("reset", "b", json!({ "type": "reset", "firstKeptEntryId": "b" })),
        entry("c", "reset", user("taken")),
        entry("d", "c", user("undone")),
        entry("leaf", "d", json!({ "type": "leaf", "targetId": "c" })),
        aside,
    ]);
    assert_eq!(openings(&home.context()), ["kept", "taken"]);

    append(&home.path(SESSION), &lines(&chain(&turns(1..=6), 1, "leaf".into())));
    let report = home.compact(&[]);
    let entry = home.last_entry();
    assert_eq!((text(&entry["id"]).len(), &entry["tokensAfter"]), (36, &report["tokensAfter"]));
}

#[test]
fn damaged_lines_are_named_and_the_rest_is_read() {
    let good = lines(&[header(3), entry("a", (), user("one")), entry("b", "a", assistant("two"))]);
    let next = entry("c", "b", user("three")).to_string();
    let cases = [
        (next[..40].to_owned(), "line 4: skipped", vec!["one", "two"]),
        (format!("{next}{next}\n"), "line 4: skipped", vec!["one", "two"]),
        (next.replace("three", r"\q") + "\n", "line 4: skipped", vec!["one", "two"]),
        ("42\n".into(), "line 4: skipped", vec!["one", "two"]),
        (lines(&[entry("b", "a", user("again"))]), "line 4: repeats the id of line 3", vec!["one", "again"]),
        (
            lines(&[entry("x", "y", user("x")), entry("y", "x", user("y"))]),
            "line 4: its parent closes a cycle",
            vec!["x", "y"],
        ),
        (lines(&[entry("x", "x", user("x"))]), "line 4: its parent closes a cycle", vec!["x"]),
        (lines(&[entry("x", "gone", user("x"))]), "line 4: its parent is missing", vec!["x"]),
    ];
    for (damage, warning, expected) in cases {
        let home = Home::new();
        home.write(SESSION, format!("{good}{damage}"));
        assert_has(&home.run(&["status", SESSION]).ok().stderr, &[warning]);
        assert_eq!(openings(&home.context()), expected);
    }
}

#[test]
fn an_append_after_a_torn_line_starts_a_new_one() {
    let home = Home::new();
    let torn = transcript(&turns(1..=6)) + r#"{"type":"message","id":"to"#;
    home.write(SESSION, &torn);
    home.summary(&[]);
    assert!(home.read(SESSION).starts_with(&format!("{torn}\n{{")));
    assert_eq!(home.context().len(), 1);
}

#[test]
fn a_file_as_an_editor_saves_it_reads_the_same() {
    let home = Home::with(&turns(1..=3));
    let clean = home.context();
    home.write(SESSION, format!("\u{feff}\r\n{}", transcript(&turns(1..=3)).replace('\n', "\r\n\r\n")).trim_end());
    assert_eq!(home.context(), clean);
    assert_eq!(home.status(&[])["warnings"], json!([]));
}

#[test]
fn invalid_text_is_read_and_the_tail_is_untouched() {
    let signed = json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "hm", "thinkingSignature": "c2ln" }] });
    let messages = [
        tool("read", json!({ "path": "LONE" }), "before LONE after"),
        vec![user("😀".repeat(900)), assistant(format!("a{}", "😀".repeat(900))), user(filler(100)), signed.clone()],
    ];
    let home = Home::new();
    home.write(SESSION, transcript(&messages.concat()).replace("LONE", r"\ud83d"));
    assert_eq!(text_of(&home.context()[1]), "before \u{fffd} after");
    assert_has(&home.compaction("keepRecentTokens", 100).summary(&[]), &["😀😀"]);
    assert_eq!(home.context().last(), Some(&signed));
}

#[test]
fn fields_of_the_wrong_type_do_not_cost_the_line() {
    let home = Home::with(&[
        user("one"),
        json!({ "role": "user", "content": 5, "isError": "no", "details": [1] }),
        user("three"),
    ]);
    assert_eq!(openings(&home.context()), ["one", "", "three"]);
}

#[test]
fn what_is_no_transcript_is_refused_and_left_alone() {
    let future = lines(&[header(5)]);
    for (content, cause) in
        [("", "it is empty"), ("[1, 2]\n", "first line is not a header"), (future.as_str(), "version 5")]
    {
        let home = Home::new();
        home.write(SESSION, content);
        assert_has(&home.refusal(&[]), &[SESSION, cause]);
    }
    assert_has(&Home::new().run(&["compact", "missing.jsonl"]).failed(), &["cannot open missing.jsonl"]);
    assert_eq!(Home::new().run(&["compact"]).code, Some(2));
}

#[test]
fn status_warns_when_the_newest_compaction_is_off_the_branch() {
    let home = Home::with(&turns(1..=6));
    home.summary(&[]);
    assert_eq!(home.status(&[])["compactions"], 1);
    append(&home.path(SESSION), &lines(&[entry("late", "e12", user("from an agent that kept running"))]));
    let status = home.status(&[]);
    assert_has(text(&status["warnings"][0]), &["line 14", "off the active branch"]);
    assert_eq!((&status["compactions"], &status["messages"]), (&json!(0), &json!(13)));
}

#[test]
fn dry_run_and_output_leave_the_transcript_alone() {
    let home = Home::with(&turns(1..=6));
    std::fs::set_permissions(home.path(SESSION), PermissionsExt::from_mode(0o600)).unwrap();
    let before = home.read(SESSION);
    let summary = home.summary(&["--dry-run"]);
    assert_eq!(home.compact(&["--output", "copy.jsonl"])["transcript"], "copy.jsonl");
    assert_eq!(home.read(SESSION), before);
    assert!(home.read("copy.jsonl").starts_with(&before));
    assert_eq!(body(text(&home.run(&["context", "copy.jsonl", "--json"]).json()[0]["summary"])), body(&summary));
    assert_eq!(home.path("copy.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&home.refusal(&["--output", SESSION]), &["already exists"]);
}

#[test]
fn a_transcripts_text_cannot_drive_the_terminal() {
    let home = Home::with(&[turns(1..=5), vec![user("red \x1b[31m\x1b]0;title\x07 text")]].concat());
    for command in ["context", "compact"] {
        assert_lacks(&home.run(&[command, SESSION]).ok().stdout, &["\x1b", "\x07"]);
    }
}

#[test]
fn a_message_under_another_type_is_not_dropped_silently() {
    let home = Home::new();
    home.write(SESSION, transcript(&turns(1..=2)).replacen(r#""type":"message""#, r#""type":"Message""#, 1));
    assert_has(&home.run(&["status", SESSION]).ok().stderr, &["line 2: its message is not in the context"]);
}
