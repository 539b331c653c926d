//! A new user with all five real agents: `recap report`, `recap setup`, a compaction and a recall in each, and `recap uninstall`.

use std::process::Command;

use crate::support::gateway::{self, node, package};
use crate::support::*;

const VALUE: &str = "purple walrus";
const LAST: &str = "extractive summarized";
const FOLDERS: [&str; 6] = [".claude", ".claude.json", ".codex", ".config", ".openclaw", ".pi"];
const CONFIGS: [&str; 4] =
    [".claude/settings.json", ".codex/config.toml", ".openclaw/openclaw.json", ".pi/agent/settings.json"];

struct Machine {
    manager: Manager,
    home: Home,
    model: Upstream,
    program: String,
}

impl Machine {
    /// With `RECAP_WHEEL`, the program comes from that file.
    fn new() -> Self {
        let (home, mut program) = (Home::new(), env!("CARGO_BIN_EXE_recap").to_owned());
        if let Ok(wheel) = std::env::var("RECAP_WHEEL") {
            succeed(Command::new("python3").args(["-m", "venv"]).arg(home.path("venv")));
            succeed(Command::new(home.path("venv/bin/pip")).args(["install", "--no-index", &wheel]));
            program = home.path("venv/bin/recap").display().to_string();
        }
        let lines = filler(600).replace("dog. ", "dog.\n");
        let notes = format!("{lines}the gate opens with {VALUE}\n{lines}");
        home.write("notes.txt", &notes);
        home.write(".openclaw/workspace/notes.txt", notes);
        Self { manager: Manager::install(&home), home, model: Upstream::start(usize::MAX).taking_any_order(), program }
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        agent_command(&self.home, &self.model, program, args)
    }

    /// Returns what it printed.
    #[track_caller]
    fn run(&self, program: &str, args: &[&str]) -> String {
        succeed(&mut self.command(program, args))
    }

    #[track_caller]
    fn recap(&self, args: &[&str]) -> String {
        let mut command = self.command(&self.program, args);
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_str().unwrap();
        let path = format!("{}:{path}", self.manager.folder.display());
        succeed(command.env("PATH", path).env("XDG_CACHE_HOME", scratch("cache")))
    }

    fn set_up(&self) -> String {
        self.recap(&["setup", "--yes", "--url", &self.manager.url])
    }

    fn sent(&self) -> String {
        self.model.last().to_string()
    }

    /// The agent has just gone on from a summary. `say` gives it one more turn, in which its model calls `tool`.
    #[track_caller]
    fn assert_recalls(&self, tool: &str, say: impl FnOnce(&str)) {
        let sent = self.sent();
        assert_has(&sent, &["⟦summary by extractive⟧", "recap_recall", "The number of an entry to open"]);
        assert_lacks(&sent, &[VALUE]);
        self.model.call(tool, json!({ "handle": handle_in(&sent), "query": "What opens the gate?" }));
        say("What opens it?");
        assert_has(&self.sent(), &[VALUE, "These are quotations"]);
    }

    /// Runs a command that the bridge has added, which must not reach the model.
    #[track_caller]
    fn without_model(&self, command: impl FnOnce()) {
        let requests = self.model.accepted().len();
        command();
        assert_eq!(self.model.accepted().len(), requests);
    }

    fn claude(&self, words: &str) -> String {
        self.run("claude", &["-p", "-c", words])
    }

    fn codex(&self, words: &str) {
        self.run(
            "codex",
            &["exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", "resume", "--last", words],
        );
    }

    fn opencode(&self, words: &str) {
        self.run("opencode", &["run", "-c", "--title", "test", words]);
    }

    fn claude_code_compacts_and_recalls(&self) {
        self.model.call("Bash", json!({ "command": "cat notes.txt" }));
        self.claude("Read the notes.");
        assert_has(&self.sent(), &[VALUE]);
        self.claude("/compact");
        self.claude("Go on.");
        self.assert_recalls("mcp__recap-bridge__recap_recall", |words| _ = self.claude(words));
        self.without_model(|| assert_has(&self.claude("/recap-last"), &[LAST, "User: Read the notes."]));
        self.claude("Go on.");
        assert_lacks(&self.sent(), &[LAST]);
    }

    fn codex_compacts_and_recalls(&self) {
        self.model.call("exec_command", json!({ "cmd": "cat notes.txt" }));
        self.codex("Read the notes.");
        assert_has(&self.sent(), &[VALUE]);
        self.model.report(90_000);
        self.codex("Thanks.");
        self.codex("Go on.");
        self.assert_recalls("mcp__recap/recap_recall", |words| self.codex(words));
    }

