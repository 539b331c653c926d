//! Runs plugins. This is the only code that knows wasmtime.
//!
//! A plugin gets no files, sockets or environment, and can waste its own
//! limits and nothing else.

mod bindings;
mod cache;
mod call;
mod capabilities;
mod casing;
mod channel;
mod code;
mod compiler;
mod component;
mod context;
mod engine;
mod export;
mod exports;
mod failure;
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

pub use cache::leave_cache_unchanged;
pub use call::Run;
pub use capabilities::{
    Capabilities, CapabilityError, Completions, HttpRequest, HttpResponse, InnerCall, InnerError, InnerOptions,
    InnerRun, Prompt, Providers, Requests, State,
};
pub use code::{Code, CodeKind, MAX_CODE_BYTES, ScriptLanguage, sha256};
pub use compiler::{COMPILE_COMMAND, compile_for_parent, compile_in_children};
pub use engine::{reserve_shared_memory, share_memory};
pub use exports::hooks::Hook;
pub use failure::Failure;
pub use limits::{CallConfig, Limits};
pub use manifest::{GRANTED_URL, RequestedHttpGrant, check_granted_url, grant_names};
pub use plugin::Plugin;
pub use script::python;
