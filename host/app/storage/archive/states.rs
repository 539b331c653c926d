//! The providers' states, which are kept beside the spans that they were saved for.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::formats::fingerprint::Digest;

use super::{Archive, TIMEOUT};
use crate::storage::database::{Isolation, values};

#[derive(Clone)]
pub struct StateRecord {
    /// The last line of the summary that was written with it, which holds a digest of that summary.
    pub last_line: String,
    pub text: String,
}

impl Archive {
    /// Stores a state with the span of `handle`. If that span has left the archive, nothing is stored.
    pub fn save_state(&self, handle: Handle, key: Digest, state: &StateRecord) -> Result<()> {
        self.add_to_span(handle, TIMEOUT, |database| {
            database.execute("DELETE FROM states WHERE key = $1 AND last_line = $2", values![key, state.last_line])?;
            let insert = "INSERT INTO states (key, last_entry, last_line, text) \
                          SELECT $1, last_entry, $2, $3 FROM spans WHERE handle = $4";
            database.execute(insert, values![key, state.last_line, state.text, handle])
        })
    }

    /// Returns the state that was saved with `summary`, or else the latest one.
    pub fn state(&self, key: Digest, summary: &str, timeout: Duration) -> Result<Option<StateRecord>> {
        let found = self.database.with(Isolation::Snapshot, timeout, |database| {
            let saved: Vec<(i64, String)> =
                database.all("SELECT rowid, last_line FROM states WHERE key = $1", values![key])?;
            let Some((row, last_line)) = saved.into_iter().max_by_key(|(row, line)| (summary.contains(line), *row))
            else {
                return Ok(None);
            };
            let (text,) = database.one("SELECT text FROM states WHERE rowid = $1", values![row])?;
            Ok(Some(StateRecord { last_line, text }))
        });
        Ok(found?.flatten())
    }
}
