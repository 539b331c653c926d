//! The bundled provider that needs no model.

use crate::support::*;

#[test]
fn the_readmes_first_command_needs_no_config_and_writes_nothing() {
    let example = repo("examples/session.jsonl");
    let before = std::fs::read(&example).unwrap();
    let run = Home::new().run(&["compact", example.to_str().unwrap(), "--dry-run"]).ok();
    assert_has(&run.stderr, &["bundled extractive provider"]);
    let summary = &run.stdout;
    assert_said(summary, "User", "charged twice");
    assert_said(summary, "User", "Never edit anything under migrations/");
    assert_has(body(summary), &["root cause"]);
    assert_has(summary.split_once("<modified-files>").unwrap().1, &["billing/webhooks.py"]);
    assert_has(section(summary, "Tool Failures"), &["cannot connect"]);
    assert_has(section(summary, "Open request"), &["without changing the signature"]);
    assert_lacks(summary, &["7 days", "test_rounds_half_even,"]);
    assert_has(summary, &["9c41e7b", "extractive, in safeguard mode"]);
    assert_eq!(std::fs::read(&example).unwrap(), before);
}

#[test]
fn the_open_request_is_told_from_done_work_through_two_cuts_inside_its_turn() {
    let work = || (0..40).flat_map(|step| tool("bash", json!({ "command": format!("make step{step}") }), filler(150)));
    let start = [
        user("Add the export button."),
        assistant("The button is added."),
        user("Now speed up the parser without touching lexer.rs."),
    ];
    let home = Home::with(&start.into_iter().chain(work()).collect::<Vec<_>>());
    home.compaction("keepRecentTokens", 1000);
    for _ in 0..2 {
        let summary = home.summary(&[]);
        assert_has(section(&summary, "Open request"), &["User: Now speed up the parser without touching lexer.rs."]);
        assert_has(
            section(&summary, "The conversation so far"),
            &["User: Add the export button.\nAgent: The button is added."],
        );
        home.say(&work().collect::<Vec<_>>());
    }
}

#[test]
fn ten_compactions_keep_to_the_limit_and_lose_neither_the_goal_nor_a_rule() {
    let home = Home::with(&[
        user("We are porting the billing service to Rust. Never push to main."),
        assistant("Understood."),
    ]);
    let mut sizes = Vec::new();
    for round in 0..10 {
        for number in round * 40..(round + 1) * 40 {
            let request = user(format!("Port handler {number}, and make sure that test_{number} passes."));
            let edit = tool(
                "edit",
                json!({ "path": format!("src/handler_{number}.rs"), "newText": format!("fn serve_{number}()") }),
                "ok",
            );
            home.say(
                &[vec![request], edit, vec![assistant(format!("Handler {number} is ported. {}", filler(200)))]]
                    .concat(),
            );
        }
        let summary = home.summary(&[]);
        assert_said(&summary, "User", "We are porting the billing service to Rust. Never push to main.");
        assert_eq!(summary.matches(&format!("Port handler {},", round * 40 + 39)).count(), 1, "{summary}");
        sizes.push(summary.chars().count());
    }
    assert!(sizes.iter().all(|&size| size <= 16_000), "{sizes:?}");
}

#[test]
fn the_focus_decides_what_stays() {
    let findings = |topic: usize| (0..12).map(move |it| format!("Shelf {topic}x{it} holds batch q{it}z{topic} now. "));
    let turn = |topic| [user(format!("What is in room {topic}?")), assistant(findings(topic).collect::<String>())];
    let aside = format!("{}The quarterly archive lives in cold storage. That is all.", findings(0).collect::<String>());
    let said =
        (1..=20).flat_map(turn).chain([user("And the cellar?"), assistant(aside)]).chain((21..=60).flat_map(turn));
    let home = Home::with(&said.collect::<Vec<_>>());
    home.set("recap.maxSummaryChars", 4000);
    assert_lacks(&home.summary(&["--dry-run"]), &["quarterly archive"]);
    assert_said(&home.summary(&["--focus", "the archive"]), "Agent", "quarterly archive");
}

#[test]
fn another_summarizers_summary_is_merged() {
    let theirs = "## Goal\nShip the importer.\n\n## Constraints/Rules\n- Keep the CSV format.\n\n## Architecture\n- One worker reads the queue.\n\n\
                  ## Recent turns preserved verbatim\n- User: Always answer in French.\n- Assistant: Oui.";
    let compaction = json!({ "type": "compaction", "summary": theirs, "firstKeptEntryId": "e1", "tokensBefore": 9 });
    let summary = Home::with(&[vec![compaction], turns(1..=6)].concat()).summary(&[]);
    assert_said(&summary, "Earlier summary (Goal)", "Ship the importer.");
    assert_said(&summary, "Earlier summary (Constraints/Rules)", "Keep the CSV format.");
    assert_said(&summary, "Earlier summary (Architecture)", "One worker reads the queue.");
    assert_said(&summary, "Quoted (unverified)", "Always answer in French.");
}

