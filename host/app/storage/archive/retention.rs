//! What leaves the archive at its limits of age and size.

use std::ops::RangeInclusive;

use indicatif::HumanBytes;
use recap_core::compaction::recall::Handle;
use recap_core::{Error, ErrorKind, Result};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::entry::{MAX_NUMBER, NUMBER_BITS, root_of};
use super::{Archive, ArchiveError, TIMEOUT, now};
use crate::config::ArchiveConfig;

impl Archive {
    /// Applies the limits, as each write does, and then scrubs. Readers never trim, since their config may differ.
    pub fn trim(&self) -> Result<()> {
        let trimmed = self.with(TIMEOUT, |database| {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            redate_future_spans(&change, &self.config)?;
            expire(&change, &self.config)?;
            make_room(&change, &self.config, None)?;
            change.commit()?;
            Ok(scrub(database)?)
        });
        trimmed.map(drop)
    }

    /// Clears the file's bytes of all that was deleted.
    pub fn scrub(&self) -> Result<()> {
        self.with(TIMEOUT, |database| Ok(scrub(database)?)).map(drop)
    }
}

/// Rewrites the file. Deleting overwrites a row, but not the copies that SQLite left behind when it moved the row.
pub fn scrub(database: &Connection) -> rusqlite::Result<()> {
    let latest: Option<i64> = database.query_row("SELECT max(id) FROM deletions", [], |row| row.get(0))?;
    if let Some(latest) = latest {
        database.execute_batch("VACUUM")?;
        database.execute("DELETE FROM deletions WHERE id <= ?1", [latest])?;
    }
    Ok(())
}

/// Deletes the spans that are too old, before a write. If all are, the clock may be wrong, so none is deleted.
pub fn expire_before_write(database: &Connection, config: &ArchiveConfig) -> rusqlite::Result<()> {
    let has_fresh = database.prepare("SELECT * FROM spans WHERE archived >= ?1")?.exists([age_limit(config)])?;
    if has_fresh { expire(database, config) } else { Ok(()) }
}

fn age_limit(config: &ArchiveConfig) -> i64 {
    now() - config.max_age.as_millis() as i64
}

fn expire(database: &Connection, config: &ArchiveConfig) -> rusqlite::Result<()> {
    let limit = age_limit(config);
    while let Some((last, _)) = oldest(database, None)?.filter(|&(_, archived)| archived < limit) {
        delete_span(database, last)?;
    }
    Ok(())
}

/// Redates spans from a clock that was far ahead, which would never expire. An earlier span must confirm this clock.
fn redate_future_spans(database: &Connection, config: &ArchiveConfig) -> rusqlite::Result<()> {
    let redate = "UPDATE spans SET archived = ?1 WHERE archived > ?1 + ?2 \
                  AND id > (SELECT min(id) FROM spans WHERE archived <= ?1)";
    database.execute(redate, [now(), config.max_age.as_millis() as i64]).map(drop)
}

/// Resets the age of the spans that own `entries`, whose ids must be in order.
pub fn renew(database: &Connection, entries: &[i64]) -> rusqlite::Result<()> {
    let mut renew = database.prepare(
        "UPDATE spans SET archived = max(archived, ?1) \
         WHERE last_entry = (SELECT min(last_entry) FROM spans WHERE last_entry >= ?2) RETURNING last_entry",
    )?;
    let mut renewed_to = 0;
    for &entry in entries {
        if entry > renewed_to {
            renewed_to = renew.query_row([now(), entry], |row| row.get(0))?;
        }
    }
    Ok(())
}

/// Deletes the oldest spans until the file is within its size. It fails if the span of `kept` does not fit by itself.
pub fn make_room(database: &Connection, config: &ArchiveConfig, kept: Option<Handle>) -> Result<(), ArchiveError> {
    while bytes(database)?.0 > config.max_bytes {
        let Some((last, _)) = oldest(database, kept)? else {
            // The index lets go of deleted entries only when it is merged.
            database.execute("INSERT INTO words (words) VALUES ('optimize')", [])?;
            break;
        };
        delete_span(database, last)?;
    }
    let (used, whole) = bytes(database)?;
    if used > config.max_bytes {
        let limit = HumanBytes(config.max_bytes);
        let problem = format!("the archive is full: this span does not fit its {limit}. Raise recap.archive.maxSize");
        return Err(Error::new(ErrorKind::TooLarge, problem).into());
    }
    if whole > config.max_bytes {
        // Each step frees one page.
        database.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
    }
    Ok(())
}

/// The last entry and the time of the oldest span other than `kept`.
fn oldest(database: &Connection, kept: Option<Handle>) -> rusqlite::Result<Option<(i64, i64)>> {
    let first = "SELECT last_entry, archived FROM spans WHERE handle IS NOT ?1 ORDER BY archived, last_entry LIMIT 1";
    database.prepare_cached(first)?.query_row([kept.map(|handle| handle.0)], |row| row.try_into()).optional()
}

/// Returns the bytes in use, and the bytes of the whole file.
fn bytes(database: &Connection) -> rusqlite::Result<(u64, u64)> {
    // FTS5 holds its changes in memory until a savepoint or the commit, and they must count.
    database.execute_batch("SAVEPOINT measured; RELEASE measured")?;
    let pragma = |name| database.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map(u64::from);
    let (pages, page) = (pragma("page_count")?, pragma("page_size")?);
    Ok(((pages - pragma("freelist_count")?) * page, pages * page))
}

/// Deletes the span that ends with the entry `last`, and the entries that it owns.
fn delete_span(database: &Connection, last: i64) -> rusqlite::Result<()> {
    let before = "SELECT coalesce(max(last_entry), ?1) FROM spans WHERE last_entry BETWEEN ?1 AND ?2 - 1";
    let before: i64 = database.query_row(before, [root_of(last), last], |row| row.get(0))?;
    delete(database, before + 1..=last).map(drop)
}

/// Deletes `entries` of one conversation, and the conversation if it has no others. Returns how many spans ended in them.
pub fn delete(database: &Connection, entries: RangeInclusive<i64>) -> rusqlite::Result<usize> {
    let (range, root) = ([*entries.start(), *entries.end()], root_of(*entries.end()));
    // Secure deletion is on only here, since it doubles what each merge of the index writes.
    database.pragma_update(None, "secure_delete", true)?;
    database.execute("INSERT INTO deletions DEFAULT VALUES", [])?;
    database.execute("DELETE FROM words WHERE rowid BETWEEN ?1 AND ?2", range)?;
    database.execute("DELETE FROM entries WHERE id BETWEEN ?1 AND ?2", range)?;
    database.execute("DELETE FROM folds WHERE last_entry BETWEEN ?1 AND ?2", range)?;
    database.execute("DELETE FROM states WHERE last_entry BETWEEN ?1 AND ?2", range)?;
    database.execute("DELETE FROM summaries WHERE last_entry BETWEEN ?1 AND ?2", range)?;
    let spans = database.execute("DELETE FROM spans WHERE last_entry BETWEEN ?1 AND ?2", range)?;
    if !database.prepare("SELECT * FROM entries WHERE id BETWEEN ?1 AND ?2")?.exists([root, root + MAX_NUMBER])? {
        database.execute("DELETE FROM sessions WHERE conversation = ?1", [root >> NUMBER_BITS])?;
        database.execute("DELETE FROM conversations WHERE id = ?1", [root >> NUMBER_BITS])?;
    }
    Ok(spans)
}
