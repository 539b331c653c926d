//! What replicas tell each other about a conversation's requests. A note holds figures, and none of the text.

use std::time::Duration;

use recap_core::Result;
use recap_core::formats::fingerprint::Digest;

use super::{Archive, TIMEOUT};
use crate::storage::database::{Connection, Isolation, values};

/// No prompt cache and no lesson lasts as long.
const MAX_AGE: jiff::SignedDuration = jiff::SignedDuration::from_hours(48);

impl Archive {
    /// Stores `note`, unless one that was `written` later has overtaken it.
    pub fn save_note(&self, key: Digest, written: jiff::Timestamp, note: &str) -> Result<()> {
        let save = "INSERT INTO notes VALUES ($1, $2, $3) ON CONFLICT (key) \
                    DO UPDATE SET written = $2, note = $3 WHERE notes.written <= $2";
        let save = |database: &dyn Connection| database.execute(save, values![key, written.as_microsecond(), note]);
        self.database.with(Isolation::None, TIMEOUT, save).map(drop)
    }

    pub fn note(&self, key: Digest, timeout: Duration) -> Result<Option<String>> {
        let read = |database: &dyn Connection| database.first("SELECT note FROM notes WHERE key = $1", values![key]);
        Ok(self.database.with(Isolation::None, timeout, read)?.flatten().map(|(note,)| note))
    }
}

pub fn expire(database: &dyn Connection) -> Result<()> {
    let limit = jiff::Timestamp::now().as_microsecond() - MAX_AGE.as_micros() as i64;
    database.execute("DELETE FROM notes WHERE written < $1", values![limit]).map(drop)
}
