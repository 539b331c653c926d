//! The history in PostgreSQL.

use std::collections::HashSet;
use std::time::Duration;

use recap_core::Result;
use serde::Deserialize;

use super::{Forgotten, History, Record, line};
use crate::storage::database::{Connection, Database, Isolation, TIMEOUT, values};

/// The metrics and `recap history` read all lines.
const MAX_LINES: usize = 20_000;
/// The limit is checked after so many lines.
const CHECK_EVERY: i64 = 500;
/// A compaction waits no longer for its record.
const APPEND_TIMEOUT: Duration = Duration::from_secs(1);

/// Reads all lines, or those of one `conversation`.
pub fn read(database: &Database, conversation: Option<&str>) -> Result<History> {
    let lines = database.with(Isolation::None, TIMEOUT, |database| match conversation {
        Some(id) => database.all("SELECT id, line FROM history WHERE conversation = $1 ORDER BY id", values![id]),
        None => all(database),
    });
    Ok(parse(&lines?.unwrap_or_default()))
}

fn all(database: &dyn Connection) -> Result<Vec<(i64, String)>> {
    database.all("SELECT id, line FROM history ORDER BY id", &[])
}

fn parse(lines: &[(i64, String)]) -> History {
    History::parse(lines.iter().map(|(_, line)| line.as_bytes()))
}

pub fn append(database: &Database, line: &str) -> Result<()> {
    let id = database.with(Isolation::None, APPEND_TIMEOUT, |database| insert(database, line))?;
    if id.is_some_and(|id| id % CHECK_EVERY == 0) {
        // The line is stored, and a later check can make up for this one.
        let _ = database.with(Isolation::Exclusive, APPEND_TIMEOUT, drop_older_half);
    }
    Ok(())
}

fn insert(database: &dyn Connection, line: &str) -> Result<i64> {
    #[derive(Default, Deserialize)]
    struct Columns {
        conversation: Option<String>,
        caller: Option<String>,
    }
    let Columns { conversation, caller } = serde_json::from_str(line).unwrap_or_default();
    let insert = "INSERT INTO history (conversation, caller, line) VALUES ($1, $2, $3) RETURNING id";
    database.one(insert, values![conversation, caller, line]).map(|(id,)| id)
}

fn drop_older_half(database: &dyn Connection) -> Result<()> {
    if !database.exists("SELECT id FROM history OFFSET $1", values![MAX_LINES])? {
        return Ok(());
    }
    let lines = all(database)?;
    let older = &lines[..lines.len() / 2];
    let last = older[older.len() - 1].0;
    database.execute("DELETE FROM history WHERE id < $1", values![last])?;
    replace(database, last, (None, None), &parse(older).dropped_line())
}

fn replace(
    database: &dyn Connection,
    id: i64,
    (conversation, caller): (Option<&str>, Option<&str>),
    line: &str,
) -> Result<()> {
    let replace = "UPDATE history SET conversation = $2, caller = $3, line = $4 WHERE id = $1";
    database.execute(replace, values![id, conversation, caller, line]).map(drop)
}

pub fn forget(database: &Database, forgotten: &Forgotten) -> Result<()> {
    database.create_with(TIMEOUT, |database| {
        for (id, stored) in all(database)? {
            let Ok(mut record) = serde_json::from_str::<Record>(&stored) else { continue };
            if forgotten.apply(&mut record) {
                replace(database, id, (None, record.caller.as_deref()), &line(&record))?;
            }
        }
        Ok(())
    })
}

/// Adds the records of `history` that the table lacks. If a `caller` is named, they become that one's.
pub fn copy(database: &Database, history: History, caller: Option<&str>) -> Result<usize> {
    // `forget` may have changed a record since it was copied, but not these.
    let key = |record: &Record| (record.id.clone(), record.time.clone(), record.elapsed_ms, record.tokens_saved);
    database.create_with(TIMEOUT, |database| {
        let known = HashSet::<_>::from_iter(parse(&all(database)?).records.iter().map(key));
        let new = history.records.into_iter().filter(|record| !known.contains(&key(record)));
        let add = |record: Record| {
            let caller = caller.map(String::from).or(record.caller.clone());
            insert(database, &line(&Record { caller, ..record })).map(|_| 1)
        };
        new.map(add).sum()
    })
}
