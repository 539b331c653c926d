//! The lines of the history.

use recap_core::text::count;
use serde::{Deserialize, Serialize};

use crate::os::{local_minute, local_time};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The id under which the archive keeps its summary. Older records have none.
    pub id: Option<String>,
    pub time: String,
    pub agent: String,
    /// The name of the token that it came with. The operator's has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// The agent's id for its session, if it sent one.
    pub conversation: Option<String>,
    /// The folder that the agent worked in, if it said.
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sub_agent: bool,
    pub trigger: String,
    pub outcome: Outcome,
    pub summarizer: Option<String>,
    /// The provider's failure, without its message, which may quote the conversation.
    pub fallback: Option<Fallback>,
    /// The kind of error, if it failed.
    pub error: Option<String>,
    pub elapsed_ms: u64,
    pub messages_summarized: u64,
    pub model_tokens: u64,
    pub tokens_saved: u64,
    /// The outcome of archiving, or `None` if the archive was not used.
    pub archive: Option<Archiving>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub results_stubbed: u64,
    /// The planner's part, if one chose the moment or the cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<Planned>,
}

impl Record {
    /// Returns an id that is short enough to type, and all but unique among a few thousand.
    pub fn new_id() -> String {
        format!("{:010x}", fastrand::u64(..1 << 40))
    }

    pub fn local_time(&self) -> Option<jiff::civil::DateTime> {
        self.time.parse().ok().map(local_time)
    }

    /// Returns the time to the minute, on this machine's clock.
    pub fn time_text(&self) -> String {
        self.time.parse().map_or_else(|_| self.time.clone(), local_minute)
    }

    /// Says in a sentence or two what happened.
    pub fn description(&self) -> String {
        let failure = self.fallback.as_ref().map(|it| format!("{} failed ({}). ", it.provider, it.kind));
        let saved = count(self.tokens_saved as usize, "token");
        let outcome = match self.outcome {
            Outcome::Compacted => format!(
                "{} summarized {} in {:.2} s, which took {saved} out of the context.",
                self.summarizer.as_deref().unwrap_or_default(),
                count(self.messages_summarized as usize, "message"),
                self.elapsed_ms as f64 / 1000.0,
            ),
            Outcome::Stubbed => {
                format!("{} took {saved} out of the context.", count(self.results_stubbed as usize, "stub"))
            }
            Outcome::Discarded => "A summary was prepared, and then not needed.".into(),
            Outcome::NothingToGain => "There was nothing to gain.".into(),
            Outcome::Failed => format!("recap gave no summary ({}).", self.error.as_deref().unwrap_or_default()),
        };
        format!("{}: {}{outcome}", self.time_text(), failure.unwrap_or_default())
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    /// The id by which a later line may correct `net_cost`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    pub planner: String,
    pub is_cache_warm: bool,
    /// The tokens that had to be written to the cache again.
    pub cache_tokens_lost: u64,
    /// How much dearer the change made the next request, in the price of an input token. A saving is negative.
    pub net_cost: i64,
    /// Whether `net_cost` comes from the model service's own figures.
    pub is_measured: bool,
}

/// A line that follows a record, since the service reports its usage only after the change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    /// The id in the record.
    pub measured: u32,
    pub net_cost: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Compacted,
    NothingToGain,
    Failed,
    /// A model wrote a summary ahead of time, and no request came to need it.
    Discarded,
    /// Tool results became stubs.
    Stubbed,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Archiving {
    Stored,
    /// The span was stored, but the archive no longer had the spans before it.
    EarlierLost,
    /// The span was left out on purpose, since its conversation had been erased.
    Forgotten,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Fallback {
    pub provider: String,
    pub kind: String,
}
