//! What `recap setup` offers beside the bridges.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config_file::Edit;
use crate::config::{CACHE_AWARE, Config, EXTRACTIVE, HYBRID, NO_PLANNER};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Offer {
    Archive,
    Hybrid,
    Planner,
}

impl Offer {
    /// The others spend the user's tokens or change what the model sees, so they need a yes of their own.
    pub fn is_suggested(self) -> bool {
        self == Self::Archive
    }

    /// Says what it gives, and what it costs or keeps.
    pub fn text(self, config: &Config) -> String {
        match self {
            Self::Archive => format!(
                "The archive lets an agent recall what a summary left out. It keeps that text {}, unencrypted, for {} days.",
                config.archive.url.as_ref().map_or("on this disk".into(), |url| format!("in {url}")),
                config.archive.max_days()
            ),
            Self::Hybrid => {
                "hybrid has the agent's own model write summaries. Each costs a call of that model, and may make you wait."
                    .into()
            }
            Self::Planner => {
                "The planner compacts early, when that is cheap. The agent sees less of its past, and may read files again."
                    .into()
            }
        }
    }

    pub(super) fn key(self) -> &'static [&'static str] {
        match self {
            Self::Archive => &["recap", "archive", "enabled"],
            Self::Hybrid => &["agents", "defaults", "compaction", "provider"],
            Self::Planner => &["recap", "planner"],
        }
    }

    /// Returns the edit that gives `config` the `wanted` state, unless it has that.
    pub(super) fn edit(self, wanted: bool, config: &Config) -> Option<Edit> {
        let (is_on, on, off): (bool, Value, Value) = match self {
            Self::Archive => (config.archive.is_enabled, true.into(), false.into()),
            Self::Hybrid => (config.compaction.provider.as_deref() == Some(HYBRID), HYBRID.into(), EXTRACTIVE.into()),
            Self::Planner => (config.planner().is_some(), CACHE_AWARE.into(), NO_PLANNER.into()),
        };
        (is_on != wanted).then(|| Edit::set(self.key(), if wanted { on } else { off }))
    }
}
