//! Trying a plugin through the same pipeline that an operator's compactions take.

use std::sync::Arc;
use std::time::Duration;

use recap_core::compaction::{Span, Trigger};
use recap_core::conversation::Agents;
use recap_core::planning::{Decision, Outline, Plan, Situation};
use recap_core::text::count;
use recap_core::{FallbackKind, Result};
use recap_sandbox::{Hook, Plugin, Run};
use serde::Serialize;

use super::cases::{Case, EARLIER_NAME};
use super::planner_cases;
use crate::config::Scope;
use crate::engine::llm::NO_MODEL_WINDOW;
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
    /// What recap would do with a planner's answer.
    pub decision: Option<String>,
    pub over_budget_chars: usize,
    /// Whether the provider's text lacks the rule that the previous summary held.
    pub forgets_previous: bool,
    /// Whether its text differs, or is missing, when its state is.
    pub needs_state: bool,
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
            span.messages = messages;
            let stateless = span.state.is_some().then(|| PrecutSpan::new(Span { state: None, ..span.clone() }));
            let mut precut = PrecutSpan::new(span);
            // The check acts as a bridge does, which compacts however little there is to gain.
            let mut request = Request { caller: Caller::Bridge, ..self.request(&Scope::OPENCLAW) };
            request.options =
                RunOptions { focus: focus.map(String::from), window: Window::Unknown, max_chars, ..request.options };
            outcome = self.compact(name, &request, &mut precut).await;
            if outcome.output.as_ref().is_some_and(|text| text.contains("[object Promise]")) {
                (outcome.passed, outcome.error) = (false, Some("its text has a promise in it. Add `await`".into()));
            }
            if let Some(mut stateless) = stateless.filter(|_| outcome.passed) {
                outcome.needs_state = self.compact(name, &request, &mut stateless).await.output != outcome.output;
            }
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

    async fn plan(&self, name: &str, outline: &Outline, situation: &Situation) -> Outcome {
        let config = self.recap.setup().config.clone();
        let settings = config.plugins.get(&self.plugin.id).for_sandbox();
        let run = self.plugin.plan((outline, situation), config.compaction.keep_recent_tokens, settings).await;
        let decision = run.outcome.as_ref().ok().map(|plan| describe(plan, outline, situation));
        Outcome { decision, ..Outcome::of(name, vec![run]) }
    }

    /// Asks for a plan at the end of `transcript`, as after a pause.
    pub async fn plan_transcript(&self, name: &str, transcript: &mut SharedTranscript) -> Outcome {
        let (name, agents) = (format!("planning {name}"), Agents::named(transcript.scope.kind()));
        let read = transcript.with(move |transcript| {
            let context = transcript.context()?;
            let outline = Outline::of(&transcript.messages(&Vec::from_iter(context.conversation()))?, agents);
            Result::<_>::Ok((outline, Situation::at_rest(context.tokens(), context.summary_tokens(), NO_MODEL_WINDOW)))
        });
        match read.await {
            Ok((outline, situation)) => {
                self.plan(&name, &outline, &Situation { idle: Some(Duration::from_hours(2)), ..situation }).await
            }
            Err(error) => Outcome { name, error: Some(error.to_string()), ..Outcome::default() },
        }
    }

    pub async fn planner_case(
        &self,
        planner_cases::Case { name, messages, situation }: planner_cases::Case,
    ) -> Outcome {
        self.plan(name, &Outline::of(&messages, Agents::default()), &situation).await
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

/// Says what becomes of `plan`, and where that is not what it asked for.
fn describe(plan: &Plan, outline: &Outline, situation: &Situation) -> String {
    let decision = Decision::new(outline, plan, situation.can_cut, Default::default());
    let total = outline.messages().len();
    let cut = plan.cut.map(|wanted| match decision.cut {
        Some(cut) if cut == wanted => format!("summarizes {cut} of {total} messages"),
        Some(cut) => format!("summarizes {cut} of {total} messages, since a cut at {wanted} is moved back"),
        None if situation.can_cut => format!("its cut at {wanted} takes out too little, and is ignored"),
        None => "its cut is ignored here".into(),
    });
    let refused = plan.stubs.iter().filter(|&&it| !outline.messages().get(it).is_some_and(|it| it.can_stub)).count();
    let stubs = (!decision.stubs.is_empty()).then(|| format!("makes {}", count(decision.stubs.len(), "stub")));
    let refused = (refused > 0).then(|| format!("recap refuses {} that it asks for", count(refused, "stub")));
    let said = Vec::from_iter([cut, stubs, refused].into_iter().flatten());
    if said.is_empty() { "changes nothing".into() } else { said.join("; ") }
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
