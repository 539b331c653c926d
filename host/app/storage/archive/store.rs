//! Storing a span. What the archive has of it already, from a retry or a proxy that lost its folds, is not stored again.

use std::time::Duration;

use recap_core::compaction::recall::{Handle, Recall};
use recap_core::conversation::Identity;
use recap_core::search::words::Key;
use recap_core::{Error, ErrorKind, IoContext, Result};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::draft::{Draft, Drafted};
use super::entry::{MAX_NUMBER, NUMBER_BITS, root_of};
use super::lineage::Lineage;
use super::{Archive, ArchiveError, forget, lookalike, now, retention, sessions};

pub struct Stored {
    pub handle: Handle,
    /// Whether the previous summary's handle no longer opens anything.
    pub has_lost_earlier: bool,
}

impl Archive {
    /// Stores all of the span, or nothing. Returns `None` if its conversation was forgotten.
    pub fn store(&self, draft: &Draft, identity: &Identity, timeout: Duration) -> Result<Option<Stored>> {
        self.create()?;
        let stored = self.with(timeout, |database| {
            self.keep_private()?;
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            retention::expire_before_write(&change, &self.config)?;
            let stored = self.add(&change, draft, identity)?;
            match &stored {
                Some(stored) => retention::make_room(&change, &self.config, Some(stored.handle))?,
                None => forget::extend_to(&change, identity)?,
            }
            change.commit()?;
            Ok(stored)
        })?;
        stored.ok_or_else(|| Error::new(ErrorKind::Io, format!("the archive {} was deleted", self.path.display())))
    }

    fn add(&self, database: &Connection, draft: &Draft, identity: &Identity) -> Result<Option<Stored>, ArchiveError> {
        if forget::has_forgotten_link(database, draft, identity)? {
            return Ok(None);
        }
        let lineage_of = |handle: Option<Handle>| handle.map_or(Ok(None), |handle| Lineage::of(database, handle));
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
            None => start(database, &entries, identity, self.random()?)?,
        };

        let repeat = lookalike::follow(database, last, &entries)?;
        retention::renew(database, &repeat.stored)?;
        let after = repeat.stored.last().copied().unwrap_or(last);
        let last = append(database, after, &key, &entries[repeat.count..])?;
        if last == root_of(last) {
            return Err(no_text().into());
        }
        sessions::link(database, identity, last)?;
        let span = "INSERT INTO spans (handle, last_entry, archived, thread) VALUES (?1, ?2, ?3, ?4) \
                    ON CONFLICT (last_entry) DO UPDATE SET thread = coalesce(thread, excluded.thread) RETURNING handle";
        let values = params![self.random()?, last, now(), sessions::thread(identity)];
        let handle = Handle(database.query_row(span, values, |row| row.get(0))?);
        Ok(Some(Stored { handle, has_lost_earlier: earlier.is_some() && lineage.is_none() }))
    }

    fn random(&self) -> Result<[u8; 16]> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(std::io::Error::other).cannot("get random bytes for", &self.path)?;
        Ok(bytes)
    }
}

/// Counts the leading entries that an earlier span had. One without a time never counts: it could be a new message.
fn count_repeated(lineage: &Lineage, entries: &[Drafted]) -> rusqlite::Result<usize> {
    let mut same = lineage.database.prepare("SELECT id FROM entries WHERE id >> 32 = ?1 AND digest = ?2")?;
    for (place, entry) in entries.iter().enumerate() {
        if entry.sent.is_none() {
            return Ok(place);
        }
        let ids: Vec<i64> =
            same.query_map([lineage.conversation(), entry.digest], |row| row.get(0))?.collect::<Result<_, _>>()?;
        if !ids.into_iter().any(|id| lineage.contains(id)) {
            return Ok(place);
        }
    }
    Ok(entries.len())
}

/// Returns the root and the key of a new conversation.
fn start(
    database: &Connection,
    entries: &[&Drafted],
    identity: &Identity,
    key: Key,
) -> Result<(i64, Key), ArchiveError> {
    let (opening, length) = (entries.first().ok_or_else(no_text)?.digest, entries.len() as i64);
    let conversation =
        "INSERT INTO conversations (key, agent, opening, opening_length, owner) VALUES (?1, ?2, ?3, ?4, ?5)";
    database.execute(conversation, params![key, identity.agent, opening, length, sessions::owner(identity)])?;
    Ok((database.last_insert_rowid() << NUMBER_BITS, key))
}

fn no_text() -> Error {
    Error::input("the span has no text to archive")
}

/// Appends `entries` after the entry `after`, and returns the id of the last entry.
fn append(database: &Connection, after: i64, key: &Key, entries: &[&Drafted]) -> rusqlite::Result<i64> {
    let root = root_of(after);
    let newest = "SELECT id, run_start FROM entries WHERE id BETWEEN ?1 AND ?2 ORDER BY id DESC LIMIT 1";
    let newest = database.query_row(newest, [root, root + MAX_NUMBER], |row| row.try_into()).optional()?;
    let (newest, run_start) = newest.unwrap_or((root, root + 1));
    let run_start = if newest == after { run_start } else { newest + 1 };

    let mut insert =
        database.prepare("INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)")?;
    let (mut previous, archived) = (after, now());
    for (id, Drafted { digest, kind, part, speaker, origin, sent, text, .. }) in (newest + 1..).zip(entries) {
        let (kind, part, parts, origin) = (*kind as u8, part.0 as i64, part.1 as i64, <&str>::from(origin));
        insert.execute(params![
            id, previous, run_start, digest, kind, part, parts, speaker, origin, sent, archived, text
        ])?;
        previous = id;
    }
    let (mut index, mut tokens) =
        (database.prepare("INSERT INTO words (rowid, terms) VALUES (?1, ?2)")?, String::new());
    for (id, entry) in (newest + 1..).zip(entries) {
        tokens.clear();
        entry.terms.iter().for_each(|term| term.write(key, &mut tokens));
        index.execute(params![id, tokens])?;
    }
    Ok(previous)
}