    fn opencode_compacts_and_recalls(&self) {
        self.model.call("read", json!({ "filePath": self.home.path("notes.txt") }));
        self.opencode("Read the notes.");
        assert_has(&self.sent(), &[VALUE]);
        self.model.report(49_000);
        self.opencode("Go on.");
        self.assert_recalls("recap_recall", |words| self.opencode(words));
        let command = || _ = self.command("opencode", &["run", "-c", "--command", "recap"]).finish();
        self.without_model(command);
        let token = format!("authorization: Bearer {}\r\n", self.home.read(".recap/token").trim());
        let metrics = server::answer(server::send(&self.manager.url["http://".len()..], "GET /metrics", &token, "")).1;
        assert_has(line_with(&metrics, "/v1/last"), &["200"]);
    }

    fn pi_compacts_and_recalls(&self, pi: &mut Pi) {
        self.model.call("read", json!({ "path": "notes.txt" }));
        pi.say("Read the notes.");
        assert_has(&self.sent(), &[VALUE]);
        pi.say(&filler(600));
        pi.compact();
        pi.say("Go on.");
        self.assert_recalls("recap_recall", |words| _ = pi.say(words));
        self.without_model(|| {
            _ = pi.0.send(r#"{"type":"prompt","message":"/recap"}"#).wait_for(&[LAST, "Read the notes."])
        });
    }

    fn openclaw_compacts_and_recalls(&self, gateway: &mut Gateway) {
        self.model.call("read", json!({ "path": "notes.txt" }));
        gateway.say("Read the notes.");
        assert_has(&self.sent(), &[VALUE]);
        (0..4).for_each(|_| gateway.say(&filler(300)));
        gateway.compact_now();
        gateway.say("Go on.");
        self.assert_recalls("recap_recall", |words| gateway.say(words));
        self.without_model(|| gateway.run_command("/recap", LAST));
    }

    /// Returns the gateway's address. The config has a comment, and a profile that keeps a plugin's tools out.
    fn configure_openclaw(&self, version: &str) -> String {
        let address = gateway::configure(&self.home, version, &self.model.service.url(""), |config| {
            config["tools"]["profile"] = "coding".into();
        });
        self.home.write(CONFIGS[2], format!("// Mine.\n{}", self.home.read(CONFIGS[2])));
        address
    }
}

#[test]
#[ignore = "needs the five agents: tests/run --all"]
fn five_agents_compact_and_recall_after_two_commands_and_are_as_before_after_a_third() {
    const OPENCLAW: &str = "2026.9.6";
    let machine = Machine::new();
    let (home, model) = (&machine.home, &machine.model);
    home.write(CONFIGS[0], "{\n    \"permissions\":   { \"allow\": [\"Bash\"] }\n}");
    let trusted =
        format!("projects = {{ {} = {{ trust_level = 'trusted' }} }}", json!(home.path("").canonicalize().unwrap()));
    configure_codex(
        home,
        &format!("# Mine.\nopenai_base_url = '{}'\nmodel = 'm'\n{trusted}", model.service.url("/v1")),
    );
    configure_opencode(home, model, json!({ "tail_turns": 0 }));
    let pi = pi_with(home, &model.service.url(""));
    let pi = || Pi(Running::start(&mut pi(&["--mode", "rpc", "--model", "mock/m", "--continue"])));
    let address = machine.configure_openclaw(OPENCLAW);
    let each_says = |words: &str, expected: &[&str]| {
        let agents: [&dyn Fn(); 5] = [
            &|| _ = machine.claude(words),
            &|| machine.codex(words),
            &|| machine.opencode(words),
            &|| _ = pi().say(words),
            &|| Gateway::run(home, OPENCLAW, address.clone()).say(words),
        ];
        for say in agents {
            let requests = model.accepted().len();
            say();
            assert!(model.accepted().len() > requests);
            assert_has(&machine.sent(), &[expected, &[words]].concat());
        }
    };
    each_says("Hello.", &[]);
    let (files, configs) = (home.snapshot(&FOLDERS), CONFIGS.map(|file| home.read(file)));

    let report = machine.recap(&["report"]);
    assert_has(&report, &["Read 4 conversations", "\nClaude Code ", "\nCodex ", "\npi ", "\nOpenClaw "]);
    machine.set_up();
    machine.recap(&["uninstall", "--yes"]);
    let after = home.snapshot(&FOLDERS);
    let changed = files.keys().chain(after.keys()).filter(|path| files.get(*path) != after.get(*path));
    // Each reader of a database notes itself in SQLite's index of the log.
    let changed = changed.filter(|path| !path.to_str().unwrap().ends_with(".sqlite-shm"));
    assert_eq!(Vec::from_iter(changed), [""; 0].map(std::path::Path::new));

    assert_eq!(machine.set_up().matches("its bridge is installed and selected").count(), 5);
    machine.claude_code_compacts_and_recalls();
    machine.codex_compacts_and_recalls();
    machine.opencode_compacts_and_recalls();
    machine.pi_compacts_and_recalls(&mut pi());
    machine.openclaw_compacts_and_recalls(&mut Gateway::run(home, OPENCLAW, address.clone()));
    for agent in ["claude-code", "codex", "opencode", "pi", "openclaw"] {
        assert_has(&machine.recap(&["history", "last", "--agent", agent, "--project", "."]), &[LAST]);
    }
    assert_has(&machine.recap(&["report"]), &["4 compactions that went through recap already"]);

    machine.recap(&["uninstall", "--yes"]);
    assert_eq!(CONFIGS.map(|file| home.read(file)), configs);
    each_says("Still there?", &["⟦summary by extractive⟧"]);
    assert_eq!(model.refusals(), [""; 0]);
    let left = home.snapshot(&FOLDERS).into_keys().filter(|path| path.to_str().unwrap().contains("recap"));
    assert_eq!(Vec::from_iter(left), [""; 0].map(std::path::Path::new));
    // Claude Code keeps the tools of a session that it resumes, so only a new one shows that the tool is gone.
    machine.run("claude", &["-p", "Hello."]);
    assert_lacks(&machine.sent(), &["recap_recall"]);
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_5_12_takes_the_set_up() {
    const OPENCLAW: &str = "2026.5.12";
    let machine = Machine::new();
    let address = machine.configure_openclaw(OPENCLAW);
    machine.recap(&["setup", "openclaw", "--yes", "--url", &machine.manager.url]);
    machine.openclaw_compacts_and_recalls(&mut Gateway::run(&machine.home, OPENCLAW, address));
    machine.recap(&["uninstall", "--yes"]);
    let validate = &mut node(&machine.home, format!("{}/openclaw.mjs", package(OPENCLAW)), &["config", "validate"]);
    assert_lacks(&(succeed(validate) + &machine.home.read(CONFIGS[2])), &["recap"]);
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_lends_its_model_to_a_bridge_that_it_loads_by_its_path() {
    const OPENCLAW: &str = "2026.9.6";
    let machine = Machine::new();
    let address = machine.configure_openclaw(OPENCLAW);
    machine.model.summarize_with(|_| "## Decisions\nThe model wrote this.".into());
    machine.recap(&["setup", "openclaw", "--yes", "--with", "hybrid", "--url", &machine.manager.url]);
    let summary = Gateway::run(&machine.home, OPENCLAW, address).compact(|_| {});
    assert_has(&summary, &["⟦summary by hybrid⟧", "The model wrote this."]);
}

#[test]
#[ignore = "needs `script`: tests/run --all"]
fn on_a_terminal_each_offer_the_plan_and_the_archive_are_asked_about() {
    let machine = Machine::new();
    let on_terminal = |arguments: &str| {
        let line = format!("PATH={} exec {} {arguments}", machine.manager.folder.display(), machine.program);
        Running::start(machine.command("script", &["-qec", &line, "/dev/null"]).env("XDG_CACHE_HOME", scratch("cache")))
    };
    let mut setup = on_terminal(&format!("setup pi --url {}", machine.manager.url));
    for (question, answer) in [("archive", ""), ("hybrid", ""), ("planner", "y"), ("Go on?", "y")] {
        setup.wait_for(&[question, "/"]);
        setup.send(answer);
    }
    setup.wait_for(&["takes these changes back"]);
    let config: Value = json5::from_str(&machine.home.read(CONFIG)).unwrap();
    assert_eq!(config, json!({ "recap": { "archive": { "enabled": true }, "planner": "cache-aware" } }));

    let archive = machine.home.write(crate::archive::FILE, "");
    for (answers, is_kept) in [("y\n", true), ("y", false)] {
        let mut uninstall = on_terminal("uninstall");
        uninstall.send(answers).wait_for(&["Delete it?", if is_kept { "It stays" } else { "is deleted" }]);
        uninstall.end().ok();
        assert_eq!(archive.exists(), is_kept);
    }
}
