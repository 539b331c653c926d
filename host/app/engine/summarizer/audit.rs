//! The quality guard: cheap checks that a model's answer is a summary of this conversation at all.
//!
//! What recap adds itself, such as names and the latest request, is never asked of the model.

use std::collections::HashSet;

use recap_core::conversation::{Message, Origin, Role};
use recap_core::text::{head, keywords, one_line};

use super::prompts;

/// How many of the latest requests, and of the agent's latest messages, a summary is compared with.
const LATEST: usize = 6;
const COMPARED_CHARS: usize = 600;
/// A message with fewer keywords is a "yes" or a "go on", which a good summary does not mention.
const MIN_KEYWORDS: usize = 3;
/// A model counts as stuck if its summary has at least this many repeated lines.
const MIN_REPEATS: usize = 8;

pub struct Audit {
    /// The words of the latest requests and replies.
    topics: HashSet<String>,
    /// The latest request, if nothing else will quote it.
    request: Option<String>,
}

impl Audit {
    pub fn new(messages: &[Message], host_quotes_turns: bool) -> Self {
        let words = |message: &Message| keywords(head(&message.text, COMPARED_CHARS)).collect::<Vec<_>>();
        let latest = |origin: Origin| {
            let says_something =
                move |message: &&Message| message.origin == origin && words(message).len() >= MIN_KEYWORDS;
            messages.iter().rev().filter(says_something).take(LATEST)
        };
        let request = latest(Origin::Person).find(|message| message.role == Role::User && !host_quotes_turns);
        Self {
            topics: latest(Origin::Person).chain(latest(Origin::Agent)).flat_map(words).collect(),
            request: request.map(|message| one_line(&message.text, 400)),
        }
    }

    /// What is wrong with `summary`, in words for both the model and the operator.
    pub fn problems(&self, summary: &str) -> Vec<String> {
        let headings: Vec<_> = prompts::SAFEGUARD_FORMAT.lines().filter(|line| line.starts_with("## ")).collect();
        let opens = |line: &str, heading: &str| letters(line).starts_with(&letters(heading));
        let mut problems = Vec::new();

        // A model may leave out a heading that it has nothing for.
        let missing: Vec<_> =
            headings.iter().copied().filter(|it| !summary.lines().any(|line| opens(line, it))).collect();
        if missing.len() * 2 > headings.len() {
            problems.push(format!("it lacks the headings {}", missing.join(", ")));
        }

        let is_heading = |line: &str| headings.iter().any(|heading| letters(line) == letters(heading));
        let lines: Vec<_> =
            summary.lines().map(str::trim).filter(|line| !line.is_empty() && !is_heading(line)).collect();
        let content = lines.join("\n").to_lowercase();
        let shared = |words: &mut dyn Iterator<Item = String>| words.filter(|word| content.contains(word)).count();
        if !self.topics.is_empty() && shared(&mut self.topics.iter().cloned()) < 2 {
            problems.push("it says nothing of the user's latest request or of the agent's latest work".into());
        } else if let Some(request) = self.request.as_ref().filter(|request| shared(&mut keywords(request)) == 0) {
            problems.push(format!("it lacks the user's latest request, \"{request}\""));
        }

        let distinct = lines.iter().collect::<HashSet<_>>().len();
        if lines.len() - distinct >= MIN_REPEATS && distinct * 2 < lines.len() {
            problems.push("it repeats the same lines over and over".into());
        }
        problems
    }
}

/// Strips a line of its case and markup, since models write a heading in many ways.
fn letters(line: &str) -> String {
    head(line, 80).chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect()
}
