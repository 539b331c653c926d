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
    let fragments = "go test ./src/pump_tes…\nls logs/run*.json\n@@ -1 +1 @@ func f(bedI\nChunk ID: 515268\n";
    assert_eq!(names(fragments, Text::Plain), []);
    assert_eq!(names(r#"{"newText":"a\npostEntry"}"#, Text::Json), [("postEntry", NameKind::Symbol)]);
}

#[test]
fn a_backslash_never_costs_a_name_its_first_letter() {
    let cases: [(&str, &[&str]); 13] = [
        (r"type D:\garden\rain_log.csv; type d:\new_beds.md", &[r"D:\garden\rain_log.csv", r"d:\new_beds.md"]),
        (r"notes\thaw_dates.py:12: error", &[r"notes\thaw_dates.py"]),
        (r"run .\tools\rake and \\shed\tools\rake.md", &[r".\tools\rake", r"\\shed\tools\rake.md"]),
        (r"C:\Users\José\notes.txt", &[r"C:\Users\José\notes.txt"]),
        ("d:/garden/notes.py", &["d:/garden/notes.py"]),
        (r"type %TEMP%\rain_log.csv app\[id]\route.ts", &[r"%TEMP%\rain_log.csv", r"app\[id]\route.ts"]),
        (r"C:\Users\Ann Lee\todo.txt", &[r"C:\Users\Ann Lee\todo.txt"]),
        (r"$(pwd)\rain_log.csv $slug.beds.json", &[]),
        ("src/pump.go-284-func", &["src/pump.go"]),
        (r"src\tools\run_all", &[]),
        (r#"print("%s:\nrain_total")"#, &["rain_total"]),
        (r"grep '\brain_total'", &[]),
        ("*_test.go $ROOT/a.rs ${root}/b.rs", &[]),
    ];
    for (text, expected) in cases {
        assert_eq!(Vec::from_iter(names(text, Text::Plain).into_iter().map(|(name, _)| name)), expected, "{text}");
        let json = json!({ "command": format!("a\n{text}\nb") }).to_string();
        let found = names(&json, Text::Json).into_iter().map(|(name, _)| name.replace(r"\\", r"\"));
        assert_eq!(Vec::from_iter(found), expected, "{json}");
    }
}

#[test]
fn the_names_of_languages_and_libraries_are_left_out() {
    let code = "import { useQuery } from \"@tanstack/react-query\";\nimport { bedPlan } from \"./beds\";\n\
        from garden.pumps import prime_pump\nfrom requests import post_json\n\
        <a onClick={useQuery(bedPlan)} /> filepath.EvalSymlinks expect(a).toBeDefined() __file__ store.OpenBed";
    let edit = tool("write", json!({ "path": "garden/page.tsx", "content": code }), "ok");
    assert_eq!(listed(&[edit], "garden/page.tsx"), "- page.tsx: bedPlan, OpenBed, prime_pump");
}

#[test]
fn names_are_grouped_and_carried_unless_the_summary_has_them() {
    let edit = tool("edit", json!({ "path": "src/ledger.rs", "newText": "postEntry(a.toString())" }), "made 9c41e7b");
    let messages = [vec![user("Fix PAY-1187.")], edit];
    let list = listed(&messages, "");
    assert_eq!(list, "- src/ledger.rs: postEntry\n- Hashes and ids: 9c41e7b\n- Other ids: PAY-1187");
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
