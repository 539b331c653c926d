//! Storing a span. What the archive has of it already, from a retry or a proxy that lost its folds, is not stored again.

use std::time::Duration;

use recap_core::compaction::recall::{Handle, Recall};
use recap_core::conversation::Identity;
use recap_core::search::words::Key;
use recap_core::{Error, ErrorKind, Result};

use super::draft::{Draft, Drafted};
use super::entry::{ENTRIES, MAX_NUMBER, NUMBER_BITS, root_of};
use super::lineage::{Lineage, Owners};
use super::{Archive, forget, lookalike, retention, sessions};
use crate::storage::database::{Connection, ToValue, Value, now, values};

pub const NEW_CONVERSATION: &str = "INSERT INTO conversations (key, agent, opening, opening_length, owner, caller) \
                                    VALUES ($1, $2, $3, $4, $5, $6) RETURNING id";
/// A huge span is written in pieces, each of which takes little memory and ends within its timeout.
pub const ENTRIES_AT_ONCE: usize = 2000;

pub struct Stored {
    pub handle: Handle,
    /// Whether the previous summary's handle no longer opens anything.
    pub has_lost_earlier: bool,
}

impl Archive {
    /// Stores all of the span, or nothing. Returns `None` if its conversation was forgotten.
    pub fn store(&self, draft: &Draft, identity: &Identity, timeout: Duration) -> Result<Option<Stored>> {
        self.database.create_with(timeout, |database| {
            retention::expire_before_write(database, &self.config)?;
            let stored = Self::add(database, draft, identity)?;
            match &stored {
                Some(stored) => retention::make_room(database, &self.config, Some(stored.handle))?,
                None => forget::extend_to(database, identity)?,
            }
            Ok(stored)
        })
    }

    fn add(database: &dyn Connection, draft: &Draft, identity: &Identity) -> Result<Option<Stored>> {
        if forget::has_forgotten_link(database, draft, identity)? {
            return Ok(None);
        }
        // Whoever went on with another's conversation would get a handle that opens it.
        let owners = identity.caller.as_deref().map_or(Owners::Operator, Owners::Caller);
        let lineage_of = |handle: Option<Handle>| handle.map_or(Ok(None), |it| Lineage::of(database, it, owners));
        let earlier = draft.earlier.as_ref().and_then(Recall::handle);
        let mut lineage = lineage_of(earlier)?;
        let is_whole = lineage.is_some() && matches!(draft.earlier, Some(Recall::Archived(_)));
        if lineage.is_none() && !draft.summary.is_empty() {
            // The agent has compacted without recap, and its summary replaces what the archive missed.
            lineage = lineage_of(sessions::latest_span(database, identity)?)?;
        }
        let repeated = lineage.as_ref().map_or(Ok(0), |lineage| count_repeated(lineage, &draft.entries))?;
        let entries = Vec::from_iter(draft.summary.iter().filter(|_| !is_whole).chain(&draft.entries[repeated..]));
        let mut known = lineage.as_ref().map(|lineage| (lineage.last(), lineage.key));
        if known.is_none() {
            known = sessions::conversation(database, identity)?;
        }
        if known.is_none() {
            known = lookalike::conversation(database, &entries, identity)?;
        }
        let (last, key) = match known {
            Some(known) => known,
            None if forget::has_forgotten_start(database, (&entries, &draft.tail), identity)? => return Ok(None),
            None => start(database, &entries, identity, random()?)?,
        };

        let repeat = lookalike::follow(database, last, &entries)?;
        retention::renew(database, &repeat.stored)?;
        let after = repeat.stored.last().copied().unwrap_or(last);
        let last = append(database, after, &key, &entries[repeat.count..])?;
        if last == root_of(last) {
            return Err(no_text());
        }
        sessions::link(database, identity, last)?;
        let span = "INSERT INTO spans (handle, last_entry, archived, thread) VALUES ($1, $2, $3, $4) \
                    ON CONFLICT (last_entry) DO UPDATE SET thread = coalesce(spans.thread, excluded.thread) \
                    RETURNING handle";
        let (handle,) = database.one(span, values![random()?, last, now(), sessions::thread(identity)])?;
        Ok(Some(Stored { handle: Handle(handle), has_lost_earlier: earlier.is_some() && lineage.is_none() }))
    }
}

fn random() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot get random bytes: {cause}")))?;
    Ok(bytes)
}

/// Counts the leading entries that an earlier span had. One without a time never counts: it could be a new message.
fn count_repeated(lineage: &Lineage, entries: &[Drafted]) -> Result<usize> {
    let timed = || entries.iter().take_while(|entry| entry.sent.is_some());
    let alike = lookalike::alike(lineage.database, root_of(lineage.last()), timed())?;
    let is_stored =
        |entry: &&Drafted| alike.get(&entry.digest).into_iter().flatten().any(|(id, _)| lineage.contains(*id));
    Ok(timed().take_while(is_stored).count())
}

/// Returns the root and the key of a new conversation.
fn start(database: &dyn Connection, entries: &[&Drafted], identity: &Identity, key: Key) -> Result<(i64, Key)> {
    let (opening, owner) = (entries.first().ok_or_else(no_text)?.digest, sessions::owner(identity));
    let (id,): (i64,) =
        database.one(NEW_CONVERSATION, values![key, identity.agent, opening, entries.len(), owner, identity.caller])?;
    Ok((id << NUMBER_BITS, key))
}

fn no_text() -> Error {
    Error::input("the span has no text to archive")
}

/// Appends `entries` after the entry `after`, and returns the id of the last entry.
fn append(database: &dyn Connection, after: i64, key: &Key, entries: &[&Drafted]) -> Result<i64> {
    if entries.is_empty() {
        return Ok(after);
    }
    let root = root_of(after);
    let newest = "SELECT id, run_start FROM entries WHERE id BETWEEN $1 AND $2 ORDER BY id DESC LIMIT 1";
    let (newest, run_start) = database.first(newest, values![root, root + MAX_NUMBER])?.unwrap_or((root, root + 1));
    let (run_start, archived) = (if newest == after { run_start } else { newest + 1 }, now());

    let mut last = newest;
    for entries in entries.chunks(ENTRIES_AT_ONCE) {
        let rows = (last + 1..).zip(entries).map(|(id, entry)| {
            let Drafted { digest, kind, part, speaker, origin, sent, text, .. } = entry;
            let previous = if id == newest + 1 { after } else { id - 1 };
            let numbers = [id, previous, run_start, *digest, *kind as i64, part.0 as i64, part.1 as i64];
            let origin = Value::Text(Some(<&str>::from(origin)));
            let others = [speaker.to_value(), origin, sent.to_value(), archived.to_value(), text.to_value()];
            Vec::from_iter(numbers.map(|number| Value::Integer(Some(number))).into_iter().chain(others))
        });
        database.insert(ENTRIES, &Vec::from_iter(rows))?;
        let mut tokens = entries.iter().map(|entry| entry.terms.iter().map(|term| term.token(key)).collect());
        database.index(last + 1, &mut tokens)?;
        last += entries.len() as i64;
    }
    Ok(last)
}
