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
mod http;
mod imports;
mod log;
mod manifest;
mod plugin;
mod script;
mod settings;

use std::fmt;

pub(crate) use bindings::Messages;
pub(crate) use call::Run;
pub(crate) use capabilities::{
    Capabilities, CapabilityError, Completions, HttpRequest, HttpResponse, Prompt, Requests, State,
};
pub(crate) use code::{Code, CodeKind, MAX_CODE_BYTES, ScriptLanguage, sha256};
pub(crate) use compiler::{COMPILE_COMMAND, compile_for_parent, compile_in_children};
pub(crate) use engine::share_memory;
pub(crate) use manifest::RequestedHttpGrant;
pub(crate) use plugin::{Hook, Plugin};
pub(crate) use script::{Project, Sources, python};

use crate::base::FallbackKind;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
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
        let mut message = crate::base::text::printable(&crate::base::text::trim_middle(&message.to_string(), 3000));
        crate::conversation::secrets::mask(&mut message);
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
