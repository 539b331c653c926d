//! Real pi and Claude Code have a summary prepared near their thresholds, and bring a provider's state back.

use crate::support::service::Gate;
use crate::support::upstream::is_recaps_prompt;
use crate::support::*;

fn with_provider(mut client: Client, provider: &str) -> Client {
    client.home.write(".recap/plugins/counter.js", COUNTER);
    client.set("agents.defaults.compaction", json!({ "provider": provider, "keepRecentTokens": 500 }));
    client
}

fn prompts(client: &Client) -> Vec<Hit> {
    client.model.service.hits().into_iter().filter(is_recaps_prompt).collect()
}

/// The agent's threshold lies between `near` and `over` tokens.
fn assert_prepares(client: &Client, (near, over): (usize, usize), mut say: impl FnMut(&str) -> String) {
    let gate = Gate::default();
    let model_gate = gate.clone();
    client.model.summarize_with(move |_| {
        model_gate.pass();
        "## Goal\nThe prepared story.".into()
    });
    let turn = |number: usize| format!("@u{number} {}", filler(300));
    (0..6).for_each(|number| drop(say(&turn(number))));
    client.model.report(near);
    say(&turn(6));
    wait_until("the summary is being written", || !prompts(client).is_empty());

    client.model.report(near + 100);
    say(&turn(7));
    gate.open();
    wait_until("it is ready", || client.server.running.said().contains("a summary is prepared"));
    assert_has(&client.home.run(&["history"]).ok().stdout, &["no compaction yet"]);
    client.model.report(over);
    (8..10).for_each(|number| drop(say(&turn(number))));

    let ([prompt], next) = (&prompts(client)[..], client.model.last().to_string()) else { panic!("it was paid twice") };
    let (summary, tail) = next.split_once("⟦end ").unwrap();
    assert_has(summary, &["⟦summary by hybrid⟧", "The prepared story."]);
    let places = (0..10).map(|number| [&prompt.body[..], tail].map(|it| it.contains(&format!("@u{number} "))));
    let places = Vec::from_iter(places);
    assert!(places.iter().all(|[is_summarized, is_kept]| is_summarized != is_kept), "{places:?}");
    assert!(places[0][0] && places[6..].iter().all(|[_, is_kept]| *is_kept), "{places:?}");
    let history = client.home.run(&["history", "--json"]).json();
    assert_eq!(history["compactions"].as_array().unwrap().len(), 1, "{history}");
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_keeps_what_was_typed_while_its_summary_was_prepared() {
    let client = with_provider(Client::without_bridge(), "hybrid");
    let mut pi = Pi::start(&client);
    assert_prepares(&client, (100_000, 120_000), |words| pi.say(words));
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code_keeps_what_was_typed_while_its_summary_was_prepared() {
    let client = with_provider(Client::set_up("claude-code"), "hybrid");
    let mut claude = Claude::start(&client, &[]);
    assert_prepares(&client, (150_000, 170_000), |words| claude.say(words));
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn a_script_keeps_its_state_over_three_compactions_of_pi() {
    let client = with_provider(Client::without_bridge(), "counter");
    for count in 1..=3 {
        let mut pi = Pi::start(&client);
        (0..3).for_each(|_| drop(pi.say(&filler(600))));
        pi.compact();
        pi.say("Go on.");
        assert_has(&client.model.last().to_string(), &[&format!("Compaction {count}.")]);
        pi.0.end();
    }
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn a_script_keeps_its_state_over_three_compactions_of_claude_code() {
    let client = with_provider(Client::set_up("claude-code"), "counter");
    for count in 1..=3 {
        let [.., next] = [&filler(600), "/compact", "Go on."].map(|words| client.run("claude", &["-p", "-c", words]));
        assert_has(&next, &[&format!("Compaction {count}.")]);
    }
}

/// The model repeats the marks in its prompt, so a mark that a request lacks was lost by recap or by its bridge.
#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi_loses_nothing_among_turns_edits_restarts_and_compactions() {
    let marks_in = |text: &str| {
        let marks = text.split("@u").skip(1).flat_map(|rest| rest.split(' ').next().unwrap().parse::<usize>());
        std::collections::BTreeSet::from_iter(marks)
    };
    let mut client = with_provider(Client::without_bridge(), "hybrid");
    client.model.summarize_with(move |hit| {
        format!("## Goal\n{}.", String::from_iter(marks_in(&hit.body).iter().map(|mark| format!("@u{mark} "))))
    });
    let (mut random, mut pi, mut said) = (fastrand::Rng::with_seed(1), Pi::start(&client), Vec::new());
    let mut commits = 0;
    for mark in 0..90 {
        match random.u8(..20) {
            0..6 => client.model.report(100_000),
            6..10 => client.model.report(120_000),
            10 if said.len() > 1 => {
                pi.take_back_last_request();
                said.pop();
            }
            11 => {
                pi.0.end();
                pi = Pi::start(&client);
            }
            12 => {
                commits += client.server.running.said().matches("is committed").count();
                client.server.stop();
                client.server = Server::start_at(&client.server.address, &client.home, &["--verbose"]);
            }
            _ => {}
        }
        said.push(mark);
        pi.say(&format!("@u{mark} {}", filler(300)));
        let turn = client.model.accepted().into_iter().rfind(|request| request["tools"].is_array()).unwrap();
        assert_eq!(Vec::from_iter(marks_in(&turn.to_string())), said);
    }
    commits += client.server.running.said().matches("is committed").count();
    assert!(commits >= 3, "only {commits} prepared summaries were used");
}
