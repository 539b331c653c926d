//! The conversation that a span belongs to, and its owner.

use crate::{Error, Result};

const MAX_ID_BYTES: usize = 256;

#[derive(Clone, Default)]
pub struct Identity {
    /// The agent, as the history and the archive name it.
    pub agent: String,
    /// The name of the token that the request came with. The operator's has none.
    pub caller: Option<String>,
    /// A digest of the model service's keys that were sent to a proxy. It keeps the users of one token apart.
    pub keys: Option<[u8; 32]>,
    /// The agent's own id for its session.
    pub conversation: Option<String>,
    /// The sub-agent whose messages these are, within that session.
    pub thread: Option<String>,
    /// The folder that the agent works in. It only labels the history.
    pub project: Option<String>,
}

impl Identity {
    /// Returns the identity of a caller that names no conversation.
    pub fn of_agent(agent: impl Into<String>) -> Self {
        Self { agent: agent.into(), ..Self::default() }
    }
}

/// Checks the id in the field `name`. A blank one counts as absent.
pub fn checked_id(name: &str, id: Option<String>) -> Result<Option<String>> {
    match id.as_deref().map(str::trim).filter(|id| !id.is_empty()) {
        Some(id) if id.len() > MAX_ID_BYTES || id.contains(char::is_control) => {
            Err(Error::input(format!("{name} must be one line of {MAX_ID_BYTES} bytes at most. Send a shorter id")))
        }
        id => Ok(id.map(String::from)),
    }
}
