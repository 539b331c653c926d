//! Keeps the user's first request and as many of the newest as fit.

use exports::recap::compaction::compaction_provider::{Guest, ProviderError, ProviderInfo, Request};
use recap::compaction::types::Role;

wit_bindgen::generate!({ world: "plugin", generate_all });

const HEADING: &str = "## What the user asked for";

struct Provider;

impl Guest for Provider {
    fn info() -> ProviderInfo {
        ProviderInfo { label: "Keeps the user's requests".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        let asked = request.messages.iter().filter(|message| message.role == Role::User);
        let asked: Vec<&str> = asked.map(|message| message.text.as_str()).collect();
        let previous = recap::context::context::previous().map(|previous| previous.text).unwrap_or_default();
        Ok(list_requests(&previous, &asked, request.max_chars as usize))
    }
}

export!(Provider);

fn list_requests(previous: &str, asked: &[&str], max_chars: usize) -> String {
    // The new summary replaces the previous one, so that is carried over, whoever wrote it.
    let earlier = previous.lines().filter(|line| !line.is_empty() && *line != HEADING).map(String::from);
    let bullets = asked.iter().map(|text| format!("- {}", text.split_whitespace().collect::<Vec<_>>().join(" ")));
    let shorten = |line: String| line.chars().take(max_chars / 3).collect();
    let mut lines: Vec<String> = [HEADING.into()].into_iter().chain(earlier).chain(bullets).map(shorten).collect();

    let length = |text: &str| text.encode_utf16().count();
    let mut used = length(&lines.join("\n"));
    while used > max_chars && lines.len() > 2 {
        used -= length(&lines.remove(2)) + 1;
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_first_request_and_the_newest() {
        let previous = list_requests("", &["Plan a trip"], 100);
        let summary = list_requests(&previous, &[&["Find a hotel"; 9][..], &["Book it"]].concat(), 100);
        assert!(summary.contains("- Plan a trip") && summary.ends_with("- Book it"));
        assert!(summary.len() <= 100);
    }
}
