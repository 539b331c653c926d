//! The settings that the rules of a compaction read. The program fills them in from its config.

use std::time::Duration;

use wildmatch::WildMatch;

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

/// A size that is `None` scales with the window.
#[derive(Debug, Clone)]
pub struct PruningConfig {
    pub enabled: bool,
    pub ttl: Duration,
    pub keep_last_assistants: usize,
    pub soft_ratio: f64,
    pub hard_ratio: f64,
    pub min_prunable_chars: Option<usize>,
    pub max_chars: Option<usize>,
    pub head_chars: Option<usize>,
    pub tail_chars: Option<usize>,
    pub clears: bool,
    /// The operator's words for a result that is cleared.
    pub placeholder: Option<String>,
    pub allow: Vec<WildMatch>,
    pub deny: Vec<WildMatch>,
}
