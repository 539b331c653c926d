//! A correction replaces what it corrects.

use std::collections::BTreeSet;

use crate::digest::{Digest, Lines};
use crate::prose::{split, topics};
use crate::turn::ARROW;

/// Removes the earlier sentences that are mostly about what `correction` is about. Returns the
/// weight that the correction inherits as a rule, which is zero if it replaced nothing.
pub fn retract(correction: &str, digest: &mut Digest) -> f32 {
    let mut retraction = Retraction { topics: topics(correction), replaced: false };
    let heaviest_rule = retraction.lines(&mut digest.rules);
    retraction.lines(&mut digest.decisions);

    // The goal is never emptied: a correction changes its details.
    if let Some(rest) = retraction.text(&digest.goal).filter(|rest| !rest.is_empty()) {
        digest.goal = rest;
    }
    let latest = &mut digest.latest;
    if let Some(rest) = retraction.text(&latest.request) {
        latest.request = rest;
        latest.answer = latest.answer.take().map(|answer| retraction.text(&answer).unwrap_or(answer));
    }
    digest.history.0.retain_mut(|line| {
        let Some((request, outcome)) = line.text.trim_start_matches('"').split_once(ARROW) else { return true };
        let Some(rest) = retraction.text(request) else { return true };
        let changed_files = outcome.contains("[changed ");
        if !changed_files {
            line.text = format!("\"{rest}{ARROW}{}", retraction.text(outcome).as_deref().unwrap_or(outcome));
        }
        changed_files || !rest.is_empty()
    });
    if retraction.replaced { heaviest_rule.max(2.0) } else { 0.0 }
}

struct Retraction {
    topics: BTreeSet<String>,
    replaced: bool,
}

impl Retraction {
    /// `text` without the corrected sentences, if it has any.
    fn text(&mut self, text: &str) -> Option<String> {
        let lower = text.to_lowercase();
        if !self.topics.iter().any(|topic| lower.contains(topic)) {
            return None;
        }
        let (corrected, rest): (Vec<_>, Vec<_>) = split(text).partition(|sentence| self.corrects(sentence));
        self.replaced |= !corrected.is_empty();
        (!corrected.is_empty()).then(|| rest.join(" "))
    }

    fn corrects(&self, sentence: &str) -> bool {
        let earlier = topics(sentence);
        let shared = earlier.intersection(&self.topics).count();
        // A long correction shares a word with almost anything short.
        let is_about_little_else = shared * 5 >= self.topics.len();
        let has_figure =
            |topics: &BTreeSet<String>| topics.iter().any(|topic| topic.contains(|c: char| c.is_ascii_digit()));
        let changes_a_figure =
            shared >= 2 && shared * 3 >= earlier.len() && has_figure(&earlier) && has_figure(&self.topics);
        (changes_a_figure || shared > 0 && shared * 2 >= earlier.len()) && is_about_little_else
    }

    /// Returns the weight of the heaviest line that it removed.
    fn lines(&mut self, lines: &mut Lines) -> f32 {
        let mut heaviest = 0.0_f32;
        lines.0.retain(|line| {
            let is_corrected = self.text(line.text.trim_start_matches("User: ")).is_some();
            heaviest = heaviest.max(if is_corrected { line.weight } else { 0.0 });
            !is_corrected
        });
        heaviest
    }
}
