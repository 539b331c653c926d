//! A question about a conversation, with the words that its answer needs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Probe {
    #[serde(default)]
    pub kind: String,
    pub question: String,
    pub answer: String,
    /// A group of phrases for each fact. Any one of them shows the fact.
    #[serde(default)]
    pub evidence: Vec<Vec<String>>,
}

/// A text in which phrases are found whatever their case, spaces and markup.
pub struct Plain(String);

impl Plain {
    pub fn of(text: &str) -> Self {
        Self(text.replace(['`', '*'], "").split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase())
    }

    pub fn has(&self, phrase: &str) -> bool {
        let Self(phrase) = Self::of(phrase);
        !phrase.is_empty() && self.0.contains(&phrase)
    }
}

impl Probe {
    /// The share of its facts that `summary` quotes.
    pub fn score(&self, summary: &Plain) -> Option<f64> {
        super::scores::mean(self.evidence.iter().map(|group| f64::from(group.iter().any(|phrase| summary.has(phrase)))))
    }
}