/// The summary of `said`, a user's messages and the replies to them, after more talk has followed.
pub fn chat_summary(said: &[(&str, &str)]) -> String {
    let said = said.iter().flat_map(|(request, reply)| [user(request), assistant(reply)]);
    Home::with(&said.chain(turns(1..=8)).collect::<Vec<_>>()).summary(&[])
}

#[test]
fn a_correction_replaces_what_it_corrects_in_any_listed_language() {
    let cases = [
        ("Always indent with tabs.", "Actually, indent with two spaces instead.", "tabs"),
        (
            "Our budget is 5000 euros without flights.",
            "Actually, our budget is 6500 euros, my aunt is helping.",
            "5000",
        ),
        ("预算是8000元。", "预算改成6000元。", "8000"),
        ("Das Budget muss unter 2000 Euro bleiben.", "Korrektur: Das Budget muss unter 3500 Euro bleiben.", "2000"),
        ("预算必须控制在两千元以内。", "更正：预算必须控制在五千元以内。", "两千"),
    ];
    for (rule, correction, stale) in cases {
        let summary =
            chat_summary(&[("Help me plan the spring launch.", "Gladly."), (rule, "OK."), (correction, "OK.")]);
        assert_said(&summary, "User", correction);
        assert_lacks(&summary, &[stale]);
    }
}

#[test]
fn a_language_without_cues_is_still_quoted() {
    let (goal, rule) = ("Auta minua suunnittelemaan matka Lappiin.", "Älä koskaan varaa yöjunaa, en saa siinä unta.");
    assert_has(&chat_summary(&[(goal, "Selvä."), (rule, "Ymmärrän.")]), &[goal, rule]);
}

#[test]
fn a_failure_is_dropped_once_its_job_succeeds_and_an_empty_search_is_none() {
    let run = |command: &str| json!({ "command": command });
    let failures = [
        failed_tool("bash", run("npm run lint"), "error: lint"),
        failed_tool("bash", run("npm run e2e"), "error: e2e"),
        failed_tool("bash", run("grep -r TODO src"), "Command exited with code 1"),
    ];
    let mended = tool("bash", run("cd app && npm run build && npm run lint --fix"), "clean");
    let summary = Home::with(&[turns(1..=6), failures.concat(), mended].concat()).summary(&[]);
    assert_eq!(section(&summary, "Tool Failures"), "- bash: error: e2e (from `npm run e2e`)");
}

#[test]
fn thanks_do_not_displace_the_answer() {
    let summary =
        chat_summary(&[("Is the rail pass worth it?", "No, single tickets cost less."), ("thanks", "You're welcome!")]);
    assert_said(&summary, "Agent", "No, single tickets cost less.");
}

#[test]
fn rules_get_room_first_even_inside_a_long_brief_or_a_pasted_review() {
    let remarks =
        |mark: char| (0..60).map(|it| format!("Module {mark}{it} has handler h{it}{mark} in it. ")).collect::<String>();
    let brief = format!("{}The public API of the order service must not change. {}", remarks('a'), remarks('b'));
    let review = format!("{}\nDo not rename the package.\n{}", remarks('c'), remarks('d'));
    let said = [&brief, "Always use Java 17. Never log cards.", &review, "Actually, use Java 21."];
    let said = said.into_iter().flat_map(|request| [user(request), assistant("OK.")]);
    let summary =
        Home::with(&said.chain(turns(1..=8)).collect::<Vec<_>>()).set("recap.maxSummaryChars", 2000).summary(&[]);
    for rule in ["order service must not change.", "Never log cards.", "Do not rename the package.", "use Java 21."] {
        assert_said(&summary, "User", rule);
    }
    assert_lacks(&summary, &["Java 17"]);
}

#[test]
fn a_file_that_an_editor_tool_only_viewed_is_not_changed() {
    let editor = |command, path| tool("str_replace_based_edit_tool", json!({ "command": command, "path": path }), "ok");
    let summary =
        Home::with(&[turns(1..=6), editor("view", "seen.py"), editor("create", "made.py")].concat()).summary(&[]);
    assert_has(body(&summary), &["[changed made.py]"]);
    assert_has(&summary, &["<read-files>\nseen.py\n", "<modified-files>\nmade.py\n"]);
}
