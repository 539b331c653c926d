//! Credentials whose value recap knows, such as the key that it has just sent. Services echo a key that they refuse.

use std::borrow::Cow;

use regex::bytes::{NoExpand, Regex, RegexBuilder};

use super::MASK;
use crate::{Error, Result};

/// Redacting a shorter value, such as the placeholder `ollama`, would garble ordinary words.
const MIN_CHARS: usize = 8;
const MIN_CHARS_OF_CREDENTIAL: usize = 4;
const CREDENTIAL_WORDS: [&str; 6] = ["auth", "key", "token", "secret", "password", "cookie"];

#[derive(Clone, Default)]
pub struct Redactor(Option<Regex>);

impl Redactor {
    /// A key is matched as it is written. A local server's may be a plain word, and a login's token is thousands of bytes.
    pub fn of_keys<'a>(keys: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        Self::new(keys.into_iter().filter(|key| key.len() >= MIN_CHARS).collect(), regex::escape)
    }

    /// Each header is a name and a value. The parts of a value are redacted too, since a service may echo only one.
    pub fn of_headers<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let mut secrets = Vec::new();
        for (name, value) in headers {
            let is_credential = CREDENTIAL_WORDS.iter().any(|word| name.to_lowercase().contains(word));
            let shortest = if is_credential { MIN_CHARS_OF_CREDENTIAL } else { MIN_CHARS };
            // These are the key without its `Bearer`, and each value of a list such as `a=1; b=2`.
            let last_word = value.rsplit(' ').take(1);
            let listed = value.split([';', ',']).filter_map(|pair| pair.split_once('=')).map(|(_, value)| value);
            let parts = [value].into_iter().chain(last_word).chain(listed).map(|part| part.trim_matches([' ', '"']));
            secrets.extend(parts.filter(|part| part.len() >= shortest));
        }
        // A plugin reads this answer, and could ask the service to echo a value in another spelling.
        Self::new(secrets, |secret| secret.chars().map(spellings).collect())
    }

    fn new(mut secrets: Vec<&str>, pattern: fn(&str) -> String) -> Result<Self> {
        secrets.sort_by_key(|secret| (std::cmp::Reverse(secret.len()), *secret));
        secrets.dedup();
        let patterns: Vec<String> = secrets.into_iter().map(pattern).collect();
        let regex = (!patterns.is_empty()).then(|| RegexBuilder::new(&patterns.join("|")).size_limit(1 << 28).build());
        // The regex crate's own error would quote the pattern.
        regex.transpose().map(Self).map_err(|_| Error::config("a key or a header is too long to redact. Shorten it"))
    }

    pub fn redact_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.as_ref().map_or(bytes.into(), |secrets| secrets.replace_all(bytes, NoExpand(MASK.as_bytes())))
    }

    pub fn redact(&self, text: &mut String) {
        if let Cow::Owned(redacted) = self.redact_bytes(text.as_bytes()) {
            *text = String::from_utf8(redacted).expect("a pattern matches whole characters");
        }
    }
}

/// Returns a pattern that matches `character` in either case, plain or escaped for JSON, a URL or HTML.
fn spellings(character: char) -> String {
    let (plain, code) = (regex::escape(&character.to_string()), u32::from(character));
    format!(r"(?i:\\*{plain}|\\+u{code:04x}|%(?:25)?{code:02x}|&#x0*{code:x};|&#0*{code};)")
}
