//! Each codec on seeded conversations: what is kept is kept byte for byte, nothing is lost, and calls keep their results.

use fastrand::Rng;
use serde_json::value::RawValue;

use crate::agents::{claude, codex};
use crate::support::*;

pub const FORMATS: [&str; 4] = ["chat", "responses", "anthropic", "vercel"];

/// Writes a conversation in which each text has a marker such as `@7`, and each call an id such as `call_7_`.
pub struct Writer {
    format: &'static str,
    pub random: Rng,
    /// Whether to write only what the format's makers define.
    is_strict: bool,
    count: usize,
}

impl Writer {
    pub fn new(format: &'static str, seed: u64, is_strict: bool) -> Self {
        Self { format, random: Rng::with_seed(seed), is_strict, count: 0 }
    }

    fn text(&mut self) -> String {
        self.count += 1;
        format!("@{} é {}", self.count, filler(self.random.usize(..120)))
    }

    fn id(&mut self) -> String {
        self.count += 1;
        format!("call_{}_", self.count)
    }

    /// A few turns, of which the last may stop anywhere.
    pub fn turns(&mut self) -> Vec<Value> {
        let mut items = Vec::new();
        for _ in 0..self.random.usize(2..5) {
            items.push(self.user());
            for _ in 0..self.random.usize(..3) {
                let ids: Vec<_> = (0..self.random.usize(1..4)).map(|_| self.id()).collect();
                items.extend(self.calls(&ids));
            }
            items.push(json!({ "role": "assistant", "content": self.text() }));
        }
        items.truncate(items.len() - self.random.usize(..2));
        items
    }

    fn user(&mut self) -> Value {
        let kind = if self.format == "responses" { "input_text" } else { "text" };
        let content = match self.random.usize(..3) {
            0 => self.text().into(),
            1 if !self.is_strict => {
                json!([{ "type": "novelty", "text": self.text() }, { "type": kind, "text": self.text() }])
            }
            _ => json!([{ "type": kind, "text": self.text() }]),
        };
        json!({ "role": "user", "content": content })
    }

    fn calls(&mut self, ids: &[String]) -> Vec<Value> {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for id in ids {
            let output = self.text();
            let (call, result) = match self.format {
                "chat" => (
                    json!({ "id": id, "type": "function", "function": { "name": "f", "arguments": "{}" } }),
                    json!({ "role": "tool", "tool_call_id": id, "content": output }),
                ),
                "responses" => (
                    json!({ "type": "function_call", "call_id": id, "name": "f", "arguments": "{}" }),
                    json!({ "type": "function_call_output", "call_id": id, "output": output }),
                ),
                "anthropic" => (
                    json!({ "type": "tool_use", "id": id, "name": "f", "input": { "n": 1 } }),
                    json!({ "type": "tool_result", "tool_use_id": id, "content": output }),
                ),
                _ => (
                    json!({ "type": "tool-call", "toolCallId": id, "toolName": "f", "input": { "n": 1 } }),
                    json!({ "type": "tool-result", "toolCallId": id, "toolName": "f", "output": { "type": "text", "value": output } }),
                ),
            };
            calls.push(call);
            results.push(result);
        }
        self.random.shuffle(&mut results);
        match self.format {
            "chat" => [vec![json!({ "role": "assistant", "content": null, "tool_calls": calls })], results].concat(),
            // The reasoning has its first call's id in its own, so it must stay with that.
            "responses" => {
                [vec![json!({ "type": "reasoning", "id": format!("rs_{}", ids[0]), "summary": [] })], calls, results]
                    .concat()
            }
            "anthropic" => {
                results.push(json!({ "type": "text", "text": self.text() }));
                vec![json!({ "role": "assistant", "content": calls }), json!({ "role": "user", "content": results })]
            }
            _ => vec![json!({ "role": "assistant", "content": calls }), json!({ "role": "tool", "content": results })],
        }
    }
}

/// As a writer with habits of its own would: no parser gives these bytes back.
fn quirky(item: &Value) -> String {
    item.to_string().replace("\":", "\" : ").replace('é', "\\u00e9").replace(": 1}", ": 1.50E0}")
}

