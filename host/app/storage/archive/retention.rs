//! What leaves the archive at its limits of age and size.

use std::ops::RangeInclusive;

use indicatif::HumanBytes;
use recap_core::compaction::recall::Handle;
use recap_core::{Error, ErrorKind, Result};

use super::entry::{MAX_NUMBER, NUMBER_BITS, root_of};
use super::{Archive, TIMEOUT, notes, prepared};
use crate::config::ArchiveConfig;
use crate::storage::database::{Connection, Isolation, now, values};

impl Archive {
    /// Applies the limits, as each write does, and then scrubs. Readers never trim, since their config may differ.
    pub fn trim(&self) -> Result<()> {
        self.database.with(Isolation::Exclusive, TIMEOUT, |database| {
            if self.database.is_shared() {
                prepared::expire(database, &self.config)?;
                notes::expire(database)?;
            }
            redate_future_spans(database, &self.config)?;
            expire(database, &self.config)?;
            make_room(database, &self.config, None)
        })?;
        self.scrub()
    }

    /// Clears the file's bytes of all that was deleted.
    pub fn scrub(&self) -> Result<()> {
        self.database.scrub(TIMEOUT)
    }
}

/// Deletes the spans that are too old, before a write. If all are, the clock may be wrong, so none is deleted.
pub fn expire_before_write(database: &dyn Connection, config: &ArchiveConfig) -> Result<()> {
    let has_fresh = database.exists("SELECT id FROM spans WHERE archived >= $1", values![age_limit(config)])?;
    if has_fresh { expire(database, config) } else { Ok(()) }
}

fn age_limit(config: &ArchiveConfig) -> i64 {
    now() - config.max_age.as_millis() as i64
}

fn expire(database: &dyn Connection, config: &ArchiveConfig) -> Result<()> {
    let limit = age_limit(config);
    while let Some((last, _)) = oldest(database, None)?.filter(|&(_, archived)| archived < limit) {
        delete_span(database, last)?;
    }
    Ok(())
}

/// Redates spans from a clock that was far ahead, which would never expire. An earlier span must confirm this clock.
fn redate_future_spans(database: &dyn Connection, config: &ArchiveConfig) -> Result<()> {
    let redate = "UPDATE spans SET archived = $1 WHERE archived > $1 + $2 \
                  AND id > (SELECT min(id) FROM spans WHERE archived <= $1)";
    database.execute(redate, values![now(), config.max_age.as_millis() as i64]).map(drop)
}

/// Resets the age of the spans that own `entries`, whose ids must be in order.
pub fn renew(database: &dyn Connection, entries: &[i64]) -> Result<()> {
    let renew = "UPDATE spans SET archived = CASE WHEN archived > $1 THEN archived ELSE $1 END \
                 WHERE last_entry = (SELECT min(last_entry) FROM spans WHERE last_entry >= $2) RETURNING last_entry";
    let mut renewed_to = 0;
    for &entry in entries {
        if entry > renewed_to {
            (renewed_to,) = database.one(renew, values![now(), entry])?;
        }
    }
    Ok(())
}

/// Deletes the oldest spans until the archive is within its size. It fails if the span of `kept` does not fit by itself.
pub fn make_room(database: &dyn Connection, config: &ArchiveConfig, kept: Option<Handle>) -> Result<()> {
    let is_over = || database.used_bytes().map(|bytes| bytes > config.max_bytes);
    while is_over()? {
        let Some((last, _)) = oldest(database, kept)? else {
            database.shrink_to(config.max_bytes)?;
            if !is_over()? {
                return Ok(());
            }
            let limit = HumanBytes(config.max_bytes);
            let problem =
                format!("the archive is full: this span does not fit its {limit}. Raise recap.archive.maxSize");
            return Err(Error::new(ErrorKind::TooLarge, problem));
        };
        delete_span(database, last)?;
    }
    database.shrink_to(config.max_bytes)
}

/// The last entry and the time of the oldest span other than `kept`.
fn oldest(database: &dyn Connection, kept: Option<Handle>) -> Result<Option<(i64, i64)>> {
    let first = "SELECT last_entry, archived FROM spans WHERE handle IS DISTINCT FROM $1 \
                 ORDER BY archived, last_entry LIMIT 1";
    database.first(first, values![kept])
}

/// Deletes the span that ends with the entry `last`, and the entries that it owns.
fn delete_span(database: &dyn Connection, last: i64) -> Result<()> {
    let before = "SELECT coalesce(max(last_entry), $1) FROM spans WHERE last_entry BETWEEN $1 AND $2 - 1";
    let (before,): (i64,) = database.one(before, values![root_of(last), last])?;
    delete(database, before + 1..=last).map(drop)
}

/// Deletes `entries` of one conversation, and the conversation if it has no others. Returns how many spans ended in them.
pub fn delete(database: &dyn Connection, entries: RangeInclusive<i64>) -> Result<usize> {
    let (first, last, root) = (*entries.start(), *entries.end(), root_of(*entries.end()));
    let range = values![first, last];
    database.unindex(&entries)?;
    database.execute("DELETE FROM entries WHERE id BETWEEN $1 AND $2", range)?;
    for table in ["folds", "states", "summaries"] {
        database.execute(&format!("DELETE FROM {table} WHERE last_entry BETWEEN $1 AND $2"), range)?;
    }
    let spans = database.execute("DELETE FROM spans WHERE last_entry BETWEEN $1 AND $2", range)?;
    if !database.exists("SELECT id FROM entries WHERE id BETWEEN $1 AND $2", values![root, root + MAX_NUMBER])? {
        database.execute("DELETE FROM sessions WHERE conversation = $1", values![root >> NUMBER_BITS])?;
        database.execute("DELETE FROM conversations WHERE id = $1", values![root >> NUMBER_BITS])?;
    }
    Ok(spans)
}
