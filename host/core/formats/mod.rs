//! A codec for each format. Nothing here does I/O, and nothing elsewhere knows a format's fields.

pub mod anthropic;
pub mod array;
mod blocks;
pub mod chat;
mod claude_code;
pub mod codex;
mod decoder;
pub mod foreign;
pub mod item;
mod outcome;
pub mod pi;
pub mod request;
pub mod responses;
pub mod summary;
mod vercel;
