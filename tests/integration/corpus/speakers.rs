//! Who speaks in the corpus's chat, and in its transcripts of Claude Code and Codex.

use crate::support::*;

const NOTICES: [&str; 12] = [
    "HEARTBEAT",
    "urgency tier",
    "bootstrap files",
    "switch suppliers",
    "ten households",
    "untrusted metadata",
    "Base directory for this skill",
    "Stop hook",
    "Read the output file",
    "Request interrupted",
    "AGENTS.md instructions",
    "Review the current",
];

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn people_are_heard_and_no_notice_stands_as_a_request_or_a_rule() {
    let cases = [
        ("speakers/household", "Wrenna", "Pim is allergic to sesame"),
        ("agents/claude-cli", "User", "a new bugbot one"),
        ("agents/claude-git-sync", "User", "simplify this repo"),
        ("agents/codex-git-sync", "User", "get yourself an overview"),
        ("agents/codex-agentv", "User", "test the endpoint"),
    ];
    for (name, speaker, words) in cases {
        let (home, file) = (Home::new(), super::path(&format!("{name}.jsonl")));
        let report = home.run(&["compact", file.to_str().unwrap(), "--output", SESSION, "--json"]).json();
        let summary = text(&report["summary"]);
        assert_said(summary, speaker, words);
        for line in body(summary).lines().filter(|line| !line.starts_with("Quoted (") && !line.starts_with("Agent")) {
            assert_lacks(line, &NOTICES);
        }
        let status = home.status(&[]);
        // A copy also keeps Codex's encrypted summary, which counts as the sentence that stands for it.
        let beyond_report = number(&status["tokens"]) - number(&report["tokensAfter"]);
        assert!(beyond_report <= 30 && status["warnings"] == json!([]), "{name}: {status}");
    }
}
