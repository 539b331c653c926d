//! The quality guard, which judges the built-in summarizer's text in safeguard mode.

use crate::speakers::from;
use crate::support::*;

/// Passes the audit for a conversation of `turns`.
pub const GOOD: &str = "## Decisions\nNone.\n## Open TODOs\nNone.\n## Constraints/Rules\nNone.\n\
                        ## Pending user asks\nTell me more about foxes.\n## Exact identifiers\nNone.";

#[test]
fn what_the_host_adds_itself_never_fails_a_summary() {
    let ending = [
        tool("bash", json!({ "command": "git log" }), "7f3a9c21d4e5 /srv/app/fox.toml https://ci.test/run/81723"),
        vec![user(from("Ada", "ok, go on")), assistant("See /srv/app/den.toml.")],
        vec![user("[OpenClaw heartbeat poll] 20260907"), assistant("HEARTBEAT_OK")],
    ];
    let restyled = GOOD.replace("## Decisions", "**Decisions:**").replace("## Open TODOs", "### Open todos");
    for summary in [GOOD.into(), restyled, GOOD.replace("\n## Exact identifiers\nNone.", "")] {
        let mock = MockModel::start(move |_| Answer::Text(summary.clone()));
        let stored = Home::with(&[turns(1..=3), ending.concat()].concat()).model(&mock, 100_000).summary(&[]);
        assert_eq!(mock.requests().len(), 1);
        assert_has(&stored, &["/srv/app/den.toml", "ok, go on"]);
    }
}

#[test]
fn a_skeleton_another_topic_and_a_loop_are_rejected() {
    let cases = [
        (GOOD.replace("Tell me more about foxes.", "None."), "says nothing of"),
        (GOOD.replace("Tell me more about foxes.", "Bake a lemon cake."), "says nothing of"),
        (format!("{GOOD}{}", "\n- The user likes foxes.".repeat(30)), "repeats the same lines"),
        ("I cannot tell you more about foxes.".into(), "lacks the headings"),
    ];
    for (summary, cause) in cases {
        let mock = MockModel::start(move |_| Answer::Text(summary.clone()));
        assert_has(&Home::with(&turns(1..=3)).model(&mock, 100_000).refusal(&[]), &[cause]);
    }
}

#[test]
fn the_guard_asks_again_with_its_reasons_and_repeats_no_stage() {
    let mock = MockModel::start(|request| match request.prompt().contains("<problems>") {
        true => Answer::Text(GOOD.into()),
        false => Answer::Text("Something vague.".into()),
    });
    let home = Home::with(&turns(1..=30));
    assert!(body(&home.model(&mock, 8192).summary(&[])).starts_with(GOOD));
    let retry = mock.requests().pop().unwrap().prompt();
    assert_has(&retry, &["lacks the headings ## Decisions", "latest request"]);
    assert_eq!(mock.prompts().matches("@u1 ").count(), 1);
}

#[test]
fn a_summary_that_fails_every_audit_is_not_stored() {
    let (home, mock) = (Home::with(&turns(1..=3)), MockModel::saying("Something vague."));
    home.model(&mock, 100_000).compaction("qualityGuard.maxRetries", 99);
    assert_has(&home.refusal(&[]), &["quality guard in 4 attempts", "qualityGuard.enabled"]);
}

#[test]
fn default_mode_has_no_audit_and_adds_only_the_files() {
    let home = Home::with(&[turns(1..=3), tool("edit", json!({ "path": "a.rs" }), "ok")].concat());
    let mock = MockModel::saying("Plain.");
    let report = home.model(&mock, 100_000).compaction("mode", "default").compact(&[]);
    let lines = Vec::from_iter(text(&report["summary"]).lines());
    assert_eq!((text(&report["mode"]), lines[0]), ("default", "⟦summary by builtin⟧"));
    assert_eq!(lines[2..lines.len() - 1], ["Plain.", "", "⟦files⟧", "<modified-files>", "a.rs", "</modified-files>"]);
}
