use super::names::{NameKind, Text, scan};
use super::*;
use crate::compaction::frame::Section;
use crate::conversation::Message;
use crate::fixtures::*;

fn names(text: &str, form: Text) -> Vec<(&str, NameKind)> {
    let mut found = Vec::new();
    scan(text, form, &mut |name, kind| found.push((name, kind)));
    found
}

fn listed(messages: &[Vec<Message>], present: &str) -> String {
    Identifiers::new(&span(messages), &Previous::default())
        .section(&[present], 2000)
        .replace("## Further identifiers\n", "")
}

#[test]
fn each_kind_of_name_is_found_whole() {
    let cases: [(NameKind, &[&str]); 6] = [
        (NameKind::Path, &["src/billing/ledger.rs", "config.go", "/etc/nginx/sites", r"C:\Users\a.txt", "docs/été.md"]),
        (NameKind::Symbol, &["postEntry", "LedgerRow", "post_entry", "MAX_ROWS"]),
        (NameKind::Url, &["https://pay.test/v2/hooks?live=1"]),
        (NameKind::Address, &["db.internal:5432", "10.0.0.7", "ada@example.com", "localhost:3000", "port 8443"]),
        (NameKind::Hash, &["9c41e7b", "550e8400-e29b-41d4-a716-446655440000"]),
        (NameKind::Reference, &["PAY-1187", "#412", "CVE-2026-1234", "4815162"]),
    ];
    for (kind, examples) in cases {
        for name in examples {
            assert_eq!(names(&format!("See ({name}), or {name}."), Text::Plain), [(*name, kind); 2]);
        }
    }
    let words = "Plain words and/or config.get, 8443 1000000 #ff00aa /dev/null Node.js defaced e.g. aB3dE5gH7jK9mN1pQ";
    assert_eq!(names(words, Text::Plain), []);
    assert_eq!(names(r#"{"newText":"a\npostEntry"}"#, Text::Json), [("postEntry", NameKind::Symbol)]);
}

#[test]
fn names_are_grouped_and_carried_unless_the_summary_has_them() {
    let edit = tool("edit", json!({ "path": "src/ledger.rs", "newText": "postEntry(a.toString())" }), "made 9c41e7b");
    let messages = [vec![user("Fix PAY-1187.")], edit];
    let list = listed(&messages, "");
    assert_eq!(list, "- src/ledger.rs: postEntry\n- Hashes and ids: 9c41e7b\n- Tickets and numbers: PAY-1187");
    let carried = Identifiers::new(&Span::default(), &carrying(Section::Identifiers, &list));
    assert_eq!(carried.section(&[], 2000), format!("{IDENTIFIERS_HEADING}\n{list}"));
    assert_eq!(carried.section(&[], 20), "");
    assert_eq!(listed(&messages, "Fixed PAY-1187 in postEntry of src/ledger.rs."), "- Hashes and ids: 9c41e7b");
}

#[test]
fn only_names_that_the_agent_may_need_are_listed() {
    let paths = "See /srv/app/api/mod.rs, that is api/mod.rs, and also /srv/app/web/mod.rs.";
    let cases = [
        (vec![assistant(paths)], "- /srv/app/api/mod.rs\n- /srv/app/web/mod.rs"),
        (vec![user("Use port 8080."), user("No, port 9090.")], "- Addresses: port 9090"),
        (tool("bash", json!({ "command": "nm app" }), &"listed_name a/b.rs\n".repeat(50)), ""),
        (tool("read", json!({ "path": "a/b.rs" }), &"listed_name\n".repeat(50)), "- a/b.rs: listed_name"),
        (vec![user("[OpenClaw heartbeat poll] See notes/today.md")], ""),
    ];
    for (messages, expected) in cases {
        assert_eq!(listed(&[messages], ""), expected);
    }
}
