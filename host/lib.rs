//! Compacts the conversations of LLM agents through sandboxed WebAssembly providers.
//!
//! [`Recap`] holds a configuration and its plugins. [`Recap::compact`] replaces the
//! older part of an OpenClaw or pi transcript with a summary, by appending one entry.
//! If the provider fails, the built-in LLM summarizer takes over.
//!
//! ```no_run
//! use recap::{CompactOptions, ConfigSource, Recap};
//!
//! # async fn run() -> recap::Result<()> {
//! let recap = Recap::new(ConfigSource::default())?;
//! let mut options = CompactOptions::default();
//! options.focus = Some("the migration plan".into());
//! let report = recap.compact("session.jsonl", &options).await?;
//! println!("{} tokens became {}", report.tokens_before, report.tokens_after);
//! # Ok(())
//! # }
//! ```
//!
//! [`Recap::session`] runs a live conversation that compacts itself.
//! Warnings and plugins' logs go to [`tracing`].

mod archive;
mod authoring;
mod base;
mod bridges;
mod capabilities;
mod cli;
mod compaction;
mod config;
mod conversation;
mod eval;
mod formats;
#[cfg(fuzzing)]
#[path = "../tests/fuzz/targets.rs"]
pub mod fuzzing;
mod history;
mod llm;
mod mcp;
mod pipeline;
mod proxy;
mod registry;
mod sandbox;
mod server;
mod service;
mod session;
mod summarizer;
mod transcript;

pub use base::{Error, ErrorKind, Fallback, FallbackKind, Result};
/// The `recap` binary's entry point. It is not part of the library's interface.
#[doc(hidden)]
pub use cli::main as __main;
pub use compaction::Trigger;
pub use config::{ConfigSource, Mode};
pub use conversation::ToolCall;
pub use conversation::tokens::estimate_tokens;
pub use llm::{ModelUsage, Tool, is_context_overflow};
pub use pipeline::{Archived, CompactOptions, Event, Recap, Report};
pub use session::{Reply, Session, SessionStatus};
pub use transcript::Transcript;
