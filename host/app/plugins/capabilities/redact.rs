//! Taking the values of granted headers out of an answer, since services echo a key that they refuse.

use bytes::Bytes;
use recap_core::conversation::secrets::MASK;
use regex::bytes::{NoExpand, Regex, RegexBuilder};
use secrecy::ExposeSecret;

use crate::config::Secret;

/// Striking a shorter value, such as `true`, would garble the answer.
const MIN_CHARS: usize = 8;
const MIN_CHARS_OF_CREDENTIAL: usize = 4;
const CREDENTIAL_WORDS: [&str; 6] = ["auth", "key", "token", "secret", "password", "cookie"];

#[derive(Clone)]
pub struct Redactor(Option<Regex>);

impl Redactor {
    pub fn of<'a>(headers: impl Iterator<Item = &'a (String, Secret)>) -> Result<Self, regex::Error> {
        let mut secrets = Vec::new();
        for (name, value) in headers {
            let Ok(value) = value.as_ref().map(ExposeSecret::expose_secret) else { continue };
            let is_credential = CREDENTIAL_WORDS.iter().any(|word| name.to_lowercase().contains(word));
            let shortest = if is_credential { MIN_CHARS_OF_CREDENTIAL } else { MIN_CHARS };
            // The key without its `Bearer`, and each value of a list such as `a=1; b=2`.
            let last_word = value.rsplit(' ').take(1);
            let listed = value.split([';', ',']).filter_map(|pair| pair.split_once('=')).map(|(_, value)| value);
            let parts = [value].into_iter().chain(last_word).chain(listed).map(|part| part.trim_matches([' ', '"']));
            secrets.extend(parts.filter(|part| part.len() >= shortest).map(String::from));
        }
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let patterns: Vec<String> = secrets.iter().map(|secret| secret.chars().map(spellings).collect()).collect();
        let regex = (!patterns.is_empty()).then(|| RegexBuilder::new(&patterns.join("|")).size_limit(1 << 28).build());
        regex.transpose().map(Self)
    }

    pub fn redact(&self, text: &[u8]) -> Bytes {
        match &self.0 {
            Some(secrets) => secrets.replace_all(text, NoExpand(MASK.as_bytes())).into_owned().into(),
            None => Bytes::copy_from_slice(text),
        }
    }
}

/// A character in either case, as it is, and as JSON, a URL or HTML would escape it.
fn spellings(character: char) -> String {
    let (plain, code) = (regex::escape(&character.to_string()), u32::from(character));
    format!(r"(?i:\\*{plain}|\\+u{code:04x}|%(?:25)?{code:02x}|&#x0*{code:x};|&#0*{code};)")
}
