//! The notes of compactions that did not finish, so that another attempt pays only for the rest.

use std::collections::VecDeque;
use std::sync::Mutex;

use sha2::{Digest, Sha256};

use crate::base::Unpoisoned;

/// A few megabytes, and more chunks than one deadline allows.
const MAX_NOTES: usize = 512;

/// Stands for a request, with all that decides its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Page([u8; 32]);

impl Page {
    pub fn of(task: &str, material: &str) -> Self {
        Self(Sha256::new().chain_update(task).chain_update([0]).chain_update(material).finalize().into())
    }
}

/// It lives in memory, as long as its config does.
#[derive(Default)]
pub struct Notebook(Mutex<VecDeque<(Page, String)>>);

impl Notebook {
    pub(super) fn get(&self, page: Page) -> Option<String> {
        self.0.unpoisoned().iter().find(|(known, _)| *known == page).map(|(_, notes)| notes.clone())
    }

    pub(super) fn keep(&self, page: Page, notes: &str) {
        let mut pages = self.0.unpoisoned();
        if pages.len() == MAX_NOTES {
            pages.pop_front();
        }
        pages.push_back((page, notes.into()));
    }

    pub(super) fn forget(&self, used: &[Page]) {
        self.0.unpoisoned().retain(|(page, _)| !used.contains(page));
    }
}
