//! The archive: the masked messages that summaries replaced, in one SQLite file.
//!
//! A message is stored as one *entry*, or as several if it is long. Each entry follows another, so a conversation is
//! a tree, and the handle of a span opens the path from its last entry to the root. A span *owns* the entries that are
//! numbered after the span before it and up to its own last, and they leave the archive with it.
//!
//! Every operation opens the file anew, so it may be deleted, replaced or shared at any time. It has SQLite's
//! usual journal, which is gone after each write, where a write-ahead log would keep deleted text.

mod context;
mod draft;
mod entry;
mod folds;
mod forget;
mod lineage;
mod list;
mod lookalike;
mod quote;
mod recall;
mod retention;
mod schema;
mod search;
mod search_all;
mod sessions;
mod states;
mod store;
mod summaries;

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use recap_core::{Error, ErrorKind, IoContext, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::config::ArchiveConfig;
use crate::os::durable;
pub use draft::Draft;
pub use entry::ArchiveEntry;
pub use forget::Erased;
pub use list::Listed;
pub use recall::{RecallRequest, RecallResponse};
pub use search_all::Located;
pub use sessions::thread as thread_of;
pub use states::StateRecord;
pub use store::Stored;
pub use summaries::Replacement;

/// The tool that agents recall with: its `name`, `description` and `parameters`.
pub const TOOL: &str = include_str!("tool.json");
pub const TOOL_NAME: &str = "recap_recall";
/// How long another process may keep the file locked.
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Archive {
    pub path: PathBuf,
    config: ArchiveConfig,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum ArchiveError {
    Sqlite(#[from] rusqlite::Error),
    Other(#[from] Error),
}

impl Archive {
    pub fn new(config: &ArchiveConfig) -> Result<Self> {
        let path =
            config.path.clone().ok_or_else(|| Error::config("there is no home folder. Set recap.archive.path"))?;
        Ok(Self { path, config: config.clone() })
    }

    /// Returns the archive if it keeps the conversations that `config` applies to.
    pub fn if_in_use(config: &ArchiveConfig) -> Option<Self> {
        Self::new(config).ok().filter(|_| config.is_enabled)
    }

    /// Returns the archive for an agent's use. Fails if the archive is off.
    pub fn if_enabled(config: &ArchiveConfig) -> Result<Self> {
        match config.is_enabled_for_any {
            true => Self::new(config),
            false => Err(Error::new(
                ErrorKind::NotFound,
                "the archive is off, so there is nothing to recall. The operator can set recap.archive.enabled",
            )),
        }
    }

    /// Runs `work` on the file. Returns `None` if there is no file yet.
    fn with<T>(
        &self,
        timeout: Duration,
        work: impl FnOnce(&mut Connection) -> Result<T, ArchiveError>,
    ) -> Result<Option<T>> {
        if !self.path.try_exists().cannot("find the archive", &self.path)? {
            return Ok(None);
        }
        let done = self.open(timeout).and_then(|mut database| work(&mut database));
        done.map(Some).map_err(|error| error.explained(&self.path))
    }

    fn open(&self, timeout: Duration) -> Result<Connection, ArchiveError> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut database = Connection::open_with_flags(&self.path, flags)?;
        database.busy_timeout(timeout)?;
        schema::migrate(&mut database, &schema::STEPS)?;
        Ok(database)
    }

    /// Creates the file as private before SQLite does, which gives its journal the same permissions.
    fn create(&self) -> Result<()> {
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
}

impl ArchiveError {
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

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
