//! Successor transcripts, the byte guard and checkpoints.

use std::os::unix::fs::PermissionsExt;

use crate::chat::chat;
use crate::session::{served, transcripts, triggers};
use crate::support::*;

fn rotating(messages: &[Value], keep: usize) -> Home {
    let home = Home::with(messages);
    home.compaction("truncateAfterCompaction", true).compaction("keepRecentTokens", keep);
    home
}

pub fn entries(home: &Home, file: &str) -> Vec<Value> {
    home.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn context(home: &Home, file: &str) -> Value {
    home.run(&["context", file, "--json"]).json()
}

#[test]
fn a_successor_holds_the_state_the_tail_and_the_summary_and_names_its_parent() {
    let setting = |id| json!({ "type": "model_change", "provider": "p", "modelId": id });
    let state = [setting("old"), setting("new"), json!({ "type": "custom", "customType": "todo" })];
    let labels = ["e4", "e15"].map(|id| json!({ "type": "label", "targetId": id, "label": "x" }));
    let home = rotating(&[&state, &turns(1..=6)[..], &labels].concat(), 500);
    std::fs::set_permissions(home.path(SESSION), std::fs::Permissions::from_mode(0o640)).unwrap();
    let before = home.read(SESSION);
    let report = home.compact(&[]);

    let successor = text(&report["transcript"]);
    let new = entries(&home, successor);
    assert_eq!(text(&new[0]["parentSession"]), home.path(SESSION).canonicalize().unwrap().to_str().unwrap());
    assert_eq!(
        Vec::from_iter(new[1..7].iter().map(|entry| text(&entry["id"]))),
        ["e2", "e3", "e13", "e14", "e15", "e17"]
    );
    assert_eq!(context(&home, successor), context(&home, SESSION));
    assert!(home.read(SESSION).starts_with(&before));
    assert_eq!(std::fs::metadata(successor).unwrap().permissions().mode() & 0o137, 0);
}

#[test]
fn an_old_version_gets_ids_and_a_hard_checkpoint_keeps_nothing() {
    let v1 =
        turns(1..=6).into_iter().map(|message| json!({ "type": "message", "timestamp": TIME, "message": message }));
    for keep in [Value::Null, 500.into()] {
        let home = rotating(&[], 1);
        home.write(
            SESSION,
            lines(&[json!({ "type": "session", "id": "old" })].into_iter().chain(v1.clone()).collect::<Vec<_>>()),
        );
        let report = home.compaction("keepRecentTokens", keep).compact(&[]);
        assert_eq!(entries(&home, text(&report["transcript"]))[0]["version"], 3);
        assert_eq!(context(&home, text(&report["transcript"])), context(&home, SESSION));
    }
}

#[test]
fn only_long_exact_repeats_within_the_retry_window_are_dropped() {
    let long = "@long Please send the report to the whole team.";
    let sent = [
        (long, 0),
        (long, 50_000),
        (long, 100_000),
        ("@short", 100_001),
        ("@short", 100_002),
        (long, 200_000),
        (&long.to_uppercase(), 200_001),
    ];
    let tail = sent.map(|(text, at)| [json!({ "role": "user", "content": text, "timestamp": at }), assistant("ok")]);
    let home = rotating(&[turns(1..=6), tail.concat()].concat(), 300);
    let report = home.compact(&[]);
    let kept = openings(context(&home, text(&report["transcript"])).as_array().unwrap());
    assert_eq!(kept[2..].join(" "), "@long ok ok ok @short ok @short ok @long ok @LONG ok");
}

#[test]
fn sessions_json_moves_to_the_successor_and_is_otherwise_untouched() {
    let home = rotating(&turns(1..=6), 500);
    let index = |id: &str, file: &str| {
        format!(
            "{{\n  \"a\": {{\"sessionFile\": \"{file}\",  \"cost\": 0.10000000000000009, \"sessionId\": \"{id}\"}},\n  \"b\": {{\"sessionId\": \"other\"}}\n}}\n"
        )
    };
    home.write("sessions.json", index("test", home.path(SESSION).to_str().unwrap()));
    let report = home.compact(&[]);
    let successor = text(&report["transcript"]);
    assert_eq!(home.read("sessions.json"), index(text(&entries(&home, successor)[0]["id"]), successor));
}

pub fn index_of(file: &std::path::Path) -> String {
    json!({ "main": { "sessionId": "test", "sessionFile": file } }).to_string()
}

pub fn indexed_file(home: &Home) -> String {
    text(&serde_json::from_str::<Value>(&home.read("sessions.json")).unwrap()["main"]["sessionFile"]).into()
}

#[test]
fn the_next_run_on_either_file_moves_an_index_that_a_kill_left_behind() {
    for opens_archive in [true, false] {
        let home = rotating(&turns(1..=6), 500);
        let report = home.compact(&[]);
        let successor = text(&report["transcript"]);
        home.write("sessions.json", index_of(&home.path(SESSION)));
        home.run(&["compact", if opens_archive { SESSION } else { successor }]);
        assert!(indexed_file(&home).ends_with(transcripts(&home).last().unwrap()));
    }
}

#[test]
fn a_held_index_costs_the_rotation_and_no_more_than_the_timeout() {
    let home = rotating(&turns(1..=6), 500);
    home.set("session.writeLock.acquireTimeoutMs", 200).write("sessions.json", index_of(&home.path(SESSION)));
    let folder = std::fs::File::open(home.path("")).unwrap();
    folder.lock().unwrap();
    assert_has(&home.run(&["compact", SESSION]).ok().stderr, &["stays in its file", "is locked by"]);
    assert_eq!((transcripts(&home).len(), text(&home.last_entry()["type"])), (1, "compaction"));
}

#[test]
fn checkpoints_stay_in_order_when_the_clock_went_back() {
    let (home, _mock) = served(100_000, 100_000);
    chat(home.compaction("truncateAfterCompaction", true), &[], &["@1", "@2", "/compact"]).ok();
    let (year, files) = (jiff::Timestamp::now().strftime("\"%Y-").to_string(), transcripts(&home));
    for file in &files {
        let ahead = home.read(file).replace(&format!("\"timestamp\":{year}"), "\"timestamp\":\"2999-");
        home.write(file, ahead);
    }
    Running::start(&mut home.command(&["chat", &files[1]])).send("@3\n@4\n/compact").end().ok();
    let listed = home.run(&["checkpoint", "list", &transcripts(&home)[2], "--json"]).json();
    let are_ahead = listed.as_array().unwrap().iter().map(|checkpoint| text(&checkpoint["time"]).starts_with("2999"));
    assert_eq!(Vec::from_iter(are_ahead), [true, false]);
}

#[test]
fn a_broken_sessions_json_keeps_the_conversation_in_its_file() {
    let home = rotating(&turns(1..=6), 500);
    home.write("sessions.json", "{ torn");
    assert_has(&home.run(&["compact", SESSION]).ok().stderr, &["stays in its file", "sessions.json"]);
    assert_eq!((transcripts(&home).len(), home.read("sessions.json").as_str()), (1, "{ torn"));
}

#[test]
fn an_archive_names_its_newest_successor_but_a_fork_makes_no_archive() {
    let (home, _mock) = served(100_000, 100_000);
    home.write(SESSION, transcript(&turns(1..=6)));
    home.summary(&[]);
    let mut fork = entries(&home, SESSION);
    fork[0]["parentSession"] = home.path(SESSION).to_str().into();
    home.write("0-fork.jsonl", lines(&fork));
    let run = chat(
        home.compaction("truncateAfterCompaction", true),
        &[],
        &["A.", "B.", "/compact", "C.", "D.", "/compact", "/status"],
    )
    .ok();
    assert_has(&run.stdout, &["🧹 Compactions: 3"]);

    let [.., middle, newest] = &transcripts(&home)[..] else { panic!() };
    let newest = newest.clone();
    home.write("0-copy.jsonl", home.read(middle).rsplit_once("{\"type\":\"compaction\"").unwrap().0);
    (0..4).for_each(|_| drop(home.run(&["checkpoint", "restore", &newest, "3"]).ok()));
    assert_has(&home.refusal(&[]), &["was rotated", &newest]);
    assert_has(&chat(&home, &[], &[]).failed(), &[&newest]);
    assert_has(&home.run(&["status", SESSION]).ok().stderr, &[&newest]);
}

#[test]
fn the_byte_guard_needs_rotation_and_does_not_thrash_on_a_large_tail() {
    let guarded = |limit: &str, rotates: bool| {
        let (home, _mock) = served(100_000, 100_000);
        home.compaction("maxActiveTranscriptBytes", limit).compaction("truncateAfterCompaction", rotates);
        home.compaction("keepRecentTokens", 2000).write(SESSION, transcript(&turns(1..=15)));
        (chat(&home, &[], &["Go on."; 6]).ok().stderr.contains("maxActiveTranscriptBytes is inactive"), triggers(&home))
    };
    assert_eq!(guarded("30kb", true), (false, vec!["file-size".into()]));
    assert_eq!(guarded("4kb", true), (false, vec!["file-size".into()]));
    assert_eq!(guarded("20mb", true), (false, vec![]));
    assert_eq!(guarded("30kb", false), (true, vec![]));
}

#[test]
fn each_state_before_a_compaction_can_be_restored_through_archives_too() {
    for rotates in [false, true] {
        let (home, _mock) = served(100_000, 100_000);
        chat(
            home.compaction("truncateAfterCompaction", rotates),
            &[],
            &["@1", "@2", "/compact", "@3", "@4", "/compact", "@5"],
        )
        .ok();
        let active = transcripts(&home).pop().unwrap();
        assert_eq!(transcripts(&home).len(), if rotates { 3 } else { 1 });
        let listed = home.run(&["checkpoint", "list", &active, "--json"]).json();
        assert_eq!(listed.as_array().unwrap().len(), 2);
        let restored = |checkpoint: &str| {
            let file = home.run(&["checkpoint", "restore", &active, checkpoint, "--json"]).json()["transcript"].take();
            openings(context(&home, text(&file)).as_array().unwrap()).join(" ")
        };
        assert_eq!(restored("1"), "@1 re:@1 @2 re:@2");
        assert_eq!(restored(text(&listed[1]["entryId"])), "The @3 re:@3 @4 re:@4");
        assert_has(&home.run(&["checkpoint", "restore", &active, "3"]).failed(), &["no checkpoint 3"]);
        assert_has(
            &home.run(&["checkpoint", "restore", &active, "1", "--output", SESSION]).failed(),
            &["already exists"],
        );
    }
}
