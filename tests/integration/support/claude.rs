//! A running Claude Code.

use super::*;

/// With this, Claude Code compacts at 167,000 tokens.
const SMALL_WINDOW: (&str, &str) = ("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "200000");

/// One process for a whole conversation, since Claude Code forgets the skills in use when it ends.
pub struct Claude(pub Running);

impl Claude {
    pub fn start(client: &Client, flags: &[&str]) -> Self {
        let usual = [
            "-p",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--verbose",
            "--allowedTools=Bash,Skill",
        ];
        let mut command = client.command("claude", &[&usual, flags].concat());
        Self(Running::start(command.env("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1").envs([SMALL_WINDOW])))
    }

    pub fn type_in(&mut self, words: &str) -> &mut Running {
        self.0.send(&json!({ "type": "user", "message": { "role": "user", "content": words } }).to_string())
    }

    /// Returns all that Claude Code printed.
    pub fn say(&mut self, words: &str) -> String {
        self.type_in(words).wait_for(&[r#""type":"result""#])
    }
}

/// Starts the interactive client on a terminal, past its first-run questions.
pub fn claude_on_terminal(client: &Client, arguments: &str) -> Running {
    let folder = client.home.path("").canonicalize().unwrap();
    let project = json!({ folder.to_str().unwrap(): { "hasTrustDialogAccepted": true } });
    let state = json!({ "hasCompletedOnboarding": true, "customApiKeyResponses": { "approved": ["none"] }, "projects": project });
    client.home.write(".claude.json", state.to_string());
    let on_terminal = format!("stty cols 200 rows 100; exec claude {arguments}");
    Running::start(
        client.command("script", &["-qec", &on_terminal, "/dev/null"]).envs([("TERM", "xterm-256color"), SMALL_WINDOW]),
    )
}
