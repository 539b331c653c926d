//! Replaying recorded conversations to compare summarizers, with no model as the judge.

pub mod cases;
mod measures;
pub mod page;

use std::time::Instant;

use serde::Serialize;

use crate::base::{Error, Result};
use crate::compaction::Span;
use crate::compaction::cut::split_turn;
use crate::conversation::Message;
use crate::pipeline::{self, Event, Given, Recap, Request, Window};
use cases::Case;
use measures::Kept;

/// How many compactions the measure of drift puts a span through.
const DRIFT_STEPS: usize = 4;

#[derive(Serialize)]
pub struct Evaluation {
    pub summarizers: Vec<Score>,
    pub cases: Vec<Compared>,
}

/// A summarizer's means over the cases that have something to measure. A failure keeps nothing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub id: String,
    pub recall: Option<f64>,
    pub requests: Option<f64>,
    pub rules: Option<f64>,
    pub files: Option<f64>,
    pub drift: Option<f64>,
    pub chars: Option<f64>,
    pub elapsed_ms: Option<f64>,
    pub model_tokens: usize,
    pub failures: usize,
}

#[derive(Serialize)]
pub struct Compared {
    pub label: String,
    pub needed: Vec<String>,
    /// In the order of `Evaluation::summarizers`.
    pub results: Vec<Outcome>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub summarizer: String,
    pub summary: Option<String>,
    pub error: Option<String>,
    pub recall: Option<f64>,
    pub missed: Vec<String>,
    requests: Option<f64>,
    rules: Option<f64>,
    files: Option<f64>,
    drift: Option<f64>,
    elapsed_ms: f64,
    model_tokens: usize,
}

pub async fn compare(recap: &Recap, case: &Case, summarizers: &[String]) -> Compared {
    let mut results = Vec::new();
    for id in summarizers {
        recap.emit(Event::Progress(format!("{id} is summarizing {}", case.label)));
        let (started, mut model_tokens) = (Instant::now(), 0);
        let mut summary = replay(recap, id, case.span(), 1, &mut model_tokens).await;
        let elapsed_ms = started.elapsed().as_secs_f64() * 1000.0;
        let kept = Kept::by(summary.as_deref().unwrap_or_default(), case);
        let mut drift = None;
        if case.is_last && summary.is_ok() {
            match replay(recap, id, case.span(), DRIFT_STEPS, &mut model_tokens).await {
                Ok(stepwise) => drift = kept.share_lost_by(&Kept::by(&stepwise, case)),
                Err(error) => summary = Err(error),
            }
        }
        results.push(Outcome {
            summarizer: id.clone(),
            error: summary.as_ref().err().map(Error::to_string),
            summary: summary.ok(),
            recall: measures::share(&kept.names),
            missed: case
                .needed
                .iter()
                .zip(&kept.names)
                .filter(|(_, kept)| !**kept)
                .map(|(name, _)| name.clone())
                .collect(),
            requests: measures::share(&kept.requests),
            rules: measures::share(&kept.rules),
            files: measures::share(&kept.files),
            drift,
            elapsed_ms,
            model_tokens,
        });
    }
    Compared { label: case.label.clone(), needed: case.needed.clone(), results }
}

/// Compacts `messages` in `steps`, each on top of the one before, with no fallback and no hooks.
async fn replay(
    recap: &Recap,
    id: &str,
    messages: &[Message],
    steps: usize,
    model_tokens: &mut usize,
) -> Result<String> {
    let shapes: Vec<_> = messages.iter().map(Message::pairing).collect();
    let shapes: Vec<_> = shapes.iter().collect();
    let (mut span, mut start) = (Span::default(), 0);
    for step in 1..=steps {
        let end = crate::compaction::cut::back_to_legal(&shapes, messages.len() * step / steps);
        span.messages = messages[start..end].to_vec();
        span.split_turn = split_turn(&shapes[start..], end - start);
        let window = recap.setup().config.window.map_or(Window::Unknown, Window::Tokens);
        let mut given = Given::new(span.clone());
        let report = pipeline::run(&Request { window, ..Request::trial(recap, id) }, &mut given).await?;
        *model_tokens += report.usage.input_tokens + report.usage.output_tokens;
        match report.reason {
            None => (span.previous_summary, span.files, start) = (report.summary, given.files, end),
            // A step that gains nothing leaves its messages to the next.
            Some(_) if step < steps || span.previous_summary.is_some() => {}
            Some(reason) => return Err(Error::input(format!("there is nothing to gain: {reason}"))),
        }
    }
    let unsummarized = messages[start..].iter().map(Message::body);
    Ok(span.previous_summary.into_iter().chain(unsummarized).collect::<Vec<_>>().join("\n"))
}

impl Evaluation {
    pub fn new(summarizers: &[String], cases: Vec<Compared>) -> Self {
        let score = |(position, id): (usize, &String)| {
            let outcomes = || cases.iter().map(|case| &case.results[position]);
            let mean = |measure: fn(&Outcome) -> Option<f64>| {
                let values: Vec<_> = outcomes().filter_map(measure).collect();
                (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
            };
            Score {
                id: id.clone(),
                recall: mean(|it| it.recall),
                requests: mean(|it| it.requests),
                rules: mean(|it| it.rules),
                files: mean(|it| it.files),
                drift: mean(|it| it.drift),
                chars: mean(|it| Some(crate::base::text::chars(it.summary.as_ref()?) as f64)),
                elapsed_ms: mean(|it| Some(it.elapsed_ms)),
                model_tokens: outcomes().map(|it| it.model_tokens).sum(),
                failures: outcomes().filter(|it| it.error.is_some()).count(),
            }
        };
        Self { summarizers: summarizers.iter().enumerate().map(score).collect(), cases }
    }

    /// A heading, then a row for each summarizer.
    pub fn table(&self) -> Vec<Vec<String>> {
        let heading =
            ["Summarizer", "Recall", "Requests", "Rules", "Files", "Drift", "Chars", "ms", "Model tokens", "Failures"];
        let whole =
            |value: Option<f64>| value.map_or("-".into(), |value| crate::base::text::thousands(value.round() as usize));
        let row = |it: &Score| {
            let shares = [it.recall, it.requests, it.rules, it.files, it.drift].map(share_text);
            let amounts = [it.chars, it.elapsed_ms, Some(it.model_tokens as f64), Some(it.failures as f64)].map(whole);
            [std::slice::from_ref(&it.id), &shares, &amounts].concat()
        };
        [heading.map(String::from).to_vec()].into_iter().chain(self.summarizers.iter().map(row)).collect()
    }
}

fn share_text(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{share:.2}"))
}
