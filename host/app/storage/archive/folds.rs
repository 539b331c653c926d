//! The proxy's folds and sets of stubs, which are kept beside the spans that they replace.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::formats::fingerprint::Digest;

use super::{Archive, TIMEOUT};
use crate::storage::database::{Isolation, values};

/// Callers that share a template each have a fold of it, and few are worth a look.
const MAX_FOUND: usize = 16;

impl Archive {
    /// Stores a fold's `json` with the span of `handle`. If that span has left the archive, nothing is stored.
    pub fn save_fold(&self, handle: Handle, (prefix, owner): (Digest, Digest), json: &str) -> Result<()> {
        self.add_to_span(handle, TIMEOUT, |database| {
            database.execute("DELETE FROM folds WHERE prefix = $1 AND owner = $2", values![prefix, owner])?;
            let fold = "INSERT INTO folds (prefix, owner, last_entry, fold) \
                        SELECT $1, $2, last_entry, $3 FROM spans WHERE handle = $4";
            database.execute(fold, values![prefix, owner, json, handle])
        })
    }

    /// Returns the owner and the JSON of the folds at `prefixes`, in that order, up to the first of `owner`.
    pub fn folds_at(&self, prefixes: Vec<Digest>, owner: Digest, timeout: Duration) -> Result<Vec<(Digest, String)>> {
        let found = self.database.with(Isolation::None, timeout, |database| {
            let mut keys: Vec<(Digest, Digest, i64)> =
                database.all("SELECT prefix, owner, rowid FROM folds WHERE prefix = ANY($1)", values![prefixes])?;
            if keys.is_empty() {
                return Ok(Vec::new());
            }
            let places = HashMap::from_iter(prefixes.iter().zip(0..));
            keys.sort_by_key(|(prefix, of, row)| (places[prefix], *of != owner, Reverse(*row)));
            let own = keys.iter().position(|(_, of, _)| *of == owner);
            let wanted = keys[..own.unwrap_or(keys.len()).min(MAX_FOUND)].iter().chain(own.map(|own| &keys[own]));
            let mut folds = Vec::new();
            for (prefix, of, _) in wanted {
                let json =
                    database.first("SELECT fold FROM folds WHERE prefix = $1 AND owner = $2", values![prefix, of])?;
                folds.extend(json.map(|(json,)| (*of, json)));
            }
            Ok(folds)
        });
        Ok(found?.unwrap_or_default())
    }
}
