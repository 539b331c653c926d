//! `recap setup` where there is a bridge or a service already.

use super::*;

#[test]
fn doctor_names_the_version_of_a_stale_bridge_and_setup_upgrades_it_and_restarts_the_server() {
    let machine = Machine::new();
    machine.set_up(&["pi", "claude-code"]).ok();
    let package = ".recap/bridges/pi/package.json";
    machine.home.write(package, machine.home.read(package).replace(env!("CARGO_PKG_VERSION"), "0.0.1"));
    machine.home.write(".recap/bridges/claude-code/index.js", "");
    let found = machine.command(&["doctor"]).finish().ok().stdout;
    assert_has(line_with(&found, "warning  pi"), &["recap 0.0.1 wrote its bridge", "`recap setup`"]);
    assert_has(line_with(&found, "warning  claude-code"), &["another build"]);

    let said = machine.command(&["setup", "pi", "claude-code", "--yes"]).finish().ok().stdout;
    assert_eq!((said.matches("Upgrade the bridge").count(), machine.manager.restarts()), (2, 2));
    assert_lacks(&said, &["warning"]);
}

#[test]
fn a_restart_that_failed_is_tried_again_though_the_old_server_answers() {
    let machine = Machine::new();
    machine.set_up(&["pi"]).ok();
    machine.home.write(".recap/bridges/pi/index.js", "");
    let refusal = machine.home.write("manager/refuses", "");
    assert_has(&machine.set_up(&["pi"]).failed(), &["the set-up is not complete"]);
    std::fs::remove_file(refusal).unwrap();
    assert_has(&machine.set_up(&["pi"]).ok().stdout, &["Restart the background service"]);
    assert_eq!(machine.manager.restarts(), 2);
}

#[test]
fn a_bridge_and_a_service_that_were_installed_by_hand_are_upgraded_in_place_and_outlast_uninstall() {
    let machine = Machine::new();
    let address = machine.manager.url.trim_start_matches("http://");
    machine.command(&["service", "install", "--", "--listen", address, "--grace", "7"]).finish().ok();
    machine.command(&["bridge", "pi", "by-hand", "--url", &machine.manager.url]).finish().ok();
    machine.home.write(".pi/agent/settings.json", r#"{"packages":["../../by-hand"]}"#);
    let (before, code) = (machine.files(), machine.home.read("by-hand/index.js"));
    machine.home.write("by-hand/index.js", "");
    machine.home.write("by-hand/notes.txt", "Mine.");

    machine.set_up(&["pi"]).ok();
    assert_eq!((machine.home.read("by-hand/index.js"), machine.home.read("by-hand/notes.txt")), (code, "Mine.".into()));
    assert_has(&machine.uninstall(&[]).ok().stderr, &["pi was connected by hand"]);
    assert!(machine.files() == before && machine.manager.is_running());
}

#[test]
fn the_proxy_follows_codex_to_another_kind_of_login() {
    let machine = Machine::new();
    machine.set_up(&["codex"]).ok();
    machine.home.write(".codex/auth.json", r#"{"auth_mode":"apikey"}"#);
    machine.set_up(&["codex"]).ok();
    assert_eq!(machine.config(CONFIG)["recap"]["proxies"]["codex"]["url"], "https://api.openai.com/v1");
    machine.uninstall(&[]).ok();
    assert!(!machine.home.path(CONFIG).exists());
}

#[test]
fn an_address_that_the_user_chose_for_codex_never_follows_the_login() {
    let machine = Machine::new();
    machine.home.write(CODEX, "model_provider = 'mine'\nmodel_providers.mine.base_url = 'https://api.openai.com/v1'\n");
    machine.set_up(&["codex"]).ok();
    assert_has(&machine.set_up(&["codex"]).ok().stdout, &["There is nothing to change."]);
}

#[test]
fn a_second_set_up_cannot_take_the_address_the_config_or_the_variables_from_the_service() {
    let machine = Machine::new();
    let own = machine.home.write("mine.json", "{}").display().to_string();
    machine.setup_command(&["codex", "--yes", "--config", &own]).env("SSL_CERT_DIR", "/etc/ssl/certs").finish().ok();
    let before = machine.files();
    let other_url = ["setup", "codex", "--yes", "--config", &own, "--url", "http://127.0.0.1:9"];
    for refused in [machine.set_up(&["codex"]), machine.command(&other_url).finish()] {
        assert_has(&refused.failed(), &[&machine.manager.url, &own, "`recap uninstall` first"]);
    }
    assert_has(&machine.set_up(&["codex", "--config", &own]).ok().stdout, &["There is nothing to change."]);
    assert_eq!(machine.files(), before);
}

#[test]
fn what_was_done_by_hand_gives_the_address_and_keeps_its_bridge_its_service_and_its_answers() {
    let machine = Machine::new();
    for agent in ["pi", "claude-code"] {
        machine.command(&["bridge", agent, "--url", &machine.manager.url]).finish().ok();
    }
    machine.home.write(".pi/agent/settings.json", r#"{"packages":["../../.recap/bridges/pi"]}"#);
    machine.command(&["setup", "pi", "--no-service", "--without", "archive"]).finish().failed();
    machine.command(&["setup", "claude-code", "--yes"]).finish().ok();
    assert!(!machine.home.path(CONFIG).exists(), "the archive was declined");
    machine.uninstall(&["claude-code"]).ok();
    assert!(machine.manager.is_running() && machine.home.path(".recap/bridges/claude-code/index.js").exists());
}
