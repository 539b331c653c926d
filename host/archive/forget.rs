//! Erasing a conversation, and keeping it out of the archive if it goes on.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::draft::{Draft, Drafted};
use super::entry::{IS_THINKING, MAX_NUMBER, NUMBER_BITS};
use super::{Archive, Fault, lookalike, retention, sessions};
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::compaction::recall::{Handle, Recall};
use crate::conversation::Identity;
use crate::formats::item::{Digest, digest};

/// A person waits for a forget, and would rather it took long than failed.
const PATIENCE_TO_FORGET: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Erased {
    pub spans: usize,
    /// The agent and the id of each of its sessions.
    pub sessions: Vec<(String, String)>,
}

impl Archive {
    /// Erases the whole conversation that has the handle or the session's id `name`, with its branches.
    pub fn forget(&self, name: &str) -> Result<Erased> {
        let forgotten = self.with(PATIENCE_TO_FORGET, |database| {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut erased = Erased::default();
            for conversation in linked(&change, self.conversation_named(&change, name)?)? {
                erase(&change, conversation, &mut erased)?;
            }
            change.commit()?;
            retention::scrub(database).map_err(|cause| {
                let cause = Fault::from(cause).explained(&self.path);
                let risk = "scraps of it stay in the file until a server's next hourly pass, or `sqlite3 FILE VACUUM`";
                Error::new(cause.kind(), format!("the conversation is deleted, but {risk}: {cause}"))
            })?;
            Ok(erased)
        });
        forgotten?.ok_or_else(|| self.unknown(name))
    }

    fn conversation_named(&self, database: &Connection, name: &str) -> Result<i64, Fault> {
        let of_handle = "SELECT last_entry >> 32 FROM spans WHERE handle = ?1";
        let handle = name.parse().ok().map(|Handle(bytes)| bytes);
        if let Some(conversation) = database.query_row(of_handle, [handle], |row| row.get(0)).optional()? {
            return Ok(conversation);
        }
        let of_session = "SELECT count(DISTINCT key), max(conversation) FROM sessions WHERE id = ?1";
        match database.query_row(of_session, [name.trim()], |row| <(u32, Option<i64>)>::try_from(row))? {
            (_, None) => Err(self.unknown(name).into()),
            (1, Some(conversation)) => Ok(conversation),
            (owners, _) => {
                let (owners, fix) =
                    (count(owners as usize, "caller"), "Forget each by its handle in `recap archive list`");
                Err(Error::input(format!("{owners} have a conversation with this id. {fix}")).into())
            }
        }
    }

    fn unknown(&self, name: &str) -> Error {
        if Handle::is_meant_by(name) {
            return name.parse::<Handle>().err().unwrap_or_else(|| self.unknown_handle());
        }
        let problem = "has no conversation with this id, and a handle is `recap:` and 32 hex digits";
        Error::new(ErrorKind::NotFound, format!("{} {problem}. `recap archive list` shows both", self.path.display()))
    }
}

/// `conversation`, and all that share a session with it.
fn linked(database: &Connection, conversation: i64) -> rusqlite::Result<Vec<i64>> {
    let linked = "WITH RECURSIVE linked (id) AS (SELECT ?1 UNION SELECT other.conversation FROM linked \
                    JOIN sessions one ON one.conversation = linked.id JOIN sessions other ON other.key = one.key) \
                  SELECT id FROM linked";
    database.prepare(linked)?.query_map([conversation], |row| row.get(0))?.collect()
}

/// Leaves a mark for each way in which the conversation could come back: a session, a handle or its whole history.
fn erase(database: &Connection, conversation: i64, erased: &mut Erased) -> rusqlite::Result<()> {
    let root = conversation << NUMBER_BITS;
    let mut marks = vec![mark_of_first_span(database, conversation)?];
    let mut handles = database.prepare("SELECT handle FROM spans WHERE last_entry BETWEEN ?1 AND ?2")?;
    for handle in handles.query_map([root, root + MAX_NUMBER], |row| row.get(0))? {
        marks.push(mark_of_handle(Handle(handle?)));
    }
    let mut sessions = database.prepare("SELECT key, agent, id FROM sessions WHERE conversation = ?1")?;
    for session in sessions.query_map([conversation], |row| row.try_into())? {
        let (key, agent, id) = session?;
        marks.push(key);
        erased.sessions.push((agent, id));
    }
    marks.into_iter().try_for_each(|mark| remember(database, mark))?;
    erased.spans += retention::delete(database, root..=root + MAX_NUMBER)?;
    Ok(())
}

fn remember(database: &Connection, mark: Digest) -> rusqlite::Result<()> {
    database.execute("INSERT OR IGNORE INTO forgotten VALUES (?1)", [mark]).map(drop)
}

fn has_mark(database: &Connection, mark: Digest) -> rusqlite::Result<bool> {
    database.prepare_cached("SELECT * FROM forgotten WHERE mark = ?1")?.exists([mark])
}

fn mark_of_handle(handle: Handle) -> Digest {
    digest([handle.0])
}

/// Only the digest of the whole span is kept, so that no single message can be guessed from it.
fn mark_of_first_span(database: &Connection, conversation: i64) -> rusqlite::Result<Digest> {
    let about = "SELECT owner, agent, opening_length FROM conversations WHERE id = ?1";
    let (owner, agent, length): (Option<Digest>, String, i64) =
        database.query_row(about, [conversation], |row| row.try_into())?;
    let root = conversation << NUMBER_BITS;
    let said = format!("SELECT digest FROM entries WHERE id BETWEEN ?1 AND ?2 AND NOT {IS_THINKING} ORDER BY id");
    let (mut said, start) = (database.prepare(&said)?, owner.unwrap_or_else(|| digest([agent])));
    said.query_map([root, root + length], |row| row.get(0))?.try_fold(start, |mark, entry| Ok(extended(mark, entry?)))
}

fn extended(mark: Digest, entry: i64) -> Digest {
    digest([&mark[..], &entry.to_le_bytes()])
}

/// Whether the session, or the handle that the draft goes on from, was forgotten.
pub fn has_forgotten_link(database: &Connection, draft: &Draft, identity: &Identity) -> rusqlite::Result<bool> {
    let by_handle = draft.earlier.and_then(Recall::handle).map(mark_of_handle);
    let by_session = identity.conversation.as_ref().map(|_| sessions::owner(identity));
    by_handle.into_iter().chain(by_session).try_fold(false, |found, mark| Ok(found || has_mark(database, mark)?))
}

/// Whether a history that starts with `span` and goes on with `tail` is that of a forgotten conversation.
pub fn has_forgotten_start(
    database: &Connection,
    (span, tail): (&[&Drafted], &[Drafted]),
    identity: &Identity,
) -> rusqlite::Result<bool> {
    let history = Vec::from_iter(span.iter().copied().chain(tail));
    // A conversation of version 1 has only an agent for an owner.
    for mut mark in [sessions::owner(identity), digest([&identity.agent])] {
        for (count, entry) in (1..).zip(&history).filter(|(_, entry)| !entry.is_thinking) {
            mark = extended(mark, entry.digest);
            if has_mark(database, mark)? && (count == span.len() || lookalike::is_no_chance(&history[..count])) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A session that goes on from a forgotten conversation is forgotten too, even after a summary that has lost the mark.
pub fn extend_to(database: &Connection, identity: &Identity) -> rusqlite::Result<()> {
    identity.conversation.iter().try_for_each(|_| remember(database, sessions::owner(identity)))
}
