//! The store behind the archive and the tokens: one SQLite file, or a PostgreSQL database that replicas share.
//!
//! Callers write SQL that both understand, with PostgreSQL's `$1` and `= ANY($1)`. What differs between the two, such
//! as the index of words, is a method of [`Connection`]. Every call blocks.

mod postgres;
mod sqlite;
mod value;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use recap_core::formats::fingerprint::Digest;
use recap_core::search::words::Token;
use recap_core::{Error, Result};

use crate::config::ArchiveConfig;
pub use postgres::Lock;
use postgres::Postgres;
pub use sqlite::Sqlite;
pub(crate) use value::values;
pub use value::{FromRow, Row, ToValue, Value};

/// An entry's id is its conversation's id, shifted left by this many bits, plus its own number.
pub const NUMBER_BITS: u32 = 32;
pub const MAX_NUMBER: i64 = u32::MAX as i64;
/// How long another process may keep the store locked, and how long PostgreSQL may take to answer.
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// A request that could go on without the store waits no longer than this for it.
pub const READ_TIMEOUT: Duration = Duration::from_millis(500);
/// How often a lock that somebody has is asked for again.
pub const LOCK_POLL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub enum Database {
    Sqlite(Sqlite),
    Postgres(Arc<Postgres>),
}

/// How the statements of one piece of work are isolated from other work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Each statement stands alone, which saves two round trips.
    None,
    /// All statements read the same state.
    Snapshot,
    /// The work is done whole or not at all, while no other exclusive work runs in any process.
    Exclusive,
}

pub trait Connection {
    fn rows(&self, sql: &str, values: &[Value]) -> Result<Vec<Row>>;

    /// Returns the number of rows that the statement changed.
    fn execute(&self, sql: &str, values: &[Value]) -> Result<usize>;

    /// Inserts many `rows`. `target` is the table with its columns, as in `spans (handle, archived)`.
    fn insert(&self, target: &str, rows: &[Vec<Value>]) -> Result<()>;

    /// Adds entries to the index of words. They are of one conversation, with the ids from `first` on.
    fn index(&self, first: i64, entries: &mut dyn Iterator<Item = Vec<Token>>) -> Result<()>;

    /// Returns for each lookup the ids of the last `limit` entries in its range that have its token, the last first.
    fn having(&self, lookups: &[(Token, RangeInclusive<i64>)], limit: usize) -> Result<Vec<Vec<i64>>>;

    /// Takes entries of one conversation out of the index. It must come before their rows are deleted.
    fn unindex(&self, entries: &RangeInclusive<i64>) -> Result<()>;

    /// Returns the size that `recap.archive.maxSize` limits.
    fn used_bytes(&self) -> Result<u64>;

    /// Gives back what deleted rows still take, as far as is needed to stay within `max_bytes`.
    fn shrink_to(&self, max_bytes: u64) -> Result<()>;
}

impl dyn Connection + '_ {
    pub fn all<T: FromRow>(&self, sql: &str, values: &[Value]) -> Result<Vec<T>> {
        self.rows(sql, values)?.iter().map(T::from_row).collect()
    }

    /// Returns the first row. All rows are fetched, so a query with many needs a `LIMIT`.
    pub fn first<T: FromRow>(&self, sql: &str, values: &[Value]) -> Result<Option<T>> {
        self.rows(sql, values)?.first().map(T::from_row).transpose()
    }

    /// Returns the row of a statement that always has one.
    pub fn one<T: FromRow>(&self, sql: &str, values: &[Value]) -> Result<T> {
        self.first(sql, values)?.ok_or_else(|| value::damaged("a row is missing"))
    }

    pub fn exists(&self, sql: &str, values: &[Value]) -> Result<bool> {
        Ok(!self.rows(&format!("{sql} LIMIT 1"), values)?.is_empty())
    }
}

impl Database {
    /// Nothing is opened yet.
    pub fn of(config: &ArchiveConfig) -> Result<Self> {
        match (&config.url, &config.path) {
            (Some(url), _) => Postgres::at(url).map(Self::Postgres),
            (None, Some(path)) => Ok(Self::Sqlite(Sqlite::at(path))),
            (None, None) => Err(Error::config("there is no home folder. Set recap.archive.path")),
        }
    }

    /// Whether replicas share it, so that each must look there for what the others have done.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub fn is_down(&self) -> bool {
        matches!(self, Self::Postgres(server) if server.is_down())
    }

    /// Runs `work`. Returns `None` if there is no file yet. `timeout` limits the wait for a connection or a lock.
    pub fn with<T>(
        &self,
        isolation: Isolation,
        timeout: Duration,
        work: impl FnOnce(&dyn Connection) -> Result<T>,
    ) -> Result<Option<T>> {
        match self {
            Self::Sqlite(file) => file.with(isolation, timeout, |connection| work(connection)),
            Self::Postgres(server) => server.with(isolation, timeout, |connection| work(connection)).map(Some),
        }
    }

    /// Runs exclusive `work`, in a new file if there is none.
    pub fn create_with<T>(&self, timeout: Duration, work: impl FnOnce(&dyn Connection) -> Result<T>) -> Result<T> {
        if let Self::Sqlite(file) = self {
            file.create()?;
        }
        let deleted = || Error::new(recap_core::ErrorKind::Io, format!("the archive {self} was deleted"));
        self.with(Isolation::Exclusive, timeout, work)?.ok_or_else(deleted)
    }

    /// Clears the file's bytes of all that was deleted. No client can do that in PostgreSQL.
    pub fn scrub(&self, timeout: Duration) -> Result<()> {
        match self {
            Self::Sqlite(file) => file.scrub(timeout),
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Takes the lock `key` among all replicas. Returns `None` if somebody has it.
    pub async fn try_lock(&self, key: Digest) -> Result<Option<Lock>> {
        self.shared()?.try_lock(key).await
    }

    /// Waits for the lock `key`. A blocking wait would hold up the connection that all locks share.
    pub async fn lock(&self, key: Digest) -> Result<Lock> {
        loop {
            match self.try_lock(key).await? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }

    pub fn shared(&self) -> Result<&Arc<Postgres>> {
        match self {
            Self::Postgres(server) => Ok(server),
            Self::Sqlite(_) => Err(Error::config("this needs PostgreSQL. Set recap.archive.url")),
        }
    }
}

/// Shows the file's path, or the database's address without its password.
impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sqlite(file) => file.path.display().fmt(formatter),
            Self::Postgres(server) => server.address.fmt(formatter),
        }
    }
}

/// Returns the time as the stores keep it, in milliseconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
