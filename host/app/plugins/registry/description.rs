//! A plugin as `plugin list` and the server describe it.

use std::path::Path;

use recap_sandbox::Plugin;

use crate::config::Config;

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Description {
    pub id: String,
    pub label: Option<String>,
    pub version: Option<String>,
    /// The description in the plugin's manifest.
    pub description: Option<String>,
    /// The plugin's file. `None` for a bundled plugin.
    pub file: Option<String>,
    pub sha256: Option<String>,
    pub provider: bool,
    pub planner: bool,
    pub hooks: bool,
    pub selected: bool,
    pub needs: Vec<&'static str>,
    pub granted: Vec<&'static str>,
    /// Why the file does not load, or its settings do not fit. An earlier version may still be serving.
    pub error: Option<String>,
}

impl Description {
    pub fn new(id: &str, file: Option<&Path>, plugin: Option<&Plugin>, error: Option<String>, config: &Config) -> Self {
        let (label, version) = plugin.and_then(|plugin| plugin.info.clone()).unzip();
        Self {
            id: id.into(),
            label,
            version,
            description: plugin.and_then(|plugin| plugin.manifest.description.clone()),
            file: file.map(|file| file.display().to_string()),
            sha256: plugin.map(|plugin| plugin.sha256.clone()),
            provider: plugin.is_some_and(|plugin| plugin.is_provider),
            planner: plugin.is_some_and(|plugin| plugin.is_planner),
            hooks: plugin.is_some_and(|plugin| plugin.has_hooks),
            selected: config.scopes().any(|scope| config.scoped(&scope).selected().any(|selected| selected == id)),
            needs: plugin.map(Plugin::needs).unwrap_or_default(),
            granted: config.plugins.get(id).grants(),
            error,
        }
    }
}
