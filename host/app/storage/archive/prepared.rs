//! The summaries that one replica has written ahead, for any other to commit. A single server keeps them in memory.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::recall::Recall;
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::Digest;

use super::sessions::{self, Session};
use super::{Archive, Draft, TIMEOUT, forget};
use crate::config::ArchiveConfig;
use crate::storage::database::{Connection, Isolation, Value, now, values};

/// A conversation that is left near its threshold on a Friday still finds its summary on Monday.
pub const MAX_PREPARED_AGE: Duration = Duration::from_hours(4 * 24);
/// Users who share a template each have a summary of it, and few are worth a look.
const MAX_FOUND: usize = 16;

pub struct PreparedRow {
    /// Its key and its owner.
    pub place: (Digest, Digest),
    /// What it is a summary of, as JSON.
    pub subject: String,
    /// The summary as JSON, until it is committed.
    pub summary: Option<String>,
}

impl Archive {
    /// Stores the summary of `draft`, with the line that the history gets if it is `discarded`.
    ///
    /// Returns false if its conversation was forgotten.
    pub fn save_prepared(
        &self,
        PreparedRow { place: (key, owner), subject, summary }: &PreparedRow,
        (draft, identity): (&Draft, &Identity),
        discarded: Option<&str>,
    ) -> Result<bool> {
        self.database.create_with(TIMEOUT, |database| {
            let span = Vec::from_iter(draft.summary.iter().chain(&draft.entries));
            if draft.earlier == Some(Recall::Forgotten)
                || forget::has_forgotten_link(database, draft, identity)?
                || forget::has_forgotten_start(database, (&span, &draft.tail), identity)?
            {
                return Ok(false);
            }
            discard(database, "key = $1 AND owner = $2", values![key, owner])?;
            let Identity { agent, conversation, caller, .. } = identity;
            let (session, mark) = (sessions::owner(identity), sessions::mark(identity));
            let insert = "INSERT INTO prepared VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
            database.execute(
                insert,
                values![key, owner, session, mark, agent, conversation, caller, now(), subject, summary, discarded],
            )?;
            Ok(true)
        })
    }

    /// Returns those with one of the `keys`, with the ones of `owner` first, and then the latest.
    pub fn prepared_at(&self, keys: Vec<Digest>, owner: Digest, timeout: Duration) -> Result<Vec<PreparedRow>> {
        let at = "SELECT key, owner, subject, summary FROM prepared WHERE key = ANY($1) AND written >= $2 \
                  ORDER BY owner = $3 DESC, written DESC LIMIT $4";
        let read =
            |database: &dyn Connection| database.all(at, values![keys, age_limit(&self.config), owner, MAX_FOUND]);
        let rows = self.database.with(Isolation::None, timeout, read)?.into_iter().flatten();
        Ok(rows.map(|(key, owner, subject, summary)| PreparedRow { place: (key, owner), subject, summary }).collect())
    }

    /// Takes the summary out of a row, since it has been committed.
    pub fn use_prepared(&self, (key, owner): (Digest, Digest)) -> Result<()> {
        let update = "UPDATE prepared SET summary = NULL, discarded = NULL WHERE key = $1 AND owner = $2";
        self.database.with(Isolation::None, TIMEOUT, |it| it.execute(update, values![key, owner])).map(drop)
    }

    pub fn discard_prepared(&self, (key, owner): (Digest, Digest), timeout: Duration) -> Result<()> {
        let discard = |database: &dyn Connection| discard(database, "key = $1 AND owner = $2", values![key, owner]);
        self.database.with(Isolation::None, timeout, discard).map(drop)
    }
}

fn age_limit(config: &ArchiveConfig) -> i64 {
    now() - MAX_PREPARED_AGE.min(config.max_age).as_millis() as i64
}

/// Deletes the rows that meet the SQL `condition`. The history counts the tokens of those that were never used.
fn discard(database: &dyn Connection, condition: &str, values: &[Value]) -> Result<()> {
    let discard = format!(
        "WITH gone AS (DELETE FROM prepared WHERE {condition} RETURNING *) \
         INSERT INTO history (conversation, caller, line) \
         SELECT session, caller, discarded FROM gone WHERE discarded IS NOT NULL"
    );
    database.execute(&discard, values).map(drop)
}

pub fn expire(database: &dyn Connection, config: &ArchiveConfig) -> Result<()> {
    discard(database, "written < $1", values![age_limit(config)])
}

/// Returns the sessions that have a prepared summary. The archive may have nothing else of them yet.
pub fn sessions(database: &dyn Connection) -> Result<Vec<Session>> {
    database.all(
        "SELECT session_key, -row_number() OVER (), agent, caller, session FROM prepared WHERE session IS NOT NULL",
        &[],
    )
}

/// Erases the summaries of the sessions with one of the `marks`, those of the `owners`, and those of `caller`.
pub fn erase(database: &dyn Connection, marks: Vec<Digest>, owners: Vec<Digest>, caller: Option<&str>) -> Result<()> {
    let erase = "DELETE FROM prepared WHERE session_mark = ANY($1) OR session_key = ANY($2) OR caller = $3";
    database.execute(erase, values![marks, owners, caller]).map(drop)
}
