//! The pure part of recap: conversations, their formats, and the rules of a compaction.
//!
//! Nothing here touches a file, a socket or the environment. The crate has no dependency that could, and
//! `clippy.toml` forbids those parts of the standard library. Use the `recap` library, since this crate has no stable
//! interface.

pub mod compaction;
pub mod conversation;
mod error;
mod fallback;
#[cfg(test)]
mod fixtures;
pub mod formats;
pub mod json;
pub mod planning;
pub mod search;
pub mod text;

pub use error::{Error, ErrorKind, IoContext, Result};
pub use fallback::{Fallback, FallbackKind};
