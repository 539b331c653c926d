//! Erasing a conversation, and keeping it out of the archive if it goes on.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use recap_core::compaction::recall::{Handle, Recall};
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::text::count;
use recap_core::{Error, ErrorKind, Result};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::draft::{Draft, Drafted};
use super::entry::{IS_THINKING, MAX_NUMBER, NUMBER_BITS};
use super::sessions::{self, Session};
use super::{Archive, ArchiveError, lookalike, retention};

/// The timeout for forgetting. It is long because the person who waits would rather it were slow than failed.
const FORGET_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Erased {
    pub spans: usize,
    /// The agent and the id of each of its sessions.
    pub sessions: Vec<(String, String)>,
    /// How many conversations remain that have one of those ids under another key.
    pub kept_with_same_id: usize,
}

impl Archive {
    /// Erases the whole conversation that has the handle or the session's id `name`, with its branches.
    pub fn forget(&self, name: &str) -> Result<Erased> {
        let forgotten = self.with(FORGET_TIMEOUT, |database| {
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let all = sessions::all(&change)?;
            let conversations = linked(&all, self.conversation_named(&change, &all, name)?);
            let (gone, kept): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|it| conversations.contains(&it.conversation));
            gone.iter().try_for_each(|session| remember(&change, session.mark))?;
            let sessions = Vec::from_iter(gone.into_iter().map(|session| (session.agent, session.id)));
            let has_same_id = |it: &&Session| sessions.iter().any(|(agent, id)| it.agent == *agent && it.id == *id);
            let kept_with_same_id = kept.iter().filter(has_same_id).count();
            let spans = conversations.into_iter().map(|it| erase(&change, it)).sum::<rusqlite::Result<_>>()?;
            change.commit()?;
            retention::scrub(database).map_err(|cause| {
                let cause = ArchiveError::from(cause).explained(&self.path);
                let risk = "scraps of it stay in the file until a server's next hourly pass, or `sqlite3 FILE VACUUM`";
                Error::new(cause.kind(), format!("the conversation is deleted, but {risk}: {cause}"))
            })?;
            Ok(Erased { spans, sessions, kept_with_same_id })
        });
        forgotten?.ok_or_else(|| self.unknown(name))
    }

    fn conversation_named(&self, database: &Connection, all: &[Session], name: &str) -> Result<i64, ArchiveError> {
        let of_handle = "SELECT last_entry >> 32 FROM spans WHERE handle = ?1";
        let handle = name.parse().ok().map(|Handle(bytes)| bytes);
        if let Some(conversation) = database.query_row(of_handle, [handle], |row| row.get(0)).optional()? {
            return Ok(conversation);
        }
        let named = all.iter().filter(|session| session.id == name.trim());
        let by_mark = HashMap::<_, _>::from_iter(named.map(|session| (session.mark, session.conversation)));
        match (by_mark.len(), by_mark.into_values().next()) {
            (_, None) => Err(self.unknown(name).into()),
            (1, Some(conversation)) => Ok(conversation),
            (owners, _) => {
                let (owners, fix) = (count(owners, "caller"), "Forget each by its handle in `recap archive list`");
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

/// Returns `conversation`, and all conversations that share a session with it.
fn linked(all: &[Session], conversation: i64) -> BTreeSet<i64> {
    let (mut linked, mut to_visit) = (BTreeSet::new(), vec![conversation]);
    while let Some(conversation) = to_visit.pop() {
        if linked.insert(conversation) {
            for own in all.iter().filter(|session| session.conversation == conversation) {
                to_visit.extend(all.iter().filter(|other| other.mark == own.mark).map(|other| other.conversation));
            }
        }
    }
    linked
}

/// Erases a conversation and counts its spans. Marks stay, since it could return with a handle or all its messages.
fn erase(database: &Connection, conversation: i64) -> rusqlite::Result<usize> {
    let root = conversation << NUMBER_BITS;
    let starts = owners_of(database, conversation)?.into_iter();
    let mut marks =
        starts.map(|owner| mark_of_first_span(database, conversation, owner)).collect::<rusqlite::Result<Vec<_>>>()?;
    let mut handles = database.prepare("SELECT handle FROM spans WHERE last_entry BETWEEN ?1 AND ?2")?;
    for handle in handles.query_map([root, root + MAX_NUMBER], |row| row.get(0))? {
        marks.push(mark_of_handle(Handle(handle?)));
    }
    marks.into_iter().try_for_each(|mark| remember(database, mark))?;
    retention::delete(database, root..=root + MAX_NUMBER)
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

/// Returns the conversation's first owner, and those who went on with its folds under a renewed key.
fn owners_of(database: &Connection, conversation: i64) -> rusqlite::Result<BTreeSet<Digest>> {
    let about = "SELECT owner, agent FROM conversations WHERE id = ?1";
    let (first, agent): (Option<Digest>, String) = database.query_row(about, [conversation], |row| row.try_into())?;
    let later = "SELECT DISTINCT folds.owner, sessions.id FROM folds LEFT JOIN sessions ON conversation = ?1 \
                 WHERE last_entry >> 32 = ?1";
    let owner = |row: &rusqlite::Row| {
        let (caller, conversation) = row.try_into()?;
        Ok(sessions::owner(&Identity { caller: Some(caller), conversation, ..Identity::of_agent(&agent) }))
    };
    let mut later = database.prepare(later)?;
    later.query_map([conversation], owner)?.chain([Ok(first.unwrap_or_else(|| digest([&agent])))]).collect()
}

/// Computes the mark from the whole first span, so that no single message can be guessed from it.
fn mark_of_first_span(database: &Connection, conversation: i64, owner: Digest) -> rusqlite::Result<Digest> {
    let about = "SELECT opening_length FROM conversations WHERE id = ?1";
    let length: i64 = database.query_row(about, [conversation], |row| row.get(0))?;
    let root = conversation << NUMBER_BITS;
    let said = format!("SELECT digest FROM entries WHERE id BETWEEN ?1 AND ?2 AND NOT {IS_THINKING} ORDER BY id");
    let mut said = database.prepare(&said)?;
    said.query_map([root, root + length], |row| row.get(0))?.try_fold(owner, |mark, entry| Ok(extended(mark, entry?)))
}

fn extended(mark: Digest, entry: i64) -> Digest {
    digest([&mark[..], &entry.to_le_bytes()])
}

/// Whether the session, or the handle that the draft goes on from, was forgotten.
pub fn has_forgotten_link(database: &Connection, draft: &Draft, identity: &Identity) -> rusqlite::Result<bool> {
    let by_handle = draft.earlier.as_ref().and_then(Recall::handle).map(mark_of_handle);
    let by_session = sessions::mark(identity);
    by_handle.into_iter().chain(by_session).try_fold(false, |found, mark| Ok(found || has_mark(database, mark)?))
}

/// Whether a conversation that starts with `span` and goes on with `tail` was forgotten.
pub fn has_forgotten_start(
    database: &Connection,
    (span, tail): (&[&Drafted], &[Drafted]),
    identity: &Identity,
) -> rusqlite::Result<bool> {
    let entries = Vec::from_iter(span.iter().copied().chain(tail));
    // A conversation stored by version 1 of the schema has only an agent as its owner.
    for mut mark in [sessions::owner(identity), digest([&identity.agent])] {
        for (count, entry) in (1..).zip(&entries).filter(|(_, entry)| !entry.is_thinking) {
            mark = extended(mark, entry.digest);
            if has_mark(database, mark)? && (count == span.len() || lookalike::is_distinctive(&entries[..count])) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Forgets a session that continues a forgotten conversation, so it stays out even after a summary loses the mark.
pub fn extend_to(database: &Connection, identity: &Identity) -> rusqlite::Result<()> {
    sessions::mark(identity).map_or(Ok(()), |mark| remember(database, mark))
}
