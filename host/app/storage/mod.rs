//! What is on disk: transcripts, the archive of replaced messages, and the history of compactions.

pub mod archive;
pub mod history;
pub mod transcript;
