//! Replaying recorded conversations to compare summarizers with each other and with baselines.

pub mod cases;
mod dialogue;
pub mod grader;
mod measures;
mod names;
pub mod page;
pub mod probe_sets;
pub mod probes;
pub mod replay;
pub mod report;
mod scores;
pub mod statements;

use std::time::Instant;

use recap_core::compaction::Span;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::split_turn;
use recap_core::conversation::Message;
use recap_core::{Error, Result};
use serde::Serialize;

use crate::config::{EXTRACTIVE, Scope};
use crate::engine::pipeline::{self, Caller, Event, PrecutSpan, Recap, Request, RunOptions, Window};
use cases::Case;
use grader::Grader;
use measures::Wanted;
use probes::Plain;
pub use scores::Evaluation;

/// How many compactions the measure of drift puts a span through.
const DRIFT_STEPS: usize = 4;
const BASELINES: [Candidate; 2] = [Candidate::NoSummarizer, Candidate::PlainDialogue];
pub const PARAPHRASE_NOTE: &str = "An agent's own summary paraphrases, so only its Recall and Files can be compared. \
    To compare what it means, pass --write-probes and --judge.";

#[derive(Clone, Copy)]
pub enum Candidate<'a> {
    Summarizer(&'a str),
    /// The baseline of what recap adds when the summarizer says nothing.
    NoSummarizer,
    PlainDialogue,
    /// The summary that the agent wrote at the same place.
    Agent(&'a Scope, &'a str),
}

impl Candidate<'_> {
    fn name(self) -> String {
        match self {
            Self::Summarizer(id) => id.into(),
            Self::NoSummarizer => "(no summarizer)".into(),
            Self::PlainDialogue => "(plain dialogue)".into(),
            Self::Agent(scope, _) => format!("({}'s own)", scope.title()),
        }
    }
}

/// How each case is run.
pub struct Trial<'a> {
    pub recap: &'a Recap,
    pub summarizers: &'a [String],
    /// The summary's limit, instead of the configured one.
    pub max_chars: Option<usize>,
    /// How many compactions a span goes through.
    pub steps: usize,
    /// The model that reads each summary. Without one, a probe is scored by its phrases.
    pub grader: Option<&'a Grader<'a>>,
}

#[derive(Serialize)]
pub struct Compared {
    pub label: String,
    pub needed: Vec<String>,
    /// The summarizers' outcomes, in the order of `Evaluation::summarizers`.
    pub results: Vec<Outcome>,
    /// The baselines' outcomes: with no summarizer, of the plain dialogue, and of the agent's own summary if there is one.
    pub baselines: Vec<Outcome>,
    /// The agent whose own summary is the last baseline.
    pub agent: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub summarizer: String,
    pub summary: Option<String>,
    pub error: Option<String>,
    /// The score on the probes or, if there are none, the share of the statements that was kept.
    kept: Option<f64>,
    failed_probes: Vec<FailedProbe>,
    /// The forbidden phrases that the summary holds.
    pub unwanted: Vec<String>,
    recall: Option<f64>,
    missed: Vec<String>,
    requests: Option<f64>,
    conclusions: Option<f64>,
    findings: Option<f64>,
    rules: Option<f64>,
    files: Option<f64>,
    drift: Option<f64>,
    /// The agent's own summary has no time.
    elapsed_ms: Option<f64>,
    model_tokens: usize,
}

#[derive(Serialize)]
struct FailedProbe {
    question: String,
    answer: String,
    /// What the model answered from the summary.
    given: Option<String>,
    score: f64,
}

