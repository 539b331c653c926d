//! The store as one SQLite file.
//!
//! Every operation opens the file anew, so it may be deleted, replaced or shared at any time. It has SQLite's
//! usual journal, which is gone after each write, where a write-ahead log would keep deleted text.

mod connection;
mod schema;

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use recap_core::{Error, ErrorKind, IoContext, Result};
use rusqlite::{ErrorCode, OpenFlags};

use super::Isolation;
use crate::os::durable;
pub use connection::SqliteConnection;

#[derive(Clone)]
pub struct Sqlite {
    pub path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum SqliteError {
    Sqlite(#[from] rusqlite::Error),
    Other(#[from] Error),
}

impl Sqlite {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into() }
    }

    /// Returns `None` if there is no file yet.
    pub fn with<T>(
        &self,
        isolation: Isolation,
        timeout: Duration,
        work: impl FnOnce(&SqliteConnection) -> Result<T>,
    ) -> Result<Option<T>> {
        if !self.path.try_exists().cannot("find the archive", &self.path)? {
            return Ok(None);
        }
        // Closing the file rolls back a transaction that has failed.
        let run = || -> Result<T, SqliteError> {
            let connection = SqliteConnection { database: self.open(timeout)?, path: &self.path };
            let [begin, commit] = match isolation {
                Isolation::None => ["", ""],
                Isolation::Snapshot => ["BEGIN", "COMMIT"],
                Isolation::Exclusive => self.keep_private().map(|()| ["BEGIN IMMEDIATE", "COMMIT"])?,
            };
            connection.database.execute_batch(begin)?;
            let done = work(&connection)?;
            connection.database.execute_batch(commit)?;
            Ok(done)
        };
        run().map(Some).map_err(|error| error.explained(&self.path))
    }

    fn open(&self, timeout: Duration) -> Result<rusqlite::Connection, SqliteError> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut database = rusqlite::Connection::open_with_flags(&self.path, flags)?;
        database.busy_timeout(timeout)?;
        rusqlite::vtab::array::load_module(&database)?;
        schema::migrate(&mut database, &schema::STEPS)?;
        Ok(database)
    }

    /// Creates the file as private before SQLite does, which gives its journal the same permissions.
    pub fn create(&self) -> Result<()> {
        let folder = durable::folder(&self.path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder).cannot("create the archive's folder", folder)?;
        // Opening and closing a file that exists would drop the locks that other threads hold on it.
        match File::options().write(true).create_new(true).mode(0o600).open(&self.path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            created => created.map(drop).cannot("create the archive", &self.path),
        }
    }

    /// Makes the file private again, since one that was restored from a backup may have lost its permissions.
    fn keep_private(&self) -> Result<()> {
        let is_shared = fs::metadata(&self.path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0);
        let private = || fs::set_permissions(&self.path, Permissions::from_mode(0o600));
        is_shared.then(private).transpose().cannot("keep other users out of", &self.path).map(drop)
    }

    /// Rewrites the file. Deleting overwrites a row, but not the copies that SQLite left behind when it moved the row.
    pub fn scrub(&self, timeout: Duration) -> Result<()> {
        let scrub = |database: &rusqlite::Connection| {
            let latest: Option<i64> = database.query_row("SELECT max(id) FROM deletions", [], |row| row.get(0))?;
            if let Some(latest) = latest {
                database.execute_batch("VACUUM")?;
                database.execute("DELETE FROM deletions WHERE id <= ?1", [latest])?;
            }
            Ok(())
        };
        self.with(Isolation::None, timeout, |connection| connection.run(scrub)).map(drop)
    }
}

impl SqliteError {
    fn explained(self, path: &Path) -> Error {
        let cause = match self {
            Self::Other(error) => return error,
            Self::Sqlite(cause) => cause,
        };
        let (kind, fix) = match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                (ErrorKind::Busy, "Close the program that has it open")
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                (ErrorKind::Io, "Check that its disk has room, or lower recap.archive.maxSize")
            }
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                (ErrorKind::Io, "Let this user write to it and its folder, or change recap.archive.path")
            }
            _ => (ErrorKind::Io, "If it is damaged, move it away, and recap starts a new one"),
        };
        Error::new(kind, format!("cannot use the archive {}: {cause}. {fix}", path.display()))
    }
}
