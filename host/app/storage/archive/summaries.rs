//! The summaries themselves, which are kept beside the spans that they replaced, so that a person can compare the two.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::conversation::Identity;

use super::entry::ArchiveEntry;
use super::lineage::{Among, Lineage, Owners};
use super::{Archive, sessions};
use crate::storage::database::values;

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
        self.add_to_span(handle, timeout, |database| {
            database.execute("DELETE FROM summaries WHERE id = $1", values![id])?;
            let insert = "INSERT INTO summaries SELECT $1, \
                            coalesce((SELECT last_entry FROM spans WHERE handle = $2 AND last_entry >> 32 = own.last_entry >> 32), 0), \
                            last_entry, $3 \
                          FROM spans own WHERE handle = $4";
            database.execute(insert, values![id, earlier, summary, handle])
        })
    }

    /// Returns the summary of the compaction `id`, if that was in the session of `identity`.
    pub fn summary_for(&self, id: &str, identity: &Identity) -> Result<Option<String>> {
        let own = "SELECT text FROM summaries JOIN sessions ON conversation = last_entry >> 32 \
                   WHERE summaries.id = $1 AND key = $2";
        let found = self.read(|database| database.first(own, values![id, sessions::owner(identity)]))?;
        Ok(found.flatten().map(|(text,)| text))
    }

    /// Returns what the compaction `id` wrote and what it replaced, if the archive has that.
    pub fn replacement(&self, id: &str) -> Result<Option<Replacement>> {
        let found = self.read(|database| {
            let stored = "SELECT text, handle, after_entry FROM summaries JOIN spans USING (last_entry) \
                          WHERE summaries.id = $1";
            let Some((summary, handle, after)) = database.first(stored, values![id])? else { return Ok(None) };
            let lineage = Lineage::of(database, Handle(handle), Owners::All)?;
            let entries = lineage.map(|lineage| lineage.after(after, Among::All, usize::MAX)).transpose()?;
            Ok(Some(Replacement { summary, handle: Handle(handle), entries: entries.unwrap_or_default() }))
        });
        Ok(found?.flatten())
    }
}
