//! Storing a span. What the archive has of it already, from a retry or a proxy that lost its folds, is not stored again.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::draft::{Draft, Drafted};
use super::entry::{MAX_NUMBER, NUMBER_BITS, root_of};
use super::lineage::Lineage;
use super::words::Key;
use super::{Archive, Fault, now, retention};
use crate::base::{Error, ErrorKind, IoContext, Result};
use crate::compaction::recall::{Handle, Recall};

/// How many of the latest conversations with the same first message are compared with a new one.
const MAX_LOOKALIKES: i64 = 64;
const MIN_SHARED_MESSAGES: usize = 8;

pub struct Stored {
    pub handle: Handle,
    /// The previous summary's handle opens nothing any more.
    pub has_lost_earlier: bool,
}

/// The place in a conversation after which a span's new entries go.
struct Place {
    last: i64,
    key: Key,
}

impl Archive {
    /// Stores all of the span, or nothing.
    pub fn store(&self, draft: &Draft, agent: &str, patience: Duration) -> Result<Stored> {
        self.create()?;
        let stored = self.with(patience, |database| {
            self.keep_private()?;
            let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            retention::expire(&change, &self.config)?;
            let stored = self.add(&change, draft, agent)?;
            retention::make_room(&change, &self.config, Some(stored.handle))?;
            change.commit()?;
            Ok(stored)
        })?;
        stored.ok_or_else(|| Error::new(ErrorKind::Io, format!("the archive {} was deleted", self.path.display())))
    }

    fn add(&self, database: &Connection, draft: &Draft, agent: &str) -> Result<Stored, Fault> {
        let earlier = draft.earlier.and_then(Recall::handle);
        let lineage = earlier.map(|handle| Lineage::of(database, handle)).transpose()?.flatten();
        let is_whole = lineage.is_some() && matches!(draft.earlier, Some(Recall::Archived(_)));
        let repeated = lineage.as_ref().map_or(Ok(0), |lineage| count_repeated(lineage, &draft.entries))?;
        let entries = Vec::from_iter(draft.summary.iter().filter(|_| !is_whole).chain(&draft.entries[repeated..]));
        let mut rest = &entries[..];
        let place = match &lineage {
            Some(lineage) => Place { last: follow(database, lineage.last(), &mut rest)?, key: lineage.key },
            None => match find_start(database, &mut rest, agent)? {
                Some(place) => place,
                None => start(database, rest, agent, self.random()?)?,
            },
        };
        if rest.len() < entries.len() {
            // What was sent again is as young as this span. Spans leave in order, so those after it must be too.
            let (after, end) = (lineage.as_ref().map_or(root_of(place.last), Lineage::last), place.last | MAX_NUMBER);
            database.execute(
                "UPDATE spans SET archived = ?1 WHERE last_entry > ?2 AND last_entry <= ?3",
                [now(), after, end],
            )?;
        }
        let last = append(database, &place, rest)?;
        let span = "INSERT INTO spans (handle, last_entry, archived) VALUES (?1, ?2, ?3) \
                    ON CONFLICT (last_entry) DO UPDATE SET archived = archived RETURNING handle";
        let handle = database.query_row(span, params![self.random()?, last, now()], |row| row.get(0))?;
        Ok(Stored { handle: Handle(handle), has_lost_earlier: earlier.is_some() && lineage.is_none() })
    }

    fn random(&self) -> Result<[u8; 16]> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(std::io::Error::other).cannot("get random bytes for", &self.path)?;
        Ok(bytes)
    }
}

/// An agent may send again what an earlier span had. Without a time, the same words could be a new message.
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

