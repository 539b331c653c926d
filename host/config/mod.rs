//! OpenClaw's configuration, with recap's own laid over it.

mod compaction;
mod file;
mod live;
mod models;
mod plugins;
mod section;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

pub use compaction::Mode;
pub(crate) use compaction::{CompactionConfig, IdentifierPolicy};
pub(crate) use live::{LiveConfig, PruningConfig};
pub(crate) use models::{ModelConfig, ModelsConfig, ServiceConfig};
pub(crate) use plugins::{Limits, PluginConfig, PluginsConfig};
use section::{NOT_NEGATIVE, Section};
pub(crate) use section::{nearest, parse_size};

use crate::base::Result;

/// The id of the built-in LLM summarizer.
pub const BUILTIN: &str = "builtin";
/// The id of the bundled provider that needs no model.
pub const EXTRACTIVE: &str = "extractive";

/// Where the configuration comes from, and what overrides it.
///
/// By default it is the file that `RECAP_CONFIG` names, or else OpenClaw's
/// `openclaw.json` with `~/.recap/recap.json` laid over it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ConfigSource {
    /// The one file to read instead.
    pub file: Option<PathBuf>,
    /// Folders to search for plugins instead of `recap.pluginDirs`.
    pub plugin_dirs: Vec<PathBuf>,
    /// The conversation's model, as `provider/model-id` or an alias.
    pub model: Option<String>,
    /// The agent whose model to use.
    pub agent: Option<String>,
    /// The conversation's window in tokens.
    pub window: Option<usize>,
}

impl ConfigSource {
    /// Reads `file` alone.
    pub fn file(file: impl Into<PathBuf>) -> Self {
        Self { file: Some(file.into()), ..Self::default() }
    }

    /// The files to read, in order, and whether each must exist.
    fn layers(&self) -> Vec<(PathBuf, bool)> {
        if let Some(file) = self.file.clone().or_else(|| crate::base::env("RECAP_CONFIG").map(PathBuf::from)) {
            return vec![(file, true)];
        }
        let state = crate::base::env("OPENCLAW_STATE_DIR").map(|dir| expand_home(&dir));
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".openclaw")));
        let layers = [state.map(|dir| dir.join("openclaw.json")), recap_home().map(|dir| dir.join("recap.json"))];
        layers.into_iter().flatten().map(|file| (file, false)).collect()
    }
}

/// Not `Debug`, because `json` holds keys.
#[derive(Clone)]
pub(crate) struct Config {
    /// What was read, to tell whether reading again changed anything.
    pub json: serde_json::Value,
    pub compaction: CompactionConfig,
    pub live: LiveConfig,
    pub models: ModelsConfig,
    pub plugins: PluginsConfig,
    pub window: Option<usize>,
    pub max_summary_chars: usize,
    pub lock_patience: Duration,
    pub warnings: Vec<String>,
}

impl Config {
    /// Adds to `files` every path that a change of the config could come from, even if loading fails.
    pub fn load(source: &ConfigSource, files: &mut Vec<PathBuf>) -> Result<Self> {
        let layers = source.layers();
        files.extend(layers.iter().map(|(path, _)| path.clone()));
        let mut merged = json!({});
        let mut plugin_base = PathBuf::new();
        for (path, _) in layers.iter().filter(|(path, required)| *required || path.exists()) {
            let layer = file::load(path, files)?;
            if layer["recap"].get("pluginDirs").is_some() {
                plugin_base = path.with_file_name("");
            }
            file::merge(&mut merged, layer, file::Lists::Replace);
        }
        let warnings = RefCell::default();
        let mut config = Self::read(&Section::root(&merged, &warnings), source, &plugin_base)?;
        config.warnings = warnings.take();
        config.json = merged;
        Ok(config)
    }

    fn read(root: &Section, source: &ConfigSource, plugin_base: &Path) -> Result<Self> {
        let defaults = root.section("agents")?.section("defaults")?;
        let recap = root.section("recap")?;
        let lock_patience = root.section("session")?.section("writeLock")?.integer("acquireTimeoutMs", NOT_NEGATIVE)?;
        let section = defaults.section("compaction")?;
        let compaction = CompactionConfig::read(&section, &recap)?;
        let mut config = Self {
            live: LiveConfig::read(&defaults, &section, &recap, compaction.rotates)?,
            compaction,
            models: ModelsConfig::read(root, source.agent.as_deref())?,
            plugins: PluginsConfig::read(&recap, plugin_base)?,
            window: source.window,
            max_summary_chars: recap.integer("maxSummaryChars", 500..=500_000)?.unwrap_or(16_000),
            lock_patience: Duration::from_millis(lock_patience.unwrap_or(60_000) as u64),
            warnings: Vec::new(),
            json: serde_json::Value::Null,
        };
        section.finish(&["postIndexSync", "thinkingLevel"]);
        recap.finish(&[]);
        if let Some(model) = &source.model {
            config.models.conversation = vec![model.clone()];
        }
        if !source.plugin_dirs.is_empty() {
            config.plugins.dirs.clone_from(&source.plugin_dirs);
        }
        Ok(config)
    }

    /// The provider in force. With no model either, it is the one that needs none.
    pub fn provider<'a>(&'a self, chosen: Option<&'a str>) -> Option<&'a str> {
        let default = self.summary_models().is_empty().then_some(EXTRACTIVE);
        chosen.or(self.compaction.provider.as_deref()).or(default)
    }

    /// The keys that are set and that only a live conversation reads.
    pub fn live_only_keys(&self) -> Vec<String> {
        let is_set =
            |key: &&str| self.json["agents"]["defaults"].pointer(&format!("/{}", key.replace('.', "/"))).is_some();
        live::KEYS.into_iter().filter(is_set).map(String::from).collect()
    }

    /// The models that may write a summary, in the order to try them.
    pub fn summary_models(&self) -> &[String] {
        match &self.compaction.model {
            Some(exact) => std::slice::from_ref(exact),
            None => &self.models.conversation,
        }
    }
}

pub(crate) fn recap_home() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".recap"))
}

fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