impl Trial<'_> {
    /// Returns the summarizers, then the baselines.
    pub fn candidates<'c>(&'c self, case: &'c Case) -> impl Iterator<Item = Candidate<'c>> {
        let agents = case.agents_summary.as_deref().map(|summary| Candidate::Agent(&case.scope, summary));
        self.summarizers.iter().map(|id| Candidate::Summarizer(id)).chain(BASELINES).chain(agents)
    }

    pub fn max_chars(&self, case: &Case) -> usize {
        let config = self.recap.setup_for(&case.scope).config.clone();
        let budget = Budget::new(&config.compaction, config.window.unwrap_or(u32::MAX as usize));
        let span = || Span { messages: case.span().to_vec(), ..Span::default() };
        self.max_chars.unwrap_or_else(|| budget.summary_chars(config.max_summary_chars, &span()))
    }

    pub async fn run(&self, cases: &[Case]) -> Result<Evaluation> {
        let mut compared = Vec::new();
        for case in cases {
            let (mut results, wanted) = (Vec::new(), Wanted::of(&cases::attributed(case.span(), &case.scope)));
            for candidate in self.candidates(case) {
                results.push(self.judge(candidate, case, &wanted).await?);
            }
            let baselines = results.split_off(self.summarizers.len());
            let agent = case.agents_summary.is_some().then(|| case.scope.title().into());
            compared.push(Compared {
                label: case.label.clone(),
                needed: case.needed.clone(),
                results,
                baselines,
                agent,
            });
        }
        Ok(Evaluation::new(self.summarizers.len(), compared))
    }

    async fn judge(&self, candidate: Candidate<'_>, case: &Case, wanted: &Wanted) -> Result<Outcome> {
        self.recap.emit(Event::Progress(format!("{} is summarizing {}", candidate.name(), case.label)));
        let (started, mut model_tokens) = (Instant::now(), 0);
        let mut summary = self.replay(candidate, case, self.steps, &mut model_tokens).await;
        let elapsed_ms = (!matches!(candidate, Candidate::Agent(..))).then(|| started.elapsed().as_secs_f64() * 1000.0);
        let kept_by = |summary: &Result<String>| wanted.kept_by(summary.as_deref().unwrap_or_default(), &case.needed);
        let mut drift = None;
        if case.is_last
            && summary.is_ok()
            && self.steps == 1
            && matches!(candidate, Candidate::Summarizer(_) | Candidate::NoSummarizer)
        {
            match self.replay(candidate, case, DRIFT_STEPS, &mut model_tokens).await {
                stepwise @ Ok(_) => drift = kept_by(&summary).share_lost_by(&kept_by(&stepwise)),
                failed => summary = failed,
            }
        }
        let (kept, text) = (kept_by(&summary), summary.as_deref().unwrap_or_default().to_owned());
        let (probe_score, failed_probes) = self.probe(&text, case).await?;
        let missed =
            case.needed.iter().zip(&kept.names).filter(|(_, kept)| **kept == 0.0).map(|(name, _)| name.clone());
        let plain = Plain::of(&text);
        Ok(Outcome {
            summarizer: candidate.name(),
            error: summary.as_ref().err().map(Error::to_string),
            summary: summary.ok(),
            kept: if case.probes.is_empty() { kept.of_statements() } else { probe_score },
            failed_probes,
            unwanted: case.absent.iter().filter(|phrase| plain.has(phrase)).cloned().collect(),
            recall: measures::share(&kept.names),
            missed: missed.collect(),
            requests: measures::share(&kept.requests),
            conclusions: measures::share(&kept.conclusions),
            findings: measures::share(&kept.findings),
            rules: measures::share(&kept.rules),
            files: measures::share(&kept.files),
            drift,
            elapsed_ms,
            model_tokens,
        })
    }

    /// The mean score of `summary` on the case's probes, and those that it fell short on.
    async fn probe(&self, summary: &str, case: &Case) -> Result<(Option<f64>, Vec<FailedProbe>)> {
        let plain = Plain::of(summary);
        let marks: Vec<_> = match self.grader.filter(|_| !case.probes.is_empty()) {
            Some(_) if summary.is_empty() => vec![(None, Some(0.0)); case.probes.len()],
            Some(grader) => {
                let graded = grader.read(summary, &case.probes).await?;
                graded.into_iter().map(|(given, grade)| (Some(given), Some(grade))).collect()
            }
            None => case.probes.iter().map(|probe| (None, probe.score(&plain))).collect(),
        };
        let score = scores::mean(marks.iter().filter_map(|(_, score)| *score));
        let failed = case.probes.iter().zip(marks).filter_map(|(probe, (given, score))| {
            let score = score.filter(|&score| score < 1.0)?;
            Some(FailedProbe { question: probe.question.clone(), answer: probe.answer.clone(), given, score })
        });
        Ok((score, failed.collect()))
    }

    /// Compacts the span in `steps`, each on top of the one before, with no fallback and no hooks.
    async fn replay(
        &self,
        candidate: Candidate<'_>,
        case: &Case,
        steps: usize,
        model_tokens: &mut usize,
    ) -> Result<String> {
        let messages = case.span();
        let (id, caller) = match candidate {
            Candidate::Summarizer(id) => (id, Caller::AtRest),
            Candidate::NoSummarizer => (EXTRACTIVE, Caller::Baseline),
            Candidate::PlainDialogue => {
                return Ok(dialogue::summary(&cases::attributed(messages, &case.scope), self.max_chars(case)));
            }
            Candidate::Agent(_, summary) => return Ok(summary.into()),
        };
        let shapes: Vec<_> = messages.iter().map(Message::pairing).collect();
        let shapes: Vec<_> = shapes.iter().collect();
        let (mut span, mut start) = (Span { previous_summary: case.previous_summary.clone(), ..Span::default() }, 0);
        for step in 1..=steps {
            let end = recap_core::compaction::cut::back_to_legal(&shapes, messages.len() * step / steps);
            span.messages = messages[start..end].to_vec();
            span.split_turn = split_turn(&shapes[start..], end - start);
            let window = self.recap.setup().config.window.map_or(Window::Unknown, Window::Tokens);
            let mut precut = PrecutSpan::new(span.clone());
            let mut request = Request { caller, ..Request::trial(self.recap, &case.scope, id) };
            request.options = RunOptions { window, max_chars: self.max_chars, ..request.options };
            let report = pipeline::run(&request, &mut precut).await?;
            *model_tokens += report.usage.input_tokens + report.usage.output_tokens;
            match report.reason {
                None => (span, start) = (precut.carry_on(report.summary), end),
                // A step that gains nothing leaves its messages to the next.
                Some(_) if step < steps || start > 0 => {}
                Some(reason) => return Err(Error::input(format!("there is nothing to gain: {reason}"))),
            }
        }
        let unsummarized = messages[start..].iter().map(Message::body);
        Ok(span.previous_summary.into_iter().chain(unsummarized).collect::<Vec<_>>().join("\n"))
    }
}
