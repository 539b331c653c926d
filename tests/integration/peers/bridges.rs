//! The other callers of `recap serve`: real pi, the bridge on its own, and the Python example.

use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_compacts_through_the_extension_and_falls_back_without_it() {
    let work = |file: &str| {
        let steps = (0..6).flat_map(|_| tool("edit", json!({ "path": file }), filler(200)));
        let mut messages: Vec<_> =
            turns(1..=4).into_iter().chain([user(format!("Now rework {file}."))]).chain(steps).collect();
        let usage = json!({ "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": { "total": 0 } });
        messages
            .iter_mut()
            .filter(|message| message["role"] == "assistant")
            .for_each(|message| message["usage"] = usage.clone());
        messages
    };
    let (home, mock) = (Home::new(), MockModel::saying("The model wrote this."));
    let mut header = header(3);
    header["cwd"] = home.path("").to_str().into();
    home.write(SESSION, lines(&[vec![header], chain(&work("first.rs"), 1, Value::Null)].concat()));
    let pi = pi_with(&home, &mock.url);
    let compact = || {
        let mut running = Running::start(&mut pi(&[
            "--mode",
            "rpc",
            "--model",
            "mock/m",
            "--session",
            home.path(SESSION).to_str().unwrap(),
        ]));
        let said = running.send(r#"{"type":"compact"}"#).wait_for(&[r#""command":"compact""#]);
        running.end();
        (home.last_entry(), said)
    };
    let mut server = Server::start(home.script_actor("js", "count"), &[]);
    home.run(&["bridge", "pi", "--url", &server.url()]).ok();
    assert_has(&home.run(&["doctor"]).failed(), &["the bridge is not installed"]);
    succeed(pi(&["install"]).arg(home.path(".recap/bridges/pi")));
    assert_has(&home.run(&["doctor"]).ok().stdout, &["actor summarized a sample"]);

    assert_has(text(&compact().0["summary"]), &["compaction 1.", "(split turn):**\n\n- User: Now rework first.rs."]);
    home.say(&work("second.rs"));
    let second = compact().0;
    assert_eq!(second["details"]["modifiedFiles"], json!(["first.rs", "second.rs"]));
    assert_eq!(body(text(&second["summary"])), "compaction 2.");
    assert!(mock.requests().is_empty());

    server.running.signal(rustix::process::Signal::TERM).end().ok();
    home.say(&work("third.rs"));
    let (entry, said) = compact();
    assert_has(text(&entry["summary"]), &["The model wrote this."]);
    assert_has(&said, &["Is `recap serve` running?"]);
}

#[test]
#[ignore = "needs Node: tests/run --all"]
fn the_openclaw_bridge_passes_a_cancellation_on() {
    let (home, mock) = (Home::new(), MockModel::start(|_| Answer::Stall));
    let server = Server::start(home.model(&mock, 100_000), &["--max-concurrent", "1"]);
    home.run(&["bridge", "openclaw", "bridge", "--url", &server.url()]).ok();
    let mut agent =
        Running::start(Command::new("node").arg(repo("tests/peers/openclaw-bridge.mjs")).arg(home.path("bridge")));
    wait_until("the model is asked", || !mock.requests().is_empty());
    agent.send("cancel").wait_for(&["threw Error: the user cancelled"]);
    wait_until("the server has dropped the work", || server.post("/v1/compact", &json!([])).0 == 200);
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn the_python_example_compacts_an_array() {
    let (home, messages) = (Home::new(), crate::arrays::openai(1..=20));
    let server = Server::start(&home, &[]);
    let mut python = Command::new("python3");
    python.arg(repo("examples/compact_messages.py")).env("RECAP_TOKEN", &server.token).env("RECAP_URL", server.url());
    let compacted = Running::start(python.env("no_proxy", "127.0.0.1")).send(&json!(messages).to_string()).end().json();
    let [summary, tail @ ..] = &compacted.as_array().unwrap()[..] else { panic!() };
    assert_has(text(&summary["content"]), &["Change part 1."]);
    assert!(tail.len() > 4 && messages.ends_with(tail));
}
