//! Reading JSON that other programs wrote.

pub mod raw;

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::text::pattern;

/// Parses JSON that JavaScript wrote, where a string may hold half of a surrogate pair.
pub fn parse(json: &str) -> serde_json::Result<Value> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pair = r"u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}";
        pattern(&format!(r"\\(?:\\|{pair}|(u[dD][89a-fA-F][[:xdigit:]]{{2}}))"))
    });
    serde_json::from_str(json).or_else(|_| {
        let fix = |escape: &Captures| escape.get(1).map_or(&escape[0], |_| r"\ufffd").to_owned();
        serde_json::from_str(&ESCAPE.replace_all(json, fix))
    })
}

/// Returns the items of a list, or none for any other value.
pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Returns the text of a string, or an empty string for any other value.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Writes JSON anew, which undoes escapes that could hide a key or an error's words. Other text stays as it is.
pub fn unescaped(text: String) -> String {
    parse(&text).map_or(text, |json| json.to_string())
}
