//! Statements and the index of words in SQLite.

use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use recap_core::Result;
use recap_core::search::words::Token;
use rusqlite::types::Assign;
use rusqlite::{ToSql, params, params_from_iter};

use super::SqliteError;
use crate::storage::database::value::Cell;
use crate::storage::database::{Connection, Row, Value};

pub struct SqliteConnection<'a> {
    pub(super) database: rusqlite::Connection,
    pub(super) path: &'a Path,
}

impl SqliteConnection<'_> {
    pub(super) fn run<T>(&self, work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.database).map_err(|cause| SqliteError::from(cause).explained(self.path))
    }

    /// Calls `visit` with each token of the index and the ids of all entries that have it, in order.
    pub fn each_token(&self, mut visit: impl FnMut(Token, &[i64]) -> Result<()>) -> Result<()> {
        let mut run = || -> Result<(), SqliteError> {
            self.database.execute_batch("CREATE VIRTUAL TABLE temp.found USING fts5vocab (main, words, instance)")?;
            let mut found = self.database.prepare("SELECT term, doc FROM temp.found")?;
            let (mut rows, mut current, mut ids) = (found.query([])?, None, Vec::new());
            loop {
                let row = rows.next()?;
                let token = row.and_then(|row| Token::read(row.get_ref_unwrap(0).as_str().ok()?));
                if let Some(ended) = std::mem::replace(&mut current, token).filter(|it| Some(*it) != token) {
                    visit(ended, &std::mem::take(&mut ids))?;
                }
                let Some(row) = row else { return Ok(()) };
                ids.extend(token.and(row.get::<_, i64>(1).ok()));
            }
        };
        run().map_err(|error| error.explained(self.path))
    }

    /// Returns the bytes in use, and the bytes of the whole file.
    fn bytes(&self) -> Result<(u64, u64)> {
        self.run(|database| {
            // FTS5 holds its changes in memory until a savepoint or the commit, and they must count.
            database.execute_batch("SAVEPOINT measured; RELEASE measured")?;
            let pragma = |name| database.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map(u64::from);
            let (pages, page) = (pragma("page_count")?, pragma("page_size")?);
            Ok(((pages - pragma("freelist_count")?) * page, pages * page))
        })
    }
}

impl Connection for SqliteConnection<'_> {
    fn rows(&self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        let read = |row: &rusqlite::Row| {
            (0..row.as_ref().column_count()).map(|column| row.get(column)).collect::<Result<_, _>>().map(Row)
        };
        self.run(|database| {
            database.prepare_cached(&translated(sql))?.query_map(params_from_iter(values), read)?.collect()
        })
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<usize> {
        self.run(|database| database.prepare_cached(&translated(sql))?.execute(params_from_iter(values)))
    }

    fn insert(&self, target: &str, rows: &[Vec<Value>]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        self.run(|database| {
            let mut insert =
                database.prepare(&format!("INSERT INTO {target} VALUES ({})", vec!["?"; first.len()].join(", ")))?;
            rows.iter().try_for_each(|row| insert.execute(params_from_iter(row)).map(drop))
        })
    }

    fn index(&self, first: i64, entries: &mut dyn Iterator<Item = Vec<Token>>) -> Result<()> {
        self.run(|database| {
            let (mut index, mut text) =
                (database.prepare("INSERT INTO words (rowid, terms) VALUES (?1, ?2)")?, String::new());
            for (id, tokens) in (first..).zip(entries) {
                text.clear();
                tokens.into_iter().for_each(|token| token.write(&mut text));
                index.execute(params![id, text])?;
            }
            Ok(())
        })
    }

    fn having(&self, lookups: &[(Token, RangeInclusive<i64>)], limit: usize) -> Result<Vec<Vec<i64>>> {
        self.run(|database| {
            let query = "SELECT rowid FROM words WHERE words MATCH ?1 AND rowid BETWEEN ?2 AND ?3 ORDER BY rowid DESC";
            let mut query = database.prepare_cached(query)?;
            let look_up = |(token, ids): &(Token, RangeInclusive<i64>)| {
                let mut text = String::new();
                token.write(&mut text);
                query.query_map(params![text, ids.start(), ids.end()], |row| row.get(0))?.take(limit).collect()
            };
            lookups.iter().map(look_up).collect()
        })
    }

    fn unindex(&self, entries: &RangeInclusive<i64>) -> Result<()> {
        self.run(|database| {
            // Secure deletion is on only from here, since it doubles what each merge of the index writes.
            database.pragma_update(None, "secure_delete", true)?;
            database.execute("INSERT INTO deletions DEFAULT VALUES", [])?;
            database
                .execute("DELETE FROM words WHERE rowid BETWEEN ?1 AND ?2", [entries.start(), entries.end()])
                .map(drop)
        })
    }

    fn used_bytes(&self) -> Result<u64> {
        Ok(self.bytes()?.0)
    }

    fn shrink_to(&self, max_bytes: u64) -> Result<()> {
        let (used, whole) = self.bytes()?;
        self.run(|database| {
            if used > max_bytes {
                // The index lets go of deleted entries only when it is merged.
                database.execute("INSERT INTO words (words) VALUES ('optimize')", [])?;
            }
            if whole > max_bytes {
                // Each step frees one page.
                database.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
            }
            Ok(())
        })
    }
}

/// Rewrites PostgreSQL's parameters and lists, and uncovers a hint that is written as `/*sqlite HINT*/`.
fn translated(sql: &str) -> String {
    sql.replace('$', "?").replace("= ANY(", "IN rarray(").replace("/*sqlite", "").replace("*/", "")
}

impl ToSql for Value<'_> {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        let list = |cells: Vec<Cell>, place| Rc::new(cells).into_sql(place);
        match self {
            Self::Integer(integer) => integer.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Blob(blob) => blob.to_sql(place),
            Self::Integers(integers) => list(integers.iter().copied().map(Cell::Integer).collect(), place),
            Self::Digests(digests) => list(digests.iter().map(|digest| Cell::Blob(digest.into())).collect(), place),
        }
    }
}
