//! `recap report`, on histories in the agents' own folders.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

pub const MARKUP: &str = r#"</pre></h3><script>document.title='run'</script><img src="http://127.0.0.1:9/x">"#;
const NAMES: [&str; 5] = ["ledgerWriter", "retryBudget", "parse_invoice", "quota_guard", "refundQueue"];

fn at(second: usize) -> String {
    (jiff::Timestamp::from_second(1_773_000_000 + second as i64).unwrap()).to_string()
}

/// A session of Claude Code that compacts once, with `metadata` and `summary`, and then uses names from before.
pub fn claude_code(metadata: Value, summary: &str) -> String {
    let said = |role: &str, content: Value| json!({ "type": role, "message": { "role": role, "content": content } });
    let step = |number: usize, name: &str, input: Value, output: String| {
        let call = json!([{ "type": "tool_use", "id": format!("t{number}"), "name": name, "input": input }]);
        let result = json!([{ "type": "tool_result", "tool_use_id": format!("t{number}"), "content": output }]);
        [said("assistant", call), said("user", result)]
    };
    let mut entries = vec![said("user", format!("{MARKUP} Fix the billing.").into())];
    entries.extend(step(99, "Bash", json!({ "command": format!("grep {}", NAMES.join(" ")) }), summary.into()));
    entries.extend(
        (0..30).flat_map(|number| {
            step(number, "Read", json!({ "file_path": format!("/shop/{number}.py") }), filler(3000))
        }),
    );
    entries.extend(step(30, "Write", json!({ "file_path": "/shop/billing.py" }), "Done.".into()));
    let boundary = entries.len();
    entries.push(json!({ "type": "system", "subtype": "compact_boundary", "compactMetadata": metadata }));
    entries.push(said("user", summary.into()));
    entries[boundary + 1]["isCompactSummary"] = true.into();
    entries.extend(step(31, "Bash", json!({ "command": format!("grep {}", NAMES.join(" ")) }), "Found.".into()));
    for (number, entry) in entries.iter_mut().enumerate() {
        let parent = if number == boundary { "logicalParentUuid" } else { "parentUuid" };
        entry["parentUuid"] = Value::Null;
        entry[parent] = number.checked_sub(1).map(|before| format!("u{before}")).into();
        (entry["uuid"], entry["cwd"]) = (format!("u{number}").into(), "/work/shop".into());
        // The cache expires once, and the compaction takes 41 seconds.
        entry["timestamp"] = at(number + 900 * usize::from(number > 40) + 40 * usize::from(number >= boundary)).into();
    }
    lines(&entries)
}

fn codex(summary: Value) -> String {
    let line =
        |second, kind: &str, payload: Value| json!({ "timestamp": at(second), "type": kind, "payload": payload });
    let said = |role: &str, words: &str| json!({ "type": "message", "role": role, "content": [{ "type": "input_text", "text": words }] });
    lines(&[
        line(0, "session_meta", json!({ "cwd": "/work/api" })),
        line(0, "response_item", said("user", &format!("Explain the queue. {summary}"))),
        line(5, "response_item", said("assistant", &filler(3000))),
        line(4000, "event_msg", json!({ "type": "task_started" })),
        line(4020, "compacted", json!({ "message": "", "replacement_history": [summary] })),
        line(4021, "response_item", said("user", "Go on.")),
        line(4025, "response_item", said("assistant", "Done.")),
    ])
}

fn report(home: &Home) -> Value {
    home.run(&["report", "--json"]).json()
}

fn of_agent<'a>(report: &'a Value, agent: &str) -> &'a Value {
    report["agents"].as_array().unwrap().iter().find(|it| it["agent"] == agent).unwrap()
}

