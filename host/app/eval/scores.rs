//! The means over all cases, and their table.

use itertools::Itertools;
use recap_core::text::{chars, count, thousands};
use serde::Serialize;

use super::{Compared, Outcome};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluation {
    pub summarizers: Vec<Score>,
    /// The scores with no summarizer, of the plain dialogue, and of an agent that has summarized every case itself.
    pub baselines: Vec<Score>,
    /// Means over different cases cannot be compared, so an agent that summarized only some has a table of its own.
    pub by_agent: Vec<AgentScores>,
    pub cases: Vec<Compared>,
}

/// The scores on the cases that one agent has summarized itself.
#[derive(Serialize)]
pub struct AgentScores {
    agent: String,
    cases: usize,
    scores: Vec<Score>,
}

/// A summarizer's means over the cases that have something to measure. A failed case counts as keeping nothing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub id: String,
    pub kept: Option<f64>,
    /// How much more it kept than recap does with no summarizer.
    pub gain: Option<f64>,
    pub recall: Option<f64>,
    pub requests: Option<f64>,
    pub conclusions: Option<f64>,
    pub findings: Option<f64>,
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

/// Returns the means of each outcome that all of `cases` have.
fn scores(cases: &[&Compared]) -> Vec<Score> {
    let without_summarizer = mean(cases.iter().filter_map(|case| case.baselines[0].kept));
    let score = |position: usize| {
        let outcomes: Vec<_> = cases.iter().map(|case| case.outcomes().nth(position)).collect::<Option<_>>()?;
        let mean = |measure: fn(&Outcome) -> Option<f64>| mean(outcomes.iter().copied().filter_map(measure));
        Some(Score {
            id: outcomes.iter().map(|it| &it.summarizer).all_equal_value().ok()?.clone(),
            kept: mean(|it| it.kept),
            gain: mean(|it| it.kept).zip(without_summarizer).map(|(kept, without)| kept - without),
            recall: mean(|it| it.recall),
            requests: mean(|it| it.requests),
            conclusions: mean(|it| it.conclusions),
            findings: mean(|it| it.findings),
            rules: mean(|it| it.rules),
            files: mean(|it| it.files),
            drift: mean(|it| it.drift),
            chars: mean(|it| Some(chars(it.summary.as_ref()?) as f64)),
            elapsed_ms: mean(|it| it.elapsed_ms),
            model_tokens: outcomes.iter().map(|it| it.model_tokens).sum(),
            failures: outcomes.iter().filter(|it| it.error.is_some()).count(),
        })
    };
    (0..).map_while(score).collect()
}

impl Evaluation {
    /// The first `summarizers` outcomes of each case are not baselines. There must be a case.
    pub fn new(summarizers: usize, cases: Vec<Compared>) -> Self {
        let of_agent = |agent: &String| {
            let own = cases.iter().filter(|case| case.agent.as_ref() == Some(agent)).collect_vec();
            (own.len() < cases.len()).then(|| AgentScores {
                agent: agent.clone(),
                cases: own.len(),
                scores: scores(&own),
            })
        };
        let by_agent = cases.iter().filter_map(|case| case.agent.as_ref()).unique().filter_map(of_agent).collect();
        let mut all = scores(&cases.iter().collect_vec());
        Self { baselines: all.split_off(summarizers), summarizers: all, by_agent, cases }
    }

    /// Returns the scores in the order of [`Compared::outcomes`].
    pub fn scores(&self) -> impl Iterator<Item = &Score> {
        self.summarizers.iter().chain(&self.baselines)
    }

    pub fn table(&self) -> Vec<Vec<String>> {
        table(&self.scores().collect_vec())
    }
}

impl AgentScores {
    pub fn title(&self) -> String {
        format!("At the {} where {} compacted:", count(self.cases, "place"), self.agent)
    }

    pub fn table(&self) -> Vec<Vec<String>> {
        table(&self.scores.iter().collect_vec())
    }
}

/// A heading, then a row for each summarizer and baseline. A column with nothing in it is left out.
fn table(scores: &[&Score]) -> Vec<Vec<String>> {
    type Cell = fn(&Score) -> String;
    let columns: [(&str, Cell); 14] = [
        ("Summarizer", |it| it.id.clone()),
        ("Kept", |it| share_text(it.kept)),
        ("Gain", |it| it.gain.map_or(NOTHING.into(), |gain| format!("{gain:+.2}"))),
        ("Requests", |it| share_text(it.requests)),
        ("Conclusions", |it| share_text(it.conclusions)),
        ("Findings", |it| share_text(it.findings)),
        ("Rules", |it| share_text(it.rules)),
        ("Recall", |it| share_text(it.recall)),
        ("Files", |it| share_text(it.files)),
        ("Drift", |it| share_text(it.drift)),
        ("Chars", |it| whole_text(it.chars)),
        ("ms", |it| whole_text(it.elapsed_ms)),
        ("Model tokens", |it| whole_text((it.model_tokens > 0).then_some(it.model_tokens as f64))),
        ("Failures", |it| thousands(it.failures)),
    ];
    let columns = columns.iter().filter(|(_, cell)| scores.iter().any(|score| cell(score) != NOTHING));
    let heading = columns.clone().map(|(name, _)| name.to_string()).collect();
    let rows = scores.iter().map(|score| columns.clone().map(|(_, cell)| cell(score)).collect());
    [heading].into_iter().chain(rows).collect()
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
