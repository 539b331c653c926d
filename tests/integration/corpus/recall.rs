//! How much of what the probes ask for a search of the archive brings back.

use super::path;
use crate::archive::{archiving, summarize};
use crate::support::*;

/// The messages that the probes of `case` are about.
fn span_of(case: &Value) -> Vec<Value> {
    let recorded = std::fs::read_to_string(path(&format!("probes/{}", text(&case["file"])))).unwrap();
    let entries = Vec::from_iter(recorded.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let stretch = entries.split(|entry| entry["type"] == "compaction").nth(number(&case["stretch"])).unwrap();
    let messages = stretch.iter().filter(|entry| entry["type"] == "message").map(|entry| entry["message"].clone());
    messages.take(number(&case["messages"])).collect()
}

fn plain(text: &str) -> String {
    Vec::from_iter(text.replace(['`', '*'], "").to_lowercase().split_whitespace()).join(" ")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The share of the facts that five results hold: as they are shown, in their matching entries alone, and when
/// the query is the question of a probe six places on.
fn shares(set: &str) -> [f64; 3] {
    let (_home, server) = archiving();
    let cases: Value = serde_json::from_slice(&std::fs::read(path(&format!("probes/{set}.json"))).unwrap()).unwrap();
    let (mut facts, mut held) = (0, [0; 3]);
    for case in list(&cases) {
        let (handle, probes) = (handle_in(&summarize(&server, &span_of(case), "")), list(&case["probes"]));
        let results = |probe: &Value, with_context: bool| {
            let answer = server.post("/v1/recall", &json!({ "handle": handle, "query": probe["question"] })).1;
            assert!(list(&answer["matches"]).len() <= 5 && text(&answer["text"]).chars().count() <= 15_000);
            let alone = String::from_iter(list(&answer["matches"]).iter().flat_map(|it| [text(&it["text"]), "\n"]));
            plain(&if with_context { text(&answer["text"]).replace("\n> ", "\n") } else { alone })
        };
        for (place, probe) in probes.iter().enumerate() {
            let texts =
                [results(probe, true), results(probe, false), results(&probes[(place + 6) % probes.len()], true)];
            for phrases in list(&probe["evidence"]) {
                facts += 1;
                for (held, shown) in held.iter_mut().zip(&texts) {
                    *held += u32::from(list(phrases).iter().any(|phrase| shown.contains(&plain(text(phrase)))));
                }
            }
        }
    }
    let shares = held.map(|held| f64::from(held) / f64::from(facts));
    println!("{set}: {facts} facts, {shares:.3?}");
    shares
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn five_results_hold_most_of_the_facts_that_the_probes_ask_for() {
    for (set, floor) in [("chat", 0.85), ("coding", 0.88)] {
        let [shown, ..] = shares(set);
        assert!(shown >= floor, "{set}: {shown:.3}");
    }
}
