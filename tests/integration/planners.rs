//! Planners in live conversations and at the server, and the tools for their authors and operators.

use crate::chat::chat;
use crate::session::{served, triggers, turn_requests};
use crate::support::*;

const AFTER_PAUSE: &str =
    "export const plan = ({ messages, isCacheWarm }) => !isCacheWarm && { cut: messages.length - 5 };";

/// Ten turns, whose last reply came so many `minutes` ago.
fn paused(minutes: i64) -> Vec<Value> {
    let mut messages = turns(1..=10);
    messages[19]["timestamp"] = (jiff::Timestamp::now().as_millisecond() - minutes * 60_000).into();
    messages
}

fn reads(count: usize) -> Vec<Value> {
    let read = |number| tool("read", json!({ "path": format!("{number}.rs") }), format!("@r{number} {}", filler(600)));
    [user("Read them.")].into_iter().chain((0..count).flat_map(read)).chain([assistant("Done.")]).collect()
}

/// A run of 60 steps with 1,000 tokens each, a pause before step 40, and then an edit of the first file.
fn recorded_run() -> String {
    let mut messages = vec![user("Go.")];
    for step in 0..60 {
        let name = if step == 50 { "edit" } else { "read" };
        let mut pair = tool(name, json!({ "path": format!("{}.rs", step % 50) }), filler(1000));
        pair[0]["timestamp"] = (1_788_000_000_000_i64 + 1000 * step + if step >= 40 { 400_000 } else { 0 }).into();
        messages.extend(pair);
    }
    transcript(&messages)
}

#[test]
fn a_live_conversation_is_cut_where_the_planner_says_after_a_pause_and_not_without() {
    for (minutes, is_enabled, kept) in [(1, true, 21), (61, true, 6), (61, false, 21)] {
        let (home, mock) = served(100_000, 100_000);
        home.planner("mine.js", AFTER_PAUSE).compaction("provider", "extractive").compaction("enabled", is_enabled);
        home.compaction("memoryFlush.enabled", false).write(SESSION, transcript(&paused(minutes)));
        chat(&home, &[], &["@1 Go on.", "@2 And on."]).ok();
        let [first, second] = &turn_requests(&mock)[..] else { panic!() };
        assert!(second.messages().starts_with(first.messages()));
        let is_turn = |message: &&Value| message["role"] != "system";
        assert!((kept - 1..=kept).contains(&first.messages().iter().filter(is_turn).count()), "{:?}", first.messages());
        assert_eq!(triggers(&home), if kept == 6 { &["planner"][..] } else { &[] });
    }
}

#[test]
fn a_live_conversations_stubs_stay_when_it_is_resumed_and_a_summary_has_the_originals() {
    let (home, mock) = served(100_000, 100_000);
    home.planner("mine.js", "export const plan = () => ({ stubs: [0, 2, 4] });").write(SESSION, transcript(&reads(3)));
    chat(&home, &[], &["@1 Go on."]).ok();
    home.planner("mine.js", "export function plan() {}").compaction("memoryFlush.enabled", false);
    chat(&home, &[], &["@2 And on."]).ok();
    let [first, second] = &turn_requests(&mock)[..] else { panic!() };
    assert!(second.messages().starts_with(first.messages()));
    assert_has(&first.prompt(), &["Read them.", "It was the output of read for 1.rs", "`recap recall /", "@r2"]);
    assert_lacks(&first.prompt(), &["@r0", "@r1"]);
    assert!(home.read(SESSION).starts_with(&transcript(&reads(3))));
    assert_has(&home.run(&["recall", SESSION, "@r1"]).ok().stdout, &["@r1"]);
    chat(&home, &[], &["/compact"]).ok();
    assert_has(&mock.requests().last().unwrap().prompt(), &["@r0", "@r1"]);
}

#[test]
fn a_planned_compaction_that_fails_costs_no_turn_and_no_model_call() {
    let (home, mock) = served(100_000, 100_000);
    home.planner("mine.js", AFTER_PAUSE)
        .script("broken.js", "export function summarize() { throw new Error('Broken.'); }");
    home.compaction("memoryFlush.enabled", false).write(SESSION, transcript(&paused(61)));
    assert_has(&chat(&home, &[], &["@1 Go on."]).ok().stdout, &["re:@1"]);
    assert_eq!((mock.requests().len(), triggers(&home).len()), (1, 0));
}

