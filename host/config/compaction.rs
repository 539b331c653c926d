//! `agents.defaults.compaction`.

use std::time::Duration;

use super::section::{NOT_NEGATIVE, POSITIVE, Section};
use crate::base::Result;

/// How much recap adds to a summary, and checks in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// The model's summary and the file lists.
    Default,
    /// Also the recent turns, tool failures and identifiers, and an audit of the model's summary.
    Safeguard,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum IdentifierPolicy {
    Strict,
    Off,
    Custom(String),
}

#[derive(Debug, Clone)]
pub struct CompactionConfig {
    pub mode: Mode,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub reserve_tokens: Option<usize>,
    pub reserve_tokens_floor: Option<usize>,
    pub keep_recent_tokens: Option<usize>,
    pub max_history_share: f64,
    pub custom_instructions: Option<String>,
    pub identifier_policy: IdentifierPolicy,
    pub recent_turns: usize,
    /// How many corrective retries a failed audit gets. `None` switches the audit off.
    pub audit_retries: Option<usize>,
    pub timeout: Duration,
    /// How many requests the built-in summarizer has under way at once.
    pub concurrency: Option<usize>,
    /// Whether a compaction is followed by a successor transcript.
    pub rotates: bool,
}

impl CompactionConfig {
    pub fn read(section: &Section, recap: &Section) -> Result<Self> {
        let guard = section.section("qualityGuard")?;
        let retries = guard.integer("maxRetries", NOT_NEGATIVE)?.unwrap_or(1).min(3);
        let audit_retries = guard.flag("enabled")?.unwrap_or(true).then_some(retries);
        guard.finish(&[]);

        let policy = section.choice("identifierPolicy", &["strict", "off", "custom"].map(|name| (name, name)))?;
        let identifier_policy = match (policy, section.text("identifierInstructions")?) {
            (Some("off"), _) => IdentifierPolicy::Off,
            (Some("custom"), Some(instructions)) => IdentifierPolicy::Custom(instructions),
            _ => IdentifierPolicy::Strict,
        };

        let modes = [("default", Mode::Default), ("safeguard", Mode::Safeguard)];
        Ok(Self {
            mode: section.choice("mode", &modes)?.unwrap_or(Mode::Safeguard),
            provider: section.name("provider")?,
            model: section.name("model")?,
            reserve_tokens: section.integer("reserveTokens", NOT_NEGATIVE)?,
            reserve_tokens_floor: section.integer("reserveTokensFloor", NOT_NEGATIVE)?,
            keep_recent_tokens: section.integer("keepRecentTokens", POSITIVE)?,
            max_history_share: section.number("maxHistoryShare", 0.1..=0.9)?.unwrap_or(0.5),
            custom_instructions: section.text("customInstructions")?,
            identifier_policy,
            recent_turns: section.integer("recentTurnsPreserve", 0..=12)?.unwrap_or(3),
            audit_retries,
            timeout: section.seconds("timeoutSeconds")?.unwrap_or(Duration::from_secs(900)),
            concurrency: recap.integer("summarizerConcurrency", 1..=64)?,
            rotates: section.flag("truncateAfterCompaction")?.unwrap_or(false),
        })
    }
}