fn markers(text: &str) -> Vec<usize> {
    let numbers =
        text.split('@').skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    numbers.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[track_caller]
fn assert_calls_are_whole(before: &str, kept: &str) {
    for id in regex::Regex::new("call_[0-9]+_").unwrap().find_iter(kept) {
        assert_eq!(kept.matches(id.as_str()).count(), before.matches(id.as_str()).count(), "{id:?} in {kept}");
    }
}

/// Only the provider's own text counts, not the turns that recap quotes after it.
fn summarizing(home: &Home) -> &Home {
    home.actor("markers").compaction("recentTurnsPreserve", 0).compaction("identifierPolicy", "off")
}

fn summarized(message: &str) -> &str {
    message.split_once("seen:").unwrap().1.split('⟦').next().unwrap()
}

#[test]
fn arrays_keep_the_invariants() {
    #[derive(serde::Deserialize)]
    struct Compacted {
        messages: Vec<Box<RawValue>>,
        compacted: bool,
    }
    let home = Home::new();
    let server = Server::start(summarizing(&home), &[]);
    for format in FORMATS {
        let mut compactions = 0;
        for seed in 0..25 {
            let (mut writer, mut items) = (Writer::new(format, seed, false), Vec::new());
            for round in 0..3 {
                items.extend(writer.turns().iter().map(quirky));
                let (list, keep) = (items.join(","), writer.random.usize(..500));
                let request = format!(r#"{{"messages":[{list}],"keepRecentTokens":{keep}}}"#);
                let answer: Compacted =
                    serde_json::from_str(&server::answer(server.begin("POST /v1/compact", &request)).1).unwrap();
                let after: Vec<_> = answer.messages.iter().map(|item| item.get().to_owned()).collect();
                let case = format!("{format}, seed {seed}, round {round}");
                if answer.compacted {
                    compactions += 1;
                    let kept = after[1..].join(",");
                    assert!(items.ends_with(&after[1..]), "{case}");
                    assert_eq!([markers(summarized(&after[0])), markers(&kept)].concat(), markers(&list), "{case}");
                    assert_calls_are_whole(&list, &kept);
                } else {
                    assert_eq!(after, items, "{case}");
                }
                items = after;
            }
        }
        assert!(compactions > 50, "{format}: {compactions}");
    }
}

#[tokio::test]
async fn the_copies_of_claude_codes_and_codexs_transcripts_keep_the_invariants() {
    let settings = [1, 150, 500].map(|keep| {
        let home = Home::new();
        (recap::Recap::new(summarizing(&home).compaction("keepRecentTokens", keep).source()).unwrap(), home)
    });
    for format in ["anthropic", "responses"] {
        let mut compactions = 0;
        for seed in 0..25 {
            let (mut writer, home, mut file) = (Writer::new(format, seed, false), Home::new(), String::new());
            for round in 0..3 {
                let items = writer.turns();
                file += &if format == "anthropic" { claude(&file, &items) } else { codex(&items) };
                let (path, copy) = (home.write(SESSION, &file), format!("copy-{round}.jsonl"));
                let context = |path| recap::Transcript::open(path).unwrap().context_messages().unwrap();
                let mut options = recap::CompactOptions::default();
                options.output = Some(home.path(&copy));
                let report = writer.random.choice(&settings).unwrap().0.compact(&path, &options).await.unwrap();

                let case = format!("{format}, seed {seed}, round {round}");
                assert!(home.read(SESSION) == file && home.read(&copy).starts_with(&file), "{case}");
                if report.compacted {
                    compactions += 1;
                    let (before, after) = (json!(context(path)).to_string(), context(home.path(&copy)));
                    let kept = json!(after[1..]).to_string();
                    assert_eq!(
                        [markers(summarized(text(&after[0]["summary"]))), markers(&kept)].concat(),
                        markers(&file),
                        "{case}"
                    );
                    assert_calls_are_whole(&before, &kept);
                }
                file = home.read(&copy);
            }
        }
        assert!(compactions > 50, "{format}: {compactions}");
    }
}

#[test]
fn a_successor_has_the_kept_lines_byte_for_byte() {
    let home = Home::new();
    let tail = [vec![user("café")], tool("f", json!({ "n": 1 }), "half an emoji: HALF")].concat();
    let entries = chain(&[turns(1..=6), tail].concat(), 1, Value::Null);
    let written: Vec<_> = entries.iter().map(|entry| quirky(entry).replace("HALF", "\\ud83d") + "\n").collect();
    home.write(SESSION, lines(&[header(3)]) + &written.concat());
    let report = home.compaction("truncateAfterCompaction", true).compaction("keepRecentTokens", 40).compact(&[]);
    assert_eq!(report["messagesKept"], 4);
    assert_has(&home.read(text(&report["transcript"])), &[&written[11..].concat().replacen("\"e11\"", "null", 1)]);
}
