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

mod authoring;
mod bridges;
mod cli;
mod compaction;
mod config;
mod durable;
mod error;
mod eval;
mod event;
mod handle;
mod json;
mod llm;
mod message;
mod pipeline;
mod registry;
mod sandbox;
mod secrets;
mod server;
mod session;
mod summarizer;
mod text;
mod tokens;
mod transcript;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The `recap` binary's entry point. It is not part of the library's interface.
#[doc(hidden)]
pub use cli::main as __main;
pub use config::{ConfigSource, Mode};
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use handle::Recap;
pub use llm::{ModelUsage, Tool, is_context_overflow};
pub use message::ToolCall;
pub use pipeline::{CompactOptions, Fallback, Report, Trigger};
pub use sandbox::FallbackKind;
/// For the benchmark of a provider call. It is not part of the library's interface.
#[doc(hidden)]
pub use sandbox::timing::time_calls as __time_calls;
pub use session::{Reply, Session, SessionStatus};
pub use tokens::estimate_tokens;
pub use transcript::Transcript;

/// An environment variable. An empty one counts as unset.
fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Keeps long work off the async threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|stopped| stopped.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_is_shutting_down)) => std::future::pending().await,
    }
}

/// No lock here guards a state that a panic could leave half-changed.
trait Unpoisoned<T> {
    fn unpoisoned(&self) -> MutexGuard<'_, T>;
}

impl<T> Unpoisoned<T> for Mutex<T> {
    fn unpoisoned(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
