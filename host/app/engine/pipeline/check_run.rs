//! What `plugin check` adds to a compaction.

use parking_lot::Mutex;
use recap_sandbox::Run;

use crate::plugins::capabilities::StubModel;

#[derive(Default)]
pub struct CheckRun {
    /// The stub that replaces the compaction model.
    pub stub_model: Option<StubModel>,
    /// The provider's calls so far.
    pub runs: Mutex<Vec<Run<String>>>,
}
