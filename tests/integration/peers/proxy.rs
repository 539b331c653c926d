//! The proxy behind the official Python clients, and before a real llama-server.

use std::process::Command;

use crate::support::upstream::extends;
use crate::support::*;

fn python(server: &Server) -> Command {
    let mut python = Command::new(format!("{}/python-sdks/bin/python", from_runner("RECAP_PEERS")));
    python.env_clear().env("OPENAI_API_KEY", "none").env("ANTHROPIC_API_KEY", "none");
    python.env("OPENAI_BASE_URL", server.url() + "/proxy/up/v1").env("ANTHROPIC_BASE_URL", server.url() + "/proxy/up");
    python
}

/// Nobody tells recap the window, and it has no config.
fn three_hundred_turns(dialect: &str) {
    let (home, upstream) = (Home::new(), Upstream::start(16_000));
    let flags = ["--proxy", &format!("up={}", upstream.service.url(""))];
    let mut server = Server::start(&home, &flags);
    let mut agent = Running::start(python(&server).arg(repo("tests/peers/long_conversation.py")).arg(dialect));
    agent.send("150").wait_for(&["150 turns"]);
    server.stop();
    let _restarted = Server::start_at(&server.address, &home, &flags);
    agent.send("150").wait_for(&["300 turns"]);
    agent.end().ok();

    let (accepted, last) = (upstream.accepted(), upstream.last().to_string());
    assert_eq!(accepted.len(), 600);
    assert_has(&last, &["User: Never touch the billing tables.", "page 300"]);
    let extending = accepted.windows(2).filter(|pair| extends(&pair[0], &pair[1])).count();
    let sent = upstream.service.hits().len();
    println!("{dialect}: {extending} of {sent} requests extend the one before; refused: {:?}", upstream.refusals());
    assert!(extending * 10 >= sent * 9, "{extending} of {sent}");
}

#[test]
#[ignore = "needs the SDKs: tests/run --all"]
fn openai_holds_a_long_conversation_in_chat_completions() {
    three_hundred_turns("chat/completions");
}

#[test]
#[ignore = "needs the SDKs: tests/run --all"]
fn openai_holds_a_long_conversation_in_responses() {
    three_hundred_turns("responses");
}

#[test]
#[ignore = "needs the SDKs: tests/run --all"]
fn anthropic_holds_a_long_conversation() {
    three_hundred_turns("messages");
}

#[test]
#[ignore = "needs local models: tests/run --all"]
fn both_clients_go_on_past_the_window_of_llama_server() {
    let home = Home::new();
    let server = Server::start(&home, &["--proxy", &format!("up={}", from_runner("LOCAL_LLAMA_URL"))]);
    for client in ["openai", "anthropic"] {
        let said = succeed(python(&server).arg(repo("tests/peers/local_conversation.py")).arg(client));
        println!("{client}:\n{said}");
        assert_has(&said, &["folded after 1 refusal", "reused"]);
        assert_eq!((said.lines().count(), said.matches("refusal").count()), (8, 1), "{said}");
    }
}
