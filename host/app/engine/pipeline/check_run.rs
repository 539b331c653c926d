//! What `plugin check` adds to a compaction.

use parking_lot::Mutex;
use recap_sandbox::Run;

use crate::plugins::capabilities::StubModel;

#[derive(Default)]
pub struct CheckRun {
    /// Answers in the place of the compaction model.
    pub stub_model: Option<StubModel>,
    /// Each call of the provider so far.
    pub runs: Mutex<Vec<Run<String>>>,
}
