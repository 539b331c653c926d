//! What is stored: transcripts, the archive of replaced messages, the history of compactions, and the callers' tokens.

pub mod archive;
pub mod database;
pub mod history;
pub mod tokens;
pub mod transcript;
