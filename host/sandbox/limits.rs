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

/// What the operator's config says of a plugin, as far as the sandbox applies it.
#[derive(Clone, Copy)]
pub struct CallConfig<'a> {
    /// JSON text.
    pub settings: &'a str,
    pub limits: Limits,
}
