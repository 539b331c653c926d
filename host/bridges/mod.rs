//! What lets a running agent call `recap serve`: a plugin, or for Codex the settings that lead it to the proxy.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::archive::{TOOL, TOOL_NAME};
use crate::base::{Result, durable};
use crate::config::PROXY_ROUTE;

pub const ID: &str = "recap-bridge";
/// Claude Code installs plugins only from a marketplace, so the bridge's folder is one too.
pub const MARKETPLACE: &str = "recap";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Agent {
    Openclaw,
    Pi,
    ClaudeCode,
    Codex,
    Opencode,
}

impl Agent {
    pub fn name(self) -> &'static str {
        ["openclaw", "pi", "claude-code", "codex", "opencode"][self as usize]
    }
}

/// The address and the token's file that the bridge in `dir` was written with.
pub fn defaults(dir: &Path) -> Option<(String, PathBuf)> {
    let script = std::fs::read_to_string(dir.join("defaults.js")).ok()?;
    let defaults: Value = json5::from_str(script.strip_prefix("export default ")?.trim().trim_end_matches(';')).ok()?;
    Some((defaults["url"].as_str()?.into(), defaults["tokenFile"].as_str()?.into()))
}

pub fn is_in(dir: &Path) -> bool {
    let has = |file: &str, mark: String| std::fs::read_to_string(dir.join(file)).is_ok_and(|text| text.contains(&mark));
    has("package.json", format!("\"{ID}\"")) || has("recap.config.toml", format!("# {ID}:"))
}

pub fn write(agent: Agent, dir: &Path, url: &str, token_file: &Path) -> Result<()> {
    let defaults = json!({ "agent": agent.name(), "url": url, "tokenFile": token_file.to_string_lossy() });
    let plugin = |index: &str, mut package: Value| {
        let usual = json!({ "name": ID, "version": env!("CARGO_PKG_VERSION"), "private": true, "type": "module" });
        usual.as_object().into_iter().flatten().for_each(|(name, value)| package[name] = value.clone());
        vec![
            ("index.js", index.to_owned()),
            ("protocol.js", include_str!("protocol.js").into()),
            ("defaults.js", format!("export default {defaults:#};\n")),
            json_file("package.json", package),
        ]
    };
    let client = ("client.js", include_str!("client.js").to_owned());
    let recall = ("recall.js", include_str!("recall.js").to_owned());
    let tool = ("tool.js", format!("export default {TOOL}"));
    let extensions = json!({ "extensions": ["./index.js"] });
    let (main, others) = match agent {
        Agent::Openclaw => (
            plugin(include_str!("openclaw.js"), json!({ "openclaw": extensions })),
            vec![client, openclaw_manifest(), recall, tool],
        ),
        Agent::Pi => (plugin(include_str!("pi.js"), json!({ "pi": extensions })), vec![client, recall, tool]),
        Agent::Opencode => (plugin(include_str!("opencode.js"), json!({ "main": "./index.js" })), vec![client]),
        Agent::ClaudeCode => (plugin(include_str!("claude-code.js"), json!({})), claude_code_manifests()),
        Agent::Codex => (vec![("recap.config.toml", codex_settings(url))], Vec::new()),
    };
    for (name, content) in main.into_iter().chain(others) {
        durable::replace(&dir.join(name), durable::Access::Public, content.as_bytes())?;
    }
    Ok(())
}

/// For Codex's `config.toml`. A provider of its own gets its summaries as text, which any service can read later.
pub fn codex_settings(url: &str) -> String {
    let base_url = json!(format!("{}{PROXY_ROUTE}codex", url.trim_end_matches('/')));
    format!(
        "# {ID}: Codex cannot reach its model while `recap serve` is down.\n\
         model_provider = \"recap\"\n\
         model_providers.recap = {{ name = \"recap\", base_url = {base_url}, requires_openai_auth = true }}\n"
    )
}

fn json_file(name: &str, json: Value) -> (&str, String) {
    (name, format!("{json:#}\n"))
}

fn openclaw_manifest() -> (&'static str, String) {
    let text = json!({ "type": "string" });
    let manifest = json!({
        "id": ID,
        // Without this, OpenClaw never registers the provider.
        "activation": { "onStartup": true },
        "contracts": { "tools": [TOOL_NAME] },
        "configSchema": {
            "type": "object",
            "additionalProperties": false,
            "properties": { "url": text, "token": text, "tokenFile": text },
        },
        "uiHints": { "token": { "sensitive": true } },
    });
    json_file("openclaw.plugin.json", manifest)
}

fn claude_code_manifests() -> Vec<(&'static str, String)> {
    let description = "Gets each compaction's summary from recap serve";
    let plugin = json!({ "name": ID, "version": env!("CARGO_PKG_VERSION"), "description": description });
    let listed = json!({ "name": ID, "source": "./" });
    let marketplace = json!({ "name": MARKETPLACE, "owner": { "name": MARKETPLACE }, "plugins": [listed] });
    vec![
        json_file(".claude-plugin/plugin.json", plugin),
        json_file(".claude-plugin/marketplace.json", marketplace),
        json_file("hooks/hooks.json", json!({ "modules": ["../index.js"] })),
    ]
}
