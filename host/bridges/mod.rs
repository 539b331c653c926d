//! The plugins that let a running agent call `recap serve`.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::{Result, durable};

pub const ID: &str = "recap-bridge";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Agent {
    Openclaw,
    Pi,
}

/// The address and the token's file that the bridge in `dir` was written with.
pub fn defaults(dir: &Path) -> Option<(String, PathBuf)> {
    let script = std::fs::read_to_string(dir.join("defaults.js")).ok()?;
    let defaults: serde_json::Value =
        json5::from_str(script.strip_prefix("export default ")?.trim().trim_end_matches(';')).ok()?;
    Some((defaults["url"].as_str()?.into(), defaults["tokenFile"].as_str()?.into()))
}

pub fn write(agent: Agent, dir: &Path, url: &str, token_file: &Path) -> Result<()> {
    let (key, index) = match agent {
        Agent::Openclaw => ("openclaw", include_str!("openclaw.js")),
        Agent::Pi => ("pi", include_str!("pi.js")),
    };
    let package = json!({
        "name": ID,
        "version": env!("CARGO_PKG_VERSION"),
        "private": true,
        "type": "module",
        key: { "extensions": ["./index.js"] },
    });
    let text = json!({ "type": "string" });
    let manifest = json!({
        "id": ID,
        // Without this, OpenClaw never registers the provider.
        "activation": { "onStartup": true },
        "configSchema": {
            "type": "object",
            "additionalProperties": false,
            "properties": { "url": text, "token": text, "tokenFile": text },
        },
        "uiHints": { "token": { "sensitive": true } },
    });
    let defaults = json!({ "url": url, "tokenFile": token_file.to_string_lossy() });
    let files = [
        ("index.js", index.into()),
        ("client.js", include_str!("client.js").into()),
        ("defaults.js", format!("export default {defaults:#};\n")),
        ("package.json", format!("{package:#}\n")),
    ];
    let manifest = (agent == Agent::Openclaw).then(|| ("openclaw.plugin.json", format!("{manifest:#}\n")));
    files
        .into_iter()
        .chain(manifest)
        .try_for_each(|(name, content)| durable::replace(&dir.join(name), durable::Access::Public, content.as_bytes()))
}
