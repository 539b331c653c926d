//! The `context` import, and what a plugin gains without it.

use crate::speakers::from;
use crate::support::*;

#[test]
fn a_provider_learns_ids_times_tools_the_tail_and_the_system_prompt() {
    let mut request = user("Mend src/known.rs and src/unknown.rs.");
    request["timestamp"] = 1_798_218_300_000_i64.into();
    let patch = "*** Begin Patch\n*** Add File: a.rs\n*** Update File: b.rs\n";
    let work = calls(&[
        ("1", "Read", json!({ "file_path": "a.rs" })),
        ("2", "apply_patch", json!({ "input": patch })),
        ("3", "shell", json!({ "command": ["bash", "-lc", "make all"] })),
        ("4", "mcp__files__write_file", json!({ "path": "c.rs" })),
        ("5", "TodoWrite", json!({})),
        ("6", "grep", json!({ "path": "src" })),
    ]);
    let secret = format!("sk-{}", "4f9a".repeat(6));
    let system = json!({ "role": "system", "content": format!("Be good. {secret}") });
    let home = Home::with(&[system, request, work, assistant(filler(2000)), user(format!("Use {secret}"))]);
    let seen = home.compaction("keepRecentTokens", 5).witness(SESSION);
    assert_eq!(seen.all("message")[0], "e2|2026-12-25T17:05:00Z|user|person||Mend src/known.rs and src/unknown.rs.");
    assert_eq!(
        seen.messages(Some("e3")),
        ["assistant|agent||<read a.rs><write a.rs,b.rs><shell make all><write c.rs><plan ><other src>"]
    );
    assert!(matches!(seen.all("tail")[..], [kept] if kept.ends_with("|user|person||Use [redacted]")));
    assert_eq!((seen.all("system"), seen.all("previous")), (vec!["Be good. [redacted]"], vec![]));
    assert_has(seen.all("names")[0], &["src/unknown.rs"]);
    assert_lacks(seen.all("names")[0], &["src/known.rs"]);
}

#[test]
fn a_provider_gets_its_own_previous_text_alone() {
    let home = Home::with(&turns(1..=6));
    home.actor("say Theirs.").summary(&[]);
    home.say(&turns(7..=12));
    assert!(home.witness(SESSION).all("previous")[0].starts_with("false|Theirs.|## Recent turns"));
    home.summary(&["--provider", "witness"]);
    home.say(&turns(13..=18));
    assert!(home.witness(SESSION).all("previous")[0].starts_with("true|Witnessed.|## Recent turns"));
}

#[test]
fn without_the_import_user_means_a_person_who_is_named_among_several() {
    let shown = |messages: &[Value]| {
        Home::with(messages).actor("show").run(&["compact", SESSION, "--dry-run", "-v"]).ok().stderr
    };
    let (ada, heartbeat) = (user(from("Ada", "Tea.")), user("[OpenClaw heartbeat poll]"));
    assert_has(
        &shown(&[ada.clone(), heartbeat]),
        &[r#"Role::User, text: "Tea.""#, r#"Role::Custom, text: "[OpenClaw"#],
    );
    assert_has(&shown(&[ada, user(from("Ben", "Coffee."))]), &[r#"text: "Ada: Tea.""#, r#"text: "Ben: Coffee.""#]);
}
