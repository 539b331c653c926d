//! Reading OpenClaw's config and recap's own.

use crate::support::*;

fn home_with(config: &str) -> Home {
    let home = Home::with(&turns(1..=4));
    home.write(CONFIG, config);
    home
}

#[test]
fn recaps_file_is_laid_over_openclaws_and_a_named_file_replaces_both() {
    let home = home_with("\u{feff}// Mine.\r\n{ agents: { defaults: { compaction: { provider: 'ours', }, }, }, }\r\n");
    home.write(
        ".openclaw/openclaw.json",
        "{ agents: { defaults: { contextTokens: 9000, compaction: { provider: 'theirs' } } } }",
    );
    let status = home.status(&[]);
    assert_eq!((text(&status["provider"]), number(&status["window"])), ("ours", 9000));

    home.write("other.json", "{}");
    assert_eq!(home.status(&["--config", "other.json"])["provider"], "extractive");
    assert_eq!(
        home.command(&["status", SESSION, "--json"]).env("RECAP_CONFIG", "other.json").finish().json()["window"],
        200_000
    );
    assert_has(&home.refusal(&["--config", "missing.json"]), &["missing.json"]);
}

#[test]
fn includes_merge_in_order_and_siblings_win() {
    let home =
        home_with("{ agents: { $include: ['parts/a.json', 'parts/b.json'], defaults: { contextTokens: 7000 } } }");
    home.write(
        ".recap/parts/a.json",
        "{ defaults: { contextTokens: 1000, model: 'a/a', compaction: { $include: 'c.json' } } }",
    );
    home.write(".recap/parts/b.json", "{ defaults: { model: 'b/b' } }");
    home.write(".recap/parts/c.json", "{ provider: 'nested' }");
    let status = home.status(&[]);
    assert_eq!((number(&status["window"]), text(&status["model"]), text(&status["provider"])), (7000, "b/b", "nested"));
}

#[test]
fn variables_are_expanded_only_where_they_are_used() {
    let home = home_with(
        "{ channels: { token: '${UNSET}', $include: 'absent.json' },
           models: { providers: { idle: { baseUrl: '${UNSET}', apiKey: '${UNSET}' } } },
           agents: { defaults: { compaction: { provider: '${NAME}-$${KEPT}' } } } }",
    );
    assert_eq!(home.command(&["status", SESSION, "--json"]).env("NAME", "x").finish().json()["provider"], "x-${KEPT}");
    assert_has(&home.refusal(&[]), &["agents.defaults.compaction.provider", "NAME"]);
}

#[test]
fn an_unknown_key_suggests_the_nearest_and_comments_pass() {
    let home = home_with(
        "{ agents: { defaults: { compaction: { keepRecentToken: 5, _comment: 'hi' } } }, recap: { plugindirs: [] } }",
    );
    let said = home.run(&["status", SESSION]).ok().stderr;
    assert_has(
        &said,
        &["compaction.keepRecentToken is not", "Did you mean keepRecentTokens?", "Did you mean pluginDirs?"],
    );
    assert_lacks(&said, &["_comment"]);
}

#[test]
fn a_bad_config_is_an_error_with_its_place() {
    let deep = format!("{{ recap: {} }}", "[".repeat(100_000));
    let cases = [
        (
            "{ agents: { defaults: { compaction: { mode: 'fast' } } } }",
            "agents.defaults.compaction.mode must be one of",
        ),
        (
            "{ agents: { defaults: { compaction: { keepRecentTokens: -1 } } } }",
            "keepRecentTokens must be a whole number",
        ),
        ("{ recap: { limits: { memory: 256 } } }", "recap.limits.memory must be at least"),
        ("{ recap: [] }", "recap must be an object"),
        ("{\n  recap: {,\n}", "line 2"),
        ("[]", "must hold one object"),
        ("{ $include: 'recap.json' }", "includes itself"),
        ("{ $include: '../session.jsonl' }", "outside the config's folder"),
        ("{ agents: { $include: 'absent.json' } }", "absent.json"),
        (&deep, "limit of 64 levels"),
    ];
    for (config, cause) in cases {
        assert_has(&home_with(config).refusal(&[]), &[cause]);
    }
}

#[test]
fn plugin_folders_are_relative_to_the_config() {
    let home = Home::with(&turns(1..=4));
    home.write("etc/mine/near.wasm", guest("actor"));
    home.write("etc/config.json", "{ recap: { pluginDirs: ['mine'] } }");
    assert_eq!(home.compact(&["--config", "etc/config.json", "--provider", "near"])["summarizer"], "near");
}

#[test]
fn the_model_is_the_flag_else_the_agents_else_the_default() {
    let home = home_with(
        "{ agents: { defaults: { model: { primary: 'a/default' } }, list: [{ id: 'scout', model: 'a/own' }, { id: 'clerk' }] } }",
    );
    assert_eq!(home.status(&[])["model"], "a/default");
    assert_eq!(home.status(&["--agent", "scout"])["model"], "a/own");
    assert_eq!(home.status(&["--agent", "scout", "--model", "a/flag"])["model"], "a/flag");
    assert_has(&home.refusal(&["--agent", "nobody"]), &["no agent \"nobody\"", "scout"]);
    home.write(CONFIG, "{ agents: { list: [{ id: 'clerk' }, { id: 'scout', default: true, model: 'a/own' }] } }");
    assert_eq!(home.status(&[])["model"], "a/own");
}

