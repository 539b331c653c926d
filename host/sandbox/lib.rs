//! Runs plugins. This is the only code that knows wasmtime.
//!
//! A plugin gets no files, sockets or environment, and can waste its own
//! limits and nothing else.

mod bindings;
mod cache;
mod call;
mod capabilities;
mod channel;
mod code;
mod compiler;
mod component;
mod context;
mod engine;
mod guest;
mod imports;
mod limits;
mod log;
mod manifest;
pub mod memory;
mod plugin;
mod script;
mod settings;
pub mod threads;
mod wasi_http;

use std::fmt;

use recap_core::FallbackKind;

pub use bindings::Messages;
pub use call::Run;
pub use capabilities::{
    Capabilities, CapabilityError, Completions, HttpRequest, HttpResponse, Prompt, Requests, State,
};
pub use code::{Code, CodeKind, MAX_CODE_BYTES, ScriptLanguage, sha256};
pub use compiler::{COMPILE_COMMAND, compile_for_parent, compile_in_children};
pub use engine::share_memory;
pub use limits::{CallConfig, Limits};
pub use manifest::{GRANTED_URL, RequestedHttpGrant, check_granted_url, grant_names};
pub use plugin::{Hook, Plugin};
pub use script::{Project, Sources, python};

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FallbackKind,
    pub message: String,
    /// The guest's stack when it trapped, innermost first.
    pub backtrace: Vec<String>,
    /// The provider said that the conversation is not of a kind that it handles.
    pub declined: bool,
    /// It is no fault of the plugin's: the server is short of memory.
    pub is_busy: bool,
    /// The same file may load next time.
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
