//! Erasing a conversation, and keeping it out of the archive if it goes on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use recap_core::compaction::recall::{Handle, Recall};
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::text::count;
use recap_core::{Error, ErrorKind, Result};

use super::draft::{Draft, Drafted};
use super::entry::{IS_THINKING, MAX_NUMBER, NUMBER_BITS};
use super::sessions::{self, Session};
use super::{Archive, lookalike, prepared, retention};
use crate::storage::database::{Connection, Isolation, values};

/// The timeout for forgetting. It is long because the person who waits would rather it were slow than failed.
const FORGET_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Erased {
    pub conversations: usize,
    pub spans: usize,
    /// The agent, the caller and the id of each of their sessions.
    pub sessions: Vec<Identity>,
    /// How many conversations remain that have one of those ids under another key or token.
    pub kept_with_same_id: usize,
}

impl Archive {
    /// Erases the whole conversation that has the handle or the session's id `name`, with its branches.
    ///
    /// If a `caller` is named, the conversation must be that caller's.
    pub fn forget(&self, name: &str, caller: Option<&str>) -> Result<Erased> {
        let erased =
            self.erase(None, |database, all| Ok(linked(all, self.conversation_named(database, all, name, caller)?)));
        erased?.ok_or_else(|| self.unknown(name))
    }

    /// Erases all conversations that came with a token of this name.
    pub fn forget_caller(&self, caller: &str) -> Result<Erased> {
        let erased = self.erase(Some(caller), |database, _| {
            let own = database.all("SELECT id FROM conversations WHERE caller = $1", values![caller])?;
            Ok(own.into_iter().map(|(id,)| id).collect())
        });
        Ok(erased?.unwrap_or_default())
    }

    /// Erases the conversations that `choose` names, and all else of `caller`. Returns `None` if there is no file.
    fn erase(
        &self,
        caller: Option<&str>,
        choose: impl FnOnce(&dyn Connection, &[Session]) -> Result<BTreeSet<i64>>,
    ) -> Result<Option<Erased>> {
        let is_shared = self.database.is_shared();
        let erased = self.database.with(Isolation::Exclusive, FORGET_TIMEOUT, |database| {
            let mut all = sessions::all(database)?;
            if is_shared {
                all.extend(prepared::sessions(database)?);
            }
            let mut conversations = choose(database, &all)?;
            let is_gone = |it: &Session| {
                conversations.contains(&it.conversation) || caller.is_some() && it.caller.as_deref() == caller
            };
            let (gone, kept): (Vec<_>, Vec<_>) = all.into_iter().partition(is_gone);
            gone.iter().try_for_each(|session| remember(database, session.mark))?;
            conversations.retain(|&conversation| Session::is_archived(conversation));
            let is_alike = |it: &&Session| gone.iter().any(|other| (&other.agent, &other.id) == (&it.agent, &it.id));
            let kept_with_same_id =
                kept.iter().filter(|it| Session::is_archived(it.conversation)).filter(is_alike).count();

            let (mut spans, mut owners) = (0, Vec::new());
            for &conversation in &conversations {
                let own = owners_of(database, conversation)?;
                spans += erase(database, conversation, &own)?;
                owners.extend(own);
            }
            if is_shared {
                prepared::erase(database, gone.iter().map(|session| session.mark).collect(), owners, caller)?;
            }
            let sessions = gone.into_iter().map(Session::into_identity).collect();
            Ok(Erased { conversations: conversations.len(), spans, sessions, kept_with_same_id })
        })?;
        self.database.scrub(FORGET_TIMEOUT).map_err(|cause| {
            let risk = "scraps of it stay in the file until a server's next hourly pass, or `sqlite3 FILE VACUUM`";
            Error::new(cause.kind(), format!("the conversation is deleted, but {risk}: {cause}"))
        })?;
        Ok(erased)
    }

    fn conversation_named(
        &self,
        database: &dyn Connection,
        all: &[Session],
        name: &str,
        caller: Option<&str>,
    ) -> Result<i64> {
        let of_handle = "SELECT c.id FROM spans JOIN conversations c ON c.id = last_entry >> 32 \
                         WHERE handle = $1 AND ($2 IS NULL OR caller = $2)";
        if let Some((conversation,)) = database.first(of_handle, values![name.parse::<Handle>().ok(), caller])? {
            return Ok(conversation);
        }
        let named =
            all.iter().filter(|it| it.id == name.trim() && (caller.is_none() || it.caller.as_deref() == caller));
        let by_mark = HashMap::<_, _>::from_iter(named.map(|session| (session.mark, session.conversation)));
        match (by_mark.len(), by_mark.into_values().next()) {
            (_, None) => Err(self.unknown(name)),
            (1, Some(conversation)) => Ok(conversation),
            (owners, _) => {
                let (owners, fix) = (count(owners, "caller"), "Forget each by its handle in `recap archive list`");
                Err(Error::input(format!("{owners} have a conversation with this id. {fix}")))
            }
        }
    }

