//! The record of past compactions. It holds figures, ids and folders, and none of a conversation's text.
//!
//! It has one line of JSON for each. Past its limit, the older half is replaced by one line with its totals.

mod file;
mod record;
mod table;

use std::path::PathBuf;

use recap_core::Result;
use recap_core::conversation::Identity;
use serde::{Deserialize, Serialize};

use crate::config::{Config, recap_home};
use crate::storage::database::Database;
pub use record::{Archiving, Fallback, Measured, Outcome, Planned, Record};

/// Where the history is kept.
pub enum HistoryStore {
    File(PathBuf),
    Table(Database),
}

/// What is forgotten: some sessions, and perhaps all of a caller.
pub struct Forgotten<'a> {
    pub sessions: &'a [Identity],
    pub caller: Option<&'a str>,
}

impl HistoryStore {
    /// Returns `None` if no history is kept.
    pub fn of(config: &Config) -> Result<Option<Self>> {
        Ok(match (config.keeps_history, &config.archive.url) {
            (false, _) => None,
            (true, Some(_)) => Some(Self::Table(Database::of(&config.archive)?)),
            (true, None) => file_path().map(Self::File),
        })
    }

    pub fn read(&self) -> Result<History> {
        match self {
            Self::File(path) => file::read(path),
            Self::Table(database) => table::read(database, None),
        }
    }

    /// Returns the records of one session, the oldest first.
    pub fn of_session(&self, identity: &Identity) -> Result<Vec<Record>> {
        let history = match self {
            Self::File(path) => file::read(path),
            Self::Table(database) => table::read(database, identity.conversation.as_deref()),
        };
        Ok(history?.filtered(|record| record.is_of(identity)).records)
    }

    pub fn append(&self, record: &impl Serialize) -> Result<()> {
        match self {
            Self::File(path) => file::append(path, &line(record)),
            Self::Table(database) => table::append(database, &line(record)),
        }
    }

    /// Takes the ids, the folders and the name of a forgotten caller out of the records. The figures stay.
    pub fn forget(&self, forgotten: &Forgotten) -> Result<()> {
        match self {
            _ if forgotten.sessions.is_empty() && forgotten.caller.is_none() => Ok(()),
            Self::File(path) => file::forget(path, forgotten),
            Self::Table(database) => table::forget(database, forgotten),
        }
    }

    /// Adds the records of this machine's file that PostgreSQL lacks, and returns their number.
    pub fn copy_file(&self, caller: Option<&str>) -> Result<usize> {
        match (self, file_path()) {
            (Self::Table(database), Some(path)) => table::copy(database, file::read(&path)?, caller),
            _ => Ok(0),
        }
    }
}

fn file_path() -> Option<PathBuf> {
    recap_home().map(|home| home.join("history.jsonl"))
}

impl Record {
    fn is_of(&self, session: &Identity) -> bool {
        (&self.agent, &self.caller, &self.conversation) == (&session.agent, &session.caller, &session.conversation)
    }
}

impl Forgotten<'_> {
    /// Returns whether it has changed `record`.
    fn apply(&self, record: &mut Record) -> bool {
        let is_callers = self.caller.is_some() && record.caller.as_deref() == self.caller;
        let is_forgotten = is_callers || self.sessions.iter().any(|session| record.is_of(session));
        if is_forgotten {
            (record.conversation, record.project) = (None, None);
            record.caller.take_if(|_| is_callers);
        }
        is_forgotten
    }
}

/// The totals since the history was started, which never decrease.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    pub compactions: u64,
    pub failures: u64,
    pub fallbacks: u64,
    pub archive_failures: u64,
    pub elapsed_ms: u64,
    pub model_tokens: u64,
    pub tokens_saved: u64,
}

impl Totals {
    fn add(&mut self, record: &Record) {
        self.compactions += u64::from(record.outcome == Outcome::Compacted);
        self.failures += u64::from(record.outcome == Outcome::Failed);
        self.fallbacks += u64::from(record.fallback.is_some());
        self.archive_failures += u64::from(matches!(record.archive, Some(Archiving::EarlierLost | Archiving::Failed)));
        self.elapsed_ms = self.elapsed_ms.saturating_add(record.elapsed_ms);
        self.model_tokens = self.model_tokens.saturating_add(record.model_tokens);
        self.tokens_saved = self.tokens_saved.saturating_add(record.tokens_saved);
    }
}

#[derive(Serialize, Deserialize)]
struct Dropped {
    earlier: Totals,
}

#[derive(Default)]
pub struct History {
    /// The records, the oldest first.
    pub records: Vec<Record>,
    /// The totals of the records that were dropped.
    earlier: Totals,
}

impl History {
    /// Skips any line that a killed process left incomplete.
    fn parse<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut history = Self::default();
        for line in lines {
            if let Ok(record) = serde_json::from_slice(line) {
                history.records.push(record);
            } else if let Ok(Dropped { earlier }) = serde_json::from_slice(line) {
                history.earlier = earlier;
            } else if let Ok(Measured { measured, net_cost }) = serde_json::from_slice(line) {
                let mut planned = history.records.iter_mut().rev().filter_map(|record| record.planned.as_mut());
                if let Some(planned) = planned.find(|planned| planned.id == Some(measured)) {
                    (planned.net_cost, planned.is_measured) = (net_cost, true);
                }
            }
        }
        history
    }

    pub fn totals(&self) -> Totals {
        let mut totals = self.earlier.clone();
        self.records.iter().for_each(|record| totals.add(record));
        totals
    }

    /// Keeps the records that are `wanted`, and counts only those.
    pub fn filtered(mut self, wanted: impl Fn(&Record) -> bool) -> Self {
        self.records.retain(wanted);
        Self { earlier: Totals::default(), ..self }
    }

    /// Returns the line that stands for all of it.
    fn dropped_line(&self) -> String {
        line(&Dropped { earlier: self.totals() })
    }
}

pub fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only text and numbers")
}
