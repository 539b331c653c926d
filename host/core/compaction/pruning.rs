//! Trimming old tool results for one request. The transcript keeps them whole.

use std::collections::BTreeSet;

use crate::compaction::settings::PruningConfig;
use crate::conversation::{Message, Role};
use crate::text::{chars, head, tail, thousands};

/// Prunes `messages`, which share `window` with `other_tokens`. Returns the positions that changed.
pub fn prune(messages: &mut [Message], other_tokens: usize, window: usize, config: &PruningConfig) -> BTreeSet<usize> {
    let mut tokens = other_tokens + messages.iter().map(Message::tokens).sum::<usize>();
    let fills = |tokens: usize, ratio: f64| tokens as f64 >= window as f64 * ratio;
    // OpenClaw's sizes suit a window of `full_at` tokens or more.
    let scaled =
        |set: Option<usize>, usual: usize, full_at: usize| set.unwrap_or(usual * window.min(full_at) / full_at);
    let mut changed = BTreeSet::new();
    if !fills(tokens, config.soft_ratio) {
        return changed;
    }
    let candidates = candidates(messages, config);
    let mut replace = |message: &mut Message, position: usize, text: String, tokens: &mut usize| {
        *tokens -= message.tokens();
        (message.text, message.images) = (text, Vec::new());
        *tokens += message.tokens();
        changed.insert(position);
    };

    let max_chars = scaled(config.max_chars, 4000, 32_000);
    let (head_chars, tail_chars) = (scaled(config.head_chars, 1500, 32_000), scaled(config.tail_chars, 1500, 32_000));
    for &position in &candidates {
        let message = &mut messages[position];
        let (text, length) = (&message.text, chars(&message.text));
        let trimmed = (length > max_chars.max(head_chars + tail_chars)).then(|| {
            let note = format!("[This tool result was trimmed from {} characters.]", thousands(length));
            format!("{}\n...\n{}\n{note}", head(text, head_chars), tail(text, tail_chars))
        });
        if trimmed.is_some() || !message.images.is_empty() {
            let text =
                trimmed.unwrap_or_else(|| text.clone()) + &"\n[An image was removed.]".repeat(message.images.len());
            replace(message, position, text, &mut tokens);
        }
    }

    let prunable: usize = candidates.iter().map(|&position| chars(&messages[position].text)).sum();
    let is_worthwhile = prunable >= scaled(config.min_prunable_chars, 50_000, 200_000);
    if let Some(placeholder) = config.placeholder.as_ref().filter(|_| is_worthwhile) {
        for &position in &candidates {
            if fills(tokens, config.hard_ratio) && messages[position].text.len() > placeholder.len() {
                replace(&mut messages[position], position, placeholder.clone(), &mut tokens);
            }
        }
    }
    changed
}

/// Skips results before the user's first message, which are the agent's set-up, and the newest, which are in use.
fn candidates(messages: &[Message], config: &PruningConfig) -> Vec<usize> {
    let start = messages.iter().position(|message| message.role == Role::User).unwrap_or(messages.len());
    let mut replies = (0..messages.len()).rev().filter(|&position| messages[position].role == Role::Assistant);
    let end =
        config.keep_last_assistants.checked_sub(1).map_or(messages.len(), |newer| replies.nth(newer).unwrap_or(0));
    let is_prunable = |name: &str| {
        let is_in = |globs: &[wildmatch::WildMatch]| globs.iter().any(|glob| glob.matches(name));
        !is_in(&config.deny) && (config.allow.is_empty() || is_in(&config.allow))
    };
    (start..end)
        .filter(|&at| messages[at].tool_result.as_ref().is_some_and(|result| is_prunable(&result.tool_name)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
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
            placeholder: Some("[gone]".into()),
            allow: Vec::new(),
            deny: Vec::new(),
        };
        let globs = |glob| vec![WildMatch::new(glob)];
        // Each letter is a result that is whole, trimmed or cleared. The first comes before the user's message.
        let cases = [
            (usual.clone(), 100_000, "wwwww"),
            (usual.clone(), 10_000, "wtttw"),
            (usual.clone(), 4800, "wcttw"),
            (usual.clone(), 1000, "wcccw"),
            (PruningConfig { placeholder: None, ..usual.clone() }, 1000, "wtttw"),
            (PruningConfig { min_prunable_chars: Some(9000), ..usual.clone() }, 1000, "wtttw"),
            (PruningConfig { keep_last_assistants: 0, ..usual.clone() }, 1000, "wcccc"),
            (PruningConfig { keep_last_assistants: 9, ..usual.clone() }, 1000, "wwwww"),
            (PruningConfig { allow: globs("exe*"), ..usual.clone() }, 1000, "wwcww"),
            (PruningConfig { allow: globs("*"), deny: globs("exe*"), ..usual }, 1000, "wcwcw"),
        ];
        for (config, window, expected) in cases {
            let [read, exec] = ["read", "exec"].map(|name| tool(name, json!({}), &"word ".repeat(900)));
            let mut messages = [&read[..], &[user("Go.")], &read, &exec, &read, &exec, &[assistant("Done.")]].concat();
            let changed = prune(&mut messages, 0, window, &config);
            let state = |result: &Message| match result.text.as_str() {
                "[gone]" => 'c',
                text if text.ends_with("trimmed from 4,500 characters.]") => 't',
                _ => 'w',
            };
            assert_eq!(String::from_iter(messages.iter().filter(|it| it.role == Role::Tool).map(state)), expected);
            assert_eq!(changed.len(), expected.replace('w', "").len());
        }
    }
}
