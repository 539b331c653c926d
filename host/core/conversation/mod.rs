//! One model of a conversation, whatever format it came in.
//!
//! A codec gives one [`Message`] for each stored message, with the origin that its fields state. [`attribute`] then
//! splits each by author, for summarizers.

mod agents;
mod attribution;
mod authorship;
mod envelopes;
mod identity;
mod local_time;
mod markers;
mod message;
pub mod outcome;
pub mod retractions;
pub mod secrets;
mod shape;
pub(crate) mod text_tools;
pub mod tokens;
mod tool_dialogue;
pub mod tools;

pub use agents::{AgentKind, Agents};
pub use attribution::{attribute, has_several_people, main_label, main_origin};
pub use identity::{Identity, checked_id};
pub use local_time::localize;
pub use markers::TASK_RECORD;
pub use message::{Attachment, Message, Origin, Retraction, Role, ToolCall, ToolResult, plain_name};
pub use shape::{Key, Shape};
pub(crate) use tool_dialogue::may_quote_person;

/// The fewest messages that are worth another thread. A short span stays on its thread and never waits for a long one.
pub(crate) const MIN_SHARE: usize = 32;

/// Compiles the patterns that every compaction uses, which a new process can do while it reads its input.
pub fn precompile() {
    secrets::PATTERNS
        .into_iter()
        .chain(retractions::PATTERNS)
        .for_each(|pattern| _ = std::sync::LazyLock::force(pattern));
}
