//! The four promises about a transcript, over seeded random trees and repeated compactions.

use std::collections::BTreeSet;

use recap::{CompactOptions, Recap, Transcript};

use crate::support::*;

/// Every result in `context` has its call before it.
#[track_caller]
pub fn assert_paired(context: &[Value]) {
    let mut called = BTreeSet::new();
    for message in context {
        called.extend(message["content"].as_array().into_iter().flatten().filter_map(|block| block["id"].as_str()));
        assert!(message["toolCallId"].as_str().is_none_or(|id| called.contains(id)), "{message} lost its call");
    }
}

pub struct Agent {
    pub random: fastrand::Rng,
    version: u32,
    made: usize,
    /// The entries that a later turn may branch from.
    turn_ends: Vec<Value>,
}

impl Agent {
    pub fn start(seed: u64, newest_version: u32) -> (Self, Home) {
        let mut random = fastrand::Rng::with_seed(seed);
        let version = random.u32(1..=newest_version);
        let home = Home::new();
        home.write(SESSION, lines(&[header(version)]));
        (Self { random, version, made: 0, turn_ends: Vec::new() }, home)
    }

    fn text(&mut self) -> String {
        self.made += 1;
        let most = self.random.choice([5, 60, 60, 400, 1500]).unwrap();
        format!("@{} {}", self.made, filler(self.random.usize(0..most)))
    }

    fn turn(&mut self) -> Vec<Value> {
        let mut turn = vec![user(self.text())];
        for _ in 0..self.random.usize(0..5) {
            match self.random.u8(0..8) {
                0 => turn.push(
                    json!({ "type": "custom_message", "customType": "note", "content": self.text(), "display": true }),
                ),
                1 => turn.push(json!({ "type": "unheard_of", "payload": { "kept": true } })),
                2 => {
                    turn.push(json!({ "role": "bashExecution", "command": "ls", "output": self.text(), "exitCode": 0 }))
                }
                _ => {
                    // Some models reuse their ids in every reply.
                    let reply = if self.random.bool() { self.made } else { 0 };
                    let ids: Vec<_> = (0..self.random.usize(1..4)).map(|call| format!("call-{reply}-{call}")).collect();
                    turn.push(calls(&ids.iter().map(|id| (id.as_str(), "bash", json!({}))).collect::<Vec<_>>()));
                    for id in ids {
                        match self.random.u8(0..8) {
                            0 => continue,
                            1 => turn.push(json!({ "role": "custom", "content": self.text() })),
                            _ => {}
                        }
                        turn.push(result(&id, self.text()));
                    }
                }
            }
        }
        if self.random.u8(0..5) > 0 {
            turn.push(assistant(self.text()));
        }
        turn
    }

    pub fn work(&mut self, home: &Home) {
        for _ in 0..self.random.usize(0..6) {
            let last = home.last_entry();
            let mut parent = if last["type"] == "session" { Value::Null } else { last["id"].clone() };
            self.turn_ends.push(parent.clone());
            if self.random.u8(0..6) == 0 {
                parent = self.random.choice(&self.turn_ends).unwrap().clone();
            }
            let mut entries = chain(&self.turn(), home.read(SESSION).lines().count(), parent);
            for entry in entries.iter_mut().filter(|_| self.version == 1) {
                entry.as_object_mut().unwrap().retain(|field, _| field != "id" && field != "parentId");
            }
            append(&home.path(SESSION), &lines(&entries));
        }
    }
}

/// The markers in the messages, and those that the provider says it has been given.
fn markers(context: &[Value]) -> Vec<String> {
    let first_lines: Vec<_> =
        context.iter().map(|message| text_of(message).lines().next().unwrap_or_default().to_owned()).collect();
    first_lines.iter().flat_map(|line| line.split(' ')).filter(|word| word.starts_with('@')).map(String::from).collect()
}

#[tokio::test]
async fn compactions_only_append_lose_nothing_keep_pairs_and_shrink() {
    let settings = [None, Some(1), Some(300), Some(2500)].map(|keep| {
        let home = Home::new();
        let recap = Recap::new(home.actor("markers").compaction("keepRecentTokens", keep).source()).unwrap();
        (home, recap)
    });
    let mut compactions = 0;
    for seed in 0..100 {
        let (mut agent, home) = Agent::start(seed, 4);
        let context = || Transcript::open(home.path(SESSION)).unwrap().context_messages().unwrap();
        for round in 0..5 {
            agent.work(&home);
            let (bytes, before) = (home.read(SESSION), context());
            let (_, recap) = agent.random.choice(&settings).unwrap();
            let report = recap.compact(home.path(SESSION), &CompactOptions::default()).await.unwrap();
            let (case, after) = (format!("seed {seed}, round {round}"), context());

            let added = home.read(SESSION).strip_prefix(&bytes).expect(&case).lines().count();
            assert_eq!(added, usize::from(report.compacted), "{case}");
            assert_eq!(markers(&after), markers(&before), "{case}");
            assert_paired(&after);
            if report.compacted {
                compactions += 1;
                assert!(before.ends_with(&after[1..]), "{case}");
                assert!(report.tokens_after < report.tokens_before && !text_of(&after[0]).is_empty(), "{case}");
            }
        }
    }
    assert!(compactions > 250, "only {compactions} rounds compacted");
}
