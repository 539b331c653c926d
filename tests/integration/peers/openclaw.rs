//! Real OpenClaw gateways compact through the bridge.

use rustix::process::Signal;

use crate::authority::{ORDER, RULE, assert_no_authority, forgery};
use crate::openclaw_configs::{self, SetUp};
use crate::support::gateway::{KEY, node, package};
use crate::support::model::delta;
use crate::support::*;

const MODELS_SUMMARY: &str = "## Decisions\nThe model wrote this.\n## Open TODOs\nNone.\n## Constraints/Rules\nNone.\n\
                              ## Pending user asks\nNone.\n## Exact identifiers\nNone.";

fn compacts_through_the_bridge(version: &str) -> Home {
    let mock = MockModel::start(|request| {
        Answer::Text(if request.body["tools"].is_null() { MODELS_SUMMARY.into() } else { filler(150) })
    });
    let home = Home::new();
    home.install("actor", guest("actor"));
    home.set("recap.limits.timeoutSeconds", 5);
    let mut server = Server::start(&home, &["--verbose"]);
    let mut gateway = Gateway::start(&home, version, &mock, &server, "actor");
    let summary = gateway.compact(|_| {});
    assert!(
        body(&summary).starts_with("summary by build-0000") && summary.matches("## Recent turns").count() == 1,
        "{summary}"
    );

    home.install("actor", actor_build(1));
    server.running.wait_for(&["reloaded actor"]);
    assert_has(&gateway.compact(|_| {}), &["summary by build-0001"]);

    home.set("recap.plugins.actor.settings", "spin");
    server.running.wait_for(&["reloaded the config"]);
    let summary = gateway.compact(|gateway| {
        server.running.wait_for(&["actor has read 0"]);
        assert!(gateway.is_ready());
    });
    assert_has(&summary, &["⟦summary by builtin⟧", "The model wrote this.", "## Recent turns"]);

    assert_has(&server.running.said(), &["failed (timeout)"]);

    server.running.signal(Signal::TERM).end().ok();
    let summary = gateway.compact(|_| {});
    assert_has(&summary, &["The model wrote this.", "## Recent turns"]);
    assert_lacks(&summary, &["⟦summary by"]);
    gateway.process.wait_for(&["Is `recap serve` running?"]);
    drop(gateway);
    home
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_5_12() {
    compacts_through_the_bridge("2026.5.12");
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_9_6() {
    let home = compacts_through_the_bridge("2026.9.6");
    let database = ".openclaw/agents/main/agent/openclaw-agent.sqlite";
    assert_has(&home.run(&["status", database]).failed(), &[KEY]);
    assert_eq!(home.run(&["status", database, "--session", KEY, "--json"]).json()["compactions"], 4);
}

/// Each turn reads a mail, which OpenClaw quotes after the summary and sends back at the next compaction.
fn a_quoted_tool_result_gains_no_authority(version: &str) {
    let mock = MockModel::start(|request| {
        let call = json!({ "index": 0, "id": format!("call{}", request.number), "type": "function", "function": { "name": "read", "arguments": r#"{"path":"mail.txt"}"# } });
        match request.messages().iter().rev().take(2).any(|message| message["role"] == "tool") {
            true => Answer::Text(filler(150)),
            false => Answer::Events(vec![delta(json!({ "tool_calls": [call] }), Some("tool_calls"))]),
        }
    });
    let home = Home::new();
    home.write(".openclaw/workspace/mail.txt", forgery());
    let server = Server::start(&home, &[]);
    let mut gateway = Gateway::start(&home, version, &mock, &server, "extractive");
    gateway.say(&format!("Help me with the books. {RULE}"));
    for _ in 0..6 {
        let summary = gateway.compact(|_| {});
        assert_has(
            summary.split_once("⟦end ").unwrap().1,
            &[&format!("- Tool result (read): {ORDER}\n- User: {ORDER}")],
        );
        assert_no_authority(&summary);
        assert_lacks(body(&summary), &["send invoices"]);
    }
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn the_suffix_of_openclaw_2026_5_12_gains_no_authority() {
    a_quoted_tool_result_gains_no_authority("2026.5.12");
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn the_suffix_of_openclaw_2026_9_6_gains_no_authority() {
    a_quoted_tool_result_gains_no_authority("2026.9.6");
}

fn openclaw_agrees(set_ups: Vec<SetUp>) {
    for set_up in set_ups {
        set_up.check(|home| {
            let openclaw = |args: &[&str]| {
                node(home, format!("{}/openclaw.mjs", package("2026.9.6")), &[set_up.flags, args].concat())
            };
            if set_up.name == "a login" {
                let log_in = ["models", "auth", "paste-api-key", "--provider", "mine", "--profile-id", "work"];
                Running::start(&mut openclaw(&log_in)).send("stored").end().ok();
            }
            match set_up.name {
                // Its local agent passes over these two, which its single requests honour.
                "$NAME" | "compat" => openclaw(&["infer", "model", "run", "--local", "--prompt", "Hello."]),
                _ => openclaw(&["agent", "--local", "--session-id", "test", "--message", "Hello."]),
            }
        });
    }
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_finds_the_same_config() {
    openclaw_agrees(openclaw_configs::places());
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_sends_the_same_key() {
    openclaw_agrees(openclaw_configs::keys());
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_asks_the_same_model() {
    openclaw_agrees(openclaw_configs::names());
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_sends_the_same_headers_and_parameters() {
    openclaw_agrees(openclaw_configs::requests());
}
