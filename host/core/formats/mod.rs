//! A codec for each format. Nothing here does I/O, and nothing elsewhere knows a format's fields.

pub mod array;
pub mod blocks;

mod claude_code;
pub mod codex;
mod decoder;
pub mod fingerprint;
pub mod foreign;
pub mod forms;
mod opencode;
pub mod pi;
pub mod request;

pub mod model;
pub mod steps;
pub mod summary;
pub mod wire;
