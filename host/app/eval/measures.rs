//! Measures what a summary kept. These rules are separate from the identifier guard's, because they also judge it.

use std::collections::HashSet;
use std::sync::LazyLock;

use recap_core::compaction::files::FileLists;
use recap_core::conversation::Role;
use recap_core::text::{head, keywords, pattern};
use regex::Regex;

use super::cases::Case;
use super::names::names;

const MAX_KEYWORDS: usize = 12;
/// Only the opening sentences count, because an agent says what it concluded before it goes into detail.
const OPENING_SENTENCES: usize = 3;
/// Rules are sought only this far into a message, because a longer one is mostly pasted text.
const RULES_WITHIN_CHARS: usize = 1500;

/// For each thing that a case asks for, whether a summary has it.
pub struct Kept {
    pub names: Vec<bool>,
    pub requests: Vec<bool>,
    pub conclusions: Vec<bool>,
    pub rules: Vec<bool>,
    pub files: Vec<bool>,
}

impl Kept {
    pub fn by(summary: &str, case: &Case) -> Self {
        static RULE: LazyLock<Regex> = LazyLock::new(|| {
            let opening = r"^(please |you )?(always|never|don't|do not|must|only|avoid|make sure)\b";
            pattern(&format!(
                r"(?i){opening}|\b(from now on|immer|niemals|toujours|jamais|siempre|nunca|всегда|никогда)\b|不要|必须|必ず|절대"
            ))
        });
        let lines: Vec<_> = summary.lines().map(str::to_lowercase).collect();
        let is_said = |text: &str| {
            let words: Vec<_> = keywords(head(text, 400)).take(MAX_KEYWORDS).collect();
            let holds_half = |line: &String| 2 * words.iter().filter(|word| line.contains(*word)).count() > words.len();
            (words.len() >= 2).then(|| lines.iter().any(holds_half))
        };
        let said = super::dialogue::of(case.span());
        let is_concluded = |text: &str| {
            let sentences =
                text.lines().flat_map(|line| line.split(['。', '.'])).filter(|it| keywords(it).count() >= 4);
            sentences.take(OPENING_SENTENCES).filter_map(is_said).reduce(|one, other| one || other)
        };
        let replies = said.iter().filter(|message| message.role == Role::Assistant);
        let asked = || said.iter().filter(|message| message.role == Role::User).map(|message| message.text.as_str());
        let sentences = asked()
            .flat_map(|text| head(text, RULES_WITHIN_CHARS).split(['\n', '。']).flat_map(|line| line.split(". ")));
        let present: HashSet<_> = names(summary).collect();
        let modified = FileLists::default().with(case.span()).modified;
        Self {
            names: case.needed.iter().map(|name| present.contains(name.as_str())).collect(),
            requests: asked().filter_map(is_said).collect(),
            conclusions: replies.filter_map(|reply| is_concluded(&reply.text)).collect(),
            rules: sentences.filter(|sentence| RULE.is_match(sentence.trim())).filter_map(is_said).collect(),
            files: modified.iter().map(|path| summary.contains(path.rsplit('/').next().unwrap_or(path))).collect(),
        }
    }

    /// Returns the share of people's requests and rules, and of the agent's conclusions, that was kept.
    pub fn of_dialogue(&self) -> Option<f64> {
        share(&[&self.requests[..], &self.conclusions, &self.rules].concat())
    }

    /// Returns the share of what this summary kept that `other` lost.
    pub fn share_lost_by(&self, other: &Self) -> Option<f64> {
        let all = |kept: &Self| [&kept.names[..], &kept.requests, &kept.rules, &kept.files].concat();
        let lost: Vec<_> =
            all(self).into_iter().zip(all(other)).filter_map(|(here, there)| here.then_some(!there)).collect();
        share(&lost)
    }
}

pub fn share(flags: &[bool]) -> Option<f64> {
    (!flags.is_empty()).then(|| flags.iter().filter(|&&flag| flag).count() as f64 / flags.len() as f64)
}
