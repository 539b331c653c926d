//! All that is worth keeping of a conversation, before any of it is cut to fit.

use std::collections::BTreeSet;

use crate::contract::{Origin, Request, Role, context};
use crate::prose::{self, clip, topics};
use crate::{Said, previous, turn};

/// More than any budget can show. It bounds the work on a long span.
const MAX_LINES: usize = 200;

#[derive(Clone)]
pub struct Line {
    pub text: String,
    pub weight: f32,
}

/// Oldest first.
#[derive(Default, Clone)]
pub struct Lines(pub Vec<Line>);

/// The newest thing that the user asked for.
#[derive(Default)]
pub struct Latest {
    pub request: String,
    /// What the agent said and did for it.
    pub progress: Lines,
    pub changed: Vec<String>,
    /// The reply that ended the turn. Without one, the request is open.
    pub answer: Option<String>,
    /// The reply that the user has just said "thanks" or "go on" to.
    pub before_nudge: Option<String>,
}

#[derive(Default)]
pub struct Digest {
    pub(crate) goal: String,
    pub(crate) latest: Latest,
    pub(crate) rules: Lines,
    pub(crate) decisions: Lines,
    pub(crate) history: Lines,
    /// What the agent did for a notice or for outside text, and what such text said.
    pub(crate) unasked: Lines,
    pub(crate) open_work: Lines,
    pub(crate) failures: Lines,
    /// Each with how often it was changed, least recently changed first.
    pub(crate) files: Vec<(String, usize)>,
    pub(crate) commands: Vec<(String, usize)>,
    /// What another summarizer wrote that fits no section here.
    pub(crate) background: Lines,
    pub(crate) on_focus: Lines,
    pub(crate) focus: BTreeSet<String>,
    pub(crate) lists_names: bool,
}

impl Digest {
    pub fn of(request: &Request, messages: &[Said]) -> Self {
        let mut digest = Self {
            focus: request.focus.as_deref().map(topics).unwrap_or_default(),
            // The names are those of the whole span, so only its last part needs them.
            lists_names: request.part.number == request.part.total,
            ..Self::default()
        };
        if let Some(summary) = context::previous() {
            previous::read(&summary, &mut digest);
        }
        turn::read(messages, &mut digest);
        if !digest.focus.is_empty() {
            digest.collect_focus(messages);
        }
        digest
    }

    /// The share of the focus that `text` is about.
    pub(crate) fn relevance(&self, text: &str) -> f32 {
        if self.focus.is_empty() {
            return 0.0;
        }
        let text = text.to_lowercase();
        self.focus.iter().filter(|topic| text.contains(*topic)).count() as f32 / self.focus.len() as f32
    }

    fn collect_focus(&mut self, messages: &[Said]) {
        for said in messages {
            let (speaker, weight, most) = match (said.origin(), &said.message.tool_result) {
                (Origin::Person, _) => (turn::user_label(said.speaker()), 1.5, 6),
                (Origin::Agent, _) => ("Agent".into(), 1.0, 4),
                (Origin::Outside, None) => (format!("Quoted ({})", said.source()), 0.4, 2),
                (Origin::Runtime, _) if said.message.role != Role::Shell => continue,
                (Origin::Summary, _) => ("Earlier summary".into(), 0.7, 4),
                _ => ("Output".into(), 0.4, 2),
            };
            let scored = prose::sentences(said.words()).map(|sentence| (self.relevance(sentence), sentence));
            let found: Vec<_> =
                scored.filter(|&(relevance, text)| relevance > 0.0 && prose::substance(text) > 20).take(most).collect();
            for (relevance, sentence) in found {
                self.on_focus.add(format!("{speaker}: {}", clip(sentence, 300)), weight * relevance * relevance);
            }
        }
    }
}

impl Lines {
    /// Takes `weight` off each line, and drops those that have none left.
    pub fn fade(&mut self, weight: f32) {
        self.0.iter_mut().for_each(|line| line.weight -= weight);
        self.0.retain(|line| line.weight > 0.0);
    }

    /// A line that is said again moves to the end.
    pub fn add(&mut self, text: String, weight: f32) {
        if text.is_empty() {
            return;
        }
        self.0.retain(|line| !line.text.eq_ignore_ascii_case(&text));
        self.0.push(Line { text, weight });
        if self.0.len() > MAX_LINES {
            // The first lines of a conversation set its terms, so they are the last to go.
            let candidates = self.0.iter().enumerate().take(MAX_LINES / 2).skip(8);
            let weakest =
                candidates.min_by(|a, b| a.1.weight.total_cmp(&b.1.weight)).map_or(0, |(position, _)| position);
            self.0.remove(weakest);
        }
    }
}

/// Adds `times` to the count of `name`, and makes it the most recent.
pub fn tally(counts: &mut Vec<(String, usize)>, name: String, times: usize) {
    let before = counts.iter().position(|(known, _)| *known == name).map_or(0, |position| counts.remove(position).1);
    counts.push((name, before.saturating_add(times)));
    if counts.len() > MAX_LINES {
        counts.remove(0);
    }
}
