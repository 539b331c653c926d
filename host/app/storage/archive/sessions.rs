//! The agents' own session ids, which link a span to its conversation when no handle does.

use recap_core::compaction::recall::Handle;
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::search::words::Key;
use rusqlite::{Connection, OptionalExtension, Result, params};
use uuid::Uuid;

use super::entry::NUMBER_BITS;

/// Identifies the agent, the caller and the session, if any, so that nobody reaches another's session by its id.
pub fn owner(identity: &Identity) -> Digest {
    let Identity { agent, caller, conversation, .. } = identity;
    let caller = caller.as_ref().map_or(&[][..], |caller| caller);
    digest([agent.as_bytes(), caller, conversation.as_deref().unwrap_or_default().as_bytes()])
}

/// A session as `forget` sees it.
pub struct Session {
    /// A digest that is the same for all sessions that are forgotten together.
    pub mark: Digest,
    pub conversation: i64,
    pub agent: String,
    pub id: String,
}

pub fn all(database: &Connection) -> Result<Vec<Session>> {
    let read = |row: &rusqlite::Row| {
        let (owner, conversation, agent, id): (Digest, i64, String, String) = row.try_into()?;
        Ok(Session { mark: mark_of(owner, &agent, &id), conversation, agent, id })
    };
    database.prepare("SELECT key, conversation, agent, id FROM sessions")?.query_map([], read)?.collect()
}

/// The mark of the caller's session, if it names one.
pub fn mark(identity: &Identity) -> Option<Digest> {
    identity.conversation.as_ref().map(|id| mark_of(owner(identity), &identity.agent, id))
}

/// A login's token is renewed in the middle of a session. No two callers pick one UUID by chance, so that is one
/// session under any key. A UUID is no secret, though, so recall still keeps the keys apart.
fn mark_of(owner: Digest, agent: &str, id: &str) -> Digest {
    if Uuid::try_parse(id).is_ok() { digest([agent, id]) } else { owner }
}

/// Identifies the main agent or one sub-agent of a session.
pub fn thread(identity: &Identity) -> Option<Digest> {
    let thread = identity.thread.as_deref().unwrap_or_default();
    identity.conversation.as_ref().map(|_| digest([&owner(identity)[..], thread.as_bytes()]))
}

/// The root and the key of the session's conversation.
pub fn conversation(database: &Connection, identity: &Identity) -> Result<Option<(i64, Key)>> {
    let latest = "SELECT conversation << 32, conversations.key FROM sessions \
                  JOIN conversations ON conversations.id = conversation WHERE sessions.key = ?1 ORDER BY 1 DESC";
    database.query_row(latest, [owner(identity)], |row| row.try_into()).optional()
}

/// The handle of the span that the same thread sent last.
pub fn latest_span(database: &Connection, identity: &Identity) -> Result<Option<Handle>> {
    let latest = "SELECT handle FROM sessions JOIN spans \
                    ON last_entry BETWEEN conversation << 32 AND (conversation + 1 << 32) - 1 \
                  WHERE key = ?1 AND thread = ?2 ORDER BY spans.id DESC";
    database.query_row(latest, params![owner(identity), thread(identity)], |row| row.get(0).map(Handle)).optional()
}

/// Notes that the session, if there is one, belongs to the conversation of `entry`.
pub fn link(database: &Connection, identity: &Identity, entry: i64) -> Result<()> {
    let Some(id) = &identity.conversation else { return Ok(()) };
    let session = "INSERT OR IGNORE INTO sessions VALUES (?1, ?2, ?3, ?4)";
    database.execute(session, params![owner(identity), entry >> NUMBER_BITS, identity.agent, id]).map(drop)
}
