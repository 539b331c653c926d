//! The archive: the masked messages that summaries replaced.
//!
//! A message is stored as one *entry*, or as several if it is long. Each entry follows another, so a conversation is
//! a tree, and the handle of a span opens the path from its last entry to the root. A span *owns* the entries that are
//! numbered after the span before it and up to its own last, and they leave the archive with it.

mod context;
mod copy;
mod draft;
mod entry;
mod folds;
mod forget;
mod lineage;
mod list;
mod lookalike;
mod notes;
mod prepared;
mod quote;
mod recall;
mod retention;
mod search;
mod search_all;
mod sessions;
mod states;
mod store;
mod summaries;

use std::time::Duration;

use recap_core::compaction::recall::Handle;
use recap_core::{Error, ErrorKind, Result};

use crate::config::ArchiveConfig;
pub use crate::storage::database::TIMEOUT;
use crate::storage::database::{Connection, Database, Isolation};
pub use copy::{Copied, Origin};
pub use draft::Draft;
pub use entry::ArchiveEntry;
pub use forget::Erased;
pub use lineage::Owners;
pub use list::Listed;
pub use prepared::{MAX_PREPARED_AGE, PreparedRow};
pub use recall::{RecallRequest, RecallResponse};
pub use search_all::Located;
pub use sessions::thread as thread_of;
pub use states::StateRecord;
pub use store::Stored;
pub use summaries::Replacement;

/// The tool that agents recall with: its `name`, `description` and `parameters`.
pub const TOOL: &str = include_str!("tool.json");
pub const TOOL_NAME: &str = "recap_recall";

#[derive(Clone)]
pub struct Archive {
    pub database: Database,
    config: ArchiveConfig,
}

impl Archive {
    pub fn new(config: &ArchiveConfig) -> Result<Self> {
        Ok(Self { database: Database::of(config)?, config: config.clone() })
    }

    /// Returns the archive if it keeps the conversations that `config` applies to.
    pub fn if_in_use(config: &ArchiveConfig) -> Option<Self> {
        config.is_enabled.then(|| Self::new(config).ok()).flatten()
    }

    /// Returns the archive if replicas share those conversations through it, and it is not known to be down.
    pub fn if_shared(config: &ArchiveConfig) -> Option<Self> {
        Self::if_in_use(config).filter(|archive| archive.database.is_shared() && !archive.database.is_down())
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

    /// Runs `work` on one state of the archive. Returns `None` if there is no file yet.
    fn read<T>(&self, work: impl FnOnce(&dyn Connection) -> Result<T>) -> Result<Option<T>> {
        self.database.with(Isolation::Snapshot, TIMEOUT, work)
    }

    /// Runs `work`, which stores something with the span of `handle`, and then applies the limit of size.
    fn add_to_span(
        &self,
        handle: Handle,
        timeout: Duration,
        work: impl FnOnce(&dyn Connection) -> Result<usize>,
    ) -> Result<()> {
        let add = |database: &dyn Connection| {
            work(database)?;
            retention::make_room(database, &self.config, Some(handle))
        };
        self.database.with(Isolation::Exclusive, timeout, add).map(drop)
    }
}
