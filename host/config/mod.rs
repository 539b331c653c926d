//! OpenClaw's configuration, with recap's own laid over it.

mod archive;
mod compaction;
mod environment;
mod file;
mod live;
mod models;
mod places;
mod plugins;
mod proxies;
mod section;
mod services;
mod strays;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

pub(crate) use archive::ArchiveConfig;
pub use compaction::Mode;
pub(crate) use compaction::{CompactionConfig, IdentifierPolicy};
pub(crate) use environment::Environment;
pub(crate) use live::{LiveConfig, PruningConfig};
pub(crate) use models::{ModelName, ModelsConfig};
pub(crate) use places::{Places, expand_home, recap_home};
pub(crate) use plugins::{
    GrantedUrl, Limits, PluginConfig, PluginsConfig, check_granted_url, grant_names, parse_sha256,
};
pub(crate) use proxies::{PROXY_ROUTE, ProxiesConfig, ProxyConfig, parse_proxy, proxy_in};
use section::{NOT_NEGATIVE, POSITIVE, Section};
pub(crate) use section::{nearest, parse_size};
pub(crate) use services::{ModelConfig, RequestAuth, Secret, ServiceConfig};

use crate::base::Result;

/// The id of the built-in LLM summarizer.
pub const BUILTIN: &str = "builtin";
/// The id of the bundled provider that needs no model.
pub const EXTRACTIVE: &str = "extractive";

/// The smallest window that recap works with.
pub const MIN_WINDOW: u32 = 256;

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
    /// The OpenClaw profile whose config to read.
    pub profile: Option<String>,
    /// The proxies that the server's flags name.
    pub(crate) proxies: Vec<(String, url::Url)>,
    /// The server's own address.
    pub(crate) listening: Option<std::net::SocketAddr>,
    /// The command line keeps a history. A program that embeds recap has its reports.
    pub(crate) keeps_history: bool,
}

impl ConfigSource {
    /// Reads `file` alone.
    pub fn file(file: impl Into<PathBuf>) -> Self {
        Self { file: Some(file.into()), ..Self::default() }
    }
}

/// Not `Debug`, because `json` holds keys.
#[derive(Clone)]
pub(crate) struct Config {
    /// What was read, to tell whether reading again changed anything.
    pub json: serde_json::Value,
    pub environment: Environment,
    pub places: Places,
    pub compaction: CompactionConfig,
    pub live: LiveConfig,
    pub models: ModelsConfig,
    pub plugins: PluginsConfig,
    pub proxies: ProxiesConfig,
    pub archive: ArchiveConfig,
    /// The file that records each compaction.
    pub history: Option<PathBuf>,
    pub window: Option<usize>,
    pub max_summary_chars: usize,
    /// What one compaction may spend on models, whoever summarizes.
    pub max_model_tokens: Option<usize>,
    pub lock_patience: Duration,
    pub warnings: Vec<String>,
}

impl Config {
    /// Adds to `files` every path that a change of the config could come from, even if loading fails.
    pub fn load(source: &ConfigSource, files: &mut Vec<PathBuf>) -> Result<Self> {
        let named = source.file.clone().or_else(|| crate::base::env("RECAP_CONFIG").map(PathBuf::from));
        let mut places = Places::find(source.profile.as_deref(), named.as_deref());
        let is_named = source.profile.is_some() || crate::base::env("OPENCLAW_CONFIG_PATH").is_some();
        // Each with whether it must exist.
        let layers: Vec<_> = match named {
            Some(file) => {
                places.config = Some(file.clone()).filter(|file| file.ends_with("openclaw.json"));
                vec![(file, true)]
            }
            None => {
                let own = recap_home().map(|dir| (dir.join("recap.json"), false));
                places.config.clone().map(|file| (file, is_named)).into_iter().chain(own).collect()
            }
        };
        files.extend(places.env_files.iter().cloned());
        files.extend(layers.iter().map(|(path, _)| path.clone()));
        let mut merged = json!({});
        let (mut plugin_base, mut warnings) = (PathBuf::new(), Vec::new());
        for (path, _) in layers.iter().filter(|(path, required)| *required || path.exists()) {
            let layer = file::load(path, &file::USED_SECTIONS, &places.include_roots, files)?;
            if layer["recap"].get("pluginDirs").is_some() {
                plugin_base = path.with_file_name("");
            }
            file::merge(&mut merged, layer, file::Lists::Replace);
            if path.ends_with("recap.json") {
                warnings.extend(strays::warnings(path));
            }
        }
        warnings.extend(places.unused_profile.as_ref().map(|unused| {
            format!(
                "config: as in OpenClaw, OPENCLAW_PROFILE alone does not select {}. Pass --profile",
                unused.display()
            )
        }));
        let environment = Environment::load(&places.env_files, &merged, &mut warnings);
        let warnings = RefCell::new(warnings);
        let config = Self::read(&Section::root(&merged, &environment, &warnings), source, &plugin_base)?;
        Ok(Self { warnings: warnings.take(), json: merged, environment, places, ..config })
    }

    /// What the gateway reads of its compaction and its plugins, without recap's own file.
    pub fn of_openclaw(&self) -> Result<Option<serde_json::Value>> {
        let path = self.places.config.as_ref().filter(|path| path.exists());
        path.map(|path| file::load(path, &["agents", "plugins"], &self.places.include_roots, &mut Vec::new()))
            .transpose()
    }

    /// `text` with its `${VARS}` filled in, unless one is not set.
    pub fn expand(&self, text: &str) -> Option<String> {
        Section::root(&self.json, &self.environment, &RefCell::default()).expand("", text).ok()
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
            models: ModelsConfig::read(root, source)?,
            plugins: PluginsConfig::read(&recap, plugin_base)?,
            proxies: ProxiesConfig::read(&recap, source)?,
            archive: ArchiveConfig::read(&recap)?,
            history: archive::read_history(&recap)?.filter(|_| source.keeps_history),
            window: source.window,
            max_summary_chars: recap.integer("maxSummaryChars", 500..=500_000)?.unwrap_or(16_000),
            max_model_tokens: recap.integer("maxModelTokens", POSITIVE)?,
            lock_patience: Duration::from_millis(lock_patience.unwrap_or(60_000) as u64),
            warnings: Vec::new(),
            json: serde_json::Value::Null,
            environment: Environment::default(),
            places: Places::default(),
        };
        section.finish(&["postIndexSync", "thinkingLevel"]);
        recap.finish(&[]);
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

    /// The provider for an agent that has a summarizer of its own. The model in this config may be another agent's.
    pub fn provider_for_agents(&self) -> &str {
        self.compaction.provider.as_deref().unwrap_or(EXTRACTIVE)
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
