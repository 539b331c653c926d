//! Recognizing what the archive has already, by its text. Thinking does not count, since clients drop it in time.

use foldhash::HashMap;
use recap_core::Result;
use recap_core::conversation::{Identity, Origin};
use recap_core::search::words::Key;

use super::draft::Drafted;
use super::entry::{IS_THINKING, MAX_NUMBER, NUMBER_BITS};
use super::sessions;
use crate::storage::database::{Connection, values};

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

/// Returns the stored entries after the entry `after`, in its conversation, that have the digest of one of `entries`.
///
/// Each is its id and the id of the entry that it follows. Those with one digest are in order.
pub fn alike<'a>(
    database: &dyn Connection,
    after: i64,
    entries: impl Iterator<Item = &'a Drafted>,
) -> Result<HashMap<i64, Vec<(i64, i64)>>> {
    let digests = Vec::from_iter(entries.map(|entry| entry.digest));
    let query = "SELECT id, previous, digest FROM entries WHERE id >> 32 = $1 AND digest = ANY($2)";
    let mut found: Vec<(i64, i64, i64)> = database.all(query, values![after >> NUMBER_BITS, digests])?;
    found.sort_unstable();
    let mut by_digest = HashMap::<_, Vec<_>>::default();
    for (id, previous, digest) in found.into_iter().filter(|(id, ..)| *id > after) {
        by_digest.entry(digest).or_default().push((id, previous));
    }
    Ok(by_digest)
}

/// Follows the stored entries after the entry `last` for as long as they match `entries`.
pub fn follow(database: &dyn Connection, mut last: i64, entries: &[&Drafted]) -> Result<Repeat> {
    let alike = alike(database, last, entries.iter().copied())?;
    let before_thinking = format!("SELECT previous FROM entries WHERE id = $1 AND {IS_THINKING}");
    let mut repeat = Repeat::default();
    for (count, entry) in (1..).zip(entries) {
        let (mut found, candidates) = (None, alike.get(&entry.digest).map_or(&[][..], Vec::as_slice));
        for &(id, mut previous) in &candidates[candidates.partition_point(|(id, _)| *id <= last)..] {
            while previous > last {
                (previous,) = database.first(&before_thinking, values![previous])?.unwrap_or((-1,));
            }
            if previous == last {
                found = Some(id);
                break;
            }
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
pub fn conversation(
    database: &dyn Connection,
    entries: &[&Drafted],
    identity: &Identity,
) -> Result<Option<(i64, Key)>> {
    let alike = "SELECT id << 32, key, opening_length FROM conversations \
                 WHERE opening = $1 AND agent = $2 AND coalesce(owner, $3) = $3 AND caller IS NOT DISTINCT FROM $4 \
                 ORDER BY id DESC LIMIT $5";
    let (opening, owner) = (entries.first().map_or(0, |entry| entry.digest), sessions::owner(identity));
    let alike = database.all(alike, values![opening, identity.agent, owner, identity.caller, MAX_LOOKALIKES])?;
    for (root, key, opening_length) in alike {
        let Repeat { stored, count } = follow(database, root, entries)?;
        let has_all_of_ours = count == entries.len();
        let has_all_of_its = stored.last().is_some_and(|last| last & MAX_NUMBER >= opening_length);
        if has_all_of_ours && has_all_of_its || (has_all_of_ours || has_all_of_its) && is_distinctive(&entries[..count])
        {
            // The first caller to go on with a conversation of version 1 becomes its owner.
            database
                .execute("UPDATE conversations SET owner = $1 WHERE id = $2", values![owner, root >> NUMBER_BITS])?;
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
