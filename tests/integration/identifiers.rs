//! The host's identifier guard, under a provider that keeps no name.

use crate::support::*;

const NAMES: [&str; 7] = [
    "src/billing/ledger.rs",
    "postEntry",
    "https://pay.test/v2/hooks?live=1",
    "9c41e7b",
    "db.internal:5432",
    "port 8443",
    "PAY-1187",
];

fn guard_section(summary: &str) -> &str {
    section(summary, "Further identifiers")
}

fn home() -> Home {
    let request =
        user("For PAY-1187, see https://pay.test/v2/hooks?live=1 and db.internal:5432. We serve on port 8443.");
    let edit = tool(
        "edit",
        json!({ "path": "src/billing/ledger.rs", "newText": "fn x() {\n\tpostEntry()\n}" }),
        "committed as 9c41e7b",
    );
    let home = Home::with(&[vec![request], edit, turns(1..=8)].concat());
    home.actor("say Nothing to report.");
    home
}

#[test]
fn each_kind_is_added_grouped_and_carried_across_compactions() {
    let home = home();
    for round in 1..=4 {
        let summary = home.summary(&[]);
        assert_has(&summary, &NAMES);
        assert_has(guard_section(&summary), &["ledger.rs: postEntry", "- URLs: https", "- Hashes and ids: 9c41e7b"]);
        home.say(&turns(round * 10..=round * 10 + 8));
    }
}

#[test]
fn what_the_summary_has_is_not_repeated_and_other_policies_add_none() {
    assert_lacks(
        guard_section(&home().actor("say Fixed PAY-1187 in postEntry.").summary(&[])),
        &["PAY-1187", "postEntry"],
    );
    for policy in ["off", "custom"] {
        let summary = home()
            .compaction("identifierPolicy", policy)
            .compaction("identifierInstructions", "Keep ports.")
            .summary(&[]);
        assert_lacks(&summary, &["Further identifiers", "9c41e7b"]);
    }
}

#[test]
fn it_takes_under_a_third_and_lists_no_name_that_only_scrolled_by() {
    let listing: String = (0..5000).map(|number| format!("listed_name_{number}\n")).collect();
    let home = home();
    home.say(&tool("bash", json!({ "command": "nm app" }), &listing));
    home.say(&turns(9..=14));
    let summary = home.summary(&["--dry-run"]);
    assert_has(&summary, &NAMES);
    assert_lacks(&summary, &["listed_name"]);

    home.say(&tool("write", json!({ "path": "names.rs", "content": listing }), "ok"));
    assert!((4000..=16_000 / 3).contains(&guard_section(&home.summary(&[])).len()));
}
