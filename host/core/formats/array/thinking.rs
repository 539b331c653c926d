//! Claude's signed thinking, which its service refuses once the messages before it have changed.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::formats::decoder::Block;
use crate::formats::request::replace_items;
use crate::formats::wire::{ARRAY_FORMATS, MessageFormat, Responses};
use crate::json::raw::{Fields, Raw};
use crate::text::pattern;

/// The fields that hold thinking: Anthropic's own, then those that LiteLLM and OpenRouter add to a chat message.
const LISTS: [&str; 3] = ["content", "thinking_blocks", "reasoning_details"];

/// Returns whether the request's model refuses moved thinking. Claude does from version 5.1 on, unless it is asked to
/// drop such blocks. Other models, such as DeepSeek's and Kimi's, need their thinking back.
pub fn is_refused_when_moved(request: &Fields) -> bool {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"claude-(?:[a-z]+-)?([0-9])(?:[-.]([0-9])(?:[^0-9]|$))?"));
    let behavior = request.get("thinking").get("block_binding").get("prefix_mismatch_behavior").text();
    let model = request.text("model").to_lowercase();
    let is_older = VERSION
        .captures(&model)
        .is_some_and(|found| (&found[1], found.get(2).map_or("0", |minor| minor.as_str())) < ("5", "1"));
    // A bare array names no model, and Anthropic's format is most often sent to Claude.
    (model.is_empty() || is_claude(&model)) && !is_older && behavior.as_deref() != Some("drop_block")
}

pub fn is_claude(model: &str) -> bool {
    static CLAUDE: LazyLock<Regex> = LazyLock::new(|| pattern("claude|opus|sonnet|haiku|fable|mythos"));
    CLAUDE.is_match(&model.to_lowercase())
}

/// Returns whether `error` is the service's refusal of signed thinking whose earlier messages have changed.
pub fn is_about_moved_thinking(error: &str) -> bool {
    error.contains("bound to a different conversation")
}

/// An item without its signed thinking.
pub(super) struct Unsigned {
    /// The item, or `None` if it held nothing else.
    pub item: Option<String>,
    pub blocks_removed: usize,
}

/// Returns `None` if `item` has no signed thinking.
pub(super) fn remove_from(item: Raw) -> Option<Unsigned> {
    if Responses.is_signed_thinking(&Block::of(item)) {
        return Some(Unsigned { item: None, blocks_removed: 1 });
    }
    let is_signed = |&block: &Raw| ARRAY_FORMATS.iter().any(|format| format.is_signed_thinking(&Block::of(block)));
    let (fields, mut kept, mut blocks_removed) = (item.fields(), Vec::new(), 0);
    for (name, value) in fields.all() {
        let blocks = if LISTS.contains(&name) { value.items() } else { Vec::new() };
        let rest = Vec::from_iter(blocks.iter().filter(|block| !is_signed(block)).map(|block| block.json().into()));
        blocks_removed += blocks.len() - rest.len();
        if blocks.is_empty() || !rest.is_empty() {
            kept.push((name, replace_items(value.json(), &blocks, &rest)));
        }
    }
    let says_something = |(name, json): &(&str, String)| {
        ["content", "tool_calls", "function_call"].contains(name) && !["null", "\"\"", "[]"].contains(&json.as_str())
    };
    let written = || Vec::from_iter(kept.iter().map(|(name, json)| format!("{}:{json}", Value::from(*name))));
    let item = || kept.iter().any(says_something).then(|| format!("{{{}}}", written().join(",")));
    (blocks_removed > 0).then(|| Unsigned { item: item(), blocks_removed })
}
