//! Keeps credentials out of prompts, summaries and errors.

mod known;
mod named;
mod shaped;

use std::ops::Range;

use crate::text::name_parts;
pub use known::Redactor;
pub(super) use named::PATTERNS;

const MASK: &str = "[redacted]";

/// Masks whatever looks like a credential. JSON stays valid JSON.
pub fn mask(text: &mut String) {
    if text.is_empty() {
        return;
    }
    let mut secrets = Vec::new();
    shaped::find(text, &mut secrets);
    named::find(text, &mut secrets);
    if secrets.is_empty() {
        return;
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for Range { start, end } in secrets {
        if start >= copied {
            masked.push_str(&text[copied..start]);
            masked.push_str(MASK);
        }
        copied = copied.max(end);
    }
    masked.push_str(&text[copied..]);
    *text = masked;
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// Returns whether `value` is a name made of words, such as `user_profile_v2` or `PAY-1187`.
fn is_made_of_words(value: &str) -> bool {
    let (mut count, mut letters, mut readable) = (0, 0, 0);
    for word in name_parts(value) {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if has_digit(stem) || stem.len() > 16 || word.len() - stem.len() > 10 {
            return false;
        }
        count += 1;
        letters += stem.len();
        if stem.len() >= 3 && stem.contains(|c: char| "aeiouyAEIOUY".contains(c)) {
            readable += stem.len();
        }
    }
    (count > 1 || !has_digit(value)) && readable > 0 && readable * 3 >= letters * 2
}

#[cfg(test)]
mod tests;
