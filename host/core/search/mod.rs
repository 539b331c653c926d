//! The ranking of recall's results, both in a transcript and in the archive.

pub mod words;

use std::cmp::Ordering;

use crate::text::{head, one_line, tail};
use words::{Reader, Term};

/// A search reads this many of its likeliest results in order to score them.
pub const MAX_SCORED: usize = 300;
/// Dialogue weighs more: it is a small part of the text, and is more often what a question is about.
pub const DIALOGUE_WEIGHT: f64 = 2.0;
/// A question that names a person is most often about what that person said.
const SPEAKER_WEIGHT: f64 = 1.2;
/// A topic runs over several messages, so each gets this share of its neighbours' scores, divided by their distance.
const NEIGHBOUR_WEIGHT: f64 = 0.125;
const MAX_DISTANCE: i64 = 2;
const CHARS_BEFORE: usize = 100;
const CHARS_AFTER: usize = 220;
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

    /// Returns the factor for the score of what the person with `name` has said.
    pub fn weight_of_speaker(&mut self, name: &str) -> f64 {
        let is_named = self.reader.terms(name).iter().any(|term| self.rarities.iter().any(|(asked, _)| asked == term));
        if is_named { SPEAKER_WEIGHT } else { 1.0 }
    }
}

/// Returns what a text gains from those around it. `score_at` gives the score of the text so many places further on.
pub fn gain_from_neighbours(score_at: impl Fn(i64) -> f64) -> f64 {
    (1..=MAX_DISTANCE).map(|away| NEIGHBOUR_WEIGHT * (score_at(away) + score_at(-away)) / away as f64).sum()
}

/// Returns the text around the offset `at`, on one line.
pub fn excerpt(text: &str, at: usize) -> String {
    let (before, after) = (tail(&text[..at], CHARS_BEFORE), head(&text[at..], CHARS_AFTER));
    let dots = |is_cut: bool| if is_cut { "..." } else { "" };
    one_line(&[dots(before.len() < at), before, after, dots(at + after.len() < text.len())].concat(), usize::MAX)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_words_short_texts_and_dialogue_rank_higher() {
        let term = |word| Reader::default().terms(word)[0];
        let mut scorer = Scorer::new(vec![(term("ledger"), 3.0), (term("file"), 1.0)]);
        let long = format!("file{}", " and so on".repeat(50));
        let best_first = [
            ("ledger file", true),
            ("ledger file", false),
            ("ledgers", false),
            (&"file ".repeat(50), false),
            ("file", false),
            (&long, false),
            ("other", true),
        ];
        let scores = best_first.map(|(text, is_dialogue)| scorer.score(text, is_dialogue));
        assert!(scores.is_sorted_by(|a, b| a > b) && scores[6] == 0.0, "{scores:?}");
    }

    #[test]
    fn an_exact_match_comes_before_any_score() {
        let mut results =
            [(false, 1.0), (false, 9.0), (true, 0.1)].map(|(is_exact, score)| Relevance { is_exact, score });
        results.sort_by(|a, b| a.best_first(*b));
        assert_eq!(results.map(|result| result.score), [0.1, 9.0, 1.0]);
    }
}
