//! Real Claude Code, Codex or opencode with a mock model, set up by the steps that `recap bridge` prints.

use std::process::{Command, Stdio};

use super::*;

pub struct Client {
    pub home: Home,
    pub model: Upstream,
    pub server: Server,
    /// All that `recap bridge` said.
    pub steps: String,
}

/// With every address on loopback, and all other traffic switched off.
pub fn agent_command(home: &Home, model: &Upstream, program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    let path = format!("{}/clients/node_modules/.bin:{}", from_runner("RECAP_PEERS"), from_runner("PATH"));
    command.args(args).current_dir(home.path("")).stdin(Stdio::null()).env_clear().env("PATH", path);
    command.env("HOME", home.path("")).env("TMPDIR", home.path("")).env("npm_config_offline", "true");
    command.env("ANTHROPIC_BASE_URL", model.service.url("")).env("ANTHROPIC_API_KEY", "none");
    let switches = [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_MODELS_FETCH",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    ];
    command.envs(switches.map(|name| (name, "1")));
    command
}

/// Gives Codex `route` at the top of its config, and a login.
pub fn configure_codex(home: &Home, route: &str) {
    let quiet = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false";
    home.write(".codex/config.toml", format!("{route}\nmodel_auto_compact_token_limit = 50000\n{quiet}"));
    home.write(".codex/auth.json", json!({ "auth_mode": "apikey", "OPENAI_API_KEY": "none" }).to_string());
}

pub fn configure_opencode(home: &Home, model: &Upstream, compaction: Value) {
    let options = json!({ "baseURL": model.service.url("/v1"), "apiKey": "none" });
    let models = json!({ "m": { "limit": { "context": 50_000, "output": 4000 } } });
    let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": models });
    let config = json!({ "model": "mock/m", "provider": { "mock": provider }, "compaction": compaction });
    home.write("opencode.json", config.to_string());
}

impl Client {
    /// recap is running, but no agent knows of it.
    pub fn without_bridge() -> Self {
        let (home, model) = (Home::new(), Upstream::start(usize::MAX).taking_any_order());
        home.write("notes.txt", "Some notes.");
        let server = Server::start(home.actor("markers"), &["--verbose"]);
        Self { home, model, server, steps: String::new() }
    }

    pub fn set_up(agent: &str) -> Self {
        let mut client = Self::without_bridge();
        client.steps = client.home.run(&["bridge", agent, "--url", &client.server.url()]).ok().stdout;
        let findings = client.home.run(&["doctor"]).failed();
        assert_has(line_with(&findings, &format!("error    {agent}")), &[&format!("`recap bridge {agent}`")]);
        for step in
            client.steps.lines().filter(|line| line.starts_with("  ") && (agent != "codex" || line.contains(" mcp ")))
        {
            client.run("bash", &["-c", step]);
        }
        client
    }

    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        agent_command(&self.home, &self.model, program, args)
    }

    /// Returns the last request that the model got.
    #[track_caller]
    pub fn run(&self, program: &str, args: &[&str]) -> String {
        succeed(&mut self.command(program, args));
        self.model.accepted().last().map(Value::to_string).unwrap_or_default()
    }

    /// Changes a key of recap's config, and waits until the server has it.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.home.set(key, value);
        self.server.running.wait_for(&["reloaded the config"]);
    }

    /// Codex with `route` at the top of its config, and a proxy as `recap bridge` has printed it.
    pub fn configure_codex(&mut self, route: &str) {
        if let Some(printed) = self.steps.lines().find(|line| line.starts_with("{ recap:"))
            && !self.home.read(CONFIG).contains("proxies")
        {
            let mut proxies = json5::from_str::<Value>(printed).unwrap()["recap"]["proxies"].take();
            proxies["codex"]["url"] = self.model.service.url("/v1").into();
            self.set("recap.proxies", proxies);
        }
        configure_codex(&self.home, route);
    }

    /// The line of Codex's config that leads it to the proxy, or without a bridge to the model.
    pub fn codex_route(&self) -> String {
        let printed = self.steps.lines().find(|line| line.starts_with("openai_base_url"));
        printed.map_or_else(|| self.direct_codex_route(), String::from)
    }

    /// It stands in for Codex's own address of the service.
    pub fn direct_codex_route(&self) -> String {
        format!("openai_base_url = \"{}\"", self.model.service.url("/v1"))
    }

    #[track_caller]
    pub fn codex(&self, args: &[&str]) -> String {
        self.run("codex", &[&["exec", "--skip-git-repo-check"], args].concat())
    }

    pub fn configure_opencode(&self, compaction: Value) {
        configure_opencode(&self.home, &self.model, compaction);
    }
}
