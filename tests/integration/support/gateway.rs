//! A real OpenClaw gateway, set up as docs/operators/agents.md says.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use rustix::process::Signal;

use super::server::{answer, send};
use super::*;

pub const KEY: &str = "agent:main:main";
const QUIET: [&str; 9] = [
    "OPENCLAW_NO_AUTO_UPDATE",
    "OPENCLAW_DISABLE_BONJOUR",
    "OPENCLAW_SKIP_CHANNELS",
    "OPENCLAW_SKIP_CRON",
    "OPENCLAW_SKIP_GMAIL_WATCHER",
    "OPENCLAW_SKIP_CANVAS_HOST",
    "OPENCLAW_SKIP_BROWSER_CONTROL_SERVER",
    "OPENCLAW_NO_RESPAWN",
    "DO_NOT_TRACK",
];
pub struct Gateway<'a> {
    home: &'a Home,
    address: String,
    pub process: Running,
    client: Running,
    turns: usize,
}

pub fn node(home: &Home, script: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
    let mut node = Command::new("node");
    node.arg(script).args(args).current_dir(home.path("")).env_clear().env("PATH", from_runner("PATH"));
    node.env("HOME", home.path("")).env("TMPDIR", temporary_folder(home)).envs(QUIET.map(|name| (name, "1")));
    node
}

/// OpenClaw keeps Node's compile cache there. All tests share that cache, since it cuts a third off each start.
fn temporary_folder(home: &Home) -> PathBuf {
    let (folder, cache) = (home.path("tmp"), scratch("node-compile-cache"));
    if !folder.exists() {
        std::fs::create_dir(&folder).unwrap();
        std::fs::create_dir_all(&cache).unwrap();
        std::os::unix::fs::symlink(cache, folder.join("node-compile-cache")).unwrap();
    }
    folder
}

pub fn package(version: &str) -> String {
    format!("{}/openclaw-{version}/node_modules/openclaw", from_runner("RECAP_PEERS"))
}

/// Writes a config whose model is at `url`, and returns the gateway's address.
pub fn configure(home: &Home, version: &str, url: &str, adjust: impl FnOnce(&mut Value)) -> String {
    let is_old = version == "2026.5.12";
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let model = json!({ "id": "m", "name": "m", "contextWindow": 128_000, "maxTokens": 4096 });
    let service =
        json!({ "baseUrl": format!("{url}/v1"), "apiKey": "none", "api": "openai-completions", "models": [model] });
    let compaction = json!({ "keepRecentTokens": 200, "timeoutSeconds": 120, "qualityGuard": { "enabled": false } });
    let mut config = json!({
        "update": { "checkOnStart": false },
        "discovery": { "mdns": { "mode": "off" } },
        "logging": { "file": home.path("openclaw.log") },
        "gateway": { "mode": "local", "bind": "loopback", "port": address.port(), "auth": { "mode": "token", "token": "for-tests" }, "controlUi": { "enabled": false } },
        "models": { "mode": "replace", if is_old { "pricing" } else { "catalogRefresh" }: { "enabled": false }, "providers": { "mock": service } },
        "agents": { "defaults": { "skipBootstrap": true, "heartbeat": { "every": "0m" }, "model": { "primary": "mock/m" }, "compaction": compaction } },
        "plugins": { "slots": { "memory": "none" } },
    });
    if !is_old {
        config["telemetry"]["enabled"] = false.into();
    }
    adjust(&mut config);
    home.write(".openclaw/openclaw.json", config.to_string());
    address.to_string()
}

impl<'a> Gateway<'a> {
    pub fn start(home: &'a Home, version: &str, mock: &MockModel, server: &Server, provider: &str) -> Self {
        Self::start_with(home, version, &mock.url, Some((server, provider)), |_| {})
    }

