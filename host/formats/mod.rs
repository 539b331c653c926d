//! A codec for each format. Nothing here does I/O, and nothing elsewhere knows a format's fields.

pub mod dialects;
pub mod pi;