#[test]
fn it_finds_each_agents_history_calls_no_model_and_changes_nothing() {
    let (home, model) = (Home::new(), MockModel::saying("The story."));
    home.model(&model, 100_000).compaction("provider", "hybrid").set("recap.archive.enabled", true);
    home.write(".claude/projects/shop/a.jsonl", claude_code(json!({ "trigger": "auto" }), "Billing work."));
    home.write(
        ".codex/sessions/2026/03/a.jsonl",
        codex(json!({ "type": "compaction", "encrypted_content": "sealed" })),
    );
    home.write(".pi/agent/sessions/shop/a.jsonl", transcript(&turns(1..=3)));
    home.write(".openclaw/agents/main/sessions/a.jsonl", transcript(&turns(1..=3)));
    home.write(".openclaw/agents/main/sessions/a.checkpoint.1.jsonl", transcript(&turns(1..=3)));
    drop(crate::database::store(&home, &turns(1..=3)));
    let database = std::fs::read(home.path(crate::database::DATABASE)).unwrap();
    home.write(".openclaw/agents/main/agent/openclaw-agent.sqlite", database);
    let before = home.snapshot(&[""]);
    let found = home.command(&["report", "--json"]).env_remove("XDG_CACHE_HOME").finish().json();
    assert!(home.snapshot(&[""]) == before && model.requests().is_empty());

    let counts =
        |agent| ["conversations", "compactions", "compared", "waitedMs"].map(|it| number(&of_agent(&found, agent)[it]));
    let expected = [[1, 1, 1, 41_000], [1, 1, 0, 20_000], [1, 0, 0, 0], [2, 0, 0, 0]];
    assert_eq!(["Claude Code", "Codex", "pi", "OpenClaw"].map(counts), expected);
    let [recap, own] = ["recap", "own"].map(|side| &of_agent(&found, "Claude Code")[side]);
    assert_eq!(
        [&recap["names"]["kept"], &own["names"]["kept"], &recap["files"]["kept"], &own["files"]["kept"]],
        [5, 0, 1, 0]
    );

    let evaluated = home.run(&["eval", "--planner", "cache-aware", ".claude/projects", "--json"]).json();
    let alone = home.run(&["report", ".claude/projects", "--json"]).json();
    assert_eq!(alone["planners"][1]["costRatio"], evaluated["total"]["planners"][0]["costRatio"]);
    assert!(alone["planners"][1]["costRatio"].as_f64().unwrap() < 1.0);
    let printed = home.run(&["report"]).ok().stdout;
    assert_has(&printed, &["41 s", "100% of 5", "Would have cost", "A replay cannot know", "unknown: 1 encrypted"]);
    assert!(printed.lines().count() < 28, "{printed}");
}

