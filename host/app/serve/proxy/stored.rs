//! The folds in the archive, where they outlast a restart and reach other replicas. A failure costs only a new summary.

use recap_core::compaction::recall::Handle;
use recap_core::formats::fingerprint::{Digest, digest};

use super::fold::Fold;
use super::source::Requester;
use super::stubs::{StoredStubs, Stubs};
use crate::config::ArchiveConfig;
use crate::os::blocking;
use crate::storage::archive::Archive;
use crate::storage::database::READ_TIMEOUT;

#[derive(Clone)]
pub struct StoredFolds {
    archive: Archive,
    owner: Digest,
}

impl StoredFolds {
    /// Returns `None` if the archive is off, or known to be down.
    pub fn of(config: &ArchiveConfig, owner: Digest) -> Option<Self> {
        Some(Self { archive: Archive::if_in_use(config).filter(|archive| !archive.database.is_down())?, owner })
    }

    pub async fn save(self, fold: &Fold) {
        fold.stored_for.lock().insert(self.owner);
        let (Some(handle), is_shared) = (fold.handle(), self.archive.database.is_shared()) else { return };
        // The other replicas need it, so the next request tries again.
        if !self.write(handle, fold.source.prefix, fold.to_json()).await && is_shared {
            fold.stored_for.lock().remove(&self.owner);
        }
    }

    pub async fn save_stubs(self, stubs: &Stubs) {
        if let Some(handle) = stubs.handle {
            self.write(handle, key_of_stubs(&stubs.source.prefix), stubs.to_json()).await;
        }
    }

    /// Returns the longest fold that `requester` may use, if it replaces more than `skipped` items.
    pub async fn longest(self, requester: &Requester<'_>, skipped: usize) -> Option<Fold> {
        let found = self.read(requester.outline.foldable().skip(skipped).rev().copied().collect()).await;
        let mut folds = found.into_iter().filter_map(|(owner, json)| Some((owner, Fold::from_json(&json)?)));
        let (owner, fold) = folds.find(|(owner, fold)| requester.may_use_stored(owner, &fold.source))?;
        fold.stored_for.lock().insert(owner);
        Some(fold)
    }

    /// Returns the latest stubs that `requester` may use, if they end after its first `skipped` items.
    pub async fn latest_stubs(self, requester: &Requester<'_>, skipped: usize) -> Option<StoredStubs> {
        let found = self.read(requester.outline.foldable().skip(skipped).rev().map(key_of_stubs).collect()).await;
        found.into_iter().find_map(|(owner, json)| {
            serde_json::from_str(&json).ok().filter(|it: &StoredStubs| requester.may_use_stored(&owner, &it.source))
        })
    }

    async fn write(&self, handle: Handle, key: Digest, json: String) -> bool {
        let Self { archive, owner } = self.clone();
        let saved = blocking(move || archive.save_fold(handle, (key, owner), &json)).await;
        saved.inspect_err(|cause| tracing::warn!("a fold will not outlast a restart: {cause}")).is_ok()
    }

    async fn read(self, keys: Vec<Digest>) -> Vec<(Digest, String)> {
        let found = blocking(move || self.archive.folds_at(keys, self.owner, READ_TIMEOUT)).await;
        found.inspect_err(|cause| tracing::warn!("the stored folds could not be read: {cause}")).unwrap_or_default()
    }
}

/// A set of stubs may end where a fold does.
fn key_of_stubs(prefix: &Digest) -> Digest {
    digest([&prefix[..], b"stubs"])
}
