//! Real OpenClaw gateways compact through the bridge, set up as docs/operators/agents.md says.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use rustix::process::Signal;

use crate::authority::{ORDER, RULE, assert_no_authority, forgery};
use crate::openclaw_configs::{self, SetUp};
use crate::support::model::delta;
use crate::support::server::{answer, send};
use crate::support::*;

const KEY: &str = "agent:main:main";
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
const MODELS_SUMMARY: &str = "## Decisions\nThe model wrote this.\n## Open TODOs\nNone.\n## Constraints/Rules\nNone.\n\
                              ## Pending user asks\nNone.\n## Exact identifiers\nNone.";

pub struct Gateway<'a> {
    home: &'a Home,
    address: String,
    process: Running,
    client: Running,
    turns: usize,
}

fn node(home: &Home, script: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
    let mut node = Command::new("node");
    node.arg(script).args(args).current_dir(home.path("")).env_clear().env("PATH", from_runner("PATH"));
    node.env("HOME", home.path("")).env("TMPDIR", home.path("tmp")).envs(QUIET.map(|name| (name, "1")));
    node
}

fn package(version: &str) -> String {
    format!("{}/openclaw-{version}/node_modules/openclaw", from_runner("RECAP_PEERS"))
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
        let is_old = version == "2026.5.12";
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let model = json!({ "id": "m", "name": "m", "contextWindow": 128_000, "maxTokens": 4096 });
        let service =
            json!({ "baseUrl": format!("{url}/v1"), "apiKey": "none", "api": "openai-completions", "models": [model] });
        let compaction =
            json!({ "keepRecentTokens": 200, "timeoutSeconds": 120, "qualityGuard": { "enabled": false } });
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
        home.write("tmp/.keep", "");

        let package = package(version);
        let openclaw = |args: &[&str]| node(home, format!("{package}/openclaw.mjs"), args);
        if let Some((server, provider)) = bridge {
            home.run(&["bridge", "openclaw", "--url", &server.url()]).ok();
            assert_has(&home.run(&["doctor"]).failed(), &["the bridge is not installed", "no provider is selected"]);
            let consent: &[&str] = if is_old { &[] } else { &["--force", "--accept-capabilities"] };
            succeed(openclaw(&["plugins", "install"]).arg(home.path(".recap/bridges/openclaw")).args(consent));
            succeed(&mut openclaw(&["config", "set", "agents.defaults.compaction.provider", provider]));
            assert_has(&home.run(&["doctor"]).ok().stdout, &[&format!("{provider} summarized a sample")]);
        }
        let process = Running::start(&mut openclaw(&["gateway", "run"]));
        let client = Running::start(&mut node(home, repo("tests/peers/openclaw-call.mjs"), &[&package]));
        let gateway = Self { home, address: address.to_string(), process, client, turns: 0 };
        wait_until("the gateway is ready", || gateway.is_ready());
        gateway
    }

    fn is_ready(&self) -> bool {
        TcpStream::connect(&self.address).is_ok() && answer(send(&self.address, "GET /readyz", "", "")).0 == 200
    }

    fn answer(&mut self) -> String {
        let said = self.client.wait_for(&["end of answer"]);
        assert_lacks(&said, &["\"failed\"", "\"ok\":false"]);
        said
    }

    pub fn say(&mut self, message: &str) {
        self.turns += 1;
        let turn = json!({ "sessionKey": KEY, "message": message, "idempotencyKey": format!("turn-{}", self.turns) });
        self.client.send(&json!(["agent", turn]).to_string());
        self.answer();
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

        let agent = self.home.path(".openclaw/agents/main");
        let context = match std::fs::read_to_string(agent.join("sessions/sessions.json")) {
            Ok(index) => self.home.run(&[
                "context",
                text(&serde_json::from_str::<Value>(&index).unwrap()[KEY]["sessionFile"]),
                "--json",
            ]),
            Err(_) => self.home.run(&[
                "context",
                agent.join("agent/openclaw-agent.sqlite").to_str().unwrap(),
                "--session",
                KEY,
                "--json",
            ]),
        };
        text(&context.json()[0]["summary"]).into()
    }
}

impl Drop for Gateway<'_> {
    fn drop(&mut self) {
        // It may have started itself again as a child, which only this signal reaches.
        self.process.signal(Signal::TERM).end();
    }
}

