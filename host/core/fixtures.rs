//! Builders and assertions that the unit tests share.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use fastrand::Rng;
use serde_json::Value;
pub use serde_json::json;

use crate::compaction::frame::{self, Section};
use crate::compaction::{CompactionConfig, IdentifierPolicy, MaskedSpan, Mode, Previous, Span, Unframed};
use crate::conversation::{Agents, Message, Role, ToolCall, ToolResult, attribute};

pub fn user(text: impl Into<String>) -> Message {
    Message::new(Role::User, text)
}

pub fn assistant(text: impl Into<String>) -> Message {
    Message::new(Role::Assistant, text)
}

/// Returns a call and its result.
pub fn tool(name: &str, arguments: Value, output: &str) -> Vec<Message> {
    let call = ToolCall::new("id", name, arguments.to_string());
    let result = ToolResult { call_id: "id".into(), tool_name: name.into(), ..ToolResult::default() };
    vec![
        Message { tool_calls: vec![call], ..assistant("") },
        Message { tool_result: Some(result), ..Message::new(Role::Tool, output) },
    ]
}

pub fn failed_tool(name: &str, arguments: Value, output: &str) -> Vec<Message> {
    let mut messages = tool(name, arguments, output);
    messages[1].tool_result.as_mut().unwrap().is_error = true;
    messages
}

/// Attributes the messages of an agent that is known only by its signs.
pub fn attributed(messages: Vec<Message>) -> Vec<Message> {
    let agents = Agents::default().with_signs("", &messages);
    attribute(messages, agents)
}

pub fn masked(span: Span) -> MaskedSpan {
    MaskedSpan::new(span, None, &jiff::tz::TimeZone::UTC)
}

/// Returns a span as summarizers see it.
pub fn span(messages: &[Vec<Message>]) -> Span {
    masked(Span { messages: messages.concat(), ..Span::default() }).span
}

/// Returns a previous summary that has only this section.
pub fn carrying(section: Section, text: &str) -> Previous {
    Previous::read(&frame::write("test", "Nothing.", &[(section, text)]), Unframed::Unverified)
}

pub fn config() -> CompactionConfig {
    CompactionConfig {
        mode: Mode::Safeguard,
        provider: None,
        model: None,
        reserve_tokens: None,
        reserve_tokens_floor: None,
        keep_recent_tokens: None,
        max_history_share: 0.5,
        custom_instructions: None,
        identifier_policy: IdentifierPolicy::Strict,
        recent_turns: 3,
        audit_retries: None,
        timeout: std::time::Duration::ZERO,
        concurrency: None,
        rotates: false,
    }
}

/// Checks a property once for each seed, and names the seed that fails.
#[track_caller]
pub fn for_seeds(count: u64, property: impl Fn(&mut Rng)) {
    for seed in 0..count {
        let outcome = catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "the property fails with seed {seed}");
    }
}

/// Returns a random mix of `pieces`, awkward characters and arbitrary Unicode.
pub fn noise(random: &mut Rng, pieces: &[&str]) -> String {
    let awkward = Vec::from_iter("  \n\n\r\t\0\"'`\\/.:=-_#@<>[]{}aZ7éİßя密😀\u{301}\u{85}\u{2028}⟦⟧".chars());
    let piece = |_| match random.u8(..8) {
        0 => random.char(..).to_string(),
        1..4 if !pieces.is_empty() => pieces[random.usize(..pieces.len())].into(),
        _ => awkward[random.usize(..awkward.len())].into(),
    };
    let mut pieces = Vec::from_iter((0..30).map(piece));
    pieces.truncate(random.usize(..=30));
    pieces.concat()
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &[&str]) {
    for part in wanted {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, unwanted: &[&str]) {
    for part in unwanted {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}

/// Asserts that `test` holds for each of `matches` and for none of `others`.
#[track_caller]
pub fn assert_separates(test: impl Fn(&str) -> bool, matches: &[&str], others: &[&str]) {
    for (texts, expected) in [(matches, true), (others, false)] {
        for text in texts {
            assert_eq!(test(text), expected, "{text}");
        }
    }
}
