//! The proxy's folds, which are kept beside the spans that they replace.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::formats::fingerprint::Digest;
use rusqlite::{TransactionBehavior, params};

use super::{Archive, TIMEOUT, retention};

/// Callers that share a template each have a fold of it, and few are worth a look.
const MAX_FOUND: usize = 16;

impl Archive {
    /// Stores a fold's `json` with the span of `handle`. If that span has left the archive, nothing is stored.
    pub fn save_fold(&self, handle: Handle, (prefix, owner): (Digest, Digest), json: &str) -> Result<()> {
        let saved = self.with(TIMEOUT, |database| {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let fold = "INSERT OR REPLACE INTO folds SELECT ?1, ?2, last_entry, ?3 FROM spans WHERE handle = ?4";
            change.execute(fold, params![prefix, owner, json, handle.0])?;
            retention::make_room(&change, &self.config, Some(handle))?;
            Ok(change.commit()?)
        });
        saved.map(drop)
    }

    /// Returns the owner and the JSON of the folds at `prefixes`, in that order, up to the first of `owner`.
    pub fn folds_at(&self, prefixes: &[Digest], owner: Digest, timeout: Duration) -> Result<Vec<(Digest, String)>> {
        let found = self.with(timeout, |database| {
            // One transaction takes the file's lock once for all the prefixes.
            let reading = database.transaction()?;
            let at = "SELECT owner, fold FROM folds WHERE prefix = ?1 AND (owner = ?2 OR ?3) \
                      ORDER BY owner = ?2 DESC, rowid DESC";
            let (mut at, mut found) = (reading.prepare(at)?, Vec::<(Digest, String)>::new());
            for prefix in prefixes {
                let room = MAX_FOUND.saturating_sub(found.len());
                for fold in at.query_map(params![prefix, owner, room > 0], |row| row.try_into())?.take(room.max(1)) {
                    found.push(fold?);
                    if found.last().is_some_and(|(of, _)| *of == owner) {
                        return Ok(found);
                    }
                }
            }
            Ok(found)
        });
        Ok(found?.unwrap_or_default())
    }
}
