//! A correction replaces what it corrects.
//!
//! A stale line that is followed by its correction does less harm than a lost one, so in doubt both stay.

use crate::cues::Cues;
use crate::dialogue::{Entry, Voice};
use crate::prose::{is_unspaced, split, topics};

const CORRECTED: &str = "[corrected below]";
/// A correction is compared with this many entries. What is further back is followed by it all the same.
const ENTRIES_BACK: usize = 120;
const MAX_CORRECTION_SUBSTANCE: usize = 400;

/// Takes what `correction` replaces out of the entries before it, and says whether it found any.
pub fn apply(correction: &Entry, stale_values: &[String], earlier: &mut [Entry]) -> bool {
    let start = earlier.len().saturating_sub(ENTRIES_BACK);
    let earlier = &mut earlier[start..];
    let mut has_replaced = false;
    if correction.substance() <= MAX_CORRECTION_SUBSTANCE {
        let sentences = correction.pieces.iter().flat_map(|piece| split(&piece.text));
        for sentence in sentences.filter(|sentence| Cues::of(sentence).may_correct()) {
            // Where people have names, each corrects only their own rules.
            for entry in earlier.iter_mut().filter(|entry| entry.voice == correction.voice) {
                has_replaced |= replace_rules(sentence, entry);
            }
        }
    }
    for value in stale_values {
        strike(value, earlier);
    }
    has_replaced || !stale_values.is_empty()
}

/// Strikes `value` from where a person last gave it, and from what followed.
fn strike(value: &str, earlier: &mut [Entry]) {
    let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_ascii_alphanumeric());
    let find = |text: &str| {
        let mut found = text.match_indices(value).map(|(at, _)| at);
        found.find(|&at| is_edge(text[..at].chars().next_back()) && is_edge(text[at + value.len()..].chars().next()))
    };
    let gives_it = |entry: &Entry| {
        matches!(entry.voice, Voice::Person(_) | Voice::Earlier(_))
            && entry.pieces.iter().any(|it| find(&it.text).is_some())
    };
    let start = earlier.iter().rposition(gives_it).unwrap_or(earlier.len().saturating_sub(1));
    for piece in earlier[start..].iter_mut().flat_map(|entry| &mut entry.pieces) {
        while let Some(at) = find(&piece.text) {
            piece.text.replace_range(at..at + value.len(), CORRECTED);
        }
    }
}

fn replace_rules(correction: &str, entry: &mut Entry) -> bool {
    let (cues, about) = (Cues::of(correction), topics(correction));
    let is_replaced = |rule: &str| {
        let mut earlier = topics(&rule.replace(|c: char| c.is_ascii_digit(), " "));
        let count = earlier.len();
        earlier.retain(|topic| about.contains(topic));
        let (shared, changes_figure) = (earlier.len(), has_figure(correction) && has_figure(rule));
        let is_enough = shared * 2 >= count || shared >= 2 && shared * 3 >= count && changes_figure;
        // A long correction shares a word with almost anything short.
        if shared == 0 || !is_enough || shared * 5 < about.len() || Cues::of(rule).rule_weight() == 0.0 {
            return false;
        }
        if changes_figure && !is_about_the_same(rule, &about) {
            return false;
        }
        let is_rule = cues.rule_weight() > 0.0;
        match Cues::of(rule).is_ban() {
            true => cues.surely_corrects() && shared == count || is_rule && changes_figure,
            false => cues.surely_corrects() || is_rule || changes_figure,
        }
    };
    let mut has_replaced = false;
    for piece in &mut entry.pieces {
        let replaced: Vec<_> = split(&piece.text).filter(|rule| is_replaced(rule)).map(String::from).collect();
        for rule in replaced {
            piece.text = piece.text.replace(&rule, CORRECTED);
            has_replaced = true;
        }
    }
    has_replaced
}

/// The words before a figure say what it counts: "keep logs for 7 days" is not about backups.
fn is_about_the_same(rule: &str, correction: &[u32]) -> bool {
    let lead = rule.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    lead.contains(is_unspaced) || topics(lead).iter().all(|topic| correction.contains(topic))
}

/// Whether a correction has changed `text`.
pub fn is_corrected(text: &str) -> bool {
    text.contains(CORRECTED)
}

fn has_figure(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}
