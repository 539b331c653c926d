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
        (
            "{ recap: { plugins: { a: { limits: { memory: 256 } } } } }",
            "recap.plugins.a.limits.memory must be at least",
        ),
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
        "{ agents: { defaults: { model: { primary: 'a/default' } }, list: [{ id: 'scout', model: 'a/own' }] } }",
    );
    assert_eq!(home.status(&[])["model"], "a/default");
    assert_eq!(home.status(&["--agent", "scout"])["model"], "a/own");
    assert_eq!(home.status(&["--agent", "scout", "--model", "a/flag"])["model"], "a/flag");
    assert_has(&home.refusal(&["--agent", "nobody"]), &["no agent \"nobody\"", "scout"]);
}

#[test]
fn an_empty_file_is_named_as_empty() {
    assert_has(&home_with("\n").refusal(&[]), &["it is empty. Put {} in it"]);
}
