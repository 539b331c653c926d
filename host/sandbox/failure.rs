//! Why a plugin did not load, or a call of it failed.

use std::fmt;

use recap_core::FallbackKind;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FallbackKind,
    pub message: String,
    /// The guest's stack when it trapped, innermost first.
    pub backtrace: Vec<String>,
    /// Whether the provider said that it does not handle this kind of conversation.
    pub declined: bool,
    /// Whether the server was short of memory, which is not the plugin's fault.
    pub is_busy: bool,
    /// Whether the same file may load next time.
    pub is_transient: bool,
}

impl Failure {
    /// A guest chooses parts of `message`, so it is made short and safe to print.
    pub fn new(kind: FallbackKind, message: impl fmt::Display) -> Self {
        let mut message = recap_core::text::printable(&recap_core::text::trim_middle(&message.to_string(), 3000));
        recap_core::conversation::secrets::mask(&mut message);
        Self {
            kind,
            message,
            backtrace: Vec::new(),
            declined: false,
            is_busy: false,
            is_transient: kind != FallbackKind::Load,
        }
    }

    pub fn load(message: impl fmt::Display) -> Self {
        Self::new(FallbackKind::Load, message)
    }
}