/// Goes on from the entry `last` for as long as `entries` are stored after it, and takes those off.
fn follow(database: &Connection, mut last: i64, entries: &mut &[&Drafted]) -> rusqlite::Result<i64> {
    let next = "SELECT id FROM entries WHERE id >> 32 = ?1 AND digest = ?2 AND id > ?3 AND previous = ?3";
    let mut next = database.prepare_cached(next)?;
    while let [entry, rest @ ..] = entries {
        let found = next.query_row([last >> NUMBER_BITS, entry.digest, last], |row| row.get(0)).optional()?;
        let Some(id) = found else { break };
        (last, *entries) = (id, rest);
    }
    Ok(last)
}

/// The conversation that `entries` start again: they are its first span, or surely a longer or shorter cut of it.
fn find_start(database: &Connection, entries: &mut &[&Drafted], agent: &str) -> rusqlite::Result<Option<Place>> {
    let mut alike = database.prepare(
        "SELECT id, key, opening_length FROM conversations WHERE opening = ?1 AND agent = ?2 ORDER BY id DESC LIMIT ?3",
    )?;
    let opening = entries.first().map_or(0, |entry| entry.digest);
    for row in alike.query_map(params![opening, agent, MAX_LOOKALIKES], |row| <(i64, Key, u32)>::try_from(row))? {
        let ((conversation, key, opening_length), mut rest) = (row?, *entries);
        let last = follow(database, conversation << NUMBER_BITS, &mut rest)?;
        let shared = &entries[..entries.len() - rest.len()];
        let (has_all_of_ours, has_all_of_its) = (rest.is_empty(), shared.len() >= opening_length as usize);
        if has_all_of_ours && has_all_of_its || (has_all_of_ours || has_all_of_its) && is_no_chance(shared) {
            *entries = rest;
            return Ok(Some(Place { last, key }));
        }
    }
    Ok(None)
}

/// Many conversations open with the same words, and to forget one must not erase the others.
fn is_no_chance(shared: &[&Drafted]) -> bool {
    shared.iter().any(|entry| entry.sent.is_some())
        || shared.iter().filter(|entry| entry.part.0 == 1).count() >= MIN_SHARED_MESSAGES
}

fn start(database: &Connection, entries: &[&Drafted], agent: &str, key: Key) -> Result<Place, Fault> {
    let opening = entries.first().ok_or_else(|| Error::input("the span has no text to archive"))?.digest;
    let conversation = "INSERT INTO conversations (key, agent, opening, opening_length) VALUES (?1, ?2, ?3, ?4)";
    database.execute(conversation, params![key, agent, opening, entries.len() as i64])?;
    Ok(Place { last: database.last_insert_rowid() << NUMBER_BITS, key })
}

/// Returns the id of the last entry.
fn append(database: &Connection, place: &Place, entries: &[&Drafted]) -> rusqlite::Result<i64> {
    let root = root_of(place.last);
    let newest = "SELECT id, run_start FROM entries WHERE id BETWEEN ?1 AND ?2 ORDER BY id DESC LIMIT 1";
    let newest = database.query_row(newest, [root, root + MAX_NUMBER], |row| row.try_into()).optional()?;
    let (newest, run_start) = newest.unwrap_or((root, root + 1));
    let run_start = if newest == place.last { run_start } else { newest + 1 };

    let mut insert =
        database.prepare("INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)")?;
    let (mut previous, archived) = (place.last, now());
    for (id, Drafted { digest, kind, part, speaker, origin, sent, text, .. }) in (newest + 1..).zip(entries) {
        let (kind, part, parts, origin) = (*kind as u8, part.0 as i64, part.1 as i64, origin.name());
        insert.execute(params![
            id, previous, run_start, digest, kind, part, parts, speaker, origin, sent, archived, text
        ])?;
        previous = id;
    }
    let (mut index, mut tokens) =
        (database.prepare("INSERT INTO words (rowid, terms) VALUES (?1, ?2)")?, String::new());
    for (id, entry) in (newest + 1..).zip(entries) {
        tokens.clear();
        entry.terms.iter().for_each(|term| term.write(&place.key, &mut tokens));
        index.execute(params![id, tokens])?;
    }
    Ok(previous)
}
