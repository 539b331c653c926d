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
    crate::extractive::section(summary, "Further identifiers")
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
fn it_takes_a_third_at_most_and_names_that_were_used_beat_names_that_scrolled_by() {
    let listing: String = (0..5000).map(|number| format!("listed_name_{number}\n")).collect();
    let home = home();
    home.say(&tool("bash", json!({ "command": "nm app" }), listing));
    let summary = home.summary(&[]);
    assert!((4500..=16_000 / 3).contains(&guard_section(&summary).len()));
    assert_has(&summary, &NAMES);
}

#[test]
fn two_spellings_of_a_path_are_one_but_two_files_of_one_name_are_two() {
    let said = assistant("See /srv/app/api/mod.rs, that is api/mod.rs, and also /srv/app/web/mod.rs.");
    let summary = Home::with(&[vec![user("Where?"), said], turns(1..=8)].concat()).actor("say Nothing.").summary(&[]);
    assert_eq!(guard_section(&summary), "- /srv/app/api/mod.rs\n- /srv/app/web/mod.rs");
}

#[test]
fn credentials_stay_out_however_they_are_written_and_code_stays_in() {
    let written = [
        "SMTP_PASS=Zx81kLmq02Pw",
        "SECRET_KEY_BASE=9f8e7d6c5b4a39281706",
        "SECRET_KEY = \"insecure-k2$8(&m_zq_hidden!\"",
        "PGPASSWORD=correcthorse psql",
        "mysql -u root -pS3cr3tPw99 shop",
        "curl -u admin:Tr0ub4dor3x https://pay.test",
        "my password is Pa$$w0rd2024.",
        "Das Passwort ist Sommer_2024x",
        "密码是 hunter2",
    ];
    let code = [
        "API_KEY = os.getenv(name)",
        "DB_PASSWORD=$FROM_VAULT",
        "MAX_TOKEN_LENGTH = 128000123",
        "mkdir -pv out",
        "the password is required",
    ];
    let all = [&written[..], &code].concat().join("\n");
    let home = Home::with(&[vec![user(&all)], tool("bash", json!({ "command": all }), &all), turns(1..=6)].concat());
    let run = home.actor("show").run(&["compact", SESSION, "--verbose"]).ok();
    let secrets = [
        "Zx81k",
        "9f8e7d6c",
        "zq_hidden",
        "correcthorse",
        "S3cr3t",
        "Tr0ub4dor",
        "w0rd2024",
        "Sommer_2024x",
        "hunter2",
    ];
    assert_has(&run.stderr, &code);
    assert_lacks(&(run.stdout + &run.stderr), &secrets);
}