#[test]
fn the_server_plans_for_a_caller_and_summarizes_to_that_cut() {
    let home = Home::new();
    home.planner("mine.js", AFTER_PAUSE).set("recap.agents.api.cacheSeconds", 600);
    let server = Server::start(&home, &[]);
    server.get("/v1/providers");
    let plan = |mut request: Value| {
        request["messages"] = paused(11).into();
        server.post("/v1/plan", &request)
    };
    let probe = server.post("/v1/plan", &json!({ "messages": [] })).1;
    assert_eq!(json!([probe["isPlanning"], probe["cacheSeconds"], probe["cut"]]), json!([true, 600.0, null]));
    assert_eq!(
        [json!({ "idleSeconds": 599 }), json!({ "canCut": false })].map(|it| plan(it).1["cut"].take()),
        [Value::Null, Value::Null]
    );
    let (status, refusal) = plan(json!({ "idleSeconds": -1 }));
    assert_eq!(
        (status, text(&refusal["error"]["message"])),
        (400, "idleSeconds must be a number of seconds, from 0 up")
    );

    // At its threshold, an agent takes the slow summary that was prepared for it.
    let is_cut = |provider: &str| plan(json!({ "threshold": 100, "provider": provider })).1["cut"].is_object();
    assert_eq!([is_cut("extractive"), is_cut("hybrid")], [true, false]);

    let planned = plan(json!({ "tokens": 9000 })).1;
    let request = json!({ "messages": paused(11), "suffix": {}, "planned": planned["cut"] });
    assert_eq!(server.post("/v1/summarize", &request).1["messagesKept"], 5);
    let record = || home.run(&["history", "--json"]).json()["compactions"][0].take();
    assert_eq!(json!([record()["trigger"], record()["planned"]["isMeasured"]]), json!(["planner", false]));
    let after = json!({ "occasion": planned["occasion"], "usage": { "inputTokens": 5000, "cachedTokens": 1000 } });
    server.post("/v1/plan", &json!({ "messages": [], "after": after }));
    assert_has(&home.run(&["history"]).ok().stdout, &["mine, cold cache", "net saving 5,000"]);
}

#[test]
fn eval_prices_a_run_with_its_pauses_beside_what_happened() {
    let home = Home::new();
    home.write("run.jsonl", recorded_run());
    home.planner("idle.js", "export function plan() {}").planner("mine.js", AFTER_PAUSE);
    // A stub before every request loses the cache each time.
    home.planner("eager.js", "export const plan = ({ messages }) => ({ stubs: [messages.length - 31] });");
    let planners = ["idle", "mine", "eager", "cache-aware"].map(|id| ["--planner", id]);
    let report = home.run(&[&["eval", "--json", "run.jsonl"], planners.as_flattened()].concat()).json();
    let recorded = &report["total"]["recorded"];
    assert_eq!(json!([recorded["requests"], recorded["pauses"], recorded["edits"]]), json!([60, 1, 1]));
    let figures = |planner: &Value| {
        (planner["costRatio"].as_f64().unwrap(), number(&planner["compactions"]), number(&planner["blindEdits"]))
    };
    let [idle, mine, eager, cache_aware] = [0, 1, 2, 3].map(|place| figures(&report["total"]["planners"][place]));
    assert_eq!((idle, mine.1, mine.2), ((1.0, 0, 0), 1, 1));
    assert!(mine.0 < 0.85 && cache_aware.0 < 0.85 && eager.0 > 1.5, "{report}");
}

#[test]
fn eval_refuses_what_is_no_planner_and_fails_with_one_that_does() {
    let home = Home::new();
    home.planner("mine.js", "export function plan() { throw new Error('Broken.'); }")
        .write("run.jsonl", recorded_run());
    home.write("empty.jsonl", transcript(&[user("Hello?")]));
    let cases: [(&[&str], &str); 7] = [
        (&["run.jsonl", "--planner", "mine"], "mine failed in 60 calls: mine.js:1: Error: Broken."),
        (&["run.jsonl", "--planner", ".recap/plugins/mine.js"], "mine failed in 60 calls"),
        (&["run.jsonl", "--provider", "mine"], "mine exports no `summarize`"),
        (&["run.jsonl", "--planner", "extractive"], "extractive exports no `plan`"),
        (&["run.jsonl", "--planner", "cache-awar"], "did you mean cache-aware?"),
        (&["empty.jsonl", "--planner", "cache-aware"], "there is nothing to replay"),
        (&["run.jsonl", "--planner", "mine", "--provider", "a", "--provider", "b"], "Pass --provider once"),
    ];
    for (args, error) in cases {
        assert_has(&home.run(&[&["eval"], args].concat()).stderr, &[error]);
    }
}

