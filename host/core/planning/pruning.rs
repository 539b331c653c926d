//! OpenClaw's `contextPruning`, which chooses stubs as a planner does.

use std::collections::BTreeMap;

use super::{Outline, Situation, Stub, stub};
use crate::compaction::PruningConfig;
use crate::conversation::Role;
use crate::conversation::tokens::PER_IMAGE;

pub fn prune(outline: &Outline, situation: &Situation, config: &PruningConfig) -> BTreeMap<usize, Stub> {
    let Situation { mut tokens, summary_tokens, window, .. } = *situation;
    let fills = |tokens: usize, ratio: f64| tokens as f64 >= window as f64 * ratio;
    // OpenClaw's sizes suit a window of `full_at` tokens or more.
    let scaled =
        |set: Option<usize>, usual: usize, full_at: usize| set.unwrap_or(usual * window.min(full_at) / full_at);
    let mut stubs = BTreeMap::new();
    if !fills(tokens, config.soft_ratio) {
        return stubs;
    }

    let (head_chars, tail_chars) = (scaled(config.head_chars, 1500, 32_000), scaled(config.tail_chars, 1500, 32_000));
    let max_chars = scaled(config.max_chars, 4000, 32_000).max(head_chars + tail_chars);
    // Each candidate is listed with the characters and the tokens that trimming leaves it.
    let mut left = Vec::new();
    for position in candidates(outline, config, summary_tokens > 0) {
        let message = &outline.messages()[position];
        let (mut chars, mut own_tokens) = (message.chars, message.tokens());
        if (chars > max_chars || message.images > 0) && !message.is_trimmed {
            let (head_chars, tail_chars) = if chars > max_chars { (head_chars, tail_chars) } else { (chars, 0) };
            stubs.insert(position, Stub::Trimmed { head_chars, tail_chars });
            let of_text = own_tokens.saturating_sub(message.images * PER_IMAGE);
            (chars, own_tokens) = (head_chars + tail_chars, of_text * (head_chars + tail_chars) / chars.max(1));
            own_tokens += stub::TOKENS;
        }
        tokens = (tokens + own_tokens).saturating_sub(message.tokens());
        left.push((position, chars, own_tokens));
    }

    let prunable: usize = left.iter().map(|&(_, chars, _)| chars).sum();
    if config.clears && prunable >= scaled(config.min_prunable_chars, 50_000, 200_000) {
        for (position, _, own_tokens) in left {
            if fills(tokens, config.hard_ratio) {
                stubs.insert(position, Stub::Cleared { placeholder: config.placeholder.clone() });
                tokens = (tokens + stub::TOKENS).saturating_sub(own_tokens);
            }
        }
    }
    stubs
}

/// Skips results before the user's first message, which are the agent's set-up, and the newest, which are in use.
fn candidates(outline: &Outline, config: &PruningConfig, follows_summary: bool) -> Vec<usize> {
    let messages = outline.messages();
    let role = |position: &usize| messages[*position].shape.role;
    let start = (0..messages.len()).find(|it| follows_summary || role(it) == Role::User).unwrap_or(messages.len());
    let mut replies = (0..messages.len()).rev().filter(|position| role(position) == Role::Assistant);
    let end =
        config.keep_last_assistants.checked_sub(1).map_or(messages.len(), |newer| replies.nth(newer).unwrap_or(0));
    let is_prunable = |name: &str| {
        let is_in = |globs: &[wildmatch::WildMatch]| globs.iter().any(|glob| glob.matches(name));
        !is_in(&config.deny) && (config.allow.is_empty() || is_in(&config.allow))
    };
    (start..end).filter(|&at| messages[at].can_stub && is_prunable(&messages[at].tools[0].name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Agents;
    use crate::fixtures::*;
    use wildmatch::WildMatch;

    #[test]
    fn old_results_are_trimmed_and_then_cleared_oldest_first() {
        let usual = PruningConfig {
            enabled: true,
            ttl: std::time::Duration::ZERO,
            keep_last_assistants: 2,
            soft_ratio: 0.3,
            hard_ratio: 0.5,
            min_prunable_chars: Some(0),
            max_chars: Some(1000),
            head_chars: Some(400),
            tail_chars: Some(400),
            clears: true,
            placeholder: None,
            allow: Vec::new(),
            deny: Vec::new(),
        };
        let globs = |glob| vec![WildMatch::new(glob)];
        // Each letter is a result that is whole, trimmed or cleared. The first comes before the user's message.
        let cases = [
            (usual.clone(), 100_000, "wwwww"),
            (usual.clone(), 10_000, "wtttw"),
            (usual.clone(), 5100, "wcttw"),
            (usual.clone(), 1000, "wcccw"),
            (PruningConfig { clears: false, ..usual.clone() }, 1000, "wtttw"),
            (PruningConfig { min_prunable_chars: Some(9000), ..usual.clone() }, 1000, "wtttw"),
            (PruningConfig { keep_last_assistants: 0, ..usual.clone() }, 1000, "wcccc"),
            (PruningConfig { keep_last_assistants: 9, ..usual.clone() }, 1000, "wwwww"),
            (PruningConfig { allow: globs("exe*"), ..usual.clone() }, 1000, "wwcww"),
            (PruningConfig { allow: globs("*"), deny: globs("exe*"), ..usual }, 1000, "wcwcw"),
        ];
        for (config, window, expected) in cases {
            let [read, exec] = ["read", "exec"].map(|name| tool(name, json!({}), &"word ".repeat(900)));
            let messages = [&read[..], &[user("Go.")], &read, &exec, &read, &exec, &[assistant("Done.")]].concat();
            let outline = Outline::of(&messages, Agents::default());
            let stubs = prune(&outline, &Situation::at_rest(outline.tokens_in(..), 0, window), &config);
            let state = |position| match stubs.get(&position) {
                Some(Stub::Cleared { .. }) => 'c',
                Some(Stub::Trimmed { .. }) => 't',
                None => 'w',
            };
            assert_eq!(String::from_iter([1, 4, 6, 8, 10].map(state)), expected, "{window}");
        }
    }
}
