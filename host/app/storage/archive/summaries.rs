//! The summaries themselves, which are kept beside the spans that they replaced, so that a person can compare the two.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::conversation::Identity;
use rusqlite::{OptionalExtension, TransactionBehavior, params};

use super::entry::ArchiveEntry;
use super::lineage::{Among, Lineage};
use super::{Archive, TIMEOUT, retention, sessions};

/// A summary, and the entries that it newly replaced.
pub struct Replacement {
    pub summary: String,
    pub handle: Handle,
    pub entries: Vec<ArchiveEntry>,
}

impl Archive {
    /// Stores the summary of the compaction `id` with the span of `handle`, which follows that of `earlier`.
    pub fn save_summary(
        &self,
        id: &str,
        (earlier, handle): (Option<Handle>, Handle),
        summary: &str,
        timeout: Duration,
    ) -> Result<()> {
        let saved = self.with(timeout, |database| {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let insert = "INSERT OR REPLACE INTO summaries SELECT ?1, \
                            coalesce((SELECT last_entry FROM spans WHERE handle = ?2), 0), last_entry, ?3 \
                          FROM spans WHERE handle = ?4";
            change.execute(insert, params![id, earlier.map(|it| it.0), summary, handle.0])?;
            retention::make_room(&change, &self.config, Some(handle))?;
            Ok(change.commit()?)
        });
        saved.map(drop)
    }

    /// Returns the summary of the compaction `id`, if that was in the session of `identity`.
    pub fn summary_for(&self, id: &str, identity: &Identity) -> Result<Option<String>> {
        let own = "SELECT text FROM summaries JOIN sessions ON conversation = last_entry >> 32 \
                   WHERE summaries.id = ?1 AND key = ?2";
        let found = self.with(TIMEOUT, |database| {
            Ok(database.query_row(own, params![id, sessions::owner(identity)], |row| row.get(0)).optional()?)
        });
        Ok(found?.flatten())
    }

    /// Returns what the compaction `id` wrote and what it replaced, if the archive has that.
    pub fn replacement(&self, id: &str) -> Result<Option<Replacement>> {
        let found = self.with(TIMEOUT, |database| {
            let snapshot = database.transaction()?;
            let stored = "SELECT text, handle, after_entry FROM summaries JOIN spans USING (last_entry) \
                          WHERE summaries.id = ?1";
            let Some((summary, handle, after)) = snapshot.query_row(stored, [id], |row| row.try_into()).optional()?
            else {
                return Ok(None);
            };
            let lineage = Lineage::of(&snapshot, Handle(handle))?;
            let entries = lineage.map(|lineage| lineage.after(after, Among::All, usize::MAX)).transpose()?;
            Ok(Some(Replacement { summary, handle: Handle(handle), entries: entries.unwrap_or_default() }))
        });
        Ok(found?.flatten())
    }
}
