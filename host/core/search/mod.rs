//! The ranking of recall's results, both in a transcript and in the archive.

pub mod words;

use std::cmp::Ordering;

use words::{Reader, Term};

/// A search reads this many of its likeliest results in order to score them.
pub const MAX_SCORED: usize = 300;
/// Dialogue weighs more: it is a small part of the text, and is more often what a question is about.
pub const DIALOGUE_WEIGHT: f64 = 2.0;
/// BM25's usual constants, and the number of terms in an average entry.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
const USUAL_LENGTH: f64 = 100.0;

/// How well a text answers a query.
#[derive(Debug, Clone, Copy)]
pub struct Relevance {
    /// Whether the text has the query word for word. Such a text ranks before all others.
    pub is_exact: bool,
    pub score: f64,
}

impl Relevance {
    pub fn best_first(self, other: Self) -> Ordering {
        other.is_exact.cmp(&self.is_exact).then(other.score.total_cmp(&self.score))
    }
}

/// Scores texts by BM25.
pub struct Scorer {
    rarities: Vec<(Term, f64)>,
    reader: Reader,
}

impl Scorer {
    /// Each term of the query comes with its inverse document frequency.
    pub fn new(rarities: Vec<(Term, f64)>) -> Self {
        Self { rarities, reader: Reader::default() }
    }

    /// Returns zero if `text` has no term of the query.
    pub fn score(&mut self, text: &str, is_dialogue: bool) -> f64 {
        let weight = if is_dialogue { DIALOGUE_WEIGHT } else { 1.0 };
        weight * bm25(&self.reader.terms(text), &self.rarities)
    }
}

fn bm25(terms: &[Term], rarities: &[(Term, f64)]) -> f64 {
    let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * terms.len() as f64 / USUAL_LENGTH);
    let mut score = 0.0;
    for (wanted, rarity) in rarities {
        let count = terms.iter().filter(|term| *term == wanted).count() as f64;
        score += rarity * count * (SATURATION + 1.0) / (count + damping);
    }
    score
}
