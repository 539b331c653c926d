//! `recap.archive` and `recap.history`: what recap keeps of its compactions.

use std::path::PathBuf;
use std::time::Duration;

use recap_core::Result;

use super::section::Section;
use super::{PostgresUrl, expand_home, recap_home};

/// Beside the config, each write would wake the server's watcher.
const USUAL_PATH: &str = "archive/archive.sqlite";
const MIN_BYTES: u64 = 1 << 20;
const SECONDS_A_DAY: f64 = 86_400.0;

#[derive(Clone)]
pub struct ArchiveConfig {
    pub is_enabled: bool,
    /// It is on for all agents or for some, so recall works and the limits apply.
    pub is_enabled_for_any: bool,
    /// `None` without a home folder.
    pub path: Option<PathBuf>,
    /// With it, all is kept in PostgreSQL, and `path` is only what `recap archive copy` reads.
    pub url: Option<PostgresUrl>,
    pub max_age: Duration,
    pub max_bytes: u64,
}

impl Default for ArchiveConfig {
    fn default() -> Self {
        let (path, max_age) = (recap_home().map(|home| home.join(USUAL_PATH)), days(90.0));
        Self { is_enabled: false, is_enabled_for_any: false, path, url: None, max_age, max_bytes: 1 << 30 }
    }
}

impl ArchiveConfig {
    pub fn read(recap: &Section) -> Result<Self> {
        let (section, usual) = (recap.section("archive")?.strict(), Self::default());
        let path = section.text("path")?.map(|path| expand_home(&path));
        // The server, the agent's `recap mcp` and a terminal each run in a folder of their own.
        if path.as_ref().is_some_and(|path| path.is_relative()) {
            return Err(section.invalid("path", "a path that starts with / or ~"));
        }
        let url = section.text("url")?.map(|url| PostgresUrl::parse(&url, section.variable("PGPASSWORD")));
        let url = url.transpose().map_err(|expected| section.invalid("url", expected))?;
        let is_enabled = section.flag("enabled")?.unwrap_or(url.is_some());
        let config = Self {
            is_enabled,
            is_enabled_for_any: is_enabled,
            path: path.or(usual.path),
            url,
            max_age: section.number("maxAgeDays", 0.01..=36_500.0)?.map_or(usual.max_age, days),
            max_bytes: section.size("maxSize")?.unwrap_or(usual.max_bytes),
        };
        if config.max_bytes < MIN_BYTES {
            return Err(section.invalid("maxSize", r#"a size of "1mb" or more"#));
        }
        section.finish(&[]);
        Ok(config)
    }

    pub fn max_days(&self) -> f64 {
        self.max_age.as_secs_f64() / SECONDS_A_DAY
    }
}

fn days(count: f64) -> Duration {
    Duration::from_secs_f64(count * SECONDS_A_DAY)
}

/// Returns whether past compactions are recorded.
pub fn read_history(recap: &Section) -> Result<bool> {
    let section = recap.section("history")?;
    let is_enabled = section.flag("enabled")?.unwrap_or(true);
    section.finish(&[]);
    Ok(is_enabled)
}
