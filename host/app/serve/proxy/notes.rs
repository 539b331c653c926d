//! One note that replicas share about a conversation. Without it, a request is planned by what its replica has seen.

use recap_core::formats::fingerprint::{Digest, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::os::blocking;
use crate::storage::archive::Archive;
use crate::storage::database::READ_TIMEOUT;

#[derive(Clone)]
pub struct Note {
    archive: Archive,
    key: Digest,
}

impl Note {
    pub fn new(archive: Archive, topic: &str, key: Digest) -> Self {
        Self { archive, key: digest([topic.as_bytes(), &key]) }
    }

    pub async fn read<T: DeserializeOwned>(self) -> Option<T> {
        let note = blocking(move || self.archive.note(self.key, READ_TIMEOUT)).await;
        serde_json::from_str(&note.inspect_err(|cause| tracing::debug!("a note could not be read: {cause}")).ok()??)
            .ok()
    }

    /// Writes in the background. The result ends when that is done, or after a short while.
    pub fn write<T: Serialize>(self, note: &T) -> impl Future<Output = ()> + use<T> {
        let (note, written) = (json!(note).to_string(), jiff::Timestamp::now());
        let write = move || {
            let saved = self.archive.save_note(self.key, written, &note);
            saved.inspect_err(|cause| tracing::debug!("a note could not be written: {cause}"))
        };
        let writing = tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn_blocking(write));
        async move {
            if let Ok(writing) = writing {
                let _ = tokio::time::timeout(READ_TIMEOUT, writing).await;
            }
        }
    }
}
