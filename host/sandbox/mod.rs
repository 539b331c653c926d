//! Runs plugins. This is the only code that knows wasmtime.
//!
//! A plugin gets no files, sockets or environment, and can waste its own
//! limits and nothing else.

mod bindings;
mod call;
mod engine;
mod guest;
mod log;
mod plugin;
pub mod timing;

use std::fmt;

pub(crate) use call::{Completions, LlmRefusal, Prompt, Run};
pub(crate) use plugin::{Hook, MAX_COMPONENT_BYTES, Plugin, SummaryRequest};

/// Why a provider gave no summary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(into = "String")]
#[non_exhaustive]
pub enum FallbackKind {
    /// No plugin has this id.
    UnknownProvider,
    /// The file is not a usable provider, or does not match its `sha256`.
    Load,
    /// The provider returned an error, or an error's text.
    Error,
    /// The provider panicked, exited or overflowed its stack.
    Trap,
    /// The provider ran out of time.
    Timeout,
    /// The provider ran out of memory.
    Memory,
    /// The summary was empty or blank.
    Empty,
    /// The summary was over 1 MiB, or longer than what it summarizes.
    OutputTooLarge,
    /// The provider needs a grant that the config does not give.
    Denied,
}

impl fmt::Display for FallbackKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::UnknownProvider => "unknown-provider",
            Self::Load => "load",
            Self::Error => "error",
            Self::Trap => "trap",
            Self::Timeout => "timeout",
            Self::Memory => "memory",
            Self::Empty => "empty",
            Self::OutputTooLarge => "output-too-large",
            Self::Denied => "denied",
        })
    }
}

impl From<FallbackKind> for String {
    fn from(kind: FallbackKind) -> Self {
        kind.to_string()
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub kind: FallbackKind,
    pub message: String,
    /// The guest's stack when it trapped, innermost first.
    pub backtrace: Vec<String>,
    /// The provider said that the conversation is not of a kind that it handles.
    pub declined: bool,
}

impl Failure {
    /// A guest chooses parts of `message`, so it is made short and safe to print.
    pub fn new(kind: FallbackKind, message: impl fmt::Display) -> Self {
        let mut message = crate::text::printable(&crate::text::trim_middle(&message.to_string(), 3000));
        crate::secrets::mask(&mut message);
        Self { kind, message, backtrace: Vec::new(), declined: false }
    }

    pub fn load(message: impl fmt::Display) -> Self {
        Self::new(FallbackKind::Load, message)
    }
}
