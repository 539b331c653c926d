//! The rules of a compaction: where to cut, how much room there is, and what
//! the host adds to a summary. Nothing here does I/O.

pub mod addendum;
pub mod budget;
pub mod cut;
mod error_text;
mod failures;
pub mod files;
pub mod frame;
mod identifiers;
pub mod prefix;
mod previous;
mod quoted;
pub mod recall;
pub mod safeguard;
mod settings;
mod span;
mod task;
mod turns;
mod work;

pub use error_text::is_error_text;
pub use previous::{Previous, Unframed};
pub use settings::{CompactionConfig, IdentifierPolicy, Mode, PruningConfig};
pub use span::{InnerState, LastText, MaskedSpan, RECENT_MESSAGES, SavedState, Span, summary_tokens};
pub use task::{SummaryRequest, Trigger};