fn assert_authors_loop(language: &str) {
    let (home, file) = (Home::new(), &format!("pauses.{language}"));
    assert_has(
        &home.interpreting(language).run(&["plugin", "new", "--planner", file]).ok().stdout,
        &["Created the planner pauses"],
    );
    let mut dev = Running::start(&mut home.command(&["plugin", "dev", file])).building();
    assert_has(&dev.wait_for(&["Watching", "(as recorded)"]), &["Blind edits", "pauses "]);
    home.write(file, home.read(file).replace("60_000", "600_000"));
    assert_has(&dev.wait_for(&["Watching", "(as recorded)"]), &["→ 1.00", "→ 0"]);
    home.write(file, home.read(file).replace("600_000", "60_000"));
    let checked = home.run(&["plugin", "check", file]).ok().stdout;
    assert_has(&checked, &["ok: planning after a pause", "summarizes 171 of 191 messages", "changes nothing"]);
    assert_has(&home.run(&["plugin", "install", file]).ok().stdout, &[r#"recap: { planner: "pauses" }"#]);
    assert_has(line_with(&home.run(&["plugin", "list"]).ok().stdout, "pauses"), &["planner"]);
    home.write(SESSION, transcript(&turns(1..=6)));
    assert_has(&home.refusal(&["--provider", "pauses"]), &["it is a planner, so it belongs in recap.planner"]);
}

#[test]
fn a_javascript_planner_goes_from_new_to_installed() {
    assert_authors_loop("js");
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn a_python_planner_goes_from_new_to_installed() {
    assert_authors_loop("py");
}

#[test]
fn check_says_what_recap_would_refuse_and_one_plugin_may_do_both_jobs() {
    let home = Home::new();
    let both = "export const summarize = () => 'Never edit migrations/.';
        export const plan = ({ messages }) => ({ cut: messages.findLastIndex((it) => it.role === 'tool'), stubs: [0] });";
    home.write("both.js", both);
    home.write("run.jsonl", recorded_run());
    let checked = home.run(&["plugin", "check", "both.js", "--transcript", "run.jsonl"]).ok().stdout;
    assert_has(
        &checked,
        &["ok: an ordinary chat", "is moved back; recap refuses 1 stub that", "ok: planning run.jsonl"],
    );
    assert_has(
        &home.run(&["plugin", "install", "both.js"]).ok().stdout,
        &[r#"provider: "both""#, r#"planner: "both""#],
    );
    home.write("brittle.js", "export const plan = ({ messages }) => ({ cut: messages[5].tokens });");
    assert_has(
        &home.run(&["plugin", "check", "brittle.js"]).stdout,
        &["FAILED: planning a first request", "brittle.js:1"],
    );
    assert_has(&home.run(&["plugin", "new", "--planner", "--lang", "js", "mine"]).failed(), &["Name it mine.js"]);
}

#[test]
fn the_doctor_says_where_a_planner_cannot_act() {
    let home = Home::new();
    home.set("recap.planner", "cache-aware").set("recap.proxies.up.url", "http://127.0.0.1:9");
    let server = Server::start(&home, &[]);
    let findings = |agent: &str| home.run(&["doctor", agent, "--url", &server.url()]).stdout;
    let cases = [
        ("pi", "cache-aware acts in pi, before every request"),
        ("claude-code", "It cannot act within a turn, in a sub-agent or under -p"),
        ("opencode", "can make only stubs in opencode"),
        ("openclaw", "cannot act through OpenClaw's bridge"),
    ];
    for (agent, said) in cases {
        assert_has(&findings(agent), &[said, "acts behind the proxy up", "does not act in `recap compact`"]);
    }
    home.compaction("provider", "hybrid");
    assert_has(&findings("pi"), &["hybrid takes time and tokens, so cache-aware"]);
    home.set("recap.agents.pi.planner", "extractive");
    assert_has(&findings("pi"), &["extractive cannot be the planner: it exports no `plan`"]);
    home.planner("brittle.js", "export const plan = ({ messages }) => ({ cut: messages[5].tokens });");
    let said = findings("pi");
    assert_has(&said, &["brittle fails in planning a first request", "brittle.js:1"]);
    assert!(!said.contains("brittle acts"), "{said}");
}
