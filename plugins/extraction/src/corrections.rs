//! A correction replaces what it corrects.

use std::collections::BTreeSet;

use crate::cues::Cues;
use crate::digest::{Digest, Lines};
use crate::prose::{split, topics};
use crate::turn::ARROW;

/// Removes the earlier sentences that `correction` replaces. Returns the weight that it inherits as a rule.
///
/// A stale rule that is followed by its correction does less harm than a lost one, so in doubt both stay.
/// Where people have names, each corrects only the words that stand under their `name`.
pub fn retract(correction: &str, name: &str, digest: &mut Digest) -> f32 {
    let cues = Cues::of(correction);
    let mut retraction = Retraction {
        name,
        topics: topics(correction),
        is_sure: cues.surely_corrects(),
        is_rule: cues.rule_weight() > 0.0,
        has_figure: has_figure(correction),
        replaced: false,
    };
    let is_about_a_rule =
        digest.rules.0.iter().any(|rule| rule.text.strip_prefix(name).is_some_and(|rule| retraction.is_about(rule)));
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
    if retraction.replaced { heaviest_rule.max(2.0) } else { f32::from(is_about_a_rule) }
}

struct Retraction<'a> {
    /// With its colon and space, or empty.
    name: &'a str,
    topics: BTreeSet<String>,
    is_sure: bool,
    is_rule: bool,
    has_figure: bool,
    replaced: bool,
}

impl Retraction<'_> {
    /// `text` without the corrected sentences, if it has any.
    fn text(&mut self, text: &str) -> Option<String> {
        let text = text.strip_prefix(self.name)?;
        let lower = text.to_lowercase();
        if !self.topics.iter().any(|topic| lower.contains(topic)) {
            return None;
        }
        let (corrected, rest): (Vec<_>, Vec<_>) = split(text).partition(|sentence| self.corrects(sentence));
        self.replaced |= !corrected.is_empty();
        let name = if rest.is_empty() { "" } else { self.name };
        (!corrected.is_empty()).then(|| name.to_owned() + &rest.join(" "))
    }

    fn is_about(&self, sentence: &str) -> bool {
        let mut earlier = topics(sentence);
        // The figure is what a correction changes.
        earlier.retain(|topic| !topic.bytes().all(|byte| byte.is_ascii_digit()));
        let shared = earlier.intersection(&self.topics).count();
        let is_enough =
            shared * 2 >= earlier.len() || shared >= 2 && shared * 3 >= earlier.len() && self.changes_figure(sentence);
        // A long correction shares a word with almost anything short.
        shared > 0 && is_enough && shared * 5 >= self.topics.len()
    }

    fn changes_figure(&self, sentence: &str) -> bool {
        self.has_figure && has_figure(sentence)
    }

    fn corrects(&self, sentence: &str) -> bool {
        self.is_about(sentence)
            && match Cues::of(sentence).is_ban() {
                true => {
                    self.is_sure && topics(sentence).is_subset(&self.topics)
                        || self.is_rule && self.changes_figure(sentence)
                }
                false => self.is_sure || self.is_rule || self.changes_figure(sentence),
            }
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

fn has_figure(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}
