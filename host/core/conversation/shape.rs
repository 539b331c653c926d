//! A message without its text.

use super::{Message, Role};

/// The facts about a message that planning a cut needs. It is small enough to hold for millions of messages.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub role: Role,
    pub tokens: u32,
    pub calls: Box<[Key]>,
    pub answers: Option<Key>,
    pub joins_previous: bool,
}

impl Message {
    pub fn shape(&self) -> Shape {
        Shape { tokens: u32::try_from(self.tokens()).unwrap_or(u32::MAX), ..self.pairing() }
    }

    /// Returns the shape without its token count, which would take a pass over the text.
    pub fn pairing(&self) -> Shape {
        Shape {
            role: self.role,
            tokens: 0,
            calls: self.tool_calls.iter().map(|call| Key::of(&call.id)).collect(),
            answers: self.tool_result.as_ref().map(|result| Key::of(&result.call_id)),
            joins_previous: self.joins_previous,
        }
    }
}

/// The hash of an id, for use in an index. It is keyed per process, so no file can force a collision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(std::num::NonZeroU64);

impl Key {
    pub fn of(id: &str) -> Self {
        use std::hash::{BuildHasher, RandomState};
        static HASHER: std::sync::LazyLock<RandomState> = std::sync::LazyLock::new(RandomState::new);
        Self(std::num::NonZeroU64::MIN | HASHER.hash_one(id))
    }
}
