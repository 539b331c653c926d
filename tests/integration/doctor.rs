//! `recap doctor` names each problem with its fix.

use crate::support::*;

fn doctor(home: &Home, server: &Server) -> std::process::Command {
    home.command(&["doctor", "--url", &server.url()])
}

#[test]
fn a_sound_set_up_passes_with_notes() {
    let (home, mock) = (Home::new(), MockModel::saying("unused"));
    let mut server = Server::start(&home, &[]);
    home.model(&mock, 9000).compaction("provider", "extractive").compaction("memoryFlush.enabled", true);
    let said = doctor(&home, &server).finish().ok().stdout;
    assert_has(
        &said,
        &[
            "extractive summarized a sample",
            "9,000 tokens",
            "takes the token",
            "live conversations",
            "compaction.memoryFlush",
        ],
    );
    assert_lacks(&said, &["warning"]);
    assert!(mock.requests().is_empty());

    server.running.signal(rustix::process::Signal::TERM).end().ok();
    assert_has(&doctor(&home, &server).finish().failed(), &["run `recap serve`"]);
}

#[test]
fn each_problem_comes_with_its_fix() {
    let home = Home::new();
    home.actor("ask 1").compaction("keepRecentToken", 5).set("recap.hooks", json!(["gone"])).install("junk", "text");
    let server = Server::start(&home, &[]);
    let said = doctor(&home, &server).finish().failed();
    assert_has(
        &said,
        &[
            "Did you mean keepRecentTokens?",
            "junk: it is not WebAssembly",
            "gone is in recap.hooks",
            "allow: { llm: true }",
        ],
    );
    assert_has(&said, &["no model to fall back on", "1 problem"]);
    assert_has(&doctor(&home, &server).env("RECAP_TOKEN", "another").finish().failed(), &["refuses the token"]);

    home.compaction("model", "openai/gpt-5-mini");
    assert_has(&doctor(&home, &server).finish().failed(), &["Set OPENAI_API_KEY"]);
    home.write(CONFIG, "{ torn");
    assert_has(&doctor(&home, &server).finish().failed(), &["not valid JSON5", "takes the token"]);
}

#[test]
fn it_passes_only_if_openclaw_would_ask_recap() {
    let home = Home::new();
    let server = Server::start(home.actor("say Mine."), &[]);
    home.run(&["bridge", "openclaw", "--url", &server.url()]).ok();
    let sound = json!({
        "agents": { "defaults": { "compaction": { "provider": "actor" } } },
        "plugins": { "load": { "paths": ["~/.recap/bridges/openclaw"] } },
    });
    let with = |key: &str, value: Value| {
        let mut config = sound.clone();
        *key.split('.').fold(&mut config, |section, name| &mut section[name]) = value;
        home.write(".openclaw/openclaw.json", config.to_string());
        home.run(&["doctor"])
    };
    assert_has(&with("plugins.enabled", true.into()).ok().stdout, &["actor summarized a sample"]);
    let dead = [
        ("agents", json!({}), "only in recap.json"),
        ("agents.defaults.model", json!("claude-cli/claude-opus-5"), "compacts by itself"),
        ("plugins.load", json!({}), "the bridge is not installed"),
        ("plugins.enabled", json!(false), "plugins.enabled is false"),
        ("plugins.allow", json!(["other"]), "plugins.allow lacks recap-bridge"),
        ("plugins.deny", json!(["recap-bridge"]), "plugins.deny has"),
        ("plugins.slots.contextEngine", json!("lossless-claw"), "a context engine"),
        ("plugins.entries.recap-bridge.enabled", json!(false), "the bridge is disabled"),
        ("plugins.entries.recap-bridge.config.token", json!("stale"), "refuses the token"),
        ("plugins.entries.recap-bridge.config.tokenFile", json!("moved"), "cannot read its token"),
    ];
    for (key, value, cause) in dead {
        assert_has(&with(key, value).failed(), &[cause]);
    }
}
