//! A provider's failure, as reports and errors carry it.

use std::fmt;

use serde::Serialize;

/// A provider's failure.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema, serde::Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// The provider's id.
    pub provider: String,
    /// The kind of failure.
    #[schemars(with = "String")]
    pub kind: FallbackKind,
    /// The cause, in words for the operator.
    pub message: String,
}

impl Fallback {
    #[doc(hidden)]
    pub fn new(provider: String, kind: FallbackKind, message: String) -> Self {
        Self { provider, kind, message }
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the provider \"{}\" failed ({}): {}", self.provider, self.kind, self.message)
    }
}

/// Why a provider gave no summary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, strum::Display, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[strum(serialize_all = "kebab-case")]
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
