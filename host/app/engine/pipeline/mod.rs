//! One compaction: an immutable request goes in, and a report comes out.
//!
//! ```text
//! plan ─ prepare: the provider, else the built-in summarizer, then safeguard ─ commit
//! ```
//!
//! Callers differ in their [`Request`], and in the [`Conversation`] that they hold.

mod ahead;
mod archiving;
mod check_run;
mod commit;
mod conversation;
mod event;
mod file;
mod handle;
mod hooks;
mod inner;
mod parts;
mod plan;
mod planning;
mod precut;
mod prepare;
mod provider;
mod record;
mod remembered;
pub mod remote;
mod report;
mod request;
pub mod shared_summary;
mod states;
mod stubs;

use recap_core::Result;

pub(crate) use ahead::PreparedSummary;
pub use archiving::Archived;
pub(crate) use check_run::CheckRun;
pub(crate) use conversation::{Conversation, Cut, Summary};
pub use event::Event;
pub(crate) use file::InFile;
pub use handle::Recap;
pub(crate) use handle::Setup;
pub(crate) use planning::{Decided, Occasion, PlannedCut};
pub(crate) use precut::PrecutSpan;
pub(crate) use record::ReportedUsage;
pub use report::Report;
pub use request::CompactOptions;
pub(crate) use request::{COMMAND_LINE, Caller, Request, RunOptions, Window};
pub(crate) use states::States;
pub(crate) use stubs::Originals;

/// Compacts `conversation` now.
pub(crate) async fn run(request: &Request, conversation: &mut impl Conversation) -> Result<Report> {
    let plan = match plan::plan(request, conversation).await {
        Ok(plan) => plan,
        Err(error) => return Err(record::failure(request, error, &Default::default()).await),
    };
    let result = commit::commit(request, conversation, &plan, prepare::prepare(request, &plan)).await;
    // Freeing a long span takes a while, and nobody needs to wait for that.
    tokio::task::spawn_blocking(move || drop(plan));
    result
}