    /// Its model is at `url`. `bridge` has the server and the provider, unless OpenClaw is to compact by itself.
    pub fn start_with(
        home: &'a Home,
        version: &str,
        url: &str,
        bridge: Option<(&Server, &str)>,
        adjust: impl FnOnce(&mut Value),
    ) -> Self {
        let (is_old, address) = (version == "2026.5.12", configure(home, version, url, adjust));
        let package = package(version);
        let openclaw = |args: &[&str]| node(home, format!("{package}/openclaw.mjs"), args);
        if let Some((server, provider)) = bridge {
            home.run(&["bridge", "openclaw", "--url", &server.url()]).ok();
            assert_has(&home.run(&["doctor"]).failed(), &["the bridge is not installed", "no provider is selected"]);
            let consent: &[&str] = if is_old { &[] } else { &["--force", "--accept-capabilities"] };
            succeed(openclaw(&["plugins", "install"]).arg(home.path(".recap/bridges/openclaw")).args(consent));
            succeed(&mut openclaw(&["config", "set", "agents.defaults.compaction.provider", provider]));
            assert_has(&home.run(&["doctor"]).ok().stdout, &[&format!("{provider} summarizes"), "summarized a sample"]);
        }
        Self::run(home, version, address)
    }

    /// Starts the gateway whose config has `address`.
    pub fn run(home: &'a Home, version: &str, address: String) -> Self {
        let package = package(version);
        let process = Running::start(&mut node(home, format!("{package}/openclaw.mjs"), &["gateway", "run"]));
        let client = Running::start(&mut node(home, repo("tests/peers/openclaw-call.mjs"), &[&package]));
        let gateway = Self { home, address, process, client, turns: 0 };
        wait_until("the gateway is ready", || gateway.is_ready());
        gateway
    }

    pub fn is_ready(&self) -> bool {
        TcpStream::connect(&self.address).is_ok() && answer(send(&self.address, "GET /readyz", "", "")).0 == 200
    }

    fn answer(&mut self) -> String {
        let said = self.client.wait_for(&["end of answer"]);
        assert_lacks(&said, &["\"failed\"", "\"ok\":false"]);
        said
    }

    pub fn say(&mut self, message: &str) {
        self.turns += 1;
        let turn = json!({ "sessionKey": KEY, "message": message, "idempotencyKey": uuid::Uuid::new_v4().to_string() });
        self.client.send(&json!(["agent", turn]).to_string());
        self.answer();
    }

    /// Sends `command` as a chat would, and waits until the chat has an answer with `words`.
    pub fn run_command(&mut self, command: &str, words: &str) {
        let message = json!({ "sessionKey": KEY, "message": command, "idempotencyKey": command });
        self.client.send(&json!(["chat.send", message]).to_string());
        self.answer();
        wait_up_to(std::time::Duration::from_secs(120), "the chat has the answer", || {
            self.client.send(&json!(["chat.history", { "sessionKey": KEY, "limit": 2 }]).to_string());
            self.answer().contains(words)
        });
    }

    pub fn compact_now(&mut self) {
        self.client.send(&json!(["sessions.compact", { "key": KEY }]).to_string());
        assert_has(&self.answer(), &["\"compacted\":true"]);
    }

    /// Talks for a while, asks for a compaction, does `meanwhile`, and returns the summary that OpenClaw stored.
    pub fn compact(&mut self, meanwhile: impl FnOnce(&Self)) -> String {
        for _ in 0..4 {
            self.say(&format!("@u{} {}", self.turns + 1, filler(100)));
        }
        self.client.send(&json!(["sessions.compact", { "key": KEY }]).to_string());
        meanwhile(self);
        assert_has(&self.answer(), &["\"compacted\":true"]);
        text(&self.stored(&["context"])[0]["summary"]).into()
    }

    /// OpenClaw 2026.9.6 compacts in the background after a turn, and starts again if the next turn comes first.
    pub fn wait_for_compactions(&self, count: usize) {
        wait_until("OpenClaw has stored its compaction", || {
            self.stored(&["status", "--whole"])["compactions"] == count
        });
    }

    /// Runs a command of recap's on the session that OpenClaw has stored.
    fn stored(&self, command: &[&str]) -> Value {
        let (agent, mut recap) = (self.home.path(".openclaw/agents/main"), self.home.command(command));
        match std::fs::read_to_string(agent.join("sessions/sessions.json")) {
            Ok(index) => recap.arg(text(&serde_json::from_str::<Value>(&index).unwrap()[KEY]["sessionFile"])),
            Err(_) => recap.arg(agent.join("agent/openclaw-agent.sqlite")).args(["--session", KEY]),
        };
        recap.arg("--json").finish().json()
    }
}

impl Drop for Gateway<'_> {
    fn drop(&mut self) {
        // It may have started itself again as a child, which only this signal reaches.
        self.process.signal(Signal::TERM).end();
    }
}
