//! What a compaction is asked to do.

use std::path::PathBuf;
use std::sync::Arc;

use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::Tail;
use recap_core::compaction::safeguard::Suffix;
use recap_core::compaction::{CompactionConfig, Mode, Trigger};
use recap_core::conversation::{AgentKind, Identity};
use recap_core::{Error, ErrorKind, Result};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::handle::Setup;
use super::{CheckRun, PlannedCut, Recap};
use crate::config::{BUILTIN, Config, Scope};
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

/// Everything that decides how a compaction goes. It starts from [`Request::new`], and is fixed once it runs.
pub(crate) struct Request {
    pub services: Services,
    pub options: RunOptions,
    pub caller: Caller,
    pub identity: Identity,
    /// The agent whose markers count, if the conversation is known to be one agent's.
    pub agent: Option<AgentKind>,
    pub started: Instant,
    /// Cancelling stops everything but a write that has begun, so that the caller learns what was stored.
    pub cancelled: CancellationToken,
}

/// The shared objects that a compaction works with.
pub(crate) struct Services {
    pub recap: Recap,
    pub setup: Arc<Setup>,
    /// The caller's own model, which summarizes where the config names none.
    pub caller_model: Option<Arc<dyn Model>>,
    /// The model that a bridge lends, if it is to be used. It takes the place of the config's.
    pub lent_model: Option<Arc<dyn Model>>,
    pub check_run: Option<Arc<CheckRun>>,
    /// It is locked while the hooks before a compaction run. The provider loads meanwhile, and then waits for them.
    pub before_hooks: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub(crate) struct RunOptions {
    /// The compaction rules, which start as the config's.
    pub rules: CompactionConfig,
    pub trigger: Trigger,
    /// The provider to use instead of the configured one.
    pub provider: Option<String>,
    pub focus: Option<String>,
    pub dry_run: bool,
    pub may_fall_back: bool,
    pub window: Window,
    /// The summary's limit, instead of a share of the window.
    pub max_chars: Option<usize>,
    /// The planner to use instead of the configured one.
    pub planner: Option<String>,
    /// The cut that a planner has chosen, instead of the usual tail.
    pub planned: Option<PlannedCut>,
    /// The tokens that stubs had already taken out of the span, which the history must not count again.
    pub saved_by_stubs: usize,
}

/// The kind of program that asks for a compaction, which decides what the result must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// A person or a program compacts an idle conversation, and accepts "nothing to gain" as an answer.
    AtRest,
    /// The conversation goes straight on to a model, so even a hard checkpoint keeps the unanswered messages.
    MidTurn,
    /// An agent has decided to compact, and takes recap's whole summary.
    Bridge,
    /// OpenClaw has decided to compact, and adds the recent turns, failures and files itself.
    OpenclawProvider,
    /// `recap eval` wants only what recap adds to a summary, as a baseline for the summarizers.
    Baseline,
}

impl Caller {
    /// Whether a small summary is accepted even if it saves nothing. Without one, the agent would ask a model.
    pub fn force(self) -> bool {
        matches!(self, Self::Bridge | Self::OpenclawProvider)
    }

    pub fn suffix(self) -> Suffix {
        if self == Self::OpenclawProvider { Suffix::IdentifiersOnly } else { Suffix::All }
    }
}

/// The window that the compacted conversation is for.
#[derive(Clone, Copy)]
pub(crate) enum Window {
    OfModel,
    Tokens(usize),
    /// The caller has cut the conversation itself, and no model is asked for its window.
    Unknown,
}

impl Services {
    fn new(recap: &Recap, setup: Arc<Setup>) -> Self {
        let (recap, before_hooks) = (recap.clone(), Default::default());
        Self { recap, setup, caller_model: None, lent_model: None, check_run: None, before_hooks }
    }
}

impl Request {
    /// Creates a manual compaction that starts now, with the config for `scope`.
    pub fn new(recap: &Recap, scope: &Scope) -> Self {
        let setup = recap.setup_for(scope);
        let options = RunOptions {
            rules: setup.config.compaction.clone(),
            trigger: Trigger::Manual,
            provider: None,
            focus: None,
            dry_run: false,
            may_fall_back: true,
            window: Window::OfModel,
            max_chars: None,
            planner: None,
            planned: None,
            saved_by_stubs: 0,
        };
        Self {
            services: Services::new(recap, setup),
            options,
            caller: Caller::AtRest,
            identity: Identity::of_agent(COMMAND_LINE),
            agent: scope.kind(),
            started: Instant::now(),
            cancelled: CancellationToken::new(),
        }
    }

    /// Creates a request that tries one summarizer with no fallback, and stores nothing.
    pub fn trial(recap: &Recap, scope: &Scope, provider: &str) -> Self {
        let mut request = Self::new(recap, scope);
        request.options =
            RunOptions { provider: Some(provider.into()), dry_run: true, may_fall_back: false, ..request.options };
        request
    }

    /// Returns a request with the same config, options and identity, and none of this one's models.
    pub fn alike(&self) -> Self {
        let Services { recap, setup, .. } = &self.services;
        let (options, identity, cancelled) = (self.options.clone(), self.identity.clone(), self.cancelled.clone());
        Self { services: Services::new(recap, setup.clone()), options, identity, cancelled, ..*self }
    }

    pub fn config(&self) -> &Config {
        &self.services.setup.config
    }

    /// Returns the provider's id, or `None` for the built-in summarizer.
    pub fn provider_id(&self) -> Option<&str> {
        self.config().provider(self.options.provider.as_deref()).filter(|id| *id != BUILTIN)
    }

    pub fn mode(&self) -> Mode {
        self.config().provider(self.options.provider.as_deref()).map_or(self.options.rules.mode, |_| Mode::Safeguard)
    }

    pub fn has_model(&self) -> bool {
        self.services.lent_model.is_some()
            || self.services.caller_model.is_some()
            || !self.config().summary_models().is_empty()
    }

    /// The models that may write its summary.
    pub fn chain(&self) -> Chain<'_> {
        let Setup { config, models, .. } = &*self.services.setup;
        let chain = match (&self.services.lent_model, config.summary_models(), &self.services.caller_model) {
            (Some(model), _, _) | (None, [], Some(model)) => Chain::of(models, model),
            (None, names, _) => Chain::new(models, names),
        };
        chain.within(config.max_model_tokens)
    }

    pub fn tail(&self, budget: Budget) -> Tail {
        let RunOptions { rules, trigger, planned, .. } = &self.options;
        let tail = Tail::new(rules, budget, *trigger).keeping_unanswered(self.caller == Caller::MidTurn);
        tail.as_planned(planned.as_ref().map(|cut| cut.messages_kept))
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.options.rules.timeout
    }

    /// Fails `work` when the whole compaction's time is up, or it is cancelled.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.options.rules.timeout;
        let cause = match self.cancelled.run_until_cancelled(timeout_at(self.deadline(), work)).await {
            Some(Ok(outcome)) => return outcome,
            Some(Err(_)) => format!("ran out of its {limit:?} (agents.defaults.compaction.timeoutSeconds)"),
            None => "was cancelled".into(),
        };
        Err(Error::new(ErrorKind::Timeout, format!("the compaction {cause}")))
    }

    pub async fn budget(&self) -> Result<Budget> {
        let window = match self.options.window {
            Window::OfModel => {
                self.in_time(async { Ok(self.services.setup.models.conversation_window().await.tokens) }).await?
            }
            Window::Tokens(tokens) => tokens,
            Window::Unknown => u32::MAX as usize,
        };
        Ok(Budget::new(&self.options.rules, window))
    }
}
