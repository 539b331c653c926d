//! The agents' own session ids, which link a span to its conversation when no handle does.

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::search::words::Key;
use uuid::Uuid;

use super::entry::NUMBER_BITS;
use crate::storage::database::{Connection, FromRow, Row, values};

/// Identifies the agent, the caller, its keys and the session, so that nobody reaches another's session by its id.
pub fn owner(identity: &Identity) -> Digest {
    let Identity { agent, caller, keys, conversation, .. } = identity;
    let (keys, id) = (keys.as_ref().map_or(&[][..], |keys| keys), conversation.as_deref().unwrap_or_default());
    digest([agent.as_bytes(), keys, id.as_bytes()].into_iter().chain(caller.as_deref().map(str::as_bytes)))
}

/// A session as `forget` sees it.
pub struct Session {
    /// A digest that is the same for all sessions that are forgotten together.
    pub mark: Digest,
    /// It is a negative number of its own if the session has only a prepared summary.
    pub conversation: i64,
    pub agent: String,
    pub caller: Option<String>,
    pub id: String,
}

impl Session {
    pub fn is_archived(conversation: i64) -> bool {
        conversation > 0
    }

    pub fn into_identity(self) -> Identity {
        Identity { caller: self.caller, conversation: Some(self.id), ..Identity::of_agent(self.agent) }
    }
}

/// Reads the session's key, its conversation, its agent, its caller and its id.
impl FromRow for Session {
    fn from_row(row: &Row) -> Result<Self> {
        let (owner, conversation, agent, caller, id): (Digest, i64, String, Option<String>, String) =
            FromRow::from_row(row)?;
        Ok(Self { mark: mark_of(owner, &agent, caller.as_deref(), &id), conversation, agent, caller, id })
    }
}

pub fn all(database: &dyn Connection) -> Result<Vec<Session>> {
    let all =
        "SELECT s.key, conversation, s.agent, caller, s.id FROM sessions s JOIN conversations c ON c.id = conversation";
    database.all(all, &[])
}

/// The mark of the caller's session, if it names one.
pub fn mark(identity: &Identity) -> Option<Digest> {
    identity.conversation.as_ref().map(|id| mark_of(owner(identity), &identity.agent, identity.caller.as_deref(), id))
}

/// The marks that keep the session out. One with a UUID may have been forgotten before it came with a named token.
pub fn marks(identity: &Identity) -> impl Iterator<Item = Digest> {
    let uuid = identity.conversation.as_deref().filter(|id| Uuid::try_parse(id).is_ok());
    mark(identity).into_iter().chain(uuid.map(|id| mark_of(Digest::default(), &identity.agent, None, id)))
}

/// A login's token is renewed in the middle of a session. No two users pick one UUID by chance, so that is one
/// session under any key. A UUID is no secret, though, so recall still keeps the keys apart.
fn mark_of(owner: Digest, agent: &str, caller: Option<&str>, id: &str) -> Digest {
    if Uuid::try_parse(id).is_ok() { digest([agent, id].into_iter().chain(caller)) } else { owner }
}

/// Identifies the main agent or one sub-agent of a session.
pub fn thread(identity: &Identity) -> Option<Digest> {
    let thread = identity.thread.as_deref().unwrap_or_default();
    identity.conversation.as_ref().map(|_| digest([&owner(identity)[..], thread.as_bytes()]))
}

/// The root and the key of the session's conversation.
pub fn conversation(database: &dyn Connection, identity: &Identity) -> Result<Option<(i64, Key)>> {
    let latest = "SELECT conversation << 32, c.key FROM sessions JOIN conversations c ON c.id = conversation \
                  WHERE sessions.key = $1 AND caller IS NOT DISTINCT FROM $2 ORDER BY 1 DESC LIMIT 1";
    database.first(latest, values![owner(identity), identity.caller])
}

/// The handle of the span that the same thread sent last.
pub fn latest_span(database: &dyn Connection, identity: &Identity) -> Result<Option<Handle>> {
    let own = "SELECT spans.id, handle FROM sessions JOIN spans \
                 ON last_entry BETWEEN conversation << 32 AND ((conversation + 1) << 32) - 1 \
               WHERE key = $1 AND thread = $2";
    let own: Vec<(i64, _)> = database.all(own, values![owner(identity), thread(identity)])?;
    Ok(own.into_iter().max().map(|(_, handle)| Handle(handle)))
}

/// Notes that the session, if there is one, belongs to the conversation of `entry`.
pub fn link(database: &dyn Connection, identity: &Identity, entry: i64) -> Result<()> {
    let Some(id) = &identity.conversation else { return Ok(()) };
    let session = "INSERT INTO sessions VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    database.execute(session, values![owner(identity), entry >> NUMBER_BITS, identity.agent, id]).map(drop)
}
