//! `recap uninstall` after a kill, after other changes, and for some of the agents.

use super::*;

fn records(machine: &Machine) -> usize {
    std::fs::read_to_string(machine.home.path(JOURNAL)).unwrap_or_default().matches("newFolders").count()
}

/// Whatever an agent has been told to load or to call must be there, whole.
#[track_caller]
fn assert_agents_work(machine: &Machine) {
    let links =
        [".claude/skills/recap-bridge", ".pi/agent/extensions/recap-bridge", ".config/opencode/plugins/recap.js"];
    let links = links.map(|link| machine.home.path(link)).into_iter().filter(|link| link.is_symlink());
    let listed = machine.config(OPENCLAW)["plugins"]["load"]["paths"][0].as_str().map(std::path::PathBuf::from);
    for path in links.chain(listed).map(|path| path.canonicalize().unwrap()) {
        let dir = if path.is_dir() { &path } else { path.parent().unwrap() };
        assert!(["index.js", "defaults.js", "package.json", "tool.js"].iter().all(|file| dir.join(file).exists()));
    }
    if let Some(url) = machine.config(CODEX)["openai_base_url"].as_str() {
        let address = url.split('/').nth(2).unwrap();
        let (status, proxy) =
            server::json_answer(server::send(address, "OPTIONS /proxy/codex", "max-forwards: 0\r\n", ""));
        assert_eq!((status, text(&proxy["upstream"])), (200, "https://chatgpt.com/backend-api/codex"));
    }
}

/// Kills `command` as soon as the journal has so many records, which is about when that change is made.
fn kill_at(machine: &Machine, command: &mut Command, has_arrived: impl Fn(usize) -> bool) {
    let mut child = command.spawn().unwrap();
    while !has_arrived(records(machine)) && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn after_a_kill_at_any_step_the_agents_work_and_either_command_finishes_the_job() {
    let machine = Machine::new();
    let before = machine.files();
    machine.set_up(&[]).ok();
    let steps = records(&machine);
    assert_eq!(steps, 12);
    for step in 1..=steps {
        kill_at(&machine, &mut machine.command(&["uninstall", "--yes"]), |left| left <= steps - step);
        assert_agents_work(&machine);
        machine.uninstall(&[]).ok();
        assert_eq!(machine.files(), before, "uninstall was killed at step {step}");

        kill_at(&machine, &mut machine.setup_command(&["--yes"]), |made| made >= step);
        assert_agents_work(&machine);
        if step % 2 == 0 {
            machine.uninstall(&[]).ok();
            assert_eq!(machine.files(), before, "setup was killed at step {step}");
        }
        machine.set_up(&[]).ok();
    }
}

#[test]
fn what_was_changed_since_stays() {
    let machine = Machine::new();
    machine.set_up(&[]).ok();
    let trusted = "\n[projects.\"/work\"]\ntrust_level = \"trusted\"\n";
    append(&machine.home.path(CODEX), trusted);
    // OpenClaw writes its config as plain JSON.
    let mut rewritten = machine.config(OPENCLAW);
    rewritten["plugins"]["entries"]["other"] = json!({});
    machine.home.write(OPENCLAW, format!("{rewritten:#}"));
    machine.home.write(CONFIG, machine.home.read(CONFIG).replacen('{', "{ // Mine.\n", 1));
    machine.home.write(".claude/skills/mine/SKILL.md", "");

    machine.uninstall(&[]).ok();
    assert_eq!(machine.home.read(CODEX), format!("{CODEX_CONFIG}{trusted}"));
    let mut expected: Value = json5::from_str(OPENCLAW_CONFIG).unwrap();
    expected["plugins"] = json!({ "entries": { "other": {} } });
    assert_eq!((machine.config(OPENCLAW), machine.config(CONFIG)), (expected, json!({})));
    assert_eq!(std::fs::read_dir(machine.home.path(".claude/skills")).unwrap().count(), 1);
}

#[test]
fn the_service_goes_with_the_last_agent_and_stays_while_codex_needs_it() {
    let machine = Machine::new();
    let before = machine.files();
    machine.set_up(&["pi", "codex", "openclaw"]).ok();
    machine.uninstall(&["pi"]).ok();
    assert!(machine.manager.is_running() && !machine.home.path(".pi/agent/extensions").exists());
    assert_lacks(&machine.command(&["doctor"]).finish().ok().stdout, &[" pi "]);

    let connected = machine.home.read(CODEX);
    append(&machine.home.path(CODEX), "broken =");
    assert_has(&machine.uninstall(&[]).failed(), &["not valid TOML", "By hand: remove openai_base_url"]);
    assert!(machine.manager.is_running() && machine.home.read(OPENCLAW) == OPENCLAW_CONFIG);
    machine.home.write(CODEX, connected);
    machine.uninstall(&["codex"]).ok();
    assert!(!machine.manager.is_running() && machine.files() == before);
}

#[test]
fn a_record_that_an_earlier_recap_stored_is_undone() {
    let home = Home::new();
    for file in [JOURNAL, CONFIG, CODEX, OPENCLAW] {
        let stored =
            std::fs::read_to_string(repo("tests/fixtures/setup").join(file.rsplit('/').next().unwrap())).unwrap();
        home.write(file, stored.replace("/home/you/", home.path("").to_str().unwrap()));
    }
    home.run(&["uninstall", "--yes"]).ok();
    assert_eq!(home.read(CODEX), "# Mine.\nopenai_base_url = \"http://127.0.0.1:9/v1\"\n");
    assert_eq!(json5::from_str::<Value>(&home.read(OPENCLAW)).unwrap(), json!({ "gateway": {} }));
    assert!(!home.path(CONFIG).exists() && !home.path(JOURNAL).exists());
}

#[test]
fn it_undoes_where_the_set_up_was_made_whatever_the_variables_say_now() {
    let machine = Machine::new();
    machine.home.write("elsewhere/auth.json", r#"{"auth_mode":"apikey"}"#);
    let item = json!({ "type": "compaction", "encrypted_content": format!("recap-summary:The story.{:48}", "") });
    machine.home.write("elsewhere/sessions/a.jsonl", lines(&[json!({ "type": "response_item", "payload": item })]));
    machine.setup_command(&["codex", "--yes"]).env("CODEX_HOME", machine.home.path("elsewhere")).finish().ok();
    machine.command(&["uninstall", "--yes"]).env("XDG_CONFIG_HOME", machine.home.path("other")).finish().ok();
    assert_lacks(&machine.home.read("elsewhere/sessions/a.jsonl"), &["encrypted_content"]);
    assert!(!machine.manager.is_running() && !machine.home.path("elsewhere/config.toml").exists());
}