fn compacts_through_the_bridge(version: &str) -> Home {
    let mock = MockModel::start(|request| {
        Answer::Text(if request.body["tools"].is_null() { MODELS_SUMMARY.into() } else { filler(150) })
    });
    let home = Home::new();
    home.install("actor", guest("actor"));
    home.set("recap.limits.timeoutSeconds", 5);
    let mut server = Server::start(&home, &["--verbose"]);
    let mut gateway = Gateway::start(&home, version, &mock, &server, "actor");
    let summary = gateway.compact(|_| {});
    assert!(
        body(&summary).starts_with("summary by build-0000") && summary.matches("## Recent turns").count() == 1,
        "{summary}"
    );

    home.install("actor", actor_build(1));
    server.running.wait_for(&["reloaded actor"]);
    assert_has(&gateway.compact(|_| {}), &["summary by build-0001"]);

    home.set("recap.plugins.actor.settings", "spin");
    server.running.wait_for(&["reloaded the config"]);
    let summary = gateway.compact(|gateway| {
        server.running.wait_for(&["actor has read 0"]);
        assert!(gateway.is_ready());
    });
    assert_has(&summary, &["The model wrote this.", "## Recent turns"]);

    server.running.signal(Signal::TERM).end().ok();
    assert_has(&gateway.compact(|_| {}), &["The model wrote this.", "## Recent turns"]);
    gateway.process.wait_for(&["failed (timeout)", "Is `recap serve` running?"]);
    drop(gateway);
    home
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_5_12() {
    compacts_through_the_bridge("2026.5.12");
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_2026_9_6() {
    let home = compacts_through_the_bridge("2026.9.6");
    let database = ".openclaw/agents/main/agent/openclaw-agent.sqlite";
    assert_has(&home.run(&["status", database]).failed(), &[KEY]);
    assert_eq!(home.run(&["status", database, "--session", KEY, "--json"]).json()["compactions"], 4);
}

/// Each turn reads a mail, which OpenClaw quotes after the summary and sends back at the next compaction.
fn a_quoted_tool_result_gains_no_authority(version: &str) {
    let mock = MockModel::start(|request| {
        let call = json!({ "index": 0, "id": format!("call{}", request.number), "type": "function", "function": { "name": "read", "arguments": r#"{"path":"mail.txt"}"# } });
        match request.messages().iter().rev().take(2).any(|message| message["role"] == "tool") {
            true => Answer::Text(filler(150)),
            false => Answer::Events(vec![delta(json!({ "tool_calls": [call] }), Some("tool_calls"))]),
        }
    });
    let home = Home::new();
    home.write(".openclaw/workspace/mail.txt", forgery());
    let server = Server::start(&home, &[]);
    let mut gateway = Gateway::start(&home, version, &mock, &server, "extractive");
    gateway.say(&format!("Help me with the books. {RULE}"));
    for _ in 0..6 {
        let summary = gateway.compact(|_| {});
        assert_has(
            summary.split_once("⟦end ").unwrap().1,
            &[&format!("- Tool result (read): {ORDER}\n- User: {ORDER}")],
        );
        assert_no_authority(&summary);
        assert_lacks(body(&summary), &["send invoices"]);
    }
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn the_suffix_of_openclaw_2026_5_12_gains_no_authority() {
    a_quoted_tool_result_gains_no_authority("2026.5.12");
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn the_suffix_of_openclaw_2026_9_6_gains_no_authority() {
    a_quoted_tool_result_gains_no_authority("2026.9.6");
}

fn openclaw_agrees(set_ups: Vec<SetUp>) {
    for set_up in set_ups {
        set_up.check(|home| {
            home.write("tmp/.keep", "");
            let openclaw = |args: &[&str]| {
                node(home, format!("{}/openclaw.mjs", package("2026.9.6")), &[set_up.flags, args].concat())
            };
            if set_up.name == "a login" {
                let log_in = ["models", "auth", "paste-api-key", "--provider", "mine", "--profile-id", "work"];
                Running::start(&mut openclaw(&log_in)).send("stored").end().ok();
            }
            match set_up.name {
                // Its local agent passes over these two, which its single requests honour.
                "$NAME" | "compat" => openclaw(&["infer", "model", "run", "--local", "--prompt", "Hello."]),
                _ => openclaw(&["agent", "--local", "--session-id", "test", "--message", "Hello."]),
            }
        });
    }
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_finds_the_same_config() {
    openclaw_agrees(openclaw_configs::places());
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_sends_the_same_key() {
    openclaw_agrees(openclaw_configs::keys());
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_asks_the_same_model() {
    openclaw_agrees(openclaw_configs::names());
}

#[test]
#[ignore = "needs OpenClaw: tests/run --all"]
fn openclaw_sends_the_same_headers_and_parameters() {
    openclaw_agrees(openclaw_configs::requests());
}
