//! recap's own configuration, and OpenClaw's under it for OpenClaw's conversations.

mod agents;
mod archive;
mod compaction;
mod environment;
mod file;
mod live;
mod models;
mod paths;
mod plugins;
mod postgres_url;
mod proxies;
mod section;
mod services;
mod unknown_keys;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use recap_core::compaction::CompactionConfig;
use recap_core::{Error, Result};
use serde_json::{Value, json};

use agents::Overrides;
pub(crate) use agents::{Agent, Scope};
pub(crate) use archive::ArchiveConfig;
pub(crate) use environment::Environment;
pub(crate) use file::Shallow;
pub(crate) use live::LiveConfig;
pub(crate) use models::{ModelName, ModelsConfig};
pub(crate) use paths::{
    OpenclawPaths, claude_folder, codex_folder, codex_session_folders, expand_home, is_in_pis_folder,
    moved_pi_sessions, opencode_folder, pi_folder, recap_home,
};
pub(crate) use plugins::{GrantedUrl, PluginConfig, PluginsConfig, parse_sha256};
pub(crate) use postgres_url::PostgresUrl;
pub(crate) use proxies::{PROXY_ROUTE, ProxiesConfig, ProxyConfig, parse_proxy, proxy_in};
use section::{NOT_NEGATIVE, POSITIVE, ReadLog, Section};
pub(crate) use section::{nearest, parse_size};
pub(crate) use services::{ModelConfig, RequestAuth, ServiceConfig};

/// The id of the built-in LLM summarizer.
pub const BUILTIN: &str = "builtin";
/// The id of the bundled provider that needs no model.
pub const EXTRACTIVE: &str = "extractive";
/// The id of the bundled provider that has a model write the summary.
pub const HYBRID: &str = "hybrid";

/// The id of the bundled planner.
pub(crate) const CACHE_AWARE: &str = "cache-aware";
/// As an agent's `planner`, this switches off the one that all agents share.
pub(crate) const NO_PLANNER: &str = "none";

/// The smallest window that recap works with.
pub const MIN_WINDOW: u32 = 256;

/// Where the configuration comes from, and what overrides it.
///
/// By default it is the file that `RECAP_CONFIG` names, or else `~/.recap/recap.json`.
/// For OpenClaw's conversations, that second file is laid over OpenClaw's `openclaw.json`.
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

    /// The file that is read in place of the usual ones.
    pub(crate) fn named_file(&self) -> Option<PathBuf> {
        self.file.clone().or_else(|| crate::os::env("RECAP_CONFIG").map(PathBuf::from))
    }
}

/// As it is loaded, it has the settings that all agents share. [`Self::scoped`] gives those of one agent.
///
/// It is not `Debug`, because `json` holds keys.
#[derive(Clone)]
pub(crate) struct Config {
    json: Arc<Value>,
    /// The same with the `agents` section of `openclaw.json` under it, if there is such a file.
    with_openclaw: Option<Arc<Self>>,
    agents: BTreeMap<&'static str, Overrides>,
    /// `--model` was given, which wins over an agent's own model.
    has_model_flag: bool,
    /// The compaction model was named for this agent alone.
    has_own_model: bool,
    /// The only model is the one that OpenClaw talks to, as `openclaw.json` names it.
    has_only_openclaws_model: bool,
    planner: Option<String>,
    /// The operator's figure for how long the prompt cache lasts.
    pub cache_lifetime: Option<Duration>,
    pub environment: Environment,
    pub places: OpenclawPaths,
    pub compaction: CompactionConfig,
    pub live: LiveConfig,
    pub models: ModelsConfig,
    pub plugins: PluginsConfig,
    pub proxies: ProxiesConfig,
    pub archive: ArchiveConfig,
    pub keeps_history: bool,
    pub window: Option<usize>,
    pub max_summary_chars: usize,
    /// What one compaction may spend on models, whoever summarizes.
    pub max_model_tokens: Option<usize>,
    pub lock_timeout: Duration,
    pub warnings: Vec<String>,
}

