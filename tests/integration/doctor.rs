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

#[test]
fn it_passes_only_if_claude_code_or_opencode_would_load_the_bridge() {
    let home = Home::new();
    let server = Server::start(&home, &[]);
    let [claude, opencode] = ["claude-code", "opencode"]
        .map(|agent| home.run(&["bridge", agent, "--url", &server.url(), "--json"]).json()["dir"].take());
    home.write(
        ".claude/plugins/known_marketplaces.json",
        json!({ "recap": { "installLocation": claude } }).to_string(),
    );
    let enabled = |is: bool| json!({ "enabledPlugins": { "recap-bridge@recap": is } }).to_string();
    let cases = [
        ("claude-code", ".claude/settings.json", "{}".into(), Some("is not installed")),
        ("claude-code", ".claude/settings.json", enabled(false), Some("claude plugin enable recap-bridge@recap")),
        ("claude-code", ".claude/settings.json", enabled(true), None),
        ("claude-code", ".claude/settings.local.json", r#"{"disableAllHooks":true}"#.into(), Some("disableAllHooks")),
        ("opencode", ".config/opencode/opencode.json", r#"{"plugin":["other"]}"#.into(), Some("is not installed")),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            format!("// mine\r\n{{\"plugin\":[[{opencode},{{}}],]}}"),
            None,
        ),
    ];
    for (agent, file, content, problem) in cases {
        home.write(file, content);
        let run = home.run(&["doctor", agent, "--url", &server.url()]);
        match problem {
            Some(problem) => assert_has(&run.failed(), &[problem]),
            None => assert_has(&run.ok().stdout, &[agent, "extractive summarized a sample"]),
        }
    }
}

#[test]
fn it_passes_only_if_codex_would_reach_the_proxy() {
    let (home, upstream) = (Home::new(), MockService::start(|_| "unused"));
    let server = Server::start(&home, &["--proxy", &format!("mine={}", upstream.url("/v1"))]);
    let with = |config: &str| {
        home.write(".codex/config.toml", config);
        home.run(&["doctor", "codex", "--url", &server.url()])
    };
    let to = |name: &str| {
        format!("model_provider = 'p'\r\n[model_providers.p] # mine\r\nbase_url = '{}/proxy/{name}'\r\n", server.url())
    };
    assert_has(&with(&to("mine")).ok().stdout, &["recap.proxies.mine.fold to false"]);
    home.set("recap.proxies", json!({ "good": { "url": upstream.url("") }, "bad": { "url": "127.0.0.1:1" } }));
    assert_has(&with(&to("mine")).ok().stdout, &["cannot reach its model while", "recap.proxies.bad.url must be"]);
    assert_has(&with(&to("other")).failed(), &["there is no proxy named other"]);
    assert_has(&with("model = 'm'").failed(), &["is not recap's proxy", "recap bridge codex"]);
    let said = with("token = 'half a sentence").failed();
    assert!(said.contains("is not valid TOML") && !said.contains("half a sentence"), "{said}");
    assert!(upstream.hits().is_empty());
}
