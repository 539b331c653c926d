//! What leaves the archive: the oldest spans at its limits, and a conversation on request.

use std::time::Duration;

use indicatif::HumanBytes;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::Serialize;

use super::entry::{MAX_NUMBER, NUMBER_BITS, root_of, to_the_second};
use super::{Archive, Fault, PATIENCE, now};
use crate::base::text::printable_line;
use crate::base::{Error, ErrorKind, Result};
use crate::compaction::recall::Handle;
use crate::config::ArchiveConfig;

/// A person waits for a forget, and would rather it took long than failed.
const PATIENCE_TO_FORGET: Duration = Duration::from_secs(30);

/// A conversation in the archive.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    /// Of its latest span.
    pub handle: String,
    pub agent: String,
    pub archived_at: String,
    pub spans: u32,
    /// The first words of a person that it still has, and that are no command.
    pub opening: String,
}

impl Archive {
    /// The latest first.
    pub fn list(&self) -> Result<Vec<Listed>> {
        // With `max`, SQLite takes the bare columns from the row that has it.
        let all = "SELECT handle, agent, archived, count(*), \
                     (SELECT text FROM entries INDEXED BY dialogue \
                      WHERE kind >= 2 AND origin = 'person' AND text NOT LIKE '/%' \
                        AND id BETWEEN c.id << 32 AND last_entry ORDER BY id), max(spans.id) \
                   FROM spans JOIN conversations c ON c.id = last_entry >> 32 GROUP BY c.id ORDER BY 3 DESC";
        let read = |row: &rusqlite::Row| {
            Ok(Listed {
                handle: Handle(row.get(0)?).to_string(),
                agent: row.get(1)?,
                archived_at: to_the_second(row.get(2)?),
                spans: row.get(3)?,
                opening: printable_line(&row.get::<_, Option<String>>(4)?.unwrap_or_default(), 60),
            })
        };
        let listed = self
            .with(PATIENCE, |database| Ok(database.prepare(all)?.query_map([], read)?.collect::<Result<_, _>>()?));
        Ok(listed?.unwrap_or_default())
    }

    /// Applies the limits, as each write does too. A reader never does, since it may run with another config.
    pub fn trim(&self) -> Result<()> {
        let trimmed = self.with(PATIENCE, |database| {
            if oldest_expired(database, &self.config)?.is_none() && bytes(database)?.1 <= self.config.max_bytes {
                return Ok(());
            }
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            expire(&change, &self.config)?;
            make_room(&change, &self.config, None)?;
            Ok(change.commit()?)
        });
        trimmed.map(drop)
    }

    /// Erases the whole conversation that `handle` is of, with its branches. Returns how many spans it had.
    pub fn forget(&self, handle: Handle) -> Result<usize> {
        let forgotten = self.with(PATIENCE_TO_FORGET, |database| {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let span = "SELECT last_entry FROM spans WHERE handle = ?1";
            let last: Option<i64> = change.query_row(span, [handle.0], |row| row.get(0)).optional()?;
            let spans = delete_up_to(&change, last.ok_or_else(|| self.unknown_handle())? | MAX_NUMBER)?;
            change.commit()?;
            // Deleting overwrites a row, but not the copies that SQLite left behind when it moved the row.
            database.execute_batch("VACUUM").map_err(|cause| {
                let cause = Fault::from(cause).explained(&self.path);
                let risk = "scraps of it may stay in the file until the next forget, or `sqlite3 FILE VACUUM`";
                Error::new(cause.kind(), format!("the conversation is deleted, but {risk}: {cause}"))
            })?;
            Ok(spans)
        });
        forgotten?.ok_or_else(|| self.unknown_handle())
    }
}

pub fn expire(database: &Connection, config: &ArchiveConfig) -> rusqlite::Result<()> {
    while let Some(last) = oldest_expired(database, config)? {
        delete_up_to(database, last)?;
    }
    Ok(())
}

/// Deletes the oldest spans until the file is within its size. It fails if that would take the span of `kept`.
pub fn make_room(database: &Connection, config: &ArchiveConfig, kept: Option<Handle>) -> Result<(), Fault> {
    while bytes(database)?.0 > config.max_bytes {
        let Some((_, last, _)) = oldest(database)?.filter(|(handle, ..)| Some(*handle) != kept) else {
            // The index lets go of deleted entries only when it is merged.
            database.execute("INSERT INTO words (words) VALUES ('optimize')", [])?;
            break;
        };
        delete_up_to(database, last)?;
    }
    let is_kept = |handle: Handle| database.prepare("SELECT * FROM spans WHERE handle = ?1")?.exists([handle.0]);
    let (used, whole) = bytes(database)?;
    if used > config.max_bytes || !kept.map_or(Ok(true), is_kept)? {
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

fn oldest(database: &Connection) -> rusqlite::Result<Option<(Handle, i64, i64)>> {
    let mut first = database
        .prepare_cached("SELECT handle, last_entry, archived FROM spans ORDER BY archived, last_entry LIMIT 1")?;
    first.query_row([], |row| Ok((Handle(row.get(0)?), row.get(1)?, row.get(2)?))).optional()
}

/// The last entry of the oldest span, if that is too old.
fn oldest_expired(database: &Connection, config: &ArchiveConfig) -> rusqlite::Result<Option<i64>> {
    let limit = now() - config.max_age.as_millis() as i64;
    Ok(oldest(database)?.filter(|&(.., archived)| archived < limit).map(|(_, last, _)| last))
}

/// Those that are in use, and those of the whole file.
fn bytes(database: &Connection) -> rusqlite::Result<(u64, u64)> {
    // FTS5 holds its changes in memory until a savepoint or the commit, and they must count.
    database.execute_batch("SAVEPOINT measured; RELEASE measured")?;
    let pragma = |name| database.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map(u64::from);
    let (pages, page) = (pragma("page_count")?, pragma("page_size")?);
    Ok(((pages - pragma("freelist_count")?) * page, pages * page))
}

/// Deletes the entry `last` and those numbered before it in its conversation. Returns how many spans ended in them.
fn delete_up_to(database: &Connection, last: i64) -> rusqlite::Result<usize> {
    let root = root_of(last);
    // Only here, since it doubles what each merge of the index writes.
    database.pragma_update(None, "secure_delete", true)?;
    database.execute("DELETE FROM words WHERE rowid BETWEEN ?1 AND ?2", [root, last])?;
    database.execute("DELETE FROM entries WHERE id BETWEEN ?1 AND ?2", [root, last])?;
    let spans = database.execute("DELETE FROM spans WHERE last_entry BETWEEN ?1 AND ?2", [root, last])?;
    let emptied =
        "DELETE FROM conversations WHERE id = ?1 AND NOT EXISTS (SELECT * FROM entries WHERE id BETWEEN ?2 AND ?3)";
    database.execute(emptied, [last >> NUMBER_BITS, root, root + MAX_NUMBER])?;
    Ok(spans)
}
