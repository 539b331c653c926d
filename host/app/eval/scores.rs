//! The means over all cases, and their table.

use recap_core::text::{chars, thousands};
use serde::Serialize;

use super::{BASELINES, Compared, Outcome};

#[derive(Serialize)]
pub struct Evaluation {
    pub summarizers: Vec<Score>,
    /// The scores of the host alone, then of the plain dialogue.
    pub baselines: Vec<Score>,
    pub cases: Vec<Compared>,
}

/// A summarizer's means over the cases that have something to measure. A failed case counts as keeping nothing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub id: String,
    pub kept: Option<f64>,
    /// How much more it kept than the host alone.
    pub gain: Option<f64>,
    pub recall: Option<f64>,
    pub requests: Option<f64>,
    pub conclusions: Option<f64>,
    pub rules: Option<f64>,
    pub files: Option<f64>,
    pub drift: Option<f64>,
    pub chars: Option<f64>,
    pub elapsed_ms: Option<f64>,
    pub model_tokens: usize,
    pub failures: usize,
}

impl Compared {
    /// Returns the summarizers' outcomes, then the baselines'.
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> + Clone {
        self.results.iter().chain(&self.baselines)
    }
}

impl Evaluation {
    pub fn new(summarizers: &[String], cases: Vec<Compared>) -> Self {
        let host_alone = mean(cases.iter().filter_map(|case| case.baselines[0].kept));
        let score = |(position, id): (usize, &str)| {
            let outcomes = || cases.iter().filter_map(|case| case.outcomes().nth(position));
            let mean = |measure: fn(&Outcome) -> Option<f64>| mean(outcomes().filter_map(measure));
            Score {
                id: id.into(),
                kept: mean(|it| it.kept),
                gain: mean(|it| it.kept).zip(host_alone).map(|(kept, host_alone)| kept - host_alone),
                recall: mean(|it| it.recall),
                requests: mean(|it| it.requests),
                conclusions: mean(|it| it.conclusions),
                rules: mean(|it| it.rules),
                files: mean(|it| it.files),
                drift: mean(|it| it.drift),
                chars: mean(|it| Some(chars(it.summary.as_ref()?) as f64)),
                elapsed_ms: mean(|it| Some(it.elapsed_ms)),
                model_tokens: outcomes().map(|it| it.model_tokens).sum(),
                failures: outcomes().filter(|it| it.error.is_some()).count(),
            }
        };
        let names = summarizers.iter().map(String::as_str).chain(BASELINES.map(|baseline| baseline.name()));
        let mut scores: Vec<_> = names.enumerate().map(score).collect();
        Self { baselines: scores.split_off(summarizers.len()), summarizers: scores, cases }
    }

    /// Returns the scores in the order of [`Compared::outcomes`].
    pub fn scores(&self) -> impl Iterator<Item = &Score> {
        self.summarizers.iter().chain(&self.baselines)
    }

    /// A heading, then a row for each summarizer and baseline. A column with nothing in it is left out.
    pub fn table(&self) -> Vec<Vec<String>> {
        type Cell = fn(&Score) -> String;
        let columns: [(&str, Cell); 13] = [
            ("Summarizer", |it| it.id.clone()),
            ("Kept", |it| share_text(it.kept)),
            ("Gain", |it| it.gain.map_or(NOTHING.into(), |gain| format!("{gain:+.2}"))),
            ("Requests", |it| share_text(it.requests)),
            ("Conclusions", |it| share_text(it.conclusions)),
            ("Rules", |it| share_text(it.rules)),
            ("Recall", |it| share_text(it.recall)),
            ("Files", |it| share_text(it.files)),
            ("Drift", |it| share_text(it.drift)),
            ("Chars", |it| whole_text(it.chars)),
            ("ms", |it| whole_text(it.elapsed_ms)),
            ("Model tokens", |it| whole_text((it.model_tokens > 0).then_some(it.model_tokens as f64))),
            ("Failures", |it| thousands(it.failures)),
        ];
        let columns = columns.iter().filter(|(_, cell)| self.scores().any(|score| cell(score) != NOTHING));
        let heading = columns.clone().map(|(name, _)| name.to_string()).collect();
        let rows = self.scores().map(|score| columns.clone().map(|(_, cell)| cell(score)).collect());
        [heading].into_iter().chain(rows).collect()
    }
}

const NOTHING: &str = "-";

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<_> = values.collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub fn share_text(share: Option<f64>) -> String {
    share.map_or(NOTHING.into(), |share| format!("{share:.2}"))
}

fn whole_text(value: Option<f64>) -> String {
    value.map_or(NOTHING.into(), |value| thousands(value.round() as usize))
}
