//! Measures what a summary kept. These rules are separate from those of the guard and of `extractive`, which they judge.

use std::collections::HashSet;
use std::iter::repeat_n;
use std::sync::LazyLock;

use recap_core::compaction::files::FileLists;
use recap_core::conversation::{Message, Origin};
use recap_core::text::{head, pattern};
use regex::Regex;

use super::names::names;
use super::scores::mean;
use super::statements::{Party, Said, Statement};

/// A longer message is mostly pasted text, so only its start is asked for.
const MESSAGE_CHARS: usize = 4000;
/// A shorter sentence, such as "Yes, do it", is in any text by chance. An agent's short ones are pleasantries.
const MIN_REQUEST_WORDS: usize = 4;
const MIN_REPLY_WORDS: usize = 6;

/// Two sentences of one message are apart if more words than this lie between their starts.
const MAX_GAP_WORDS: usize = 150;

/// What a summary of a span should keep.
pub struct Wanted {
    /// Each of these holds the statements of one message.
    requests: Vec<Vec<Statement>>,
    conclusions: Vec<Vec<Statement>>,
    findings: Vec<Vec<Statement>>,
    rules: Vec<Vec<Statement>>,
    files: Vec<String>,
}

/// The share that a summary has of each thing that is wanted.
pub struct Kept {
    pub names: Vec<f64>,
    pub requests: Vec<f64>,
    pub conclusions: Vec<f64>,
    pub findings: Vec<f64>,
    pub rules: Vec<f64>,
    pub files: Vec<f64>,
}

impl Wanted {
    /// `messages` must be split by speaker.
    pub fn of(messages: &[Message]) -> Self {
        static RULE: LazyLock<Regex> = LazyLock::new(|| {
            let opening = r"^\W*(please |you )?(always|never|don't|do not|must|only|avoid|make sure)\b";
            pattern(&format!(
                r"(?i){opening}|\b(from now on|immer|niemals|toujours|jamais|siempre|nunca|всегда|никогда)\b|不要|必须|必ず|절대"
            ))
        });
        static INTENTION: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?i)^\W*(now|next|first)\b|\b(let me|let['’]s|i['’]ll|i will|i need to|i['’]m \w+ing)\b")
        });
        let of = |is_source: fn(&Message) -> bool, min_words, is_wanted: &dyn Fn(&str) -> bool| {
            let statements = |message: &Message| {
                let all = Statement::all_in(head(&message.text, MESSAGE_CHARS), min_words).into_iter();
                Vec::from_iter(all.filter(|(text, _)| is_wanted(text)).map(|(_, statement)| statement))
            };
            messages.iter().filter(|it| is_source(it)).map(statements).filter(|found| !found.is_empty()).collect()
        };
        Self {
            requests: of(|it| it.origin == Origin::Person, MIN_REQUEST_WORDS, &|_| true),
            rules: of(|it| it.origin == Origin::Person, 2, &|text| RULE.is_match(text)),
            conclusions: of(|it| it.origin == Origin::Agent && it.is_closing(), MIN_REPLY_WORDS, &|_| true),
            findings: of(|it| it.origin == Origin::Agent && !it.is_closing(), MIN_REPLY_WORDS, &|it| {
                !INTENTION.is_match(it)
            }),
            files: modified_files(messages),
        }
    }

    /// `needed` has the names that the agent went on to use.
    pub fn kept_by(&self, summary: &str, needed: &[String]) -> Kept {
        let said = Said::by(summary);
        let present: HashSet<_> = names(summary).collect();
        Kept {
            names: needed.iter().map(|name| f64::from(present.contains(name.as_str()))).collect(),
            requests: shares(&self.requests, Party::Person, &said),
            conclusions: shares(&self.conclusions, Party::Agent, &said),
            findings: shares(&self.findings, Party::Agent, &said),
            rules: self
                .rules
                .iter()
                .flatten()
                .map(|rule| f64::from(said.find(rule, Party::Person).is_some()))
                .collect(),
            files: self.files.iter().map(|name| f64::from(summary.contains(name))).collect(),
        }
    }
}

/// Returns the share that `said` has of each message. A message says the main thing first, so its later sentences count
/// for less. So does a sentence that has left its message, since it then says less and may mislead.
fn shares(messages: &[Vec<Statement>], party: Party, said: &Said) -> Vec<f64> {
    let share = |statements: &Vec<Statement>| {
        let (mut kept, mut total, mut last) = (0.0, 0.0, None);
        for (number, statement) in (1..).zip(statements) {
            let (weight, place) = (f64::from(number).powf(-0.5), said.find(statement, party));
            let is_astray =
                last.zip(place).is_some_and(|(last, place): (usize, usize)| place.abs_diff(last) > MAX_GAP_WORDS);
            kept += if is_astray { weight / 2.0 } else { weight * f64::from(place.is_some()) };
            (total, last) = (total + weight, place.or(last));
        }
        kept / total
    };
    messages.iter().map(share).collect()
}

impl Kept {
    /// Returns the mean over the kinds of statement, so that many of one kind cannot make up for the lack of another.
    /// Conclusions count most, since they also tell what was asked, and findings least, since many are guesses.
    pub fn of_statements(&self) -> Option<f64> {
        let from_people = [&self.requests[..], &self.rules].concat();
        let kinds = [(&from_people, 2), (&self.conclusions, 3), (&self.findings, 1)];
        mean(kinds.into_iter().filter_map(|(shares, weight)| Some(repeat_n(share(shares)?, weight))).flatten())
    }

    /// Returns the share of what this summary kept that `other` lost.
    pub fn share_lost_by(&self, other: &Self) -> Option<f64> {
        let all = |kept: &Self| [&kept.names[..], &kept.requests, &kept.rules, &kept.files].concat();
        let pairs = all(self).into_iter().zip(all(other)).filter(|&(here, _)| here > 0.0);
        mean(pairs.map(|(here, there)| (1.0 - there / here).max(0.0)))
    }
}

/// Returns the names of the files that `messages` change, without their folders.
pub fn modified_files(messages: &[Message]) -> Vec<String> {
    FileLists::default()
        .with(messages)
        .modified
        .iter()
        .map(|path| recap_core::text::base_name(path).to_owned())
        .collect()
}

pub fn share(parts: &[f64]) -> Option<f64> {
    mean(parts.iter().copied())
}