#[test]
fn a_planner_is_asked_only_as_often_as_the_agents_bridge_can_ask_it() {
    let home = Home::new();
    home.write(".recap/plugins/eager.js", "export const plan = ({ messages }) => ({ cut: messages.length - 2 });");
    let one_turn = claude_code(json!({}), "Billing work.");
    let result = r#"[{"type":"tool_result","tool_use_id":"t20","content":"#;
    let two_turns = one_turn.replace(result, r#"[{"type":"text","text":"#);
    let long_turns = (0..6).flat_map(|_| [user("Go on."), assistant(filler(5000))]);
    let of_pi = transcript(&Vec::from_iter(long_turns));
    let cases =
        [("one.jsonl", &one_turn), ("two.jsonl", &two_turns), (".pi/a.jsonl", &of_pi), ("openclaw.jsonl", &of_pi)];
    let added = cases.map(|(file, text)| {
        home.write(file, text);
        let found = home.run(&["report", file, "--json"]).json();
        let eager = found["planners"].as_array().unwrap().iter().filter(|it| it["id"] == "eager");
        Vec::from_iter(eager.map(|it| number(&it["compactions"]) - number(&it["recorded"]["compactions"])))
    });
    assert!(added.iter().all(|routes| routes[1] > 1), "{added:?}");
    assert_eq!(added.each_ref().map(|routes| routes[0]), [0, 1, added[2][1], 0]);
}

#[test]
fn a_wait_counts_only_where_the_transcript_shows_it() {
    let cases = [
        (json!({ "trigger": "auto", "durationMs": 7000 }), json!(7000)),
        (json!({ "trigger": "auto" }), json!(41_000)),
        (json!({ "trigger": "manual" }), Value::Null),
        (json!({ "trigger": "auto", "durationMs": 86_400_000 }), Value::Null),
    ];
    for (metadata, waited) in cases {
        let home = Home::new();
        home.write(".claude/projects/shop/a.jsonl", claude_code(metadata, "Billing work."));
        assert_eq!(report(&home)["conversations"][0]["compactions"][0]["waitedMs"], waited);
    }
}

#[test]
fn a_copy_counts_once_a_readable_summary_of_codex_is_compared_and_one_of_recaps_is_not() {
    let home = Home::with(&turns(1..=9));
    home.compact(&[]);
    home.write(".pi/agent/sessions/shop/a.jsonl", home.read(SESSION));
    let words = "Another language model started to solve this problem.\nThe queue was explained.";
    let readable =
        codex(json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": words }] }));
    home.write(".codex/sessions/a.jsonl", &readable);
    home.write(".codex/archived_sessions/fork.jsonl", &readable);
    let found = report(&home);
    let (codex, pi) = (of_agent(&found, "Codex"), of_agent(&found, "pi"));
    assert_eq!([&codex["conversations"], &codex["compactions"], &codex["own"]["meanChars"]], [2, 1, 24]);
    assert_eq!([&pi["compactions"], &pi["throughRecap"]], [0, 1]);
}

#[test]
fn a_forks_copied_requests_are_priced_once() {
    let (home, whole) = (Home::new(), claude_code(json!({}), "Billing work."));
    let priced = || {
        let planner = report(&home)["planners"][1].clone();
        [&planner["cost"], &planner["requests"], &planner["recorded"]["cost"]].map(|it| it.as_f64().unwrap().round())
    };
    home.write(".claude/projects/shop/fork.jsonl", &whole);
    let alone = priced();
    for lines in [20, usize::MAX] {
        let start = String::from_iter(whole.split_inclusive('\n').take(lines));
        let original = std::fs::File::open(home.write(".claude/projects/shop/original.jsonl", start)).unwrap();
        original.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!((priced(), number(&of_agent(&report(&home), "Claude Code")["conversations"])), (alone, 2));
    }
}

#[test]
fn for_openclaw_the_summary_has_only_the_room_that_its_bridge_gets() {
    let home = Home::new();
    let said = (0..300).flat_map(|number| {
        [user(format!("Plant row {number} with beans, and water it.")), assistant(format!("Row {number} is done."))]
    });
    let entries = [vec![header(3)], chain(&Vec::from_iter(said), 1, Value::Null)].concat();
    let compaction = json!({ "type": "compaction", "summary": "Beans.", "firstKeptEntryId": "c", "tokensBefore": 1 });
    let text = lines(&[&entries[..], &[entry("c", text(&entries[600]["id"]), compaction)]].concat());
    let chars = [".pi/a.jsonl", "a.jsonl"].map(|file| {
        home.write(file, &text);
        number(&home.run(&["report", file, "--json"]).json()["agents"][0]["recap"]["meanChars"])
    });
    assert!(chars[0] > 8000 && (4000..=8000).contains(&chars[1]), "{chars:?}");
}

#[test]
fn empty_damaged_and_foreign_files_are_counted_and_skipped() {
    let (home, good) = (Home::new(), claude_code(json!({}), "Billing work."));
    assert_has(&home.run(&["report"]).ok().stdout, &["Found no conversation"]);
    assert_has(&home.run(&["report", "nowhere"]).failed(), &["there is no file or folder nowhere"]);
    let files = [
        ("", "empty"),
        ("\n \n", "empty"),
        (&lines(&[header(3)]), "empty"),
        (&good[..40], "damaged"),
        ("\0\0\0\0", "damaged"),
        ("a,b\n1,2\n", "foreign"),
        (&lines(&[json!({ "rows": filler(30_000) })]), "foreign"),
    ];
    for (number, (content, _)) in files.iter().enumerate() {
        home.write(&format!("all/{number}.jsonl"), content);
    }
    home.write("all/notes.md", "This is no transcript, and is not counted.");
    home.write("all/torn.jsonl", &good[..good.len() - 9]);
    home.write("all/windows.jsonl", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    home.write(CONFIG, "{ broken");
    let found = home.run(&["report", "all", "all/torn.jsonl", "--json"]).json();
    for (number, (_, kind)) in files.iter().enumerate() {
        let skipped =
            found["skipped"].as_array().unwrap().iter().find(|it| it["file"] == format!("all/{number}.jsonl"));
        assert_eq!(skipped.unwrap()["kind"], *kind, "{number}");
    }
    let intro = "1 of them had damaged or missing lines. Skipped 7 files: 3 empty, 2 damaged, 2 of another kind.";
    assert_has(&home.run(&["report", "all"]).ok().stdout, &["Read 2 conversations", intro]);
}

#[test]
fn the_page_is_private_masked_and_says_where_recap_did_worse() {
    let home = Home::new();
    let key = format!("sk-ant-api03-{}", "aB3x".repeat(12));
    home.write(
        ".claude/projects/shop/a.jsonl",
        claude_code(json!({}), &format!("{} billing.py {key}", NAMES.join(" "))),
    );
    let planner = "export const plan = ({ messages }) => ({ cut: messages.length - 2 });";
    home.write(".recap/plugins/hasty.js", planner);
    home.set("recap.maxSummaryChars", 500).run(&["report", "--html", "page.html"]).ok();
    let page = home.read("page.html");
    assert_has(
        &page,
        &["its summary has less at 1 compaction", "hasty behind the proxy would have cost", "What this cannot know"],
    );
    assert_lacks(&page, &[&key, "<script", "<img"]);
    assert_eq!(home.path("page.html").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    home.run(&["report", "--html", "page.html"]).ok();
    home.write("mine.html", "<!doctype html><title>Mine</title>");
    assert_has(&home.run(&["report", "--html", "mine.html"]).failed(), &["is no earlier page"]);
}
