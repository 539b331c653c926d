//! Real pi with a mock model.

use std::process::Command;

use super::*;

/// Makes the commands of a pi whose model `mock/m` is at `url`.
pub fn pi_with<'a>(home: &'a Home, url: &str) -> impl Fn(&[&str]) -> Command + use<'a> {
    let service = json!({ "baseUrl": format!("{url}/v1"), "apiKey": "none", "api": "openai-completions", "models": [{ "id": "m" }] });
    home.write(".pi/agent/models.json", json!({ "providers": { "mock": service } }).to_string());
    home.write(".pi/agent/settings.json", json!({ "compaction": { "keepRecentTokens": 500 } }).to_string());
    |args| {
        let mut pi = Command::new(format!("{}/pi/node_modules/.bin/pi", from_runner("RECAP_PEERS")));
        pi.args(args).current_dir(home.path("")).env_clear().env("PATH", from_runner("PATH"));
        pi.env("HOME", home.path("")).env("PI_OFFLINE", "1");
        pi
    }
}

/// A running pi that has the bridge. Its model has the default window of 128,000 tokens.
pub struct Pi(pub Running);

impl Pi {
    /// Goes on with the client's last session, if there is one.
    pub fn start(client: &Client) -> Self {
        Self::start_keeping(client, 500)
    }

    pub fn start_keeping(client: &Client, tail_tokens: usize) -> Self {
        let pi = pi_with(&client.home, &client.model.service.url(""));
        client
            .home
            .write(".pi/agent/settings.json", json!({ "compaction": { "keepRecentTokens": tail_tokens } }).to_string());
        client.home.run(&["bridge", "pi", "--url", &client.server.url()]).ok();
        let mut command = pi(&["--mode", "rpc", "--model", "mock/m", "--continue", "--extension"]);
        Self(Running::start(command.arg(client.home.path(".recap/bridges/pi/index.js"))))
    }

    pub fn say(&mut self, words: &str) -> String {
        self.0.send(&json!({ "type": "prompt", "message": words }).to_string()).wait_for(&[r#""type":"agent_settled""#])
    }

    pub fn take_back_last_request(&mut self) {
        let said =
            self.0.send(r#"{"type":"get_fork_messages"}"#).wait_for(&[r#""command":"get_fork_messages""#, "]}}"]);
        let last = said.rsplit(r#""entryId":""#).next().unwrap().split('"').next().unwrap();
        self.0.send(&json!({ "type": "fork", "entryId": last }).to_string()).wait_for(&[r#""command":"fork""#]);
    }

    pub fn compact(&mut self) -> String {
        self.0.send(r#"{"type":"compact"}"#).wait_for(&[r#""command":"compact""#])
    }
}
