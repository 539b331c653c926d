//! Recall's ranking beside SQLite's own BM25, on real meetings whose annotators marked the evidence for each query.

use std::collections::BTreeSet;

use super::path;
use crate::archive::{archiving, summarize};
use crate::support::*;

const RESULTS: usize = 10;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn evidence_of(query: &Value) -> BTreeSet<usize> {
    let end = |end: &Value| text(end).parse::<usize>().unwrap();
    list(&query["relevant_text_span"]).iter().flat_map(|span| end(&span[0])..=end(&span[1])).collect()
}

fn by_fts5(turns: &[String]) -> impl Fn(&str) -> BTreeSet<usize> + use<> {
    let database = rusqlite::Connection::open_in_memory().unwrap();
    database.execute_batch("CREATE VIRTUAL TABLE turns USING fts5 (text, tokenize = 'porter unicode61')").unwrap();
    for (number, turn) in (0..).zip(turns) {
        database.execute("INSERT INTO turns (rowid, text) VALUES (?1, ?2)", (number, turn)).unwrap();
    }
    move |query| {
        let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let any_word = Vec::from_iter(words.map(|word| format!("\"{word}\""))).join(" OR ");
        let best = format!("SELECT rowid FROM turns WHERE turns MATCH ?1 ORDER BY rank LIMIT {RESULTS}");
        let mut best = database.prepare(&best).unwrap();
        best.query_map([any_word], |row| row.get::<_, u32>(0)).unwrap().map(|turn| turn.unwrap() as usize).collect()
    }
}

/// A turn's time is its number in seconds, by which a match is traced back to it. The dialogue around does not count.
fn by_recall<'a>(server: &'a Server, turns: &[String]) -> impl Fn(&str) -> BTreeSet<usize> + use<'a> {
    const START: i64 = 1_780_000_000;
    let message = |(second, turn)| json!({ "role": "user", "content": turn, "timestamp": second * 1000_i64 });
    let handle = handle_in(&summarize(server, &Vec::from_iter((START..).zip(turns).map(message)), ""));
    move |query| {
        let answer = server.post("/v1/recall", &json!({ "handle": handle, "query": query, "limit": RESULTS })).1;
        let turn = |found: &Value| text(&found["time"]).parse::<jiff::Timestamp>().unwrap().as_second() - START;
        list(&answer["matches"]).iter().map(|found| turn(found) as usize).collect()
    }
}

/// The mean share of a query's evidence that the results of recall and of FTS5 hold, in turns and in characters.
fn shares(turn_of: fn(&Value) -> String) -> [[f64; 2]; 2] {
    let (_home, server) = archiving();
    let (mut sums, mut queries) = ([[0.0; 2]; 2], 0.0);
    for line in std::fs::read_to_string(path("meetings/qmsum-val.jsonl")).unwrap().lines() {
        let meeting: Value = serde_json::from_str(line).unwrap();
        let turns = Vec::from_iter(list(&meeting["meeting_transcripts"]).iter().map(turn_of));
        let (recall, fts5) = (by_recall(&server, &turns), by_fts5(&turns));
        let chars = |of: &BTreeSet<usize>| of.iter().map(|&turn| turns[turn].len()).sum::<usize>() as f64;
        for query in list(&meeting["specific_query_list"]) {
            let (words, evidence) = (text(&query["query"]), evidence_of(query));
            for (sum, found) in sums.iter_mut().zip([recall(words), fts5(words)]) {
                let held = &found & &evidence;
                sum[0] += held.len() as f64 / evidence.len() as f64;
                sum[1] += chars(&held) / chars(&evidence);
            }
            queries += 1.0;
        }
    }
    sums.map(|sum| sum.map(|sum| sum / queries))
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn the_ten_best_matches_hold_at_least_as_much_evidence_as_those_of_fts5() {
    let with_names = shares(|turn| format!("{}: {}", text(&turn["speaker"]), text(&turn["content"])));
    let words_alone = shares(|turn| text(&turn["content"]).into());
    println!("with names: {with_names:.3?}\nthe words alone: {words_alone:.3?}");
    for [recall, fts5] in [with_names, words_alone] {
        assert!(recall[0] >= fts5[0] && recall[1] >= fts5[1], "{recall:.3?} against {fts5:.3?}");
    }
}
