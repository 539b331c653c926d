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
}

#[test]
fn a_text_that_quotes_the_recent_turns_gets_their_room() {
    let seen = Home::with(&turns(1..=30)).witness(SESSION);
    let room: Vec<usize> = seen.all("room")[0].split(' ').map(|it| it.parse().unwrap()).collect();
    assert!(room[0] == room[1] && room[1] + 1500 < room[2] && room[2] <= 16_000, "{room:?}");
}

#[test]
fn a_provider_learns_what_people_take_back() {
    let cases = [
        ("The port is 8081.", "no, 9090", "<retracts 8081>"),
        ("Deploy to eu-west-1 on port 8081.", "Sorry, make that port 9090.", "<retracts 8081>"),
        ("Write it to out/report.csv.", "Use out/final.csv instead of out/report.csv.", "<retracts out/report.csv>"),
        ("Wir treffen uns um 14:30.", "Nein, 15:30.", "<retracts 14:30>"),
        ("端口是8081。", "不对，9090。", "<retracts 8081>"),
        ("Book a table.", "Never mind.", "<cancels>"),
        ("Book a table.", "oh, forget about the table", "<cancels>"),
        ("The port is 8081.", "Wait, open 9090 too.", ""),
        ("The port is 8081.", "No, is it 9090?", ""),
        ("The ports are 8081 and 8082.", "no, 9090", ""),
        ("The port is 8081.", "Actually, the ticket is 4711.", ""),
        ("Book a table.", "Never mind my typos.", ""),
    ];
    let answers =
        [("Done. Shall I put the metrics on 9100?", "<retracts 9100>"), ("Done. The usual port for metrics?", "")];
    for (question, marks) in answers {
        let seen = Home::with(&[user("Set the port to 8081."), assistant(question), user("No, 9200")]).witness(SESSION);
        assert_eq!(seen.messages(Some("e3")), [format!("user|person||No, 9200{marks}")]);
    }
    for (first, second, marks) in cases {
        let seen = Home::with(&[user(first), assistant("OK."), user(second)]).witness(SESSION);
        assert_eq!(seen.messages(Some("e3")), [format!("user|person||{second}{marks}")]);
    }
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
