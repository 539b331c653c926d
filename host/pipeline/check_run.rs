//! What `plugin check` adds to a compaction.

use std::sync::Mutex;

use crate::capabilities::StubModel;
use crate::sandbox::Run;

#[derive(Default)]
pub struct CheckRun {
    /// Answers in the place of the compaction model.
    pub stub_model: Option<StubModel>,
    /// Each call of the provider so far.
    pub runs: Mutex<Vec<Run<String>>>,
}
