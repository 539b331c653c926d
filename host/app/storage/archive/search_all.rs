//! The operator's search of every conversation. Only the command line offers it, and no route or tool does.

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use serde::Serialize;

use super::entry::ArchiveEntry;
use super::lineage::Lineage;
use super::search::{self, Hit};
use super::{Archive, TIMEOUT, recall};

/// An entry, and the conversation that it is in.
#[derive(Serialize)]
pub struct Located {
    /// The earliest handle that opens the entry.
    pub handle: String,
    pub agent: String,
    pub conversation: Option<String>,
    #[serde(flatten)]
    pub entry: ArchiveEntry,
}

impl Archive {
    /// Returns the `limit` best matches, and whether there are more. `agents` has the two names of one agent.
    pub fn search_all(&self, query: &str, agents: Option<[&str; 2]>, limit: usize) -> Result<(Vec<Located>, bool)> {
        recall::check_length(query)?;
        let found = self.with(TIMEOUT, |database| {
            let snapshot = database.transaction()?;
            let hits = search::rank(&Lineage::all(&snapshot, agents)?, query)?.hits;
            let owner = "SELECT handle, agent, (SELECT id FROM sessions WHERE conversation = c.id) FROM spans \
                         JOIN conversations c ON c.id = last_entry >> 32 WHERE last_entry >= ?1 ORDER BY last_entry";
            let (mut owner, has_more) = (snapshot.prepare(owner)?, hits.len() > limit);
            let locate = |Hit { entry, .. }| {
                let (handle, agent, conversation) = owner.query_row([entry.id], |row| row.try_into())?;
                Ok(Located { handle: Handle(handle).to_string(), agent, conversation, entry })
            };
            Ok((hits.into_iter().take(limit).map(locate).collect::<rusqlite::Result<_>>()?, has_more))
        });
        Ok(found?.unwrap_or_default())
    }
}
