//! Real Claude Code, Codex and opencode, set up by the steps that `recap bridge` prints, against a mock model.

use std::process::Command;

use crate::support::*;

const OURS: &str = "⟦summary by actor⟧";

impl Client {
    fn spin(&mut self) {
        self.set("recap.plugins.actor", json!({ "settings": "spin", "limits": { "timeoutSeconds": 1 } }));
    }

    /// That the last request goes on from the model's answer to one that asked for a summary just before it.
    #[track_caller]
    fn assert_own_summary(&self, asked_with: &str) {
        let accepted: Vec<_> = self.model.accepted().iter().map(Value::to_string).collect();
        let (next, earlier) = accepted.split_last().unwrap();
        // Claude Code asks twice if it does not like the first answer.
        let mut asking = (0..earlier.len()).rev().take_while(|&number| earlier[number].contains(asked_with));
        assert!(asking.any(|number| next.contains(&format!("Reply {number}."))), "{next}");
        assert_lacks(next, &[OURS]);
    }
}

/// The provider's text in `request`.
#[track_caller]
fn seen_in(request: &str) -> &str {
    let (_, summary) = request.split_once(&format!("{OURS}\\n")).unwrap_or_else(|| panic!("no summary in {request}"));
    summary.split("\\n").next().unwrap()
}

#[test]
#[ignore = "needs Claude Code: tests/run --all"]
fn claude_code_compacts_through_its_hook_and_falls_back() {
    let mut client = Client::set_up("claude-code");
    assert_has(&client.home.run(&["doctor"]).ok().stdout, &["actor summarized a sample"]);
    let say = |client: &Client, words: &str| client.run("claude", &["-p", "-c", words]);
    client.model.call("Read", json!({ "file_path": client.home.path("notes.txt") }));
    client.run("claude", &["-p", "Look at @u1"]);
    assert_has(&say(&client, "/compact"), &["Some notes."]);
    client.model.report(990_000);
    let next = say(&client, "Now @u2");
    assert_eq!(seen_in(&next), "seen: @u1");
    assert_has(&next, &["<read-files>", "notes.txt"]);

    let next = say(&client, "Now @u3");
    assert_eq!((seen_in(&next), client.model.accepted().len()), ("seen: @u1 @u2", 4));
    assert_has(&next, &["Now @u3", "notes.txt"]);
    let transcript = succeed(Command::new("find").arg(client.home.path(".claude/projects")).args(["-name", "*.jsonl"]));
    let report = client.home.run(&["compact", transcript.trim(), "--dry-run", "--json"]).json();
    assert_eq!(body(text(&report["summary"])), "seen: @u1 @u2 @u3", "its transcript is read as compacted");

    client.spin();
    say(&client, "/compact");
    say(&client, "Now @u4");
    client.assert_own_summary("create a detailed summary");
    client.server.stop();
    say(&client, "/compact");
    say(&client, "Now @u5");
    client.assert_own_summary("create a detailed summary");
}

#[test]
#[ignore = "needs Codex: tests/run --all"]
fn codex_compacts_at_the_proxy_in_both_its_ways_and_falls_back() {
    for has_own_provider in [true, false] {
        let mut client = Client::set_up("codex");
        assert_has(&client.steps, &["cannot reach its model while `recap serve` is down"]);
        let provider = format!("base_url = '{}/proxy/codex', requires_openai_auth = true", client.server.url());
        client.configure_codex(&match has_own_provider {
            true => format!("model_provider = 'recap'\nmodel_providers.recap = {{ name = 'recap', {provider} }}"),
            false => client.codex_route(),
        });
        assert_has(&client.home.run(&["doctor"]).ok().stdout, &["actor summarized a sample"]);

        client.model.report(90_000);
        client.codex(&["Look at @u1"]);
        for (words, seen) in [("Now @u2", "seen: @u1"), ("Now @u3", "seen: @u1 @u2")] {
            client.model.report(90_000);
            assert_eq!(seen_in(&client.codex(&["resume", "--last", words])), seen);
        }
        assert_eq!(client.model.accepted().len(), 3);
        assert_eq!(client.model.service.hits().last().unwrap().headers["authorization"], "Bearer none");
        client.spin();
        let next = client.codex(&["resume", "--last", "Now @u4"]);
        match has_own_provider {
            true => client.assert_own_summary("CONTEXT CHECKPOINT"),
            false => assert!(next.contains("sealed by the service") && !next.contains(OURS), "{next}"),
        }
    }
}

#[test]
#[ignore = "needs opencode: tests/run --all"]
fn opencode_compacts_through_its_hooks_and_falls_back() {
    let mut client = Client::set_up("opencode");
    assert_has(&client.home.run(&["doctor"]).ok().stdout, &["actor summarized a sample"]);
    client.configure_opencode(json!({ "tail_turns": 0 }));
    let overflow_with = |client: &Client, words: &str| {
        client.model.report(49_000);
        client.run("opencode", &["run", "-c", "Now", words])
    };
    client.model.call("read", json!({ "filePath": client.home.path("notes.txt") }));
    assert_has(&client.run("opencode", &["run", "--title", "test", "Read", "@u1"]), &["Some notes."]);
    assert_eq!(seen_in(&overflow_with(&client, "@u2")), "seen: @u1 @u2");
    let next = overflow_with(&client, "@u3");
    assert_eq!(seen_in(&next), "seen: @u1 @u2 @u3");
    assert_has(&next, &["<read-files>", "notes.txt"]);
    let asked = client.model.accepted().iter().rfind(|request| request["tools"].is_null()).unwrap().to_string();
    assert_lacks(&asked, &["[Assistant]: Reply"]);

    client.spin();
    overflow_with(&client, "@u4");
    client.assert_own_summary("[User]: Now @u4");
    client.server.stop();
    overflow_with(&client, "@u5");
    client.assert_own_summary("[User]: Now @u5");
}

#[test]
#[ignore = "needs Codex: tests/run --all"]
fn codex_keeps_its_sessions_and_its_tools_through_the_set_up_and_its_undo() {
    let mut client = Client::set_up("codex");
    assert_has(&client.steps, &["WebSocket", "recap bridge codex --undo"]);
    let tools = |client: &Client| {
        let request = client.model.last();
        json!([request["tools"], upstream::items(&request).iter().map(|item| &item["tools"]).find(|it| it.is_array())])
    };
    client.configure_codex(&client.direct_codex_route());
    client.codex(&["-c", "web_search=live", "Before @u1"]);
    let own_tools = tools(&client);
    assert_has(&own_tools.to_string(), &["web"]);

    client.configure_codex(&client.codex_route());
    client.model.report(90_000);
    assert_has(&client.codex(&["-c", "web_search=live", "resume", "--last", "Through recap @u2"]), &["Before @u1"]);
    assert_eq!(tools(&client), own_tools);
    assert_eq!(seen_in(&client.codex(&["resume", "--last", "Compacted @u3"])), "seen: @u1 @u2");

    client.server.stop();
    client.configure_codex(&client.direct_codex_route());
    assert_has(&client.home.run(&["bridge", "codex", "--undo"]).ok().stdout, &["in 1 session "]);
    let next = client.codex(&["resume", "--last", "After the undo"]);
    assert_eq!(seen_in(&next), "seen: @u1 @u2");
    assert_has(&next, &["Compacted @u3", "After the undo"]);
    assert_eq!(client.model.refusals(), [""; 0]);
}
