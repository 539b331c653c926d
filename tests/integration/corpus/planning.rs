//! What `cache-aware` would have cost in real runs, and what it would have kept of them.

use super::path;
use crate::support::*;

fn replay(args: &[&str], input: &str) -> Value {
    let args = [&["eval", "--json", "--planner", "cache-aware"], args].concat();
    Home::new().command(&args).arg(path(input)).finish().json()
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn cache_aware_lowers_the_cost_of_every_long_run() {
    let report = replay(&[], "long");
    let cost = |replayed: &Value| replayed["planners"][0]["costRatio"].as_f64().unwrap();
    assert!(cost(&report["total"]) <= 0.62 && number(&report["total"]["planners"][0]["blindEdits"]) <= 21, "{report}");
    assert_eq!(report["conversations"].as_array().unwrap().iter().filter(|it| cost(it) < 0.9).count(), 8);
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn cache_aware_leaves_as_many_facts_in_view_as_one_late_compaction() {
    let total = &replay(&["--probes"], "probes/coding.json")["total"];
    let [planned, late] = [&total["planners"][0], &total["recorded"]].map(|it| it["probes"].as_f64().unwrap());
    assert!(number(&total["planners"][0]["compactions"]) > 20 && planned >= late - 0.02, "{total}");
}
