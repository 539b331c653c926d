//! Old tool results are trimmed in requests, never on disk.

use crate::chat::chat;
use crate::session::served;
use crate::support::*;

fn reads(count: usize, tokens: usize) -> Vec<Value> {
    let read = |number| {
        tool(
            ["read", "Exec"][number % 2],
            json!({}),
            format!("@start{number} {} @middle{number} {0}", filler(tokens / 2)),
        )
    };
    [user("Read them all.")].into_iter().chain((0..count).flat_map(read)).chain([assistant("Done.")]).collect()
}

fn sent(messages: &[Value], mut settings: Value) -> String {
    let (home, mock) = served(8192, 8192);
    settings["mode"] = settings.get("mode").cloned().unwrap_or("cache-ttl".into());
    home.set("agents.defaults.contextPruning", settings).write(SESSION, transcript(messages));
    chat(&home, &[], &["Go on."]).ok();
    assert!(home.read(SESSION).starts_with(&transcript(messages)));
    mock.requests().last().unwrap().prompt()
}

#[test]
fn old_results_are_trimmed_in_a_small_window_and_the_newest_stay() {
    let prompt = sent(&reads(6, 600), json!({}));
    assert_has(&prompt, &["@start0", "was trimmed from", "@middle4", "@middle5"]);
    assert_lacks(&prompt, &["@middle0", "@middle3", "was cleared"]);
    assert_lacks(&sent(&reads(6, 600), json!({ "mode": "off" })), &["was trimmed"]);
    assert_lacks(&sent(&reads(6, 600), json!({ "softTrimRatio": 0.9 })), &["was trimmed"]);
}

#[test]
fn the_oldest_are_cleared_until_the_context_is_small_enough() {
    let prompt = sent(&reads(26, 400), json!({ "hardClear": { "placeholder": "[gone]" } }));
    assert_has(&prompt, &["[gone]", "@start22"]);
    assert_lacks(&prompt, &["@start0 "]);
    assert_has(&sent(&reads(20, 400), json!({ "hardClear": { "enabled": false } })), &["@start0 "]);
    assert_lacks(&sent(&reads(20, 400), json!({})), &["@start0 "]);
}

#[test]
fn tools_are_chosen_by_globs_and_deny_wins() {
    let prompt =
        sent(&reads(6, 600), json!({ "tools": { "allow": ["*"], "deny": ["exe*"] }, "keepLastAssistants": 0 }));
    assert_has(&prompt, &["@middle1", "@middle5"]);
    assert_lacks(&prompt, &["@middle0", "@middle4"]);
}

#[test]
fn a_warm_prompt_cache_is_left_alone_until_its_ttl_is_over() {
    let mut messages = reads(6, 600);
    messages[13]["usage"] = json!({ "cacheRead": 3000 });
    messages[13]["timestamp"] = (jiff::Timestamp::now().as_millisecond() - 600_000).into();
    assert_has(&sent(&messages, json!({ "ttl": "1d" })), &["@middle0"]);
    assert_lacks(&sent(&messages, json!({ "ttl": 9 })), &["@middle0"]);
}

#[test]
fn a_resumed_session_sends_the_prefix_that_is_in_the_cache() {
    let usage =
        json!({ "prompt_tokens": 3000, "completion_tokens": 5, "prompt_tokens_details": { "cached_tokens": 2000 } });
    let events =
        vec![model::delta(json!({ "content": "Yes." }), Some("stop")), json!({ "choices": [], "usage": usage })];
    let (home, mock) = (Home::with(&reads(6, 600)), MockModel::start(move |_| Answer::Events(events.clone())));
    home.model(&mock, 8192).set("agents.defaults.contextPruning", json!({ "mode": "cache-ttl", "ttl": "1d" }));
    for line in ["Go on.", "And on."] {
        chat(&home, &[], &[line]).ok();
    }
    let [first, second] = &mock.requests()[..] else { panic!() };
    assert_has(&first.prompt(), &["was trimmed from"]);
    assert!(second.messages().starts_with(first.messages()));
}

#[test]
fn context_shows_the_effect() {
    let home = Home::with(&reads(6, 600));
    for format in [&["--json"][..], &[]] {
        let run = home.run(&[&["context", SESSION, "--pruned", "--window", "8192"], format].concat()).ok();
        assert_has(&run.stderr, &["Pruning trims 4 tool results"]);
        assert_eq!(run.stdout.matches("was trimmed from").count(), 4);
    }
}
