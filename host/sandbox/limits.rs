//! How much one call of a plugin may take.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub time: Duration,
    pub memory_bytes: usize,
    pub llm_calls: usize,
    pub llm_tokens: usize,
    pub http_calls: usize,
    pub http_bytes: u64,
    pub compile_time: Duration,
    pub compile_memory_bytes: u64,
}

/// The part of a plugin's config that the sandbox applies.
#[derive(Clone, Copy)]
pub struct CallConfig<'a> {
    /// The plugin's settings, as JSON text.
    pub settings: &'a str,
    pub limits: Limits,
}