impl Config {
    /// Adds to `files` every path that a change of the config could come from, even if loading fails.
    pub fn load(source: &ConfigSource, files: &mut Vec<PathBuf>) -> Result<Self> {
        let named = source.named_file();
        let mut places = OpenclawPaths::find(source.profile.as_deref(), named.as_deref());
        let is_named = source.profile.is_some() || crate::os::env("OPENCLAW_CONFIG_PATH").is_some();
        // Each file comes with whether it must exist.
        let (of_openclaw, own) = match named {
            Some(file) => {
                places.config = Some(file.clone()).filter(|file| file.ends_with("openclaw.json"));
                (None, Some((file, true)))
            }
            None => (
                places.config.clone().map(|file| (file, is_named)),
                recap_home().map(|dir| (dir.join("recap.json"), false)),
            ),
        };
        files.extend(places.env_files.iter().cloned());
        files.extend(of_openclaw.iter().chain(&own).map(|(path, _)| path.clone()));
        let (mut plugin_base, mut warnings) = (PathBuf::new(), Vec::new());
        let own_file = own.as_ref().map(|(path, _)| path.clone()).filter(|path| path.ends_with("recap.json"));
        let mut load = |layer: Option<(PathBuf, bool)>| {
            let Some((path, _)) = layer.filter(|(path, required)| *required || path.exists()) else { return Ok(None) };
            let layer = file::load(&path, &file::USED_SECTIONS, &places.include_roots, files)?;
            if layer["recap"].get("pluginDirs").is_some() {
                plugin_base = path.with_file_name("");
            }

            Result::<_>::Ok(Some(layer))
        };
        let (of_openclaw, own) = (load(of_openclaw)?, load(own)?.unwrap_or(json!({})));
        let (has_openclaw, own_agents) = (of_openclaw.is_some(), own["agents"].clone());
        let mut merged = of_openclaw.unwrap_or(json!({}));
        file::merge(&mut merged, own, file::Lists::Replace);
        warnings.extend(places.unused_profile.as_ref().map(|unused| {
            format!(
                "config: as in OpenClaw, OPENCLAW_PROFILE alone does not select {}. Pass --profile",
                unused.display()
            )
        }));
        let environment = Environment::load(&places.env_files, &merged, &mut warnings);
        let read = |json: &Value, source: &ConfigSource, warnings: Vec<String>| {
            let log = ReadLog::default();
            let config = Self::read(&Section::root(json, &environment, &log), source, &plugin_base)?;
            let unknown = own_file.iter().flat_map(|file| unknown_keys::warnings(file, &log));
            let warnings = unknown.chain(warnings).chain(log.warnings.take()).collect();
            let (environment, places) = (environment.clone(), places.clone());
            Result::<_>::Ok(Self { warnings, json: json.clone().into(), environment, places, ..config })
        };
        let whole = read(&merged, source, warnings)?;
        if !has_openclaw {
            return Ok(whole);
        }
        // The `agents` section chooses a provider and a model. The other sections only define what may be chosen.
        merged["agents"] = own_agents;
        let without_agent = ConfigSource { agent: None, ..source.clone() };
        let shared = read(&merged, source, Vec::new()).or_else(|_| read(&merged, &without_agent, Vec::new()))?;
        Ok(Self { warnings: whole.warnings.clone(), with_openclaw: Some(whole.into()), ..shared })
    }

    /// The settings that apply without any file.
    pub fn defaults(source: &ConfigSource) -> Result<Self> {
        Self::read(&Section::root(&json!({}), &Environment::default(), &ReadLog::default()), source, Path::new(""))
    }

    /// Whether the files set `key` for all agents.
    pub fn has_key(&self, key: &[&str]) -> bool {
        !key.iter().fold(&*self.json, |parent, part| &parent[part]).is_null()
    }

    /// The settings for the conversations of `scope`.
    pub fn scoped(&self, scope: &Scope) -> Self {
        let mut config = self.clone();
        if let Some(whole) = self.with_openclaw.as_deref().filter(|_| *scope == Scope::OPENCLAW) {
            let Self { json, compaction, live, models, .. } = whole.clone();
            let has_only_openclaws_model = self.summary_models().is_empty() && compaction.model.is_none();
            config = Self { json, compaction, live, models, has_only_openclaws_model, ..config };
        }
        let of_agent = scope.agent().and_then(|name| self.agents.get(name));
        let of_proxy = scope.proxy().and_then(|name| self.proxies.by_name.get(name)?.as_ref().ok());
        for overrides in of_agent.into_iter().chain(of_proxy.map(|proxy| &proxy.overrides)) {
            let Overrides { provider, model, keep_recent_tokens, archive, planner, cache_lifetime } = overrides.clone();
            config.planner = planner.or(config.planner);
            config.cache_lifetime = cache_lifetime.or(config.cache_lifetime);
            let rules = &mut config.compaction;
            rules.provider = provider.or(rules.provider.take());
            rules.keep_recent_tokens = keep_recent_tokens.or(rules.keep_recent_tokens);
            if model.is_some() {
                (rules.model, config.has_own_model) = (model.filter(|_| !self.has_model_flag), true);
            }
            config.archive.is_enabled = archive.unwrap_or(config.archive.is_enabled);
        }
        config
    }

    /// Every scope that a conversation can have under this config, apart from Codex's at a proxy.
    pub fn scopes(&self) -> impl Iterator<Item = Scope> {
        let proxies = self.proxies.by_name.iter().filter(|(_, proxy)| proxy.is_ok());
        let agents = self.agents.keys().map(|name| Scope::of_caller(name));
        agents.chain(proxies.map(|(name, _)| Scope::Proxy(name.clone())))
    }

