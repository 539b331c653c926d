//! Trying a plugin through the same pipeline that an operator's compactions take.

use std::sync::Arc;

use recap_core::compaction::{Span, Trigger};
use recap_core::{FallbackKind, Result};
use recap_sandbox::{Hook, Plugin, Run};
use serde::Serialize;

use super::cases::{Case, EARLIER_NAME};
use crate::config::Scope;
use crate::engine::pipeline::{
    self, Caller, CheckRun, Conversation, InFile, PrecutSpan, Recap, Report, Request, RunOptions, Window,
};
use crate::plugins::capabilities::StubModel;
use crate::storage::transcript::SharedTranscript;

pub struct Checker<'a> {
    recap: &'a Recap,
    plugin: &'a Plugin,
    check_run: Arc<CheckRun>,
    /// Whether HTTP requests are withheld on purpose, so that a denial is not the plugin's fault.
    is_offline: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub name: String,
    pub passed: bool,
    /// Whether the case was skipped because it needs an HTTP API and no request was allowed.
    pub skipped: bool,
    pub elapsed_ms: f64,
    pub peak_memory_bytes: usize,
    /// The provider's own text.
    pub output: Option<String>,
    /// The whole summary, with all that recap adds.
    pub summary: Option<String>,
    pub over_budget_chars: usize,
    /// Whether the provider's text lacks the rule that the previous summary held.
    pub forgets_previous: bool,
    pub kind: Option<FallbackKind>,
    pub error: Option<String>,
    pub backtrace: Vec<String>,
    pub log: Vec<String>,
}

impl<'a> Checker<'a> {
    /// Creates a checker of `plugin`, which `recap` must serve. Without the `llm` grant, a stub replaces the model.
    pub fn new(recap: &'a Recap, plugin: &'a Plugin, is_offline: bool) -> Self {
        let stub_model = (!recap.setup().config.plugins.get(&plugin.id).allow_llm).then(StubModel::default);
        Self { recap, plugin, is_offline, check_run: Arc::new(CheckRun { stub_model, ..CheckRun::default() }) }
    }

    pub fn stub_model_was_asked(&self) -> bool {
        self.check_run.stub_model.as_ref().is_some_and(StubModel::was_asked)
    }

    pub async fn case(&self, case: Case) -> Outcome {
        let Case { name, compactions, previous_summary, focus, max_chars } = case;
        let mut span = Span { previous_summary: previous_summary.map(String::from), ..Span::default() };
        let mut outcome = Outcome::default();
        for messages in compactions {
            let is_empty = messages.is_empty();
            let mut precut = PrecutSpan::new(Span { messages, ..span });
            // The check acts as a bridge does, which compacts however little there is to gain.
            let mut request = Request { caller: Caller::Bridge, ..self.request(&Scope::OPENCLAW) };
            request.options =
                RunOptions { focus: focus.map(String::from), window: Window::Unknown, max_chars, ..request.options };
            outcome = self.compact(name, &request, &mut precut).await;
            // A component returns an error on purpose, but a script's error is an uncaught exception.
            let is_orderly =
                |kind| kind == FallbackKind::Empty || kind == FallbackKind::Error && !self.plugin.is_script();
            outcome.passed |= is_empty && outcome.kind.is_some_and(is_orderly);
            let has_forgotten = |output: &String| previous_summary.is_some() && !output.contains(EARLIER_NAME);
            outcome.forgets_previous =
                outcome.output.as_ref().is_some_and(has_forgotten) && !self.stub_model_was_asked();
            if outcome.summary.is_none() {
                break;
            }
            span = precut.carry_on(outcome.summary.clone());
        }
        outcome
    }

    pub async fn transcript(&self, name: &str, transcript: &mut SharedTranscript) -> Outcome {
        self.compact(name, &self.request(&transcript.scope), &mut InFile::new(transcript)).await
    }

    pub async fn hooks(&self) -> [Outcome; 2] {
        let (trigger, messages, tokens, summarizer) = (Trigger::Manual, 12, 9000, self.plugin.id.as_str());
        let summary = "## Goal\nMove the importer to the new queue.";
        let after = Hook::After { trigger, messages, tokens_before: tokens, tokens_after: 900, summary, summarizer };
        let setup = self.recap.setup();
        let config = setup.config.plugins.get(&self.plugin.id);
        let call = async |name, hook| Outcome::of(name, vec![self.plugin.notify(hook, config.for_sandbox()).await]);
        [
            call("before-compaction", Hook::Before { trigger, messages, tokens }).await,
            call("after-compaction", after).await,
        ]
    }

    fn request(&self, scope: &Scope) -> Request {
        let mut request = Request::trial(self.recap, scope, &self.plugin.id);
        request.services.check_run = Some(self.check_run.clone());
        request
    }

    async fn compact(&self, name: &str, request: &Request, conversation: &mut impl Conversation) -> Outcome {
        let result: Result<Report> = pipeline::run(request, conversation).await;
        let runs = std::mem::take(&mut *self.check_run.runs.lock());
        let last = runs.last().map(|run| run.outcome.clone());
        let has_declined = last.as_ref().is_some_and(|it| it.as_ref().is_err_and(|failure| failure.declined));
        let outcome = Outcome { output: last.and_then(Result::ok), ..Outcome::of(name, runs) };
        match result {
            Ok(Report { reason: Some(reason), .. }) if outcome.output.is_none() => {
                Outcome { passed: false, error: Some(format!("it was not called: {reason}")), ..outcome }
            }
            Ok(report) => Outcome { summary: report.summary, over_budget_chars: report.trimmed_chars, ..outcome },
            Err(error) => {
                let kind = error.fallback().map(|failure| failure.kind);
                let skipped = kind == Some(FallbackKind::Denied) && self.is_offline;
                let error = error.fallback().map_or_else(|| error.to_string(), |failure| failure.message.clone());
                Outcome { passed: has_declined || skipped, skipped, kind, error: Some(error), ..outcome }
            }
        }
    }
}

impl Outcome {
    /// Combines the calls that one compaction took. Only the last can have failed.
    fn of<T>(name: &str, runs: Vec<Run<T>>) -> Self {
        let mut outcome = Self { name: name.into(), passed: true, ..Self::default() };
        for run in runs {
            outcome.elapsed_ms += run.elapsed.as_micros() as f64 / 1000.0;
            outcome.peak_memory_bytes = outcome.peak_memory_bytes.max(run.peak_memory);
            outcome.log.extend(run.log);
            if let Err(failure) = run.outcome {
                (outcome.passed, outcome.kind) = (false, Some(failure.kind));
                (outcome.error, outcome.backtrace) = (Some(failure.message), failure.backtrace);
            }
        }
        outcome
    }
}
