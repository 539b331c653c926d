//! The names in a text that a summary can be asked to keep.

use std::sync::LazyLock;

use recap_core::text::pattern;
use regex::Regex;
use serde_json::Value;

const MIN_NAME_BYTES: usize = 6;

/// Words that could not be guessed: camelCase, snake_case, file names and hashes. Each is a slice of `text`.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let ending = "rs|ts|tsx|js|jsx|mjs|py|go|java|rb|c|h|cpp|cs|sh|sql|md|txt|json|toml|yml|yaml|html|css|csv";
        pattern(&format!(r"(?-u)[\w-]+\.(?:{ending})\b|\w[\w-]*"))
    });
    let is_name = |word: &&str| {
        let is_joint =
            |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase() || b"_.".contains(&pair[0]);
        let is_hash = word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
            && word.contains(|c: char| c.is_ascii_digit());
        word.len() >= MIN_NAME_BYTES && (is_hash && word.len() >= 7 || word.as_bytes().windows(2).any(is_joint))
    };
    WORD.find_iter(text).map(|word| word.as_str()).filter(is_name)
}

/// The values in a call's arguments. Their keys are the tool's words, not the agent's.
pub fn own_words(arguments: &str) -> String {
    fn values(json: &Value) -> String {
        match json {
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(values).collect::<Vec<_>>().join("\n"),
            Value::Object(fields) => fields.values().map(values).collect::<Vec<_>>().join("\n"),
            other => other.to_string(),
        }
    }
    serde_json::from_str(arguments).map_or_else(|_| arguments.into(), |json| values(&json))
}
