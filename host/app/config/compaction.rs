//! `agents.defaults.compaction`.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::{CompactionConfig, IdentifierPolicy, Mode};

use super::section::{NOT_NEGATIVE, POSITIVE, Section};

pub fn read(section: &Section, recap: &Section) -> Result<CompactionConfig> {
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
    Ok(CompactionConfig {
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
