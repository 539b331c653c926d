//! In real agents, a value that stood only in a tool's result comes back three compactions later.

use crate::archive::archiving;
use crate::support::model::delta;
use crate::support::*;

const VALUE: &str = "purple walrus";
const READ: &str = "Please read the notes.";
const ASK: &str = "What opens the gate?";

fn notes() -> String {
    format!("{}\nthe gate opens with {VALUE}\n{}", filler(300), filler(300))
}

/// It reads the notes or recalls when it is asked to, and takes the handle from what it is sent, as a model would.
fn model() -> MockModel {
    MockModel::start(|request| {
        let turn = request.messages().iter().rev().take_while(|message| message["role"] != "assistant");
        let said = String::from_iter(turn.filter(|message| message["role"] == "user").map(text_of));
        let (name, arguments) = match (said.contains(ASK), said.contains(READ) && !said.contains('⟦')) {
            (true, _) => ("recap_recall", json!({ "handle": handle_in(&request.prompt()), "query": ASK })),
            (_, true) => ("read", json!({ "path": "notes.txt" })),
            _ => return Answer::Text(filler(150)),
        };
        assert_has(&request.body["tools"].to_string(), &[&format!("\"name\":\"{name}\"")]);
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        let call =
            json!({ "index": 0, "id": format!("call{}", request.number), "type": "function", "function": function });
        Answer::Events(vec![delta(json!({ "tool_calls": [call] }), Some("tool_calls"))])
    })
}

/// That the value is in the last of `requests`, and was not in the one before.
#[track_caller]
fn assert_came_back(home: &Home, agent: &str, requests: &[Value]) {
    let [.., asking, answered] = requests else { panic!() };
    assert_lacks(&asking.to_string(), &[VALUE]);
    assert_has(&answered.to_string(), &[VALUE, "origin outside", "These are quotations"]);
    let listed = home.run(&["archive", "list", "--json"]).json();
    assert!(listed[0]["conversation"].is_string(), "{listed}");
    assert!(listed[0]["agent"] == agent && number(&listed[0]["spans"]) >= 3 && listed[1].is_null(), "{listed}");
}

fn bodies(mock: &MockModel) -> Vec<Value> {
    mock.requests().into_iter().map(|request| request.body).collect()
}

fn in_openclaw(version: &str) {
    let ((home, server), mock) = (archiving(), model());
    home.write(".openclaw/workspace/notes.txt", notes());
    let mut gateway = Gateway::start(&home, version, &mock, &server, "extractive");
    gateway.say(READ);
    for _ in 0..3 {
        gateway.compact(|_| {});
    }
    gateway.say(ASK);
    assert_came_back(&home, "openclaw", &bodies(&mock));
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_9_6_recalls() {
    in_openclaw("2026.9.6");
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_5_12_recalls() {
    in_openclaw("2026.5.12");
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_recalls() {
    let ((home, server), mock) = (archiving(), model());
    home.write("notes.txt", notes());
    let pi = pi_with(&home, &mock.url);
    home.run(&["bridge", "pi", "--url", &server.url()]).ok();
    succeed(pi(&["install"]).arg(home.path(".recap/bridges/pi")));
    let mut pi = Running::start(&mut pi(&["--mode", "rpc", "--model", "mock/m"]));
    let say = |pi: &mut Running, words: &str| {
        pi.send(&json!({ "type": "prompt", "message": words }).to_string()).wait_for(&[r#""type":"agent_end""#]);
    };
    say(&mut pi, READ);
    for _ in 0..3 {
        (0..4).for_each(|_| say(&mut pi, &filler(100)));
        pi.send(r#"{"type":"compact"}"#).wait_for(&[r#""command":"compact""#]);
    }
    say(&mut pi, ASK);
    assert_came_back(&home, "pi", &bodies(&mock));
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code_recalls() {
    const TOOL: &str = "mcp__recap-bridge__recap_recall";
    let mut client = Client::set_up("claude-code");
    client.home.set("recap.archive.enabled", true);
    client.server.running.wait_for(&["reloaded the config"]);
    client.model.call("Read", json!({ "file_path": client.home.write("notes.txt", notes()) }));
    assert_has(&client.run("claude", &["-p", READ]), &[VALUE]);
    std::fs::remove_file(client.home.path("notes.txt")).unwrap();
    let say = |words: &str| client.run("claude", &["-p", "-c", words]);
    let mut sent = String::new();
    for _ in 0..3 {
        say("/compact");
        sent = say("Go on.");
    }
    client.model.call(TOOL, json!({ "handle": handle_in(&sent), "query": ASK }));
    assert_has(&sent, &[TOOL]);
    say(ASK);
    assert_came_back(&client.home, "claude-code", &client.model.accepted());

    client.model.call(TOOL, json!({ "handle": handle_in(&sent), "query": ASK }));
    let denied = client.run("claude", &["-p", "-c", ASK, "--disallowedTools", TOOL]);
    assert_eq!(denied.matches("These are quotations").count(), 1, "a rule that denies the tool holds");
}
