//! The functions that recap calls in a plugin.

pub mod hooks;
pub mod metadata;
pub mod plan;
pub mod summarize;
