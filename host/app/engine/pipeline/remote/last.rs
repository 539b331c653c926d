//! What a bridge shows for `/recap`: the last compaction of its session.

use recap_core::conversation::{Identity, checked_id};
use recap_core::text::printable;
use recap_core::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::storage::archive::Archive;
use crate::storage::history::{HistoryStore, Outcome};

/// The session to ask about.
#[derive(Deserialize, JsonSchema)]
pub struct LastRequest {
    /// The id that the caller has sent with its spans.
    conversation: String,
}

/// A session's last compaction, for a person to read.
#[derive(Serialize, JsonSchema)]
pub struct LastCompaction {
    /// When it was and what it did. This has none of the conversation's text.
    text: String,
    /// Its summary, if the archive has that.
    summary: Option<String>,
}

impl LastRequest {
    pub fn answer(self, config: &Config, sender: Identity) -> Result<LastCompaction> {
        let conversation = checked_id("conversation", Some(self.conversation))?;
        let conversation = conversation.ok_or_else(|| Error::input("conversation is empty. Send the session's id"))?;
        let without_summary = |text: String| Ok(LastCompaction { text, summary: None });
        let Some(history) = HistoryStore::of(config)? else {
            return without_summary("recap keeps no history, since recap.history.enabled is false.".into());
        };
        let identity = Identity { conversation: Some(conversation), ..sender };
        let last = history
            .of_session(&identity)?
            .into_iter()
            .rfind(|record| !record.is_sub_agent && matches!(record.outcome, Outcome::Compacted | Outcome::Failed));
        let Some(last) = last else { return without_summary("recap has not compacted this session yet.".into()) };
        let (Some(id), Ok(archive)) = (&last.id, Archive::if_enabled(&config.archive)) else {
            return without_summary(last.description());
        };
        let Some(summary) = archive.summary_for(id, &identity)? else { return without_summary(last.description()) };
        let text = format!("{} `recap history {id}` shows what it left out.", last.description());
        Ok(LastCompaction { text, summary: Some(printable(&summary)) })
    }
}
