//! Real Ollama and llama-server. Their tiny model tests protocols, never quality.

use crate::support::*;

/// The model cannot stay brief, so it is stopped at the end of its first sentence or line.
pub fn serve_from(home: &Home, url_variable: &str, api: &str, window: Option<usize>) {
    let stop = json!([".", "\n", "?"]);
    let params = json!({ "temperature": 0, "stop": stop, "stop_sequences": stop });
    let url = format!("{}/v1", from_runner(url_variable));
    home.set(
        "models.providers.local",
        json!({ "baseUrl": url, "api": api, "contextWindow": window, "params": params }),
    );
    home.set("agents.defaults.model", format!("local/{}", from_runner("LOCAL_MODEL_NAME")));
}

fn story(turns: usize) -> Vec<Value> {
    let turn = |day| {
        let report =
            "We walked along the river, crossed the old stone bridge, had soup at the inn and slept in a barn. ";
        [user(format!("What did we do on day {day}?")), assistant(report.repeat(2))]
    };
    (1..=turns).flat_map(turn).collect()
}

#[test]
#[ignore = "needs local models: tests/run --all"]
fn a_failing_provider_falls_back_in_every_dialect() {
    let dialects = [
        ("LOCAL_OLLAMA_URL", "ollama", 8192),
        ("LOCAL_OLLAMA_URL", "openai-completions", 8192),
        ("LOCAL_LLAMA_URL", "openai-completions", 1024),
        ("LOCAL_LLAMA_URL", "anthropic-messages", 1024),
    ];
    for (server, api, window) in dialects {
        let home = Home::with(&story(3));
        serve_from(&home, server, api, None);
        let status = home.status(&[]);
        assert_eq!((number(&status["window"]), text(&status["windowSource"])), (window, "server"));
        let report = home.actor("fail").unguarded().compaction("maxHistoryShare", 0.9).compact(&[]);
        assert_eq!((text(&report["summarizer"]), text(&report["fallback"]["kind"])), ("builtin", "error"), "{api}");
        assert!(number(&report["usage"]["inputTokens"]) > 100, "{report}");
        assert_eq!(home.last_entry()["summary"], report["summary"]);
    }
}

#[test]
#[ignore = "needs local models: tests/run --all"]
fn a_history_larger_than_a_small_window_succeeds_in_stages() {
    // llama-server is said to have more room than it has, so it has to refuse first.
    for (server, api, window) in [("LOCAL_OLLAMA_URL", "ollama", 1024), ("LOCAL_LLAMA_URL", "openai-completions", 8192)]
    {
        let home = Home::with(&story(18));
        serve_from(&home, server, api, Some(window));
        let report = home.unguarded().compact(&[]);
        assert!(number(&report["tokensBefore"]) > 1024 && number(&report["usage"]["calls"]) > 2, "{report}");
        assert_eq!(home.context().len(), 1);
    }
}

#[test]
#[ignore = "needs local models: tests/run --all"]
fn the_guard_refuses_what_the_tiny_model_writes() {
    let home = Home::with(&story(3));
    serve_from(&home, "LOCAL_OLLAMA_URL", "ollama", None);
    assert_has(&home.refusal(&[]), &["failed the quality guard", "lacks the headings"]);
}

#[test]
#[ignore = "needs local models: tests/run --all"]
fn chat_recovers_from_a_real_overflow() {
    let home = Home::with(&story(24));
    serve_from(&home, "LOCAL_LLAMA_URL", "openai-completions", Some(8192));
    home.compaction("provider", "extractive").compaction("memoryFlush.enabled", false);
    let run = crate::chat::chat(&home, &["--verbose"], &["Where did we sleep?"]).ok();
    assert_has(&run.stdout, &["🧹 Auto-compaction complete"]);
    assert_eq!(crate::session::triggers(&home)[0], "overflow");
    assert_eq!(home.last_entry()["message"]["role"], "assistant");
}
