//! Where the cut falls, and that nothing falls through it.

use crate::support::*;

fn seen(summary: &str) -> Vec<&str> {
    body(summary).lines().next().unwrap().split(' ').skip(1).collect()
}

#[test]
fn without_keep_recent_tokens_the_newest_messages_are_summarized_too() {
    let home = Home::with(&[turns(1..=4), vec![user("See @https://example.com/unique"), assistant("@last")]].concat());
    assert!(seen(&home.actor("markers").summary(&[])).ends_with(&["@https://example.com/unique", "@last"]));
    assert_eq!(home.context().len(), 1);
    assert_eq!(home.last_entry()["firstKeptEntryId"], home.last_entry()["id"]);
}

#[test]
fn a_kept_tail_reaches_the_next_summarizer() {
    let home = Home::with(&turns(1..=2));
    home.actor("markers").compaction("keepRecentTokens", 420);
    assert_eq!(seen(&home.summary(&[])), ["@u1", "@a1"]);
    home.say(&turns(3..=3));
    assert_eq!(seen(&home.summary(&[])), ["@u1", "@a1", "@u2", "@a2"]);
    assert_eq!(openings(&home.context()[1..]), ["@u3", "@a3"]);
}

#[test]
fn status_shows_the_cut_that_compact_makes() {
    let home = Home::with(&turns(1..=8));
    let status = home.compaction("keepRecentTokens", 1000).status(&[]);
    let report = home.compact(&[]);
    assert_eq!(status["cut"]["firstKeptEntryId"], home.last_entry()["firstKeptEntryId"]);
    assert_eq!(status["tokens"], report["tokensBefore"]);
    assert_eq!(home.status(&[])["tokens"], report["tokensAfter"]);
    assert!((1000..1500).contains(&number(&status["cut"]["tokensKept"])));
}

#[test]
fn a_cut_that_leaves_nothing_to_summarize_changes_nothing() {
    let home = Home::with(&turns(1..=2));
    let before = home.read(SESSION);
    let said = home.compaction("keepRecentTokens", 5000).run(&["compact", SESSION]).ok().stdout;
    assert_has(&said, &["Nothing to gain", "fit the kept tail", &home.status(&[])["tokens"].to_string()]);
    assert_eq!(home.read(SESSION), before);
}

#[test]
fn a_summary_that_would_not_shrink_a_short_conversation_is_not_stored() {
    let home = Home::with(&[user("Please rename the function."), assistant("Done.")]);
    let report = home.compact(&[]);
    assert_eq!((&report["compacted"], &report["tokensAfter"]), (&json!(false), &report["tokensBefore"]));
    assert_has(text(&report["reason"]), &["would replace only"]);
    assert_eq!(home.context().len(), 2);
}

#[test]
fn a_file_that_ends_in_a_compaction_with_too_large_a_tail_compacts_again() {
    let home = Home::with(&turns(1..=20));
    home.actor("markers").compaction("keepRecentTokens", 6000).summary(&[]);
    assert!(number(&home.compact(&["--window", "4000"])["tokensAfter"]) < 3000);
    assert_eq!(home.compact(&["--window", "4000"])["compacted"], false);
}

#[test]
fn a_last_message_larger_than_the_window_is_summarized_rather_than_kept() {
    let home = Home::with(&[turns(1..=2), vec![user(format!("@huge {}", filler(20_000)))]].concat());
    let report = home.actor("markers").compaction("keepRecentTokens", 500).compact(&["--window", "8000"]);
    assert_eq!(seen(text(&report["summary"])).last(), Some(&"@huge"));
    assert!(number(&report["tokensAfter"]) < 2000);
}

#[test]
fn reserve_tail_and_summary_scale_with_the_window() {
    let home = Home::with(&turns(1..=150));
    home.actor("lines 2000").compaction("keepRecentTokens", 20_000);
    let measure = |window: &str| {
        let status = home.status(&["--window", window]);
        let summary = home.summary(&["--window", window, "--dry-run"]);
        (number(&status["window"]) - number(&status["threshold"]), number(&status["cut"]["tokensKept"]), summary.len())
    };
    let (reserve, tail, summary) = measure("16000");
    assert!(reserve == 4000 && tail <= 6000 && summary <= 8000, "{reserve} {tail} {summary}");
    let (reserve, tail, summary) = measure("1000000");
    assert!(reserve == 20_000 && tail >= 20_000 && (15_000..=16_000).contains(&summary), "{reserve} {tail} {summary}");
}
