//! Real pi reads what recap writes.

use std::path::PathBuf;
use std::process::Command;

use crate::crashes::{cut_in_every_entry, kill_and_check, whole_entries};
use crate::invariants::Agent;
use crate::support::*;

/// pi rewrites an old file when it opens it, so it gets a copy.
pub fn context(home: &Home, file: &str) -> Value {
    let copy = home.write("for-pi/copy.jsonl", std::fs::read(home.path(file)).unwrap());
    contexts(home, vec![copy]).remove(0)
}

fn contexts(home: &Home, copies: Vec<PathBuf>) -> Vec<Value> {
    let mut node = Command::new("node");
    node.arg(repo("tests/peers/pi-context.mjs")).arg(from_runner("RECAP_PI")).args(&copies).env("HOME", home.path(""));
    let contexts: Vec<_> = succeed(&mut node).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(contexts.len(), copies.len());
    contexts
}

#[track_caller]
pub fn assert_agrees(home: &Home, file: &str) {
    assert!(
        context(home, file) == home.run(&["context", file, "--json"]).json(),
        "pi builds another context from {file}"
    );
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_agrees_on_every_entry_type_before_and_after_a_compaction() {
    let home = Home::with(&crate::transcripts::every_entry_type());
    assert_agrees(&home, SESSION);
    home.compaction("keepRecentTokens", 800).summary(&[]);
    assert_agrees(&home, SESSION);
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_agrees_on_a_version_1_file_so_long_that_random_ids_would_collide() {
    let (home, messages) = (Home::new(), 200_000);
    let line = json!({ "type": "message", "message": { "role": "user", "content": "Go on." } });
    home.write(SESSION, format!("{}\n{}", header(1), format!("{line}\n").repeat(messages)));
    let context = home.context();
    assert_eq!(context.len(), messages);
    assert!(self::context(&home, SESSION) == json!(context));
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_agrees_on_random_trees() {
    for seed in 0..12 {
        let (mut agent, home) = Agent::start(seed, 3);
        for _ in 0..3 {
            agent.work(&home);
            home.compaction("keepRecentTokens", agent.random.choice([None, Some(300)]).unwrap()).compact(&[]);
        }
        assert_agrees(&home, SESSION);
    }
}

#[tokio::test]
#[ignore = "needs pi: tests/run --all"]
async fn pi_opens_the_transcripts_and_successors_of_a_live_conversation() {
    let (home, _mock) = crate::session::served(4096, 4096);
    home.compaction("truncateAfterCompaction", true);
    crate::session::turn(&mut crate::session::open(&home).await, "Please look up this.", "found").await;
    crate::chat::chat(&home, &[], &["Go on."; 40]).ok();
    let files = crate::session::transcripts(&home);
    assert!(files.len() > 2);
    files.iter().for_each(|file| assert_agrees(&home, file));
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_opens_what_two_hundred_kills_left() {
    let left: Vec<_> = (0..200).map(kill_and_check).collect();
    let copies = left.iter().map(|(home, file)| home.write("for-pi/copy.jsonl", home.read(file)));
    let contexts = contexts(&Home::new(), copies.collect());
    let mut endings = std::collections::BTreeMap::new();
    for (seed, ((home, file), context)) in left.iter().zip(contexts).enumerate() {
        assert!(context == home.run(&["context", file, "--json"]).json(), "seed {seed}");
        let whole = String::from_utf8(whole_entries(home.read(file).as_bytes()).to_vec()).unwrap();
        let last: Value = serde_json::from_str(whole.lines().last().unwrap()).unwrap();
        let is_staging = std::fs::read_dir(home.path(""))
            .unwrap()
            .any(|it| it.unwrap().file_name().to_str().unwrap().starts_with(".recap-"));
        *endings
            .entry(format!("{}{}", text(&last["type"]), if is_staging { ", in mid-rotation" } else { "" }))
            .or_insert(0) += 1;
    }
    println!("the last entry at each kill: {endings:?}");
}

#[tokio::test]
#[ignore = "needs pi: tests/run --all"]
async fn pi_agrees_on_an_append_that_a_kill_cut_short() {
    let (home, cuts) = (Home::new(), cut_in_every_entry().await);
    let copies = cuts.iter().enumerate().map(|(number, left)| home.write(&format!("for-pi/{number}.jsonl"), left));
    for (left, context) in cuts.iter().zip(contexts(&home, copies.collect())) {
        home.write(SESSION, left);
        assert!(context == json!(home.context()), "cut after {} bytes", left.len());
    }
}
