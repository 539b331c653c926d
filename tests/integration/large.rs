//! Transcripts that are too large to read whole, or to hold whole in memory.

use crate::support::*;

/// Past the size up to which a file is read whole.
const LARGE_BYTES: usize = 33 << 20;

/// Lines that make a file large, and cost little to parse. The last has the id `id`.
fn ballast(id: &str, parent: &str, bytes: usize) -> String {
    let (count, data) = (bytes.div_ceil(1 << 20), "x".repeat(1 << 20));
    let mut parent = parent.to_owned();
    let line = |number: usize| {
        let own = if number == count { id.into() } else { format!("{id}-{number}") };
        let line = entry(&own, std::mem::replace(&mut parent, own.clone()), json!({ "type": "custom", "data": "*" }));
        format!("{line}\n").replace('*', &data)
    };
    (1..=count).map(line).collect()
}

fn compaction(id: &str, parent: &str, first_kept: &str) -> Value {
    let fields = json!({ "type": "compaction", "summary": format!("Summary {id}."), "firstKeptEntryId": first_kept });
    entry(id, parent, fields)
}

/// A first request and a compaction, then much else, then `end`, which can name `first` and `old` as parents.
fn large(version: u32, end: &str) -> Home {
    let home = Home::new();
    let start =
        [header(version), entry("first", Value::Null, user("The first request.")), compaction("c0", "first", "first")];
    home.write(SESSION, lines(&start) + "not an entry\n" + &ballast("old", "c0", LARGE_BYTES) + end);
    home
}

fn usual_end() -> String {
    lines(&[
        entry("a", "old", user(format!("Kept. {}", filler(600)))),
        entry("b", "a", assistant(filler(600))),
        compaction("c1", "b", "a"),
        entry("d", "c1", user("After.")),
    ])
}

#[track_caller]
fn assert_same_context_as_whole(home: &Home) {
    assert_eq!(home.context(), recap::Transcript::open(home.path(SESSION)).unwrap().context_messages().unwrap());
}

#[test]
fn a_large_file_is_read_only_as_far_as_its_context_reaches() {
    let home = large(3, &usual_end());
    assert_same_context_as_whole(&home);
    let (status, whole) = (home.status(&[]), home.status(&["--whole"]));
    assert!(number(&status["unreadBytes"]) > LARGE_BYTES - (2 << 20), "{status}");
    assert_eq!((&status["compactions"], &status["compactionsExact"]), (&json!(1), &json!(false)));
    assert_eq!(status["warnings"], json!([]));
    assert_has(&home.run(&["status", SESSION]).ok().stdout, &["at least 1 (--whole"]);

    assert_eq!(
        (&whole["unreadBytes"], &whole["compactions"], &whole["compactionsExact"]),
        (&json!(0), &json!(2), &json!(true))
    );
    assert_has(text(&whole["warnings"][0]), &["line 4: skipped"]);
    assert_eq!(
        (&status["tokens"], &status["cut"], &status["bytes"]),
        (&whole["tokens"], &whole["cut"], &whole["bytes"])
    );
    assert_has(&home.run(&["recall", SESSION, "first", "request"]).ok().stdout, &["The first request."]);
}

#[test]
fn a_context_that_reaches_far_back_is_read_to_its_start() {
    let side = |id: &str, parent: &str| {
        entry(id, parent, json!({ "type": "message", "appendMode": "side", "message": user("Aside.") }))
    };
    let leaf = |target: &str| json!({ "type": "leaf", "id": "l", "targetId": target });
    let unparented = json!({ "type": "message", "id": "u", "message": user("On the leaf.") });
    let ends = [
        (3, vec![compaction("c1", "old", "first")]),
        (3, vec![compaction("c1", "old", "nowhere")]),
        (3, vec![compaction("c1", "old", "c1"), entry("back", "first", user("Another branch."))]),
        (4, vec![compaction("c1", "old", "c1"), leaf("first"), unparented.clone()]),
        (4, vec![compaction("c1", "old", "c1"), leaf("nowhere"), unparented.clone()]),
        (4, vec![side("s", "first"), unparented]),
    ];
    for (version, end) in ends {
        let home = large(version, &lines(&end));
        assert_same_context_as_whole(&home);
        assert_eq!(home.status(&[]), home.status(&["--whole"]), "{end:?}");
    }
}

#[test]
fn damage_near_the_end_has_its_line_in_the_whole_file() {
    let home = large(3, &(usual_end().replace('\n', "\r\n") + "\n{\"type\":\"mess"));
    let last_line = home.read(SESSION).lines().count();
    let status = home.status(&[]);
    assert!(number(&status["unreadBytes"]) > 0);
    assert_has(text(&status["warnings"][0]), &[&format!("line {last_line}: skipped")]);
    assert_has(&home.summary(&[]), &["Kept.", "After."]);
    assert_same_context_as_whole(&home);
}

#[test]
fn a_compaction_of_a_partly_read_file_stores_nothing_that_the_rest_could_belie() {
    let home = large(3, &usual_end());
    home.summary(&[]);
    let stored = home.last_entry();
    assert_eq!((text(&stored["id"]).len(), &stored["parentId"]), (36, &json!("d")));
    assert!(stored["details"]["recap"]["count"].is_null(), "{stored}");
    assert_eq!(home.status(&["--whole"])["compactions"], 3);
}

