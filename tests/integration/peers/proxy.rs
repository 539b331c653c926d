//! The proxy behind the official Python clients, and before real Ollama and llama-server.

use std::process::Command;

use crate::support::upstream::{DIALECTS, extends};
use crate::support::*;

fn python(server: &Server) -> Command {
    official_clients(&(server.url() + "/proxy/up"))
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
#[ignore = "needs the SDKs: tests/run --all"]
fn google_genai_holds_a_long_conversation() {
    three_hundred_turns("gemini");
}

/// google-genai is not among them, since by default it retries nothing.
#[test]
#[ignore = "needs the SDKs: tests/run --all"]
fn restarts_under_load_fail_no_turn_of_clients_with_their_default_retries() {
    let (home, upstream) = (Home::new(), Upstream::start(16_000));
    let flags = ["--proxy", &format!("up={}", upstream.service.url("")), "--window", "16000"];
    let mut server = Server::start(home.set("recap.archive.enabled", true), &flags);
    let start = |dialect| {
        let script = repo("tests/peers/long_conversation.py");
        Running::start(python(&server).arg(script).args([dialect, "--default-retries"]))
    };
    let (mut agents, address) = (DIALECTS.map(start), server.address.clone());
    for (round, waits_for_exit) in (1..).zip([true, false, true]) {
        let before = upstream.service.hits().len();
        agents.iter_mut().for_each(|agent| _ = agent.send("30"));
        wait_until("all are under way", || upstream.service.hits().len() > before + 30);
        // A service manager waits for the old server to end, and a person may not.
        server.running.signal(rustix::process::Signal::TERM);
        if waits_for_exit {
            server.running.end().ok();
        }
        let mut old = std::mem::replace(&mut server, Server::start_at(&address, &home, &flags));
        agents.iter_mut().for_each(|agent| _ = agent.wait_for(&[&format!("{} turns", 30 * round)]));
        if !waits_for_exit {
            old.running.end().ok();
        }
    }
    assert_eq!(upstream.accepted().len(), 3 * 90 * 2);
}

#[test]
#[ignore = "needs local models: tests/run --all"]
fn ollama_cuts_nothing_in_three_windows_of_turns_on_either_route() {
    const WINDOW: usize = 1024;
    let home = Home::new();
    let server = Server::start(&home, &["--proxy", &format!("up={}", from_runner("LOCAL_OLLAMA_URL"))]);
    for route in ["native", "compatible"] {
        let mut python = python(&server);
        python.env("URL", server.url() + "/proxy/up").env("MODEL", from_runner("LOCAL_MODEL_NAME"));
        let said = succeed(python.arg(repo("tests/peers/ollama_conversation.py")).args([route, "26"]));
        println!("{route}:\n{said}");
        let turns = Vec::from_iter(said.lines().map(|line| line.split_once(' ').unwrap()));
        let counts = Vec::from_iter(turns.iter().map(|(tokens, _)| tokens.parse::<usize>().unwrap()));
        let per_turn = counts[1] - counts[0];
        assert!(per_turn * turns.len() > 3 * WINDOW, "{said}");
        // Ollama drops whole messages once the next would not fit, so a prompt with room for another has lost none.
        assert!(counts.iter().all(|tokens| tokens + per_turn < WINDOW), "{said}");
        for (pair, (_, action)) in counts.windows(2).zip(&turns[1..]) {
            assert!(*action == "folded" || pair[1] == pair[0] + per_turn, "{said}");
        }
    }
    assert_has(&server.running.said(), &["with a window of 1,024 tokens"]);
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

#[test]
#[ignore = "needs the SDKs: tests/run --all"]
fn a_summarizer_that_never_answers_fails_no_turn() {
    let (home, upstream, model) = (Home::new(), Upstream::start(16_000), MockModel::start(|_| Answer::Stall));
    let server = Server::start(home.model(&model, 100_000), &["--proxy", &format!("up={}", upstream.service.url(""))]);
    let mut agent = Running::start(python(&server).arg(repo("tests/peers/long_conversation.py")).arg("messages"));
    agent.send("100").wait_for(&["100 turns"]);
    assert_has(&upstream.last().to_string(), &["User: Never touch the billing tables.", "page 100"]);
}
