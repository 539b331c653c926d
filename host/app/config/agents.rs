//! Whose conversation it is, and the settings that apply to that agent alone.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use recap_core::Result;
use recap_core::conversation::AgentKind;
use serde::{Deserialize, Serialize};

use super::section::{POSITIVE, Section};

const API: &str = "api";

/// The agents that have a bridge.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    ValueEnum,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Agent {
    Openclaw,
    Pi,
    ClaudeCode,
    Codex,
    Opencode,
}

impl Agent {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Selects the settings for a conversation, and so decides where its text may go.
#[derive(Debug, Clone, PartialEq, Eq, Hash, strum::Display)]
pub enum Scope {
    #[strum(to_string = "{0}")]
    Agent(Agent),
    /// Any caller of the proxy with this name.
    #[strum(to_string = "proxy {0}")]
    Proxy(String),
    /// Codex, when it asks the proxy with this name for a summary.
    #[strum(to_string = "codex")]
    CodexAtProxy(String),
    /// A message array, or a caller of the server that is no bridge.
    #[strum(to_string = "api")]
    Api,
}

impl Scope {
    pub const OPENCLAW: Self = Self::Agent(Agent::Openclaw);

    /// The scope of a caller of the server that calls itself `name`.
    pub fn of_caller(name: &str) -> Self {
        Agent::from_str(name, false).map_or(Self::Api, Self::Agent)
    }

    /// Returns the agent whose conversation this is. Behind a proxy, only the conversation itself can tell.
    pub fn kind(&self) -> Option<AgentKind> {
        match self {
            Self::Agent(Agent::Openclaw) => Some(AgentKind::Openclaw),
            Self::Agent(Agent::Pi) => Some(AgentKind::Pi),
            Self::Agent(Agent::ClaudeCode) => Some(AgentKind::ClaudeCode),
            Self::Agent(Agent::Codex) | Self::CodexAtProxy(_) => Some(AgentKind::Codex),
            Self::Agent(Agent::Opencode) => Some(AgentKind::Opencode),
            Self::Proxy(_) | Self::Api => None,
        }
    }

    /// Returns the agent's name as its makers write it.
    pub fn title(&self) -> &'static str {
        match self.kind() {
            Some(AgentKind::Openclaw) => "OpenClaw",
            Some(AgentKind::Pi) => "pi",
            Some(AgentKind::ClaudeCode) => "Claude Code",
            Some(AgentKind::Codex) => "Codex",
            Some(AgentKind::Opencode) => "opencode",
            Some(AgentKind::Cline) | None => "the agent",
        }
    }

    /// Its key in `recap.agents`.
    pub(super) fn agent(&self) -> Option<&'static str> {
        match self {
            Self::Agent(agent) => Some(agent.name()),
            Self::CodexAtProxy(_) => Some(Agent::Codex.name()),
            Self::Api => Some(API),
            Self::Proxy(_) => None,
        }
    }

    /// Its key in `recap.proxies`.
    pub(super) fn proxy(&self) -> Option<&str> {
        match self {
            Self::Proxy(name) | Self::CodexAtProxy(name) => Some(name),
            Self::Agent(_) | Self::Api => None,
        }
    }

    /// The section of the config that holds its own settings.
    pub fn section(&self) -> String {
        match self.agent() {
            Some(agent) => format!("recap.agents.{agent}"),
            None => format!("recap.proxies.{}", self.proxy().unwrap_or_default()),
        }
    }
}

/// An entry of `recap.agents`, or the same keys in one of `recap.proxies`.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub keep_recent_tokens: Option<usize>,
    pub archive: Option<bool>,
    pub planner: Option<String>,
    pub cache_lifetime: Option<Duration>,
}

impl Overrides {
    pub fn read(section: &Section) -> Result<Self> {
        Ok(Self {
            provider: section.name("provider")?,
            model: section.name("model")?,
            keep_recent_tokens: section.integer("keepRecentTokens", POSITIVE)?,
            archive: section.flag("archive")?,
            planner: section.name("planner")?,
            cache_lifetime: section.seconds("cacheSeconds")?,
        })
    }

    pub fn of_agents(recap: &Section) -> Result<BTreeMap<&'static str, Self>> {
        // An `archive` whose variable is not set must not read as the default.
        let (agents, mut by_name) = (recap.section("agents")?.strict(), BTreeMap::new());
        for name in Agent::value_variants().iter().map(|agent| agent.name()).chain([API]) {
            let section = agents.section(name)?;
            by_name.insert(name, Self::read(&section)?);
            section.finish(&[]);
        }
        agents.finish(&[]);
        Ok(by_name)
    }
}
