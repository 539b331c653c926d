//! Real transcripts, configs and error texts, from the folder that `RECAP_CORPUS` names.

mod arrays;
mod meetings;
mod planning;
mod quality;
mod recall;
mod speakers;

use std::path::PathBuf;

use crate::support::model::o200k;
use crate::support::*;

pub const TRANSCRIPTS: [(&str, usize); 6] = [
    ("large-session", 914),
    ("before-compaction", 446),
    ("authgo-v3", 394),
    ("openclaw-benchmark-run", 36),
    ("openclaw-eleven-compactions", 8),
    ("openclaw-v4-export", 14),
];

pub fn path(name: &str) -> PathBuf {
    PathBuf::from(from_runner("RECAP_CORPUS")).join(name)
}

pub fn home(name: &str) -> Home {
    let home = Home::new();
    home.write(SESSION, std::fs::read(path(&format!("transcripts/{name}.jsonl"))).unwrap());
    home
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn a_five_line_script_summarizes_with_nothing_but_the_binary() {
    let source = r#"export function summarize({ messages, maxChars }) {
  const asked = messages.filter((message) => message.role === "user");
  const lines = asked.map((message) => `- ${message.text.slice(0, 80).replace(/\s+/g, " ")}`);
  return lines.join("\n").slice(0, maxChars);
}"#;
    let home = home("large-session");
    let mut command = home.script("mine.js", source).command(&["compact", SESSION, "--json"]);
    let report = command.env("PATH", home.path("")).env("XDG_CACHE_HOME", home.path("cache")).finish().json();
    assert_eq!(report["summarizer"], "mine");
    assert!(body(text(&report["summary"])).lines().count() > 50, "{report}");
}

#[test]
#[ignore = "needs the corpus and pi: tests/run --all"]
fn every_transcript_compacts_and_pi_builds_the_same_context() {
    for (name, messages) in TRANSCRIPTS {
        for keep in [None, Some(200), Some(20_000)] {
            let home = home(name);
            let before = home.read(SESSION);
            assert_eq!(home.context().len(), messages, "{name}");
            let report = home.compaction("keepRecentTokens", keep).compact(&[]);
            assert!(
                report["compacted"] == true || name.starts_with("openclaw") && report["reason"].is_string(),
                "{report}"
            );
            assert!(home.read(SESSION).starts_with(&before));
            crate::peers::pi::assert_agrees(&home, SESSION);
        }
    }
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn estimates_are_within_15_percent_of_o200k() {
    for (name, _) in &TRANSCRIPTS[..4] {
        let home = home(name);
        let count = |message: &Value| {
            let blocks = message["content"].as_array().into_iter().flatten();
            let rest = blocks.map(|block| match block["type"].as_str() {
                Some("thinking") => o200k(text(&block["thinking"])),
                Some("toolCall") => o200k(text(&block["name"])) + o200k(&block["arguments"].to_string()),
                _ => 0,
            });
            o200k(&text_of(message)) + rest.sum::<usize>()
        };
        let ratio = number(&home.status(&[])["tokens"]) as f64 / home.context().iter().map(count).sum::<usize>() as f64;
        println!("{name}: {ratio:.3}");
        assert!((0.85..=1.15).contains(&ratio), "{name}: {ratio:.3}");
    }
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn the_configs_load() {
    let home = home("openclaw-benchmark-run");
    for config in ["configs/runbook.json", "configs/optimization-guide.json"] {
        let summary = home.summary(&[
            "--config",
            path(config).to_str().unwrap(),
            "--provider",
            "extractive",
            "--window",
            "200000",
            "--dry-run",
        ]);
        assert_has(&summary, &["\nUser: "]);
    }
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn the_suffix_does_not_displace_the_providers_text() {
    let summary = home("before-compaction").actor("say The provider's own words.").summary(&[]);
    assert!(body(&summary).starts_with("The provider's own words.") && summary.encode_utf16().count() <= 16_000);
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn every_user_message_reaches_a_model_with_an_8k_window() {
    let (home, mock) = (home("before-compaction"), crate::staging::small_server(8192));
    let requests: Vec<_> = home.context().iter().filter(|message| message["role"] == "user").map(text_of).collect();
    home.model(&mock, 8192).unguarded().summary(&[]);
    assert!(mock.requests().iter().all(|request| request.overflow(8192).is_none()));
    let prompts = mock.prompts();
    assert!(
        requests.len() > 20
            && requests.iter().all(|request| prompts.contains(&request[..request.floor_char_boundary(80)]))
    );
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn every_error_text_is_classified_rightly() {
    let table = std::fs::read_to_string(path("overflow.tsv")).unwrap();
    for row in table.lines().skip(1) {
        let [verdict, _, status, text] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        // Sending less cures a request over a limit in bytes, but not an output limit that fills the window.
        let expected = verdict == "yes" || verdict == "ambiguous" && status == "413";
        assert_eq!(recap::is_context_overflow(status.parse().ok(), text), expected, "{row}");
        assert_eq!(recap::is_context_overflow(None, text), expected, "without its status: {row}");
    }
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn a_successor_has_the_ids_and_parents_of_openclaws() {
    let (home, old) = (Home::new(), "af85dd4d-09da-4054-9e8a-c474f97ad747.jsonl");
    for name in [old, "sessions.json"] {
        home.write(name, std::fs::read(path("openclaw/successor/1-before").join(name)).unwrap());
    }
    let cuts_there = |keep: &usize| {
        let status = home.compaction("keepRecentTokens", *keep).run(&["status", old, "--json"]).json();
        status["cut"]["firstKeptEntryId"] == "3b3df3b3"
    };
    (200..900).step_by(25).find(cuts_there).unwrap();
    let report = home.compaction("truncateAfterCompaction", true).run(&["compact", old, "--json"]).json();
    let links = |file: &str| {
        let entries =
            crate::rotation::entries(&home, file).into_iter().skip(1).take_while(|it| it["type"] != "compaction");
        entries.map(|entry| format!("{} {}", entry["id"], entry["parentId"])).collect::<Vec<_>>()
    };
    let theirs = path("openclaw/successor/2-after/2026-12-25T17-11-08-928Z_c3434666-a2b2-4243-9b11-c807dd2b6e35.jsonl");
    assert_eq!(links(text(&report["transcript"])), links(theirs.to_str().unwrap()));
    assert_has(&home.read("sessions.json"), &[text(&report["transcript"])]);
}

#[test]
#[ignore = "needs the corpus and pi: tests/run --all"]
fn pi_builds_the_same_context_from_each_successor() {
    for (name, _) in &TRANSCRIPTS[..4] {
        let home = home(name);
        let report = home.compaction("truncateAfterCompaction", true).compaction("keepRecentTokens", 5000).compact(&[]);
        assert_ne!(report["transcript"], SESSION);
        crate::peers::pi::assert_agrees(&home, text(&report["transcript"]));
    }
}
