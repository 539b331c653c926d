//! What lets a running agent call `recap serve`: a plugin, or for Codex the settings that lead it to the proxy.

pub mod codex;

use std::path::{Path, PathBuf};

use recap_core::Result;
use serde_json::{Value, json};

use crate::config::Agent;
use crate::os::durable;
use crate::storage::archive::{TOOL, TOOL_NAME};

pub const ID: &str = "recap-bridge";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Claude Code installs plugins only from a marketplace, so the bridge's folder is one too.
pub const MARKETPLACE: &str = "recap";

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

pub fn may_write_to(dir: &Path) -> bool {
    std::fs::read_dir(dir).into_iter().flatten().next().is_none() || is_in(dir)
}

/// Returns the version of recap that wrote the plugin in `dir`.
pub fn version_in(dir: &Path) -> Option<String> {
    let package: Value = serde_json::from_slice(&std::fs::read(dir.join("package.json")).ok()?).ok()?;
    Some(package["version"].as_str()?.into())
}

/// Whether the plugin in `dir` is of another version. Builds between two releases share one, so its code counts too.
pub fn is_outdated(agent: Agent, dir: &Path) -> bool {
    let differs = |(name, code): &(&str, &str)| std::fs::read_to_string(dir.join(name)).ok().as_deref() != Some(code);
    version_in(dir).as_deref() != Some(VERSION) || scripts(agent).iter().any(differs)
}

pub fn write(agent: Agent, dir: &Path, url: &str, token_file: &Path) -> Result<()> {
    let defaults = json!({ "agent": agent.name(), "url": url, "tokenFile": token_file.to_string_lossy() });
    let plugin = |mut package: Value, others: Vec<(&'static str, String)>| {
        let usual = json!({ "name": ID, "version": VERSION, "private": true, "type": "module" });
        usual.as_object().into_iter().flatten().for_each(|(name, value)| package[name] = value.clone());
        [vec![("defaults.js", format!("export default {defaults:#};\n")), json_file("package.json", package)], others]
            .concat()
    };
    let tool = ("tool.js", format!("export default {TOOL}"));
    let extensions = json!({ "extensions": ["./index.js"] });
    let files = match agent {
        Agent::Openclaw => plugin(json!({ "openclaw": extensions }), vec![openclaw_manifest(), tool]),
        Agent::Pi => plugin(json!({ "pi": extensions }), vec![tool]),
        Agent::Opencode => plugin(json!({ "main": "./index.js" }), vec![tool]),
        Agent::ClaudeCode => plugin(json!({}), [claude_code_manifests(), vec![tool]].concat()),
        Agent::Codex => vec![("recap.config.toml", codex::settings(url))],
    };
    for (name, content) in scripts(agent).into_iter().map(|(name, code)| (name, code.to_owned())).chain(files) {
        durable::replace(&dir.join(name), durable::Access::Public, content.as_bytes())?;
    }
    Ok(())
}

fn scripts(agent: Agent) -> Vec<(&'static str, &'static str)> {
    macro_rules! files {
        ($index:literal, $($name:literal),*) => { vec![("index.js", include_str!($index)), $(($name, include_str!($name))),*] };
    }
    match agent {
        Agent::Openclaw => files!(
            "openclaw.js",
            "openclaw-model.js",
            "openclaw-sessions.js",
            "protocol.js",
            "lending.js",
            "client.js",
            "recall.js"
        ),
        Agent::Pi => {
            files!(
                "pi.js",
                "pi-planning.js",
                "pi-span.js",
                "planning.js",
                "protocol.js",
                "lending.js",
                "preparing.js",
                "client.js",
                "recall.js"
            )
        }
        Agent::Opencode => files!(
            "opencode.js",
            "opencode-model.js",
            "opencode-stubs.js",
            "opencode-recall.js",
            "recall.js",
            "planning.js",
            "protocol.js",
            "lending.js",
            "client.js"
        ),
        Agent::ClaudeCode => files!(
            "claude-code.js",
            "claude-code-api.js",
            "claude-code-planning.js",
            "planning.js",
            "claude-code-recall.js",
            "recall.js",
            "claude-code-rows.js",
            "claude-code-session.js",
            "protocol.js",
            "lending.js",
            "preparing.js"
        ),
        Agent::Codex => Vec::new(),
    }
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
    let plugin = json!({ "name": ID, "version": VERSION, "description": description });
    let listed = json!({ "name": ID, "source": "./" });
    let marketplace = json!({ "name": MARKETPLACE, "owner": { "name": MARKETPLACE }, "plugins": [listed] });
    vec![
        json_file(".claude-plugin/plugin.json", plugin),
        json_file(".claude-plugin/marketplace.json", marketplace),
        json_file("hooks/hooks.json", json!({ "modules": ["../index.js"] })),
    ]
}

/// Returns the arguments of the `recap mcp` that reaches the archive of the server at `url`.
pub fn mcp_arguments(url: &url::Url, config_flags: &[String]) -> Vec<String> {
    match crate::os::is_loopback(url) {
        true => [&["mcp".into()], config_flags].concat(),
        false => vec!["mcp".into(), "--url".into(), url.to_string()],
    }
}
