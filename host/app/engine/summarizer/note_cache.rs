//! The notes of compactions that did not finish, so that another attempt pays only for the rest.

use std::collections::VecDeque;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

/// This many notes take a few megabytes, and cover more chunks than one deadline allows.
const MAX_NOTES: usize = 512;

/// A hash that identifies a request for notes by everything that decides its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NoteKey([u8; 32]);

impl NoteKey {
    pub fn of(task: &str, material: &str) -> Self {
        Self(Sha256::new().chain_update(task).chain_update([0]).chain_update(material).finalize().into())
    }
}

/// The note cache. It is in memory, and lasts as long as its config does.
#[derive(Default)]
pub struct NoteCache(Mutex<VecDeque<(NoteKey, String)>>);

impl NoteCache {
    pub(super) fn get(&self, key: NoteKey) -> Option<String> {
        self.0.lock().iter().find(|(known, _)| *known == key).map(|(_, notes)| notes.clone())
    }

    pub(super) fn keep(&self, key: NoteKey, notes: &str) {
        let mut keys = self.0.lock();
        if keys.len() == MAX_NOTES {
            keys.pop_front();
        }
        keys.push_back((key, notes.into()));
    }

    pub(super) fn forget(&self, used: &[NoteKey]) {
        self.0.lock().retain(|(key, _)| !used.contains(key));
    }
}
