//! The settings that act only in a live conversation.

use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;
use recap_core::Result;
use recap_core::compaction::PruningConfig;
use wildmatch::WildMatch;

use super::section::{NOT_NEGATIVE, Section};

/// Under `agents.defaults`.
pub const KEYS: [&str; 6] = [
    "compaction.enabled",
    "compaction.midTurnPrecheck",
    "compaction.maxActiveTranscriptBytes",
    "compaction.notifyUser",
    "compaction.postCompactionSections",
    "compaction.memoryFlush",
];

#[derive(Debug, Clone)]
pub struct LiveConfig {
    pub auto_compacts: bool,
    pub checks_mid_turn: bool,
    pub last_resort: bool,
    pub notify_user: bool,
    /// `None` while the byte guard is inactive.
    pub max_bytes: Option<u64>,
    pub workspace: Option<PathBuf>,
    pub time_zone: Option<String>,
    /// The headings of AGENTS.md that every request carries.
    pub sections: Vec<String>,
    pub flush: FlushConfig,
    pub pruning: PruningConfig,
}

#[derive(Debug, Clone)]
pub struct FlushConfig {
    pub enabled: bool,
    pub model: Option<String>,
    pub soft_threshold_tokens: Option<usize>,
    pub force_at_bytes: Option<u64>,
    pub prompt: Option<String>,
    pub system_prompt: Option<String>,
}

impl LiveConfig {
    pub fn read(defaults: &Section, compaction: &Section, recap: &Section, rotates: bool) -> Result<Self> {
        let max_bytes = compaction.size("maxActiveTranscriptBytes")?.filter(|&bytes| bytes > 0);
        if max_bytes.is_some() && !rotates {
            compaction.warn(
                "maxActiveTranscriptBytes",
                "is inactive, because only truncateAfterCompaction: true shrinks a file",
            );
        }
        let mid_turn = compaction.section("midTurnPrecheck")?;
        let usual_sections = || ["Session Startup", "Red Lines"].map(String::from).into();
        let workspace = defaults.text("workspace")?.map(|path| super::expand_home(&path));
        let config = Self {
            auto_compacts: compaction.flag("enabled")?.unwrap_or(true),
            checks_mid_turn: mid_turn.flag("enabled")?.unwrap_or(false),
            last_resort: recap.flag("lastResort")?.unwrap_or(true),
            notify_user: compaction.flag("notifyUser")?.unwrap_or(false),
            max_bytes: max_bytes.filter(|_| rotates),
            workspace: workspace.or_else(|| Some(super::recap_home()?.join("workspace"))),
            time_zone: defaults.text("userTimezone")?,
            sections: compaction.texts("postCompactionSections")?.unwrap_or_else(usual_sections),
            flush: FlushConfig::read(compaction.section("memoryFlush")?)?,
            pruning: read_pruning(defaults.section("contextPruning")?)?,
        };
        mid_turn.finish(&[]);
        Ok(config)
    }

    /// As in OpenClaw, a zone that is not known gives way to the machine's.
    pub fn zone(&self) -> TimeZone {
        self.time_zone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(TimeZone::system)
    }

    pub fn now(&self) -> jiff::ZonedDateTime {
        jiff::Timestamp::now().to_zoned_datetime(self.zone())
    }
}

impl FlushConfig {
    fn read(section: Section) -> Result<Self> {
        let config = Self {
            enabled: section.flag("enabled")?.unwrap_or(true),
            model: section.name("model")?,
            soft_threshold_tokens: section.integer("softThresholdTokens", NOT_NEGATIVE)?,
            force_at_bytes: Some(section.size("forceFlushTranscriptBytes")?.unwrap_or(2 << 20))
                .filter(|&bytes| bytes > 0),
            prompt: section.text("prompt")?,
            system_prompt: section.text("systemPrompt")?,
        };
        section.finish(&[]);
        Ok(config)
    }
}

fn read_pruning(section: Section) -> Result<PruningConfig> {
    let (soft, hard, tools) = (section.section("softTrim")?, section.section("hardClear")?, section.section("tools")?);
    let globs = |key| {
        let patterns = tools.texts(key)?.unwrap_or_default();
        Result::<_>::Ok(patterns.iter().map(|pattern| WildMatch::new_case_insensitive(pattern.trim())).collect())
    };

    let config = PruningConfig {
        enabled: section.choice("mode", &[("off", false), ("cache-ttl", true)])?.unwrap_or(false),
        ttl: section.minutes("ttl")?.unwrap_or(Duration::from_mins(5)),
        keep_last_assistants: section.integer("keepLastAssistants", NOT_NEGATIVE)?.unwrap_or(3),
        soft_ratio: section.number("softTrimRatio", 0.0..=1.0)?.unwrap_or(0.3),
        hard_ratio: section.number("hardClearRatio", 0.0..=1.0)?.unwrap_or(0.5),
        min_prunable_chars: section.integer("minPrunableToolChars", NOT_NEGATIVE)?,
        max_chars: soft.integer("maxChars", NOT_NEGATIVE)?,
        head_chars: soft.integer("headChars", NOT_NEGATIVE)?,
        tail_chars: soft.integer("tailChars", NOT_NEGATIVE)?,
        clears: hard.flag("enabled")?.unwrap_or(true),
        placeholder: hard.text("placeholder")?,
        allow: globs("allow")?,
        deny: globs("deny")?,
    };
    [soft, hard, tools, section].into_iter().for_each(|section| section.finish(&[]));
    Ok(config)
}
