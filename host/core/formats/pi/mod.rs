//! The session files and messages of pi and OpenClaw, versions 1 to 4.

pub mod entry;
pub mod import;
pub mod link;
mod loose;
pub mod messages;
mod provenance;
mod record;
pub mod relink;
pub mod system;

pub use entry::Entry;
pub use record::{decode_message, entry_id, entry_message};