    /// Whether reading the files again has changed nothing.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let whole = |config: &Self| config.with_openclaw.as_ref().map(|whole| whole.json.clone());
        self.json == other.json && whole(self) == whole(other) && self.environment == other.environment
    }

    /// What the gateway reads of its compaction, its plugins and its tools, without recap's own file.
    pub fn of_openclaw(&self) -> Result<Value> {
        let missing = "there is no openclaw.json. Pass --profile, or set OPENCLAW_CONFIG_PATH as the gateway has it";
        let path = self.places.config.as_ref().filter(|path| path.exists()).ok_or_else(|| Error::config(missing))?;
        file::load(path, &["agents", "plugins", "tools"], &self.places.include_roots, &mut Vec::new())
    }

    /// `text` with its `${VARS}` filled in, unless one is not set.
    pub fn expand(&self, text: &str) -> Option<String> {
        Section::root(&self.json, &self.environment, &ReadLog::default()).expand("", text).ok()
    }

    fn read(root: &Section, source: &ConfigSource, plugin_base: &Path) -> Result<Self> {
        let defaults = root.section("agents")?.section("defaults")?;
        let recap = root.section("recap")?;
        let lock_timeout = root.section("session")?.section("writeLock")?.integer("acquireTimeoutMs", NOT_NEGATIVE)?;
        let section = defaults.section("compaction")?;
        let compaction = compaction::read(&section, &recap)?;
        let mut config = Self {
            agents: Overrides::of_agents(&recap)?,
            has_model_flag: source.model.is_some(),
            has_own_model: false,
            has_only_openclaws_model: false,
            planner: recap.name("planner")?,
            cache_lifetime: recap.seconds("cacheSeconds")?,
            live: LiveConfig::read(&defaults, &section, &recap, compaction.rotates)?,
            compaction,
            models: ModelsConfig::read(root, source)?,
            plugins: PluginsConfig::read(&recap, plugin_base)?,
            proxies: ProxiesConfig::read(&recap, source)?,
            archive: ArchiveConfig::read(&recap)?,
            keeps_history: archive::read_history(&recap)? && source.keeps_history,
            window: source.window,
            max_summary_chars: recap.integer("maxSummaryChars", 500..=500_000)?.unwrap_or(16_000),
            max_model_tokens: recap.integer("maxModelTokens", POSITIVE)?,
            lock_timeout: Duration::from_millis(lock_timeout.unwrap_or(60_000) as u64),
            warnings: Vec::new(),
            json: Arc::default(),
            with_openclaw: None,
            environment: Environment::default(),
            places: OpenclawPaths::default(),
        };
        section.finish(&["postIndexSync", "thinkingLevel"]);
        recap.finish(&[]);
        let of_proxies = config.proxies.by_name.values().flatten().map(|proxy| &proxy.overrides);
        config.archive.is_enabled_for_any |=
            config.agents.values().chain(of_proxies).any(|it| it.archive == Some(true));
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

    /// The provider for an agent that has a summarizer of its own. A model takes its place only if it is that agent's.
    pub fn provider_for_bridge(&self) -> &str {
        self.compaction.provider.as_deref().unwrap_or(if self.has_own_model { BUILTIN } else { EXTRACTIVE })
    }

    pub fn planner(&self) -> Option<&str> {
        self.planner.as_deref().filter(|id| *id != NO_PLANNER)
    }

    /// The ids of the provider and the planner in force.
    pub fn selected(&self) -> impl Iterator<Item = &str> {
        self.provider(None).into_iter().chain(self.planner())
    }

    /// Whether anything is to be decided before each request.
    pub fn plans(&self) -> bool {
        self.planner().is_some() || self.live.pruning.enabled
    }

    /// Whether `provider` calls no model and no API, so that its summaries cost nothing and take no time.
    pub fn is_free(&self, provider: &str) -> bool {
        provider != BUILTIN && self.plugins.get(provider).grants().is_empty()
    }

    /// Whether `provider` writes with a model.
    pub fn calls_model(&self, provider: &str) -> bool {
        provider == BUILTIN || self.plugins.get(provider).allow_llm
    }

    /// Whether a model that the agent lends serves `provider` and its fallback, in place of a configured one.
    ///
    /// A model that was named for all agents gets an agent's text only if its provider sends it there anyway.
    pub fn uses_lent_model(&self, provider: &str) -> bool {
        let has_shared_model = !self.summary_models().is_empty() && !self.has_only_openclaws_model;
        !(self.has_own_model || has_shared_model && self.calls_model(provider))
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
