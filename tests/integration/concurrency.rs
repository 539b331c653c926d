//! Other writers: OpenClaw's lock, other recap processes, and lines that arrive meanwhile.

use std::io::{BufRead, BufReader};

use crate::support::*;

/// A home whose model first does something to the transcript.
fn meanwhile(messages: &[Value], act: impl Fn(&std::path::Path) + Send + Sync + 'static) -> (Home, MockModel) {
    let home = Home::with(messages);
    let path = home.path(SESSION);
    let mock = MockModel::start(move |_| {
        act(&path);
        Answer::Text("The summary.".into())
    });
    home.model(&mock, 100_000).unguarded();
    (home, mock)
}

#[test]
fn messages_that_arrive_meanwhile_join_the_tail_with_the_call_they_answer() {
    let messages = [turns(1..=4), vec![calls(&[("slow", "bash", json!({}))])]].concat();
    let late = lines(&chain(&[result("slow", "finished"), user("thanks")], 10, "e9".into()));
    let (home, _mock) = meanwhile(&messages, move |path| append(path, &late));
    assert_eq!(home.compact(&[])["messagesKept"], 3);
    assert_eq!(openings(&home.context()), ["The", "", "finished", "thanks"]);
}

#[test]
fn a_file_that_is_rewritten_branched_or_compacted_meanwhile_is_not_written_to() {
    let acts: [fn(&std::path::Path); 4] = [
        |path| std::fs::write(path, transcript(&turns(2..=9))).unwrap(),
        |path| {
            std::fs::copy(path, path.with_extension("new")).unwrap();
            std::fs::rename(path.with_extension("new"), path).unwrap();
        },
        |path| append(path, &lines(&[entry("other", "e2", user("another branch"))])),
        |path| {
            append(
                path,
                &lines(&[entry(
                    "c",
                    "e8",
                    json!({ "type": "compaction", "summary": "theirs", "firstKeptEntryId": "e1" }),
                )]),
            )
        },
    ];
    for act in acts {
        let (home, _mock) = meanwhile(&turns(1..=4), act);
        assert_has(&home.run(&["compact", SESSION]).failed(), &["meanwhile", "Run the command again"]);
        assert_lacks(&home.read(SESSION), &["The summary."]);
    }
}

fn lock(home: &Home, pid: u32, created_at: impl std::fmt::Display) -> std::path::PathBuf {
    home.write("session.jsonl.lock", json!({ "pid": pid, "createdAt": created_at.to_string() }).to_string())
}

#[test]
fn openclaws_lock_is_waited_for() {
    let home = Home::with(&turns(1..=4));
    let lock = lock(&home, std::process::id(), jiff::Timestamp::now());
    home.set("session.writeLock.acquireTimeoutMs", 100);
    assert_has(&home.refusal(&[]), &[&format!("locked by process {}", std::process::id())]);

    home.set("session.writeLock.acquireTimeoutMs", 600_000);
    let mut waiting = home.command(&["compact", SESSION, "--json"]).spawn().unwrap();
    let mut said = BufReader::new(waiting.stderr.as_mut().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("waiting up to")));
    home.say(&turns(5..=5));
    std::fs::remove_file(lock).unwrap();
    assert_eq!(waiting.finish().json()["messagesSummarized"], 10);
}

#[test]
fn a_stale_lock_blocks_nothing() {
    let mut ended = std::process::Command::new("true").spawn().unwrap();
    ended.wait().unwrap();
    for (pid, created_at) in
        [(ended.id(), jiff::Timestamp::now().to_string()), (std::process::id(), TIME.replace("2026", "2020"))]
    {
        let home = Home::with(&turns(1..=4));
        lock(&home, pid, created_at);
        assert_eq!(home.set("session.writeLock.acquireTimeoutMs", 0).compact(&[])["compacted"], true);
    }
}

#[test]
fn of_several_compactions_at_once_one_is_stored() {
    let home = Home::with(&turns(1..=8));
    let running: Vec<_> = (0..4).map(|_| home.command(&["compact", SESSION, "--json"]).spawn().unwrap()).collect();
    let stored = running.into_iter().map(|child| child.finish().json()).filter(|report| report["compacted"] == true);
    assert_eq!(stored.count(), 1);
    assert_eq!(home.read(SESSION).lines().count(), 18);
}
