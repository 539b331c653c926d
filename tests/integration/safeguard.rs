//! What a provider is given, and what the host adds to its text.

use crate::support::*;

/// The request as the provider saw it.
fn request(home: &Home, args: &[&str]) -> String {
    home.actor("show").run(&[&["compact", SESSION, "--dry-run", "--verbose"], args].concat()).ok().stderr
}

#[test]
fn a_provider_forces_safeguard_mode() {
    let home = Home::with(&turns(1..=8));
    let report = home.actor("say Mine.").compaction("mode", "default").compact(&[]);
    assert_eq!(
        (text(&report["mode"]), text(&report["summarizer"]), &report["fallback"]),
        ("safeguard", "actor", &Value::Null)
    );
    assert_has(
        text(&report["summary"]),
        &["Mine.\n\n⟦turns⟧\n## Recent turns preserved verbatim\n- User: @u6", "- Assistant: @a8"],
    );
    assert_lacks(text(&report["summary"]), &["@u5"]);
    assert_eq!(home.last_entry()["details"]["recap"]["summarizer"], "actor");
    assert_eq!(home.last_entry()["fromHook"], true);
}

#[test]
fn the_provider_and_the_built_in_summarizer_get_the_same_instructions() {
    let cases = [
        ("strict", "IdentifierPolicy::Strict", Some("character for character")),
        ("off", "IdentifierPolicy::Off", None),
        ("custom", "IdentifierPolicy::Custom(\"Keep ticket ids only.\")", Some("Keep ticket ids only.")),
    ];
    for (policy, typed, prose) in cases {
        let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying("Fine."));
        home.model(&mock, 100_000).unguarded().compaction("customInstructions", "Mention the weather.");
        home.compaction("identifierPolicy", policy).compaction("identifierInstructions", "Keep ticket ids only.");
        let shown = request(&home, &["--focus", "the badgers"]);
        assert_has(&shown, &[typed, "focus: Some(\"the badgers\")", "Trigger::Manual"]);
        home.compact(&["--provider", "builtin", "--focus", "the badgers"]);
        for given in [shown, mock.prompts()] {
            assert_has(
                &given,
                &["## Pending user asks", "Mention the weather.", "the badgers", prose.unwrap_or_default()],
            );
            assert_eq!(given.contains("character for character"), policy == "strict");
        }
    }
}

#[test]
fn each_kind_of_message_reaches_the_provider_as_the_contract_says() {
    let others = vec![
        json!({ "role": "user", "content": [{ "type": "image", "data": "QUJD", "mimeType": "image/png" }] }),
        json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "pondering" }] }),
        json!({ "role": "bashExecution", "command": "make", "output": "no rule", "exitCode": 2 }),
        json!({ "role": "bashExecution", "command": "cat private", "output": "", "excludeFromContext": true }),
        json!({ "type": "branch_summary", "fromId": "e1", "summary": "tried it" }),
        json!({ "role": "narrator", "content": "meanwhile" }),
    ];
    let shown = request(&Home::with(&[others, failed_tool("read", json!({ "path": "a.txt" }), "gone")].concat()), &[]);
    assert_has(
        &shown,
        &[
            r#"images: ["image/png"]"#,
            r#"thinking: "pondering""#,
            r#"Role::Shell, text: "$ make\nno rule\n[exit code 2]""#,
            r#"Role::BranchSummary, text: "tried it""#,
            r#"Role::Other, text: "meanwhile""#,
            r#"arguments: "{\"path\":\"a.txt\"}""#,
            r#"tool-name: "read", is-error: true"#,
        ],
    );
    assert_lacks(&shown, &["QUJD", "cat private"]);
}

#[test]
fn a_cut_inside_a_turn_keeps_the_request_and_its_condition() {
    let request = user(format!("Now do Y. {} Do it without touching B.", filler(600)));
    let work = (0..40).flat_map(|step| tool("bash", json!({ "command": format!("step {step}") }), filler(150)));
    let home =
        Home::with(&[user("Do X."), assistant("X is done."), request].into_iter().chain(work).collect::<Vec<_>>());
    let summary = home.actor("say Mine.").compaction("keepRecentTokens", 1000).summary(&[]);
    assert_has(&summary, &["**Turn Context (split turn):**\n\n- User: Now do Y.", "without touching B."]);
}

#[test]
fn neither_the_summary_nor_the_suffix_can_push_the_other_out() {
    let work = (0..150).flat_map(|step| {
        let edit = tool("edit", json!({ "path": format!("src/some/long/folder/module_{step}.rs") }), filler(100));
        [edit, failed_tool("bash", json!({}), &format!("failure {step} {}", filler(100)))].concat()
    });
    let home = Home::with(&turns(1..=3).into_iter().chain(work).collect::<Vec<_>>());
    home.actor("lines 3000");
    for cap in [16_000, 6000] {
        let report = home.set("recap.maxSummaryChars", cap).compact(&["--dry-run"]);
        let summary = text(&report["summary"]);
        let (body, suffix) = summary.split_once("of the provider\n[The rest did not fit").unwrap();
        assert!(
            summary.encode_utf16().count() <= cap && body.len() > cap * 48 / 100,
            "{} of {}",
            body.len(),
            summary.len()
        );
        assert_has(suffix, &["- User: @u3", "## Tool Failures", "failure 149", "module_149.rs", "</modified-files>"]);
        assert!(number(&report["trimmedChars"]) > 0);
    }
}

#[test]
fn a_provider_that_keeps_to_its_budget_is_not_trimmed() {
    let home = Home::with(&turns(1..=30));
    let shown = request(&home, &[]);
    let budget: usize = shown.split_once("max-chars: ").unwrap().1.split(',').next().unwrap().parse().unwrap();
    assert!((8000..16_000).contains(&budget));
    let report = home.actor(&format!("bytes {budget}")).compact(&[]);
    assert_eq!(report["trimmedChars"], 0);
    assert!(text(&report["summary"]).len() <= 16_000);
}

#[test]
fn file_lists_and_failures_accumulate_across_compactions() {
    let work = [
        tool("edit", json!({ "path": "first.rs" }), "ok"),
        tool("read", json!({ "path": "later.rs" }), "ok"),
        failed_tool("edit", json!({ "path": "untouched.rs" }), "no such text"),
    ];
    let home = Home::with(&[turns(1..=3), work.concat()].concat());
    home.actor("say Mine.").summary(&[]);
    home.say(&[turns(4..=6), tool("write", json!({ "path": "later.rs" }), "ok")].concat());
    home.summary(&[]);
    home.say(&turns(7..=9));
    assert_has(
        &home.summary(&[]),
        &[
            "<modified-files>\nfirst.rs\nlater.rs\n</modified-files>",
            "- edit: no such text (on untouched.rs) (earlier)\n",
        ],
    );
    assert_eq!(home.last_entry()["details"]["readFiles"], json!([]));
}

#[test]
fn a_span_too_large_for_one_call_is_folded_through_several() {
    let home = Home::with(&turns(1..=200));
    home.actor("parts").set("recap.limits.memory", "8mb");
    assert_eq!(body(&home.summary(&["--dry-run"])), "1/4 2/4 3/4 4/4");
    home.say(&[user(format!("@start {} @end", filler(3_000_000)))]);
    let summary = home.actor("markers").summary(&[]);
    assert_eq!(body(&summary).matches('@').count(), 402);
}
