//! The providers' states, which are kept beside the spans that they were saved for.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::formats::fingerprint::Digest;
use rusqlite::{OptionalExtension, TransactionBehavior, params};

use super::{Archive, TIMEOUT, retention};

#[derive(Clone)]
pub struct StateRecord {
    /// The last line of the summary that was written with it, which holds a digest of that summary.
    pub last_line: String,
    pub text: String,
}

impl Archive {
    /// Stores a state with the span of `handle`. If that span has left the archive, nothing is stored.
    pub fn save_state(&self, handle: Handle, key: Digest, state: &StateRecord) -> Result<()> {
        let saved = self.with(TIMEOUT, |database| {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let insert = "INSERT OR REPLACE INTO states SELECT ?1, last_entry, ?2, ?3 FROM spans WHERE handle = ?4";
            change.execute(insert, params![key, state.last_line, state.text, handle.0])?;
            retention::make_room(&change, &self.config, Some(handle))?;
            Ok(change.commit()?)
        });
        saved.map(drop)
    }

    /// Returns the state that was saved with `summary`, or else the latest one.
    pub fn state(&self, key: Digest, summary: &str, timeout: Duration) -> Result<Option<StateRecord>> {
        let best = "SELECT last_line, text FROM states WHERE rowid = \
                    (SELECT rowid FROM states WHERE key = ?1 ORDER BY instr(?2, last_line) > 0 DESC, rowid DESC)";
        let read = |row: &rusqlite::Row| Ok(StateRecord { last_line: row.get(0)?, text: row.get(1)? });
        let found =
            self.with(timeout, |database| Ok(database.query_row(best, params![key, summary], read).optional()?));
        Ok(found?.flatten())
    }
}
