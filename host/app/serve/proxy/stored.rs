//! The folds in the archive, where they outlast a restart. A failure here costs only a new summary.

use std::sync::Arc;
use std::time::Duration;

use recap_core::formats::fingerprint::Digest;

use super::fold::Fold;
use super::source::Requester;
use crate::config::ArchiveConfig;
use crate::os::blocking;
use crate::storage::archive::Archive;

/// A request that fits does not wait longer for a locked archive.
const READ_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct StoredFolds {
    archive: Arc<Archive>,
    owner: Digest,
}

impl StoredFolds {
    /// Returns `None` if the archive is off.
    pub fn of(config: &ArchiveConfig, owner: Digest) -> Option<Self> {
        Some(Self { archive: Archive::if_in_use(config)?.into(), owner })
    }

    pub async fn save(self, fold: &Fold) {
        fold.stored_for.lock().insert(self.owner);
        let (Some(handle), prefix, json) = (fold.handle(), fold.source.prefix, fold.to_json()) else { return };
        if let Err(cause) = blocking(move || self.archive.save_fold(handle, (prefix, self.owner), &json)).await {
            tracing::warn!("a fold will not outlast a restart: {cause}");
        }
    }

    /// Returns the longest fold that `requester` may use, if it replaces more than `current`.
    pub async fn longest(self, requester: &Requester<'_>, current: Option<&Fold>) -> Option<Fold> {
        let later = requester.outline.foldable().skip(current.map_or(0, |fold| fold.source.replaced));
        let prefixes = Vec::from_iter(later.rev().copied());
        let found = blocking(move || self.archive.folds_at(&prefixes, self.owner, READ_TIMEOUT)).await;
        let found = found.inspect_err(|cause| tracing::warn!("the stored folds could not be read: {cause}")).ok()?;
        let mut folds = found.into_iter().filter_map(|(owner, json)| Some((owner, Fold::from_json(&json)?)));
        let is_whole = |fold: &Fold| {
            let last = fold.source.replaced.checked_sub(1).and_then(|last| requester.outline.foldable().nth(last));
            last == Some(&fold.source.prefix)
        };
        let (owner, fold) = folds.find(|(owner, fold)| is_whole(fold) && requester.may_use(owner, &fold.source))?;
        fold.stored_for.lock().insert(owner);
        Some(fold)
    }
}
