//! Recognizing what the archive has already, by its text. Thinking does not count, since clients drop it in time.

use recap_core::conversation::{Identity, Origin};
use recap_core::search::words::Key;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::draft::Drafted;
use super::entry::{IS_THINKING, MAX_NUMBER, NUMBER_BITS};
use super::sessions;

/// How many of the latest conversations with the same first message are compared with a new one.
const MAX_LOOKALIKES: i64 = 64;
const MIN_SHARED_MESSAGES: usize = 8;
const MIN_SHARED_BYTES: usize = 4096;

/// The stored entries that a span repeats.
#[derive(Default)]
pub struct Repeat {
    /// The ids of the stored entries, in order.
    pub stored: Vec<i64>,
    /// How many of the span's first entries they cover.
    pub count: usize,
}

/// Follows the stored entries after the entry `last` for as long as they match `entries`.
pub fn follow(database: &Connection, mut last: i64, entries: &[&Drafted]) -> Result<Repeat> {
    let mut alike =
        database.prepare_cached("SELECT id, previous FROM entries WHERE id >> 32 = ?1 AND digest = ?2 AND id > ?3")?;
    let mut before_thinking =
        database.prepare_cached(&format!("SELECT previous FROM entries WHERE id = ?1 AND {IS_THINKING}"))?;
    let mut repeat = Repeat::default();
    for (count, entry) in (1..).zip(entries) {
        let mut found = None;
        let mut candidates = alike.query([last >> NUMBER_BITS, entry.digest, last])?;
        while let (None, Some(row)) = (found, candidates.next()?) {
            let (id, mut previous): (i64, i64) = row.try_into()?;
            while previous > last {
                previous = before_thinking.query_row([previous], |row| row.get(0)).optional()?.unwrap_or(-1);
            }
            found = (previous == last).then_some(id);
        }
        match found {
            Some(id) => {
                (last, repeat.count) = (id, count);
                repeat.stored.push(id);
            }
            None if entry.is_thinking => {}
            None => break,
        }
    }
    Ok(repeat)
}

/// Finds the root and the key of the owner's conversation whose start `entries` repeat.
///
/// The entries must be its first span, or certainly a longer or shorter cut of it.
pub fn conversation(database: &Connection, entries: &[&Drafted], identity: &Identity) -> Result<Option<(i64, Key)>> {
    let mut alike = database.prepare(
        "SELECT id << 32, key, opening_length FROM conversations \
         WHERE opening = ?1 AND agent = ?2 AND coalesce(owner, ?3) = ?3 ORDER BY id DESC LIMIT ?4",
    )?;
    let (opening, owner) = (entries.first().map_or(0, |entry| entry.digest), sessions::owner(identity));
    let read = |row: &rusqlite::Row| <(i64, Key, i64)>::try_from(row);
    for row in alike.query_map(params![opening, identity.agent, owner, MAX_LOOKALIKES], read)? {
        let (root, key, opening_length) = row?;
        let Repeat { stored, count } = follow(database, root, entries)?;
        let has_all_of_ours = count == entries.len();
        let has_all_of_its = stored.last().is_some_and(|last| last & MAX_NUMBER >= opening_length);
        if has_all_of_ours && has_all_of_its || (has_all_of_ours || has_all_of_its) && is_distinctive(&entries[..count])
        {
            // The first caller to go on with a conversation of version 1 becomes its owner.
            database
                .execute("UPDATE conversations SET owner = ?1 WHERE id = ?2", params![owner, root >> NUMBER_BITS])?;
            return Ok(Some((root, key)));
        }
    }
    Ok(None)
}

/// Whether `shared` is too much for chance. Many conversations open alike, and forgetting one must not erase others.
pub fn is_distinctive(shared: &[&Drafted]) -> bool {
    let said = || shared.iter().filter(|entry| !entry.is_thinking);
    let is_long = said().map(|entry| entry.text.len()).sum::<usize>() >= MIN_SHARED_BYTES;
    said().any(|entry| entry.sent.is_some() || is_long && entry.origin == Origin::Agent)
        || said().filter(|entry| entry.part.0 == 1).count() >= MIN_SHARED_MESSAGES
}