#[test]
fn a_count_that_recap_recorded_is_exact_without_the_rest() {
    let counted = usual_end().replace(r#""firstKeptEntryId""#, r#""details":{"recap":{"count":2}},"firstKeptEntryId""#);
    let home = large(3, &counted);
    home.summary(&[]);
    let status = home.status(&[]);
    assert_eq!((&status["compactions"], &status["compactionsExact"]), (&json!(3), &json!(true)));
}

#[test]
fn a_large_file_rotates_with_its_oldest_settings_and_is_then_known_as_rotated() {
    let home = Home::new();
    let setting = entry("set", Value::Null, json!({ "type": "thinking_level_change", "thinkingLevel": "high" }));
    let huge = format!("{}\n", entry("old", "set", user("*"))).replace('*', &"x ".repeat(LARGE_BYTES / 2));
    home.write(SESSION, lines(&[header(3), setting]) + &huge + &usual_end());
    let report = home.compaction("truncateAfterCompaction", true).compact(&[]);
    assert_has(&home.read(text(&report["transcript"])), &["thinking_level_change"]);
    assert_has(&home.compaction("truncateAfterCompaction", false).refusal(&[]), &["was rotated"]);
}

#[test]
fn a_line_over_the_limit_is_refused_from_the_end_too() {
    let home = Home::with(&turns(1..=1));
    let line = home.read(SESSION).lines().count() + 1;
    std::fs::File::options().append(true).open(home.path(SESSION)).unwrap().set_len(7 << 30).unwrap();
    assert_has(&home.run(&["status", SESSION]).failed(), &[&format!("line {line} is over the limit of 64 MiB")]);
}

#[test]
fn lines_of_every_length_are_read_once_each() {
    let mut random = fastrand::Rng::with_seed(17);
    let texts: Vec<_> = (0..400).map(|number| format!("{number} {}", "é".repeat(1 << random.usize(..15)))).collect();
    let home = Home::with(&texts.iter().map(user).collect::<Vec<_>>());
    assert_eq!(home.context().iter().map(text_of).collect::<Vec<_>>(), texts);
    assert_eq!(home.status(&[])["warnings"], json!([]));
}

/// Output that is several parts before the end, with a made-up key in it.
fn with_old_output() -> (Home, String) {
    let key = ["ghp", "_", &"a1B2c3".repeat(6)].concat();
    let mut messages = vec![user("Read the settings.")];
    messages.extend(tool("read", json!({ "path": "old.env" }), format!("opening {key} {} ending", filler(200))));
    let job = format!("Command still running (session brisk-otter, pid 7). {} {key} last-line", filler(300));
    messages.extend(tool("exec", json!({ "command": "make serve" }), job));
    let home = Home::with(&messages);
    let last = text(&home.last_entry()["id"]).to_owned();
    append(&home.path(SESSION), &ballast("end", &last, 9 << 20));
    let bulk = (0..5).flat_map(|_| tool("fetch", json!({}), "- ".repeat(500_000)));
    home.say(&Vec::from_iter(bulk.chain([assistant("Done.")])));
    (home, key)
}

#[test]
fn old_output_reaches_a_provider_whole_and_masked() {
    let (home, key) = with_old_output();
    let script = r#"import { context } from "recap";
        export const summarize = ({ messages }) => [context.previous()?.text ?? "",
            ...messages.filter(({ text }) => text.length < 5000).map(({ text }) => text)].join("\n");"#;
    home.write(".recap/plugins/echo.js", script);
    let summary = home.summary(&["--provider", "echo"]);
    assert_has(&summary, &[&format!("opening [redacted] {} ending", filler(200)), "[redacted] last-line"]);
    assert_has(&summary, &["Command brisk-otter: make serve"]);
    assert_lacks(&summary, &[&key]);
}

#[test]
fn old_output_reaches_the_built_in_summarizer_masked() {
    let ((home, key), mock) = (with_old_output(), MockModel::saying("They read the settings."));
    home.model(&mock, 200_000).unguarded().summary(&[]);
    let prompts = mock.prompts();
    assert_has(&prompts, &["opening [redacted]", " ending", "[redacted] last-line"]);
    assert_lacks(&prompts, &[&key]);
}

#[test]
fn a_provider_is_promised_the_room_that_few_names_leave() {
    let room = |file: &dyn Fn(usize) -> String| {
        let reads = (0..100).flat_map(|number| tool("read", json!({ "path": "notes.txt" }), file(number)));
        let home = Home::with(&Vec::from_iter([user("Read these.")].into_iter().chain(reads)));
        home.write(".recap/plugins/room.js", "export const summarize = ({ maxChars }) => `Room ${maxChars}.`;");
        let summary = home.summary(&["--provider", "room"]);
        summary.split("Room ").nth(1).unwrap().split('.').next().unwrap().parse::<usize>().unwrap()
    };
    assert!(room(&|_| filler(800)) > 13_000);
    let code = |file: usize| String::from_iter((0..200).map(|line| format!("let someName{file}x{line} = 1;\n")));
    assert!(room(&code) < 12_000);
}
