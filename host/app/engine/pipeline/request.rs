//! What a compaction is asked to do.

use std::path::PathBuf;
use std::sync::Arc;

use recap_core::compaction::budget::Budget;
use recap_core::compaction::safeguard::Suffix;
use recap_core::compaction::{CompactionConfig, Mode, Trigger};
use recap_core::conversation::Identity;
use recap_core::{Error, ErrorKind, Result};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::handle::Setup;
use super::{CheckRun, Recap};
use crate::config::{BUILTIN, Scope};
use crate::engine::llm::{Chain, Model};

/// What the history and the archive call a compaction that no agent asked for.
pub const COMMAND_LINE: &str = "recap compact";

/// How to compact. By default the config decides, and the transcript is appended to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CompactOptions {
    /// The provider to use instead of the configured one.
    pub provider: Option<String>,
    /// What the summary should favour.
    pub focus: Option<String>,
    /// Summarize, but write nothing.
    pub dry_run: bool,
    /// Write a compacted copy to this new file instead.
    pub output: Option<PathBuf>,
    /// The key of the session to read, if the path is OpenClaw's database. It needs `dry_run` or `output`.
    pub session: Option<String>,
}

/// All that decides how a compaction goes. A caller builds one from [`Request::new`], and nothing changes it after.
pub(crate) struct Request {
    pub recap: Recap,
    pub setup: Arc<Setup>,
    /// The config's rules, which a caller may override.
    pub rules: CompactionConfig,
    pub identity: Identity,
    pub trigger: Trigger,
    /// The provider to use instead of the configured one.
    pub provider: Option<String>,
    pub focus: Option<String>,
    pub dry_run: bool,
    pub may_fall_back: bool,
    /// The summary is only what the host adds, as a baseline for the summarizers.
    pub baseline_only: bool,
    /// Whether even a hard checkpoint keeps what the model has yet to answer.
    pub keeps_unanswered: bool,
    /// The caller will compact anyway, so a small summary is accepted even if it saves nothing.
    pub force: bool,
    pub suffix: Suffix,
    pub window: Window,
    /// The summary's limit, instead of a share of the window.
    pub max_chars: Option<usize>,
    /// Summarizes where the config names no model.
    pub caller_model: Option<Arc<Model>>,
    pub check_run: Option<Arc<CheckRun>>,
    pub started: Instant,
    /// Stops all but a write that has begun, so that the caller learns what was stored.
    pub cancelled: CancellationToken,
}

/// The window that the compacted conversation is for.
#[derive(Clone, Copy)]
pub(crate) enum Window {
    OfModel,
    Tokens(usize),
    /// The caller has cut the conversation itself, and no model is asked for its window.
    Unknown,
}

impl Request {
    /// A manual compaction as the config has it for `scope`, starting now.
    pub fn new(recap: &Recap, scope: &Scope) -> Self {
        let setup = recap.setup_for(scope);
        Self {
            recap: recap.clone(),
            rules: setup.config.compaction.clone(),
            setup,
            identity: Identity::of_agent(COMMAND_LINE),
            trigger: Trigger::Manual,
            provider: None,
            focus: None,
            dry_run: false,
            may_fall_back: true,
            baseline_only: false,
            keeps_unanswered: false,
            force: false,
            suffix: Suffix::All,
            window: Window::OfModel,
            max_chars: None,
            caller_model: None,
            check_run: None,
            started: Instant::now(),
            cancelled: CancellationToken::new(),
        }
    }

    /// Tries one summarizer alone, and stores nothing.
    pub fn trial(recap: &Recap, scope: &Scope, provider: &str) -> Self {
        Self { provider: Some(provider.into()), dry_run: true, may_fall_back: false, ..Self::new(recap, scope) }
    }

    /// `None` is the built-in summarizer.
    pub fn provider_id(&self) -> Option<&str> {
        self.setup.config.provider(self.provider.as_deref()).filter(|id| *id != BUILTIN)
    }

    pub fn mode(&self) -> Mode {
        self.setup.config.provider(self.provider.as_deref()).map_or(self.rules.mode, |_| Mode::Safeguard)
    }

    pub fn has_model(&self) -> bool {
        self.caller_model.is_some() || !self.setup.config.summary_models().is_empty()
    }

    /// The models that may write its summary.
    pub fn chain(&self) -> Chain<'_> {
        let Setup { config, models, .. } = &*self.setup;
        let chain = match (config.summary_models(), &self.caller_model) {
            ([], Some(spare)) => Chain::of(models, spare),
            (names, _) => Chain::new(models, names),
        };
        chain.within(config.max_model_tokens)
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.rules.timeout
    }

    /// Fails `work` when the whole compaction's time is up, or it is cancelled.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.rules.timeout;
        let cause = match self.cancelled.run_until_cancelled(timeout_at(self.deadline(), work)).await {
            Some(Ok(outcome)) => return outcome,
            Some(Err(_)) => format!("ran out of its {limit:?} (agents.defaults.compaction.timeoutSeconds)"),
            None => "was cancelled".into(),
        };
        Err(Error::new(ErrorKind::Timeout, format!("the compaction {cause}")))
    }

    pub async fn budget(&self) -> Result<Budget> {
        let window = match self.window {
            Window::OfModel => self.in_time(async { Ok(self.setup.models.conversation_window().await.tokens) }).await?,
            Window::Tokens(tokens) => tokens,
            Window::Unknown => u32::MAX as usize,
        };
        Ok(Budget::new(&self.rules, window))
    }
}
