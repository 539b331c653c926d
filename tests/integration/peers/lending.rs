//! Each real agent lends its model to a recap that has none, and no key.

use crate::support::upstream::is_recaps_prompt;
use crate::support::*;

/// It has the headings that the quality guard asks for.
const STORY: &str = "## Decisions\nThe lent model wrote this.\n## Open TODOs\nNone.\n## Constraints/Rules\nNone.\n\
                     ## Pending user asks\nTell me about foxes.\n## Exact identifiers\nNone.";
const THROWS: &str = "export function summarize() { throw new Error('no'); }";

/// `compact` talks, has the agent compact, and talks again. It is called once for each of `providers`.
#[track_caller]
fn assert_lends(model: &Upstream, home: &Home, providers: &[&str], mut compact: impl FnMut(&str)) {
    model.summarize_with(|_| STORY.into());
    home.write(".recap/plugins/throws.js", THROWS);
    for (done, &provider) in providers.iter().enumerate() {
        compact(provider);
        let author = if provider == "throws" { "builtin" } else { provider };
        assert_has(&model.last().to_string(), &[&format!("⟦summary by {author}⟧"), "The lent model wrote this."]);
        assert_eq!(model.service.hits().iter().filter(|hit| is_recaps_prompt(hit)).count(), done + 1);
    }
    let hits = Vec::from_iter(model.service.hits().into_iter().filter(|hit| hit.method == "POST"));
    let login = |hit: &Hit| ["authorization", "x-api-key"].map(|name| hit.headers.get(name).cloned());
    let own = hits.iter().rfind(|hit| hit.json()["tools"][0].is_object()).unwrap();
    for hit in hits.iter().filter(|hit| is_recaps_prompt(hit)) {
        assert_eq!((login(hit), &hit.json()["model"]), (login(own), &own.json()["model"]));
        assert!(hit.json()["tools"][0].is_null(), "{}", hit.body);
        assert_lacks(&format!("{:?} {}", hit.headers, hit.body), &[home.read(".recap/token").trim()]);
    }
    let history = home.run(&["history", "--json"]).json();
    let tokens = history["compactions"].as_array().unwrap().iter().map(|record| number(&record["modelTokens"]));
    assert_eq!(Vec::from_iter(tokens), vec![13; providers.len()], "{history}");
}

fn select(client: &Client, provider: &str) {
    let reloads = || client.server.running.said().matches("reloaded the config").count();
    let before = reloads();
    client.home.compaction("provider", provider);
    wait_until("the server has the provider", || reloads() > before);
}

fn foxes() -> String {
    format!("Tell me about foxes. {}", filler(600))
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code() {
    let client = Client::set_up("claude-code");
    let mut claude = Claude::start(&client, &[]);
    assert_lends(&client.model, &client.home, &["hybrid", "throws"], |provider| {
        select(&client, provider);
        [&foxes(), &foxes(), "/compact", "Go on."].into_iter().for_each(|words| drop(claude.say(words)));
    });
}

#[test]
#[ignore = "needs pi: tests/run --all"]
fn pi() {
    let client = Client::without_bridge();
    let mut pi = Pi::start(&client);
    assert_lends(&client.model, &client.home, &["hybrid", "throws"], |provider| {
        select(&client, provider);
        (0..3).for_each(|_| drop(pi.say(&foxes())));
        pi.compact();
        pi.say("Go on.");
    });
}

#[test]
#[ignore = "needs opencode: tests/run --all"]
fn opencode() {
    let client = Client::set_up("opencode");
    client.configure_opencode(json!({ "tail_turns": 0 }));
    client.run("opencode", &["run", "--title", "test", "Hello."]);
    assert_lends(&client.model, &client.home, &["hybrid", "throws"], |provider| {
        select(&client, provider);
        client.model.report(49_000);
        client.run("opencode", &["run", "-c", &foxes()]);
    });
    let sessions = succeed(&mut client.command("opencode", &["db", "SELECT title FROM session"]));
    assert_eq!(Vec::from_iter(sessions.lines()), ["title", "test"], "each prompt's session was deleted");
}

#[test]
#[ignore = "needs opencode: tests/run --all"]
fn interrupting_opencode_stops_its_lent_model() {
    let (client, gate) = (Client::set_up("opencode"), service::Gate::default());
    client.configure_opencode(json!({ "tail_turns": 0 }));
    select(&client, "hybrid");
    client.run("opencode", &["run", "--title", "test", &foxes()]);
    let model_gate = gate.clone();
    client.model.summarize_with(move |_| {
        model_gate.pass();
        STORY.into()
    });
    let opencode = Opencode::serve(&client);
    let _compacting = opencode.compact();
    wait_until("the model is asked", || client.model.service.hits().iter().any(is_recaps_prompt));
    assert_eq!(server::answer(opencode.post("abort", &json!({}))).0, 200);
    let sessions = || succeed(&mut client.command("opencode", &["db", "SELECT title FROM session"]));
    wait_up_to(std::time::Duration::from_secs(60), "the prompt's session is gone", || !sessions().contains("recap"));
    gate.open();
}

/// OpenClaw reads its provider's id only when it starts.
fn openclaw(version: &str, provider: &str) {
    let (home, model) = (Home::new(), Upstream::start(usize::MAX).taking_any_order());
    home.write(".recap/plugins/throws.js", "export const summarize = () => 'It works for the doctor.';");
    let server = Server::start(&home, &[]);
    let mut gateway = Gateway::start_with(&home, version, &model.service.url(""), Some((&server, provider)), |_| {});
    let mut is_by_hand = [true, false].into_iter();
    assert_lends(&model, &home, &[provider; 2], |_| {
        (0..4).for_each(|_| gateway.say(&foxes()));
        if is_by_hand.next().unwrap() {
            gateway.compact_now();
        } else {
            model.report(125_000);
            gateway.say(&foxes());
            gateway.wait_for_compactions(2);
        }
        gateway.say("Go on.");
    });
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_5_12() {
    openclaw("2026.5.12", "hybrid");
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_9_6() {
    ["hybrid", "throws"].into_iter().for_each(|provider| openclaw("2026.9.6", provider));
}
