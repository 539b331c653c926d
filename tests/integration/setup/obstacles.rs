//! What `recap setup` leaves alone.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn an_agent_whose_config_cannot_be_changed_safely_is_left_alone_and_the_others_are_connected() {
    let cases = [
        ("codex", CODEX, "key = 'walrus\n", "not valid TOML at line 1"),
        ("codex", CODEX, "profile = 'work'", "selects a profile"),
        ("codex", CODEX, "model_provider = 'ollama'", "has no model_providers.ollama.base_url"),
        ("codex", CODEX, "openai_base_url = 'http://me:walrus@127.0.0.1:9'", "has a login"),
        ("codex", CODEX, "mcp_servers = 1", "It needs this: set openai_base_url"),
        ("codex", ".codex/auth.json", "{}", "codex login"),
        ("openclaw", OPENCLAW, "{ plugins: { $include: 'more.json' } }", "from other files"),
        ("openclaw", OPENCLAW, "{ agents: { defaults: { compaction: { provider: 'theirs' } } } }", "none of recap's"),
        ("opencode", ".config/opencode/plugins/recap.js", "// Mine.", "taken by something else"),
    ];
    for (agent, file, text, cause) in cases {
        let machine = Machine::new();
        machine.home.write(".openclaw/more.json", "{}");
        machine.home.write(file, text);
        let folder = file.rsplit_once('/').unwrap().0;
        let before = machine.home.snapshot(&[folder]);
        let said = machine.set_up(&[agent, "pi"]).failed();
        assert_has(line_with(&said, "is left as it is"), &[cause, &format!("`recap bridge {agent}`")]);
        assert_has(line_with(&said, "ok       pi"), &["installed"]);
        assert_lacks(&said, &["walrus"]);
        assert_eq!(machine.home.snapshot(&[folder]), before, "{text}");
    }
}

#[test]
fn a_config_that_the_server_could_not_start_with_stops_everything() {
    for file in [OPENCLAW, CONFIG] {
        let machine = Machine::new();
        machine.home.write(file, "{ gateway: ");
        let before = machine.files();
        assert_has(&machine.set_up(&[]).failed(), &[file, "Nothing was changed", "`recap bridge AGENT`"]);
        assert!(machine.files() == before && !machine.manager.is_running());
    }
}

#[test]
fn codex_is_never_led_to_a_server_that_is_not_there_or_would_not_reach_its_model() {
    let machine = Machine::new();
    let (before, address) = (machine.files(), machine.manager.url.trim_start_matches("http://"));
    let serve = format!("Start `recap serve --listen {address}`");
    assert_has(&machine.setup_command(&["--yes"]).env("PATH", "").finish().failed(), &["no systemd", &serve]);
    assert_eq!(machine.files(), before);
    let said = machine.set_up(&["--no-service"]).ok();
    assert_has(&(said.stderr + &said.stdout), &["Codex is left as it is", &serve]);

    let refusing = machine.home.write("refusing/systemctl", "#!/bin/sh\n[ $2 != restart ]");
    std::fs::set_permissions(&refusing, PermissionsExt::from_mode(0o755)).unwrap();
    let said = machine.setup_command(&["--yes"]).env("PATH", refusing.parent().unwrap()).finish().failed();
    assert_has(&said, &["restart recap.service` failed", "no proxy answers"]);
    assert!(!machine.home.path(".config/systemd").exists());

    let _server = Server::start_at(address, &machine.home, &[]);
    let behind_proxy = machine.setup_command(&["--yes"]).env("HTTPS_PROXY", "http://127.0.0.1:9").finish().failed();
    assert_has(&behind_proxy, &["it uses HTTPS_PROXY"]);
    assert_eq!(machine.home.read(CODEX), CODEX_CONFIG);

    machine.set_up(&[]).ok();
    assert_has(&machine.home.read(CODEX), &["/proxy/codex"]);
    assert_eq!(machine.manager.restarts(), 0, "the server that answers is the user's");
}

#[test]
fn a_linked_config_stays_a_link_with_its_mode_and_a_read_only_one_is_left_alone() {
    let machine = Machine::new();
    let real = machine.home.write(".config/dotfiles/codex.toml", CODEX_CONFIG);
    std::fs::remove_file(machine.home.path(CODEX)).unwrap();
    std::os::unix::fs::symlink(&real, machine.home.path(CODEX)).unwrap();
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o750)).unwrap();
    std::fs::set_permissions(machine.home.path(OPENCLAW), PermissionsExt::from_mode(0o444)).unwrap();
    let before = machine.files();
    assert_has(&machine.set_up(&[]).failed(), &["openclaw.json is read-only. It needs this: add"]);
    assert_has(&machine.home.read(".config/dotfiles/codex.toml"), &["/proxy/codex"]);
    machine.uninstall(&[]).ok();
    assert_eq!(machine.files(), before);
}

#[test]
fn without_an_agent_it_says_so() {
    assert_has(&Home::new().run(&["setup", "--yes"]).failed(), &["found no Claude Code"]);
}

#[test]
fn a_bridge_that_the_user_has_disabled_in_claude_code_is_reported_and_stays_so() {
    let machine = Machine::new();
    machine.home.write(".claude/settings.json", r#"{"enabledPlugins":{"recap-bridge@skills-dir":false}}"#);
    assert_has(&machine.set_up(&["claude-code"]).failed(), &["`claude plugin enable recap-bridge@skills-dir`"]);
    assert_has(&machine.home.read(".claude/settings.json"), &["false"]);
}
