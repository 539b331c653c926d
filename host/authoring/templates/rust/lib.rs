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
        let previous = request.previous_summary.as_deref().unwrap_or_default();
        Ok(list_requests(previous, &asked, request.max_chars as usize))
    }
}

export!(Provider);

fn list_requests(previous: &str, asked: &[&str], max_chars: usize) -> String {
    // The new summary replaces the previous one, so its list is carried over.
    let earlier = previous.lines().skip_while(|line| *line != HEADING).skip(1);
    let earlier = earlier.map_while(|line| line.strip_prefix("- "));
    let bullet = |text: &str| {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        format!("\n- {}", line.chars().take(max_chars / 6).collect::<String>())
    };
    let mut bullets: Vec<String> = earlier.chain(asked.iter().copied()).map(bullet).collect();

    let length = |text: &str| text.encode_utf16().count();
    let mut used = length(HEADING) + length(&bullets.concat());
    while used > max_chars && bullets.len() > 1 {
        used -= length(&bullets.remove(1));
    }
    HEADING.to_owned() + &bullets.concat()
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
