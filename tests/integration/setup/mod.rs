//! `recap setup` and `recap uninstall`, on the files of the five agents. The real agents are in `peers/setup.rs`.

mod obstacles;
mod undoing;
mod upgrading;

use std::process::Command;

use crate::support::*;

const FOLDERS: [&str; 5] = [".claude", ".codex", ".config", ".openclaw", ".pi"];
const CODEX: &str = ".codex/config.toml";
const OPENCLAW: &str = ".openclaw/openclaw.json";
const JOURNAL: &str = ".recap/setup.json";
const CODEX_CONFIG: &str = "# My Codex.\nmodel   = 'm'  # Cheap.\n\n[mcp_servers.other]\nenv = { KEY = 'walrus' }\n";
const OPENCLAW_CONFIG: &str = "// My OpenClaw.\n{\n    gateway: { auth: { token: 'walrus' } }, // Private.\n    tools: { profile: 'coding' },\n}\n";

struct Machine {
    manager: Manager,
    home: Home,
}

impl Machine {
    fn new() -> Self {
        let home = Home::new();
        home.write(".claude/settings.json", "{\n    \"model\":   \"opus\"\n}");
        home.write(CODEX, CODEX_CONFIG);
        home.write(".codex/auth.json", r#"{"auth_mode":"chatgpt"}"#);
        home.write(".config/opencode/opencode.json", "{}");
        home.write(OPENCLAW, OPENCLAW_CONFIG);
        home.write(".pi/agent/settings.json", "{}");
        Self { manager: Manager::install(&home), home }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command(args);
        command.env("PATH", &self.manager.folder);
        command
    }

    fn setup_command(&self, args: &[&str]) -> Command {
        self.command(&[&["setup", "--url", &self.manager.url], args].concat())
    }

    fn set_up(&self, args: &[&str]) -> Finished {
        self.setup_command(&[&["--yes"], args].concat()).finish()
    }

    fn uninstall(&self, args: &[&str]) -> Finished {
        self.command(&[&["uninstall", "--yes"], args].concat()).finish()
    }

    fn files(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        self.home.snapshot(&FOLDERS)
    }

    fn config(&self, file: &str) -> Value {
        match file {
            CODEX => toml_edit::de::from_str(&self.home.read(file)).unwrap(),
            _ => json5::from_str(&self.home.read(file)).unwrap(),
        }
    }
}

#[test]
fn nothing_changes_before_the_plan_is_accepted_and_the_plan_names_each_change_and_no_key() {
    let machine = Machine::new();
    let before = machine.files();
    let said = machine.setup_command(&[]).finish().failed();
    let named = [
        "set recap.archive.enabled to true",
        "~/.config/systemd/user/recap.service",
        "Link ~/.claude/skills/recap-bridge",
        "Link ~/.pi/agent/extensions/recap-bridge",
        "Link ~/.config/opencode/plugins/recap.js",
        "set openai_base_url to",
        "set mcp_servers.recap to",
        "cannot reach its model while the server is down",
        "set agents.defaults.compaction.provider to \"extractive\"",
        "add \"recap_recall\" to tools.alsoAllow",
        "unencrypted, for 90 days",
        "--yes accepts",
    ];
    assert_has(&said, &named);
    assert_lacks(&said, &["walrus"]);
    assert!(machine.files() == before && !machine.home.path(".recap").exists());
}

#[test]
fn one_command_connects_all_five_a_second_changes_nothing_and_uninstall_restores_every_byte() {
    let machine = Machine::new();
    let before = machine.files();
    let said = machine.set_up(&[]).ok().stdout;
    assert_eq!(said.matches("its bridge is installed and selected").count(), 5, "{said}");
    assert_has(&said, &["extractive summarized a sample"]);
    let proxies = json!({ "codex": { "url": "https://chatgpt.com/backend-api/codex", "fold": false } });
    assert_eq!(machine.config(CONFIG), json!({ "recap": { "archive": { "enabled": true }, "proxies": proxies } }));
    assert_has(&machine.home.read(CODEX), &Vec::from_iter(CODEX_CONFIG.lines()));
    assert_has(
        &machine.home.read(OPENCLAW),
        &["// My OpenClaw.", "    gateway: { auth: { token: 'walrus' } }, // Private."],
    );
    assert_lacks(&machine.home.read(JOURNAL), &["walrus"]);

    let connected = machine.files();
    assert_has(&machine.command(&["setup"]).finish().ok().stdout, &["There is nothing to change."]);
    assert!(machine.files() == connected && machine.manager.restarts() == 1);

    machine.home.write(crate::archive::FILE, "");
    assert_has(&machine.command(&["uninstall"]).finish().failed(), &["remove openai_base_url", "nothing was changed"]);
    assert_eq!(machine.files(), connected);
    assert_has(&machine.uninstall(&[]).ok().stdout, &["It stays until you delete that file"]);
    assert_eq!(machine.files(), before);
    assert!(!machine.manager.is_running() && machine.home.path(crate::archive::FILE).exists());
    assert!([CONFIG, JOURNAL, ".recap/bridges"].iter().all(|own| !machine.home.path(own).exists()));
    assert_has(&machine.uninstall(&[]).ok().stdout, &["no change of `recap setup` to take back"]);
}

#[test]
fn offers_follow_the_flags_and_else_the_config_and_earlier_answers() {
    let machine = Machine::new();
    machine.set_up(&["openclaw", "codex", "--with", "hybrid,planner", "--without", "archive"]).ok();
    let (own, openclaw) = (machine.config(CONFIG), machine.config(OPENCLAW));
    let providers = [&own, &openclaw].map(|config| &config["agents"]["defaults"]["compaction"]["provider"]);
    assert_eq!((providers, &own["recap"]["planner"]), ([&json!("hybrid"); 2], &json!("cache-aware")));
    assert_lacks(
        &[CONFIG, OPENCLAW, CODEX].map(|file| machine.home.read(file)).concat(),
        &["archive", "recall", "\"mcp\""],
    );
    assert_has(&machine.set_up(&["openclaw", "codex"]).ok().stdout, &["There is nothing to change."]);
    machine.set_up(&["openclaw", "codex", "--with", "archive"]).ok();
    assert_eq!(machine.config(CODEX)["mcp_servers"]["recap"]["args"], json!(["mcp"]));
    machine.set_up(&["openclaw", "--without", "hybrid,planner"]).ok();
    assert_eq!(machine.config(CONFIG)["recap"]["planner"], "none");
    assert_lacks(&[CONFIG, OPENCLAW].map(|file| machine.home.read(file)).concat(), &["hybrid"]);

    let machine = Machine::new();
    machine.home.set("recap.archive.enabled", false);
    machine.set_up(&["pi"]).ok();
    assert_eq!(machine.config(CONFIG)["recap"]["archive"]["enabled"], false);
}

#[test]
fn the_proxy_forwards_to_where_codex_went_before() {
    let own = "model_provider = 'mine'\n[model_providers.mine]\nbase_url = 'http://127.0.0.1:9/v2' # Local.\n";
    let cases = [
        ("", r#"{"OPENAI_API_KEY":"none"}"#, "https://api.openai.com/v1"),
        ("", r#"{"OPENAI_API_KEY":null,"tokens":{}}"#, "https://chatgpt.com/backend-api/codex"),
        ("openai_base_url = 'http://127.0.0.1:9/v1'", r#"{"auth_mode":"chatgpt"}"#, "http://127.0.0.1:9/v1"),
        (own, "", "http://127.0.0.1:9/v2"),
    ];
    for (config, login, upstream) in cases {
        let machine = Machine::new();
        machine.home.write(CODEX, config);
        machine.home.write(".codex/auth.json", login);
        machine.set_up(&["codex"]).ok();
        assert_eq!(machine.config(CONFIG)["recap"]["proxies"]["codex"]["url"], upstream);
        assert_eq!(machine.home.read(CODEX).matches("/proxy/codex").count(), 1);
        machine.uninstall(&[]).ok();
        assert_eq!(machine.home.read(CODEX), config);
    }
}
