//! `recap recall`, and `/recall` in a chat.

use crate::chat::chat;
use crate::session::{served, transcripts};
use crate::support::*;

fn ids(home: &Home, file: &str, query: &str) -> Vec<String> {
    let found = home.run(&["recall", file, query, "--json"]).json();
    found["matches"].as_array().unwrap().iter().map(|it| text(&it["entryId"]).into()).collect()
}

#[test]
fn it_finds_only_what_is_out_of_view_with_phrases_first() {
    let long = format!("{} The Straße code is (4711). {} @end", filler(500), filler(500));
    let home = Home::with(
        &[
            vec![user(&long), assistant("Is that code for the STRAẞE?")],
            turns(1..=6),
            vec![user("The straße code again?")],
        ]
        .concat(),
    );
    assert!(ids(&home, SESSION, "code").is_empty());
    home.compaction("keepRecentTokens", 300).summary(&[]);
    assert_eq!(
        (ids(&home, SESSION, "straße code"), ids(&home, SESSION, "(4711)")),
        (vec!["e1".into(), "e2".into()], vec!["e1".into()])
    );

    let excerpt = home.run(&["recall", SESSION, "4711"]).ok().stdout;
    assert!(excerpt.starts_with("e1  User") && excerpt.contains("code is (4711)") && excerpt.len() < 500, "{excerpt}");
    assert_has(&home.run(&["recall", SESSION, "--entry", "e1"]).ok().stdout, &[&long]);
    assert_has(&home.run(&["recall", SESSION, "--entry", "e99"]).failed(), &["no entry e99"]);
}

#[test]
fn it_goes_through_archives_and_lists_each_message_once() {
    let (home, _mock) = served(100_000, 100_000);
    home.compaction("truncateAfterCompaction", true)
        .compaction("keepRecentTokens", 300)
        .write(SESSION, transcript(&turns(1..=6)));
    let run = chat(&home, &[], &["/compact", "A.", "B.", "C.", "/compact", "/recall @u1", "/recall --entry e2"]).ok();
    assert_has(&run.stdout, &["e1  User", "@u1 Tell me more", "e2  Assistant"]);
    let newest = transcripts(&home).pop().unwrap();
    assert_eq!(ids(&home, &newest, "@a"), ["e12", "e10", "e8", "e6", "e4", "e2"]);

    std::fs::remove_file(home.path(SESSION)).unwrap();
    assert_has(&home.run(&["recall", &newest, "@a"]).ok().stderr, &["older part of the conversation is left out"]);
}

#[test]
fn a_summary_names_its_file_and_several_files_are_searched() {
    let home = Home::with(&[vec![user("The gate code is 4711.")], turns(1..=6)].concat());
    let summary = home.summary(&["--output", "my copy.jsonl"]);
    assert_has(&summary, &[&format!("`recap recall '{}' WORDS`", home.path("my copy.jsonl").display())]);
    home.write(SESSION, transcript(&[vec![user("The shed code is in notes.md.")], turns(1..=6)].concat()));
    home.write("notes.md", "");
    home.summary(&[]);
    let found = |args: &[&str]| home.run(&[&["recall", "my copy.jsonl", SESSION], args].concat()).ok().stdout;
    assert_has(&found(&["code"]), &["> The gate code", "> The shed code", "  session.jsonl"]);
    assert_lacks(&found(&["notes.md", "code"]), &["The gate code"]);
    assert_eq!(found(&["@u3"]).matches("Tell me more").count(), 1);
    assert_has(&found(&["--entry", "e1"]), &["The gate code"]);
}
