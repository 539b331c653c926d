//! The operator's search of every conversation. Only the command line offers it, and no route or tool does.

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use serde::Serialize;

use super::entry::ArchiveEntry;
use super::lineage::Lineage;
use super::search::{self, Hit};
use super::{Archive, recall};
use crate::storage::database::values;

/// An entry, and the conversation that it is in.
#[derive(Serialize)]
pub struct Located {
    /// The earliest handle that opens the entry.
    pub handle: String,
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    pub conversation: Option<String>,
    #[serde(flatten)]
    pub entry: ArchiveEntry,
}

impl Archive {
    /// Returns the `limit` best matches in the conversations whose agent and caller are `wanted`, and whether there are more.
    pub fn search_all(
        &self,
        query: &str,
        wanted: impl Fn(&str, Option<&str>) -> bool,
        limit: usize,
    ) -> Result<(Vec<Located>, bool)> {
        recall::check_length(query)?;
        let found = self.read(|database| {
            let hits = search::rank(&Lineage::all(database, wanted)?, query)?.hits;
            let owner = "SELECT handle, agent, caller, \
                           (SELECT id FROM sessions WHERE conversation = c.id ORDER BY key LIMIT 1) \
                         FROM spans JOIN conversations c ON c.id = last_entry >> 32 \
                         WHERE last_entry = (SELECT min(last_entry) FROM spans WHERE last_entry >= $1)";
            let locate = |Hit { entry, .. }| {
                let (handle, agent, caller, conversation) = database.one(owner, values![entry.id])?;
                Ok(Located { handle: Handle(handle).to_string(), agent, caller, conversation, entry })
            };
            let has_more = hits.len() > limit;
            Ok((hits.into_iter().take(limit).map(locate).collect::<Result<_>>()?, has_more))
        });
        Ok(found?.unwrap_or_default())
    }
}
