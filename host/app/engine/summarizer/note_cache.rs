//! The notes of compactions that did not finish, so that another attempt pays only for the rest.

use std::collections::VecDeque;

use parking_lot::Mutex;
use recap_core::formats::fingerprint::Digest;

/// This many notes take a few megabytes, and cover more chunks than one deadline allows.
const MAX_NOTES: usize = 512;

/// The notes, each under the digest of its task and material. They are in memory, and last as long as their config.
#[derive(Default)]
pub struct NoteCache(Mutex<VecDeque<(Digest, String)>>);

impl NoteCache {
    pub(super) fn get(&self, key: Digest) -> Option<String> {
        self.0.lock().iter().find(|(known, _)| *known == key).map(|(_, notes)| notes.clone())
    }

    pub(super) fn keep(&self, key: Digest, notes: &str) {
        let mut keys = self.0.lock();
        if keys.len() == MAX_NOTES {
            keys.pop_front();
        }
        keys.push_back((key, notes.into()));
    }

    pub(super) fn forget(&self, used: &[Digest]) {
        self.0.lock().retain(|(key, _)| !used.contains(key));
    }
}