#[test]
fn an_empty_file_is_named_as_empty() {
    assert_has(&home_with("\n").refusal(&[]), &["it is empty. Put {} in it"]);
}

#[test]
fn a_plugins_bad_entry_stops_that_plugin_alone() {
    let home = Home::with(&turns(1..=4));
    home.actor("say Mine.").set("recap.plugins.unused.limits.memory", 5).install("unused", guest("actor"));
    let server = Server::start(&home, &[]);
    assert_has(&server.running.said(), &["recap.plugins.unused.limits.memory must be", "unused cannot be used"]);
    let ask =
        |id| server.post("/v1/summarize", &json!({ "messages": turns(1..=3), "provider": id, "fallback": false })).1;
    assert_eq!(ask("actor")["summarizer"], "actor");
    assert_has(text(&ask("unused")["error"]["message"]), &["limits.memory must be"]);
}

#[test]
fn the_profiles_variable_finds_the_services_config_unless_there_is_a_usual_one() {
    let home = Home::with(&turns(1..=4));
    let status = || home.command(&["status", SESSION, "--json"]).env("OPENCLAW_PROFILE", "work").finish();
    home.write(".openclaw-work/openclaw.json", "{ agents: { defaults: { model: 'a/work' } } }");
    assert_eq!(status().json()["model"], "a/work");
    home.write(".openclaw/openclaw.json", "{ agents: { defaults: { model: 'a/usual' } } }");
    assert_has(&status().stderr, &[".openclaw-work/openclaw.json", "Pass --profile"]);
    assert_eq!(status().json()["model"], "a/usual");
}

#[test]
fn a_runtime_that_compacts_by_itself_is_named() {
    let said = |rest: &str| home_with(&format!("{{ {rest} }}")).run(&["status", SESSION]).ok().stderr;
    let on = |models: &str| format!("agents: {{ defaults: {{ model: 'a/m', models: {{ {models} }} }} }}");
    let (codex, own) = ("{ agentRuntime: { id: 'codex' } }", "{ agentRuntime: { id: 'openclaw' } }");
    let foreign = [
        on(&format!("'a/m': {codex}")),
        on(&format!("'a/*': {codex}")),
        format!("{}, models: {{ providers: {{ a: {codex} }} }}", on("")),
        "agents: { defaults: { model: 'claude-cli/claude-sonnet-5' } }".into(),
    ];
    foreign.iter().for_each(|config| assert_has(&said(config), &["compacts by itself", "agentRuntime.id"]));
    assert_eq!(said(&on(&format!("'a/m': {own}, 'a/*': {codex}"))), "");
}

#[test]
fn status_warns_of_a_provider_that_does_not_exist() {
    let home = Home::with(&turns(1..=1));
    let said = |id: &str| home.compaction("provider", id).run(&["status", SESSION]).ok().stderr;
    assert_has(&said("extractiv"), &["the provider extractiv cannot be used", "did you mean extractive?"]);
    home.write(".recap/plugins/mine.js", "export const summarize = () => 'Mine.';");
    assert_eq!(["mine", "hybrid", "builtin"].map(said), ["", "", ""]);
}

#[test]
fn a_key_in_the_wrong_place_of_recaps_own_file_is_named_with_the_right_one() {
    let home = Home::with(&turns(1..=1));
    let cases = [
        ("{ archive: { enabled: true } }", "archive is not a known key, and is ignored. Did you mean recap.archive?"),
        ("{ compaction: { provider: 'mine' } }", "Did you mean agents.defaults.compaction?"),
        ("{ agents: { default: {} } }", "Did you mean agents.defaults?"),
        ("{ agents: { defaults: { provider: 'mine' } } }", "Did you mean agents.defaults.compaction.provider?"),
        ("{ recpa: {} }", "Did you mean recap?"),
        ("{ agents: {}, recap: {}, agents: {} }", "has agents twice, and only the last counts"),
    ];
    for (config, warning) in cases {
        home.write(CONFIG, config);
        assert_has(&home.run(&["status", SESSION]).ok().stderr, &[warning]);
    }
    home.write(CONFIG, "{ '//': 'a note', '//': 'another', $schema: 'x' }");
    home.write(".openclaw/openclaw.json", "{ gateway: {}, plugins: {}, agents: { defaults: { heartbeat: {} } } }");
    assert_eq!(home.run(&["status", SESSION]).ok().stderr, "");
}

#[test]
fn a_newcomers_slips_get_their_fix() {
    let home = Home::with(&turns(1..=3));
    home.write("array.json", "[]");
    home.write("bare.json5", "recap: {}");
    home.write("open.json5", "{ recap: {}");
    let cases: [(&[&str], &str); 7] = [
        (&["compact", SESSION, "--provider", "./mine.js"], "is `mine`: pass that with `--plugins .`"),
        (&["compact", SESSION, "--output", "no/copy.jsonl"], "cannot find the folder of no/copy.jsonl"),
        (&["compact", "array.json"], "recap compact - < FILE"),
        (&["status", SESSION, "--window", "32k"], "such as 32000"),
        (&["status", SESSION, "--config", "bare.json5"], "Put it all inside { }"),
        (&["status", SESSION, "--config", "open.json5"], "Close the bracket"),
        (&["recall", SESSION, "foxes"], "has not been compacted"),
    ];
    for (args, fix) in cases {
        let ended = home.run(args);
        assert_eq!((ended.stdout + &ended.stderr).matches(fix).count(), 1, "{args:?}: {}", ended.stderr);
    }
}