    fn unknown(&self, name: &str) -> Error {
        if Handle::is_meant_by(name) {
            return name.parse::<Handle>().err().unwrap_or_else(|| self.unknown_handle());
        }
        let problem = "has no conversation with this id, and a handle is `recap:` and 32 hex digits";
        Error::new(ErrorKind::NotFound, format!("{} {problem}. `recap archive list` shows both", self.database))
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
pub fn erase(database: &dyn Connection, conversation: i64, owners: &BTreeSet<Digest>) -> Result<usize> {
    for mark in marks_of(database, conversation, owners)? {
        remember(database, mark)?;
    }
    let root = conversation << NUMBER_BITS;
    retention::delete(database, root..=root + MAX_NUMBER)
}

fn marks_of(database: &dyn Connection, conversation: i64, owners: &BTreeSet<Digest>) -> Result<Vec<Digest>> {
    let starts = owners.iter().map(|&owner| mark_of_first_span(database, conversation, owner));
    starts.chain(handles_of(database, conversation)?.into_iter().map(|handle| Ok(mark_of_handle(handle)))).collect()
}

pub fn handles_of(database: &dyn Connection, conversation: i64) -> Result<Vec<Handle>> {
    let (root, own) = (conversation << NUMBER_BITS, "SELECT handle FROM spans WHERE last_entry BETWEEN $1 AND $2");
    Ok(database.all(own, values![root, root + MAX_NUMBER])?.into_iter().map(|(handle,)| Handle(handle)).collect())
}

pub fn remember(database: &dyn Connection, mark: Digest) -> Result<()> {
    database.execute("INSERT INTO forgotten VALUES ($1) ON CONFLICT DO NOTHING", values![mark]).map(drop)
}

/// Returns those of the `marks` that the archive has.
pub fn known_marks(database: &dyn Connection, marks: Vec<Digest>) -> Result<HashSet<Digest>> {
    let known = database.all("SELECT mark FROM forgotten WHERE mark = ANY($1)", values![marks])?;
    Ok(known.into_iter().map(|(mark,)| mark).collect())
}

pub fn mark_of_handle(handle: Handle) -> Digest {
    digest([handle.0])
}

/// Returns the conversation's first owner, and those who went on with its folds under a renewed key.
pub fn owners_of(database: &dyn Connection, conversation: i64) -> Result<BTreeSet<Digest>> {
    let about = "SELECT owner, agent, caller FROM conversations WHERE id = $1";
    let (first, agent, caller): (Option<Digest>, String, Option<String>) =
        database.one(about, values![conversation])?;
    let later = "SELECT DISTINCT folds.owner, sessions.id FROM folds LEFT JOIN sessions ON conversation = $1 \
                 WHERE last_entry BETWEEN $1 << 32 AND (($1 + 1) << 32) - 1";
    let owner = |(keys, conversation)| {
        sessions::owner(&Identity { keys, conversation, caller: caller.clone(), ..Identity::of_agent(&agent) })
    };
    let later = database.all(later, values![conversation])?.into_iter().map(owner);
    Ok(later.chain([first.unwrap_or_else(|| digest([&agent]))]).collect())
}

/// Computes the mark from the whole first span, so that no single message can be guessed from it.
fn mark_of_first_span(database: &dyn Connection, conversation: i64, owner: Digest) -> Result<Digest> {
    let about = "SELECT opening_length FROM conversations WHERE id = $1";
    let (root, (length,)) = (conversation << NUMBER_BITS, database.one::<(i64,)>(about, values![conversation])?);
    let said = format!("SELECT digest FROM entries WHERE id BETWEEN $1 AND $2 AND NOT {IS_THINKING} ORDER BY id");
    Ok(database
        .all(&said, values![root, root + length])?
        .into_iter()
        .fold(owner, |mark, (entry,)| extended(mark, entry)))
}

fn extended(mark: Digest, entry: i64) -> Digest {
    digest([&mark[..], &entry.to_le_bytes()])
}

/// Whether the session, or the handle that the draft goes on from, was forgotten.
pub fn has_forgotten_link(database: &dyn Connection, draft: &Draft, identity: &Identity) -> Result<bool> {
    let by_handle = draft.earlier.as_ref().and_then(Recall::handle).map(mark_of_handle);
    Ok(!known_marks(database, by_handle.into_iter().chain(sessions::marks(identity)).collect())?.is_empty())
}

/// Whether a conversation that starts with `span` and goes on with `tail` was forgotten.
pub fn has_forgotten_start(
    database: &dyn Connection,
    (span, tail): (&[&Drafted], &[Drafted]),
    identity: &Identity,
) -> Result<bool> {
    let (entries, mut starts) = (Vec::from_iter(span.iter().copied().chain(tail)), Vec::new());
    // A conversation stored by version 1 of the schema has only an agent as its owner.
    // One that now comes with a named token may have been forgotten before it had that.
    let without_token =
        identity.caller.is_some().then(|| sessions::owner(&Identity { caller: None, ..identity.clone() }));
    for mut mark in [sessions::owner(identity), digest([&identity.agent])].into_iter().chain(without_token) {
        for (count, entry) in (1..).zip(&entries).filter(|(_, entry)| !entry.is_thinking) {
            mark = extended(mark, entry.digest);
            starts.push((mark, count));
        }
    }
    let known = known_marks(database, starts.iter().map(|(mark, _)| *mark).collect())?;
    let is_telling = |count: usize| count == span.len() || lookalike::is_distinctive(&entries[..count]);
    Ok(starts.into_iter().any(|(mark, count)| known.contains(&mark) && is_telling(count)))
}

/// Forgets a session that continues a forgotten conversation, so it stays out even after a summary loses the mark.
pub fn extend_to(database: &dyn Connection, identity: &Identity) -> Result<()> {
    sessions::mark(identity).map_or(Ok(()), |mark| remember(database, mark))
}
