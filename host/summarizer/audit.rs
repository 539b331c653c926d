//! The quality guard: cheap checks that a model's summary did the job.

use std::sync::LazyLock;

use regex::Regex;

use super::{material, prompts};
use crate::base::text::{keywords, one_line, pattern};
use crate::config::IdentifierPolicy;
use crate::conversation::{Message, Role};

const RECENT_MESSAGES: usize = 10;
const MAX_IDENTIFIERS: usize = 12;
const MAX_KEYWORDS: usize = 12;
/// Longer ones are encoded data, which no summary should repeat.
const MAX_IDENTIFIER_BYTES: usize = 160;

static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r#"https?://[^\s"'`<>()\[\]{}\\[:^ascii:]]+"#,
        r"[A-Za-z]:\\[A-Za-z0-9_.\\-]+",
        r"(?:^|[\s\x22'`(=])~?/[A-Za-z0-9_.@-]+(?:/[A-Za-z0-9_.@-]+)+",
        r"(?:localhost|[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[a-z0-9-]+(?:\.[a-z0-9-]+)*\.(?:com|net|org|io|dev|internal|local)):[0-9]{2,5}",
        r"(?-u:\b)(?:[0-9a-fA-F]{8,}|[0-9]{6,})(?-u:\b)",
    ];
    pattern(&kinds.join("|"))
});

pub struct Audit {
    pub identifiers: Vec<String>,
    request: String,
    keywords: Vec<String>,
}

impl Audit {
    pub fn new(messages: &[Message], policy: &IdentifierPolicy) -> Self {
        let mut identifiers = Vec::new();
        if *policy == IdentifierPolicy::Strict {
            let recent = &messages[messages.len().saturating_sub(RECENT_MESSAGES)..];
            let seen: Vec<_> = recent.iter().map(material::as_seen).collect();
            let lines = seen.iter().flat_map(|text| text.lines()).filter(|line| !line.ends_with("bytes omitted ...]"));
            let found = lines.flat_map(|line| IDENTIFIER.find_iter(line)).map(|found| {
                found
                    .as_str()
                    .trim_start_matches(|c: char| c.is_whitespace() || "\"'`(=".contains(c))
                    .trim_end_matches(['.', ',', ';', ':', '!', '?'])
            });
            identifiers = first_distinct(
                found.filter(|found| found.len() <= MAX_IDENTIFIER_BYTES).map(String::from),
                MAX_IDENTIFIERS,
            );
        }
        let request = messages.iter().rfind(|message| message.role == Role::User && !message.text.trim().is_empty());
        let request = request.map_or(String::new(), |message| one_line(&message.text, 400));
        Self { identifiers, keywords: first_distinct(keywords(&request), MAX_KEYWORDS), request }
    }

    /// What is wrong with `summary`, in words for both the model and the operator.
    pub fn problems(&self, summary: &str) -> Vec<String> {
        let lower = summary.to_lowercase();
        let mut problems = Vec::new();

        let headings = prompts::SAFEGUARD_FORMAT.lines().filter(|line| line.starts_with("## "));
        let missing: Vec<_> =
            headings.filter(|heading| !summary.lines().any(|line| line.trim().eq_ignore_ascii_case(heading))).collect();
        if !missing.is_empty() {
            problems.push(format!("it lacks the headings {}", missing.join(", ")));
        }

        let holds = |name: &str| {
            summary.contains(name)
                || name.bytes().all(|byte| byte.is_ascii_hexdigit()) && lower.contains(&name.to_lowercase())
        };
        let missing: Vec<_> = self.identifiers.iter().map(String::as_str).filter(|name| !holds(name)).collect();
        if !missing.is_empty() {
            problems.push(format!("it lacks the identifiers {}", missing.join(", ")));
        }

        let needed = if self.keywords.len() < 3 { self.keywords.len().min(1) } else { 2 };
        if self.keywords.iter().filter(|keyword| lower.contains(*keyword)).count() < needed {
            problems.push(format!("it lacks the user's latest request, \"{}\"", self.request));
        }
        problems
    }
}

fn first_distinct(items: impl Iterator<Item = String>, count: usize) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    items.filter(|item| seen.insert(item.clone())).take(count).collect()
}
