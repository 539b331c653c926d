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

#![warn(missing_docs)]

mod agents;
mod cli;
mod config;
mod engine;
mod eval;
#[cfg(fuzzing)]
#[path = "../../tests/fuzz/targets.rs"]
pub mod fuzzing;
mod os;
mod plugins;
mod serve;
mod storage;

pub use recap_core::compaction::{Mode, Trigger};
pub use recap_core::conversation::ToolCall;
pub use recap_core::conversation::tokens::estimate_tokens;
pub use recap_core::formats::model::{Tool, is_context_overflow};
pub use recap_core::{Error, ErrorKind, Fallback, FallbackKind, Result};

/// The `recap` binary's entry point. It is not part of the library's interface.
#[doc(hidden)]
pub use cli::main as __main;
pub use config::ConfigSource;
pub use engine::llm::ModelUsage;
pub use engine::pipeline::{Archived, CompactOptions, Event, Recap, Report};
pub use engine::session::{Reply, Session, SessionStatus};
pub use storage::transcript::Transcript;
