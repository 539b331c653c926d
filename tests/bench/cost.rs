//! Inputs whose cost could grow faster than they do.

use std::time::Instant;

use crate::files::{growth, recap};
use crate::support::*;
use crate::{median, row, time};

/// A conversation with so many of something.
type Shape = fn(usize) -> Vec<Value>;

pub fn run() {
    let shapes: [(&str, usize, Shape); 7] = [
        ("50,000 distinct files", 50_000, files),
        ("200,000 names", 200_000, names),
        ("100,000 secrets in one text", 100_000, secrets),
        ("20,000 private keys that are cut off", 20_000, cut_off_keys),
        ("replies of 10,000 characters in Chinese", 10_000, chinese),
        ("5,000 corrections", 5000, corrections),
        ("50,000 turns of \"continue\"", 50_000, continues),
    ];
    let home = Home::new();
    for (name, count, shape) in shapes {
        let compact = |count| recap(&home, &home.write("large.jsonl", transcript(&shape(count))), 3, &["compact"]);
        growth(&format!("`compact`, {name}"), &compact(count / 10), &compact(count));
    }
    let chains = [200, 2000].map(successors);
    for (work, of_newest) in [("`status` of the first", false), ("`checkpoint list`", true)] {
        let seconds = |(home, newest): &(Home, String)| {
            let started = Instant::now();
            home.run(&if of_newest { vec!["checkpoint", "list", newest] } else { vec!["status", SESSION] }).ok();
            started.elapsed().as_secs_f64()
        };
        // In turns, so that both meet the same load.
        let runs = Vec::from_iter((0..15).map(|_| chains.each_ref().map(seconds)));
        let [tenth, whole] = [0, 1].map(|size| median(runs.iter().map(|run| run[size])));
        let (reference, ratio) =
            (format!("a tenth of them: {}", time(tenth)), format!("{:.1}× the time", whole / tenth));
        row([&format!("{work}, 2,000 successors"), &time(whole), &reference, &ratio]);
    }
}

fn files(count: usize) -> Vec<Value> {
    let touch = |number| tool(["read", "edit"][number % 2], json!({ "path": format!("src/part_{number}.rs") }), "ok");
    [user("Go through the tree.")].into_iter().chain((0..count).flat_map(touch)).collect()
}

fn names(count: usize) -> Vec<Value> {
    let list = |turn| String::from_iter((0..50).map(|place| format!("`load_item_{turn}_{place}`, ")));
    (0..count / 50).flat_map(|turn| [user(format!("Check {}", list(turn))), assistant(list(turn))]).collect()
}

fn chinese(chars: usize) -> Vec<Value> {
    (0..190).flat_map(|_| [user("继续"), assistant("好。a.b".repeat(chars / 5))]).collect()
}

fn secrets(count: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(0);
    let line = |number| {
        let value = String::from_iter((0..36).map(|_| random.alphanumeric()));
        format!("{}{value}\n", ["DB_PASSWORD=", concat!("gh", "p_")][number % 2])
    };
    vec![user(String::from_iter((0..count).map(line))), assistant("Noted.")]
}

fn cut_off_keys(count: usize) -> Vec<Value> {
    let key = format!("-----BEGIN {} KEY-----\n{}\n", "PRIVATE", "Ab3".repeat(20));
    vec![user(key.repeat(count)), assistant("Noted.")]
}

fn corrections(count: usize) -> Vec<Value> {
    let turn = |number| {
        let correction =
            format!("Actually, use port {} instead of port {number} for worker_{}.", number + 1, number % 50);
        [user(correction), assistant(format!("It is port {} now.", number + 1))]
    };
    (10_000..10_000 + count).flat_map(turn).collect()
}

fn continues(count: usize) -> Vec<Value> {
    let turn = |number| [user("continue"), assistant(format!("Step {number} is done."))];
    [user("Migrate the ledger."), assistant("Starting.")].into_iter().chain((0..count).flat_map(turn)).collect()
}

/// Rotates a chat `count` times, and returns the newest file.
fn successors(count: usize) -> (Home, String) {
    let (home, mock) = (Home::new(), MockModel::start(|_| Answer::Text(filler(600))));
    home.model(&mock, 100_000).actor("say Foxes.").compaction("truncateAfterCompaction", true);
    home.compaction("memoryFlush.enabled", false).compaction("recentTurnsPreserve", 0);
    Running::start(&mut home.command(&["chat", SESSION])).send(&"Go on.\n/compact\n".repeat(count)).end().ok();
    let names = std::fs::read_dir(home.path("")).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let newest = names.filter(|name| name != SESSION).max().unwrap();
    assert_eq!(home.run(&["checkpoint", "list", &newest, "--json"]).json().as_array().unwrap().len(), count);
    (home, newest)
}
