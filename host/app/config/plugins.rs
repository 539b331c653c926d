//! Where plugins are, and what each may do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use recap_core::{Error, Result};
use recap_sandbox::{CallConfig, GRANTED_URL, Limits, check_granted_url, grant_names};
use url::Url;

use super::HYBRID;
use super::section::{POSITIVE, Section};
use super::services::{Secret, headers};

#[derive(Debug, Clone)]
pub struct PluginsConfig {
    pub dirs: Vec<PathBuf>,
    /// The plugins, besides the selected provider, whose hooks are called.
    pub hooks: Vec<String>,
    pub by_id: BTreeMap<String, PluginConfig>,
    unlisted: PluginConfig,
    /// The bundled `hybrid` is of no use without a model, so selecting it is its grant.
    unlisted_hybrid: PluginConfig,
}

#[derive(Debug, Clone)]
pub struct PluginConfig {
    /// JSON text.
    pub settings: String,
    pub limits: Limits,
    pub sha256: Option<String>,
    pub allow_llm: bool,
    pub allow_http: Vec<GrantedUrl>,
    /// What is wrong with its config. It fails this plugin alone.
    pub problem: Option<Error>,
}

/// Requests may go to this address and to those under it.
#[derive(Debug, Clone)]
pub struct GrantedUrl {
    pub url: Url,
    pub headers: Vec<(String, Secret)>,
}

impl PluginsConfig {
    /// `base` is the folder that `pluginDirs` is relative to.
    pub fn read(recap: &Section, base: &Path) -> Result<Self> {
        let defaults = Limits {
            time: Duration::from_secs(30),
            memory_bytes: 256 << 20,
            llm_calls: 32,
            llm_tokens: 1_000_000,
            http_calls: 32,
            http_bytes: 32 << 20,
            compile_time: Duration::from_mins(10),
            compile_memory_bytes: 2 << 30,
        };
        let limits = overridden(defaults, recap.section("limits")?)?;
        let dirs = match recap.texts("pluginDirs")? {
            Some(dirs) => dirs.iter().map(|dir| base.join(super::expand_home(dir))).collect(),
            None => super::recap_home().map(|home| home.join("plugins")).into_iter().collect(),
        };
        let plugins = recap.section("plugins")?;
        let unlisted = PluginConfig {
            settings: "{}".into(),
            limits,
            sha256: None,
            allow_llm: false,
            allow_http: Vec::new(),
            problem: None,
        };
        let read = |id| {
            let config = plugins.section(id).and_then(|section| PluginConfig::read(id, section.strict(), limits));
            let config = config.unwrap_or_else(|problem| {
                plugins.report(&problem, &format!("{id} cannot be used"));
                PluginConfig { problem: Some(problem), ..unlisted.clone() }
            });
            (String::from(id), config)
        };
        Ok(Self {
            dirs,
            hooks: recap.texts("hooks")?.unwrap_or_default(),
            by_id: plugins.ids().map(read).collect(),
            unlisted_hybrid: PluginConfig { allow_llm: true, ..unlisted.clone() },
            unlisted,
        })
    }

    pub fn get(&self, id: &str) -> &PluginConfig {
        self.by_id.get(id).unwrap_or(if id == HYBRID { &self.unlisted_hybrid } else { &self.unlisted })
    }
}

impl PluginConfig {
    pub fn for_sandbox(&self) -> CallConfig<'_> {
        CallConfig { settings: &self.settings, limits: self.limits }
    }

    pub fn grants(&self) -> Vec<&'static str> {
        grant_names(self.allow_llm, !self.allow_http.is_empty())
    }

    fn read(id: &str, section: Section, limits: Limits) -> Result<Self> {
        let invalid = || section.invalid("sha256", "64 hex digits, as `recap plugin list --json` shows them");
        let sha256 = section.text("sha256")?.map(|pin| parse_sha256(&pin).ok_or_else(invalid)).transpose()?;
        let allow = section.section("allow")?;
        let config = Self {
            settings: section.json("settings")?.map_or("{}".into(), |json| json.to_string()),
            problem: None,
            limits: overridden(limits, section.section("limits")?)?,
            sha256,
            allow_llm: allow.flag("llm")?.unwrap_or(id == HYBRID),
            allow_http: allow.sections("http")?.into_iter().map(GrantedUrl::read).collect::<Result<_>>()?,
        };
        allow.finish(&[]);
        section.finish(&[]);
        Ok(config)
    }
}

/// In the lower case that hashes are compared in.
pub fn parse_sha256(text: &str) -> Option<String> {
    (text.len() == 64 && hex::decode(text).is_ok()).then(|| text.to_lowercase())
}

impl GrantedUrl {
    fn read(section: Section) -> Result<Self> {
        let url = section.text("url")?.and_then(|url| Url::parse(&url).ok());
        let url = url.ok_or_else(|| section.invalid("url", GRANTED_URL))?;
        check_granted_url(&url).map_err(|rule| section.invalid("url", rule))?;
        let granted = Self { url, headers: headers(&section)? };
        section.finish(&[]);
        Ok(granted)
    }
}

fn overridden(base: Limits, section: Section) -> Result<Limits> {
    let limits = Limits {
        time: section.seconds("timeoutSeconds")?.unwrap_or(base.time),
        memory_bytes: section.size("memory")?.map_or(base.memory_bytes, |bytes| bytes as usize),
        llm_calls: section.integer("llmCalls", POSITIVE)?.unwrap_or(base.llm_calls),
        llm_tokens: section.integer("llmTokens", POSITIVE)?.unwrap_or(base.llm_tokens),
        http_calls: section.integer("httpCalls", POSITIVE)?.unwrap_or(base.http_calls),
        http_bytes: section.size("httpBytes")?.unwrap_or(base.http_bytes),
        compile_time: section.seconds("compileSeconds")?.unwrap_or(base.compile_time),
        compile_memory_bytes: section.size("compileMemory")?.unwrap_or(base.compile_memory_bytes),
    };
    if limits.memory_bytes < 1 << 20 {
        return Err(section.invalid("memory", r#"at least "1mb"; a bare number counts bytes"#));
    }
    section.finish(&[]);
    Ok(limits)
}
