//! A caller's JSON: a list of messages, bare or in an object. It stays text, so that it can go back as it came.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::Map;

use crate::json::raw::{Fields, JsonStats, Raw};
use crate::text::one_line;
use crate::{Error, Result, json};

const MAX_DEPTH: usize = 128;
/// The fields in which the formats have their list of messages.
const LISTS: [&str; 3] = ["messages", "input", "contents"];
/// These fields of model services are one letter from a field of recap's.
const OF_SERVICES: [&str; 2] = ["fallbacks", "providers"];

pub struct Document<'a> {
    pub text: &'a str,
    /// The object's fields. A bare list has none.
    pub fields: Fields<'a>,
    pub list: Raw<'a>,
    pub items: Vec<Raw<'a>>,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::parse_with_stats(bytes, JsonStats::of(bytes))
    }

    /// Saves a pass over `bytes` when their stats are already known.
    pub fn parse_with_stats(bytes: &'a [u8], JsonStats { depth, .. }: JsonStats) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| Error::input(format!("the input is not valid JSON: {cause}"));
        if depth > MAX_DEPTH {
            return Err(invalid(&format_args!("it nests over {MAX_DEPTH} deep")));
        }
        let text = str::from_utf8(bytes).map_err(|cause| invalid(&format_args!("it is not UTF-8 ({cause})")))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        let (fields, list) = if text.starts_with('{') {
            let fields = Fields::parse(text).map_err(|cause| invalid(&cause))?;
            let list = fields.first(&LISTS);
            (fields, list)
        } else {
            (Fields::default(), Raw::parse(text).map_err(|cause| invalid(&cause))?)
        };
        if !list.is_list() {
            return Err(Error::input(r#"the input has no list of messages. Send {"messages": [...]}"#));
        }
        Ok(Self { text, fields, list, items: list.items() })
    }

    pub fn is_bare(&self) -> bool {
        self.text.starts_with('[')
    }

    /// Returns whether the service has the earlier messages, so that this request only adds to them.
    pub fn continues_stored_conversation(&self) -> bool {
        self.fields.first(&["previous_response_id", "conversation", "thread"]).is_set()
    }

    /// Deserializes the fields beside the list whose names are `wanted`.
    pub fn options<T: DeserializeOwned>(&self, wanted: impl Fn(&str) -> bool) -> Result<T> {
        let mut options = Map::new();
        for (name, value) in self.fields.all() {
            if wanted(name) && !LISTS.contains(&name) {
                let value = json::parse(value.json()).map_err(|cause| Error::input(format!("{name}: {cause}")))?;
                options.insert(name.into(), value);
            }
        }
        serde_path_to_error::deserialize(serde_json::Value::from(options))
            .map_err(|cause| Error::input(one_line(&cause.to_string(), 300)))
    }

    /// Refuses a field that was surely meant as one of recap's `own`. Any other unknown field may be a service's.
    pub fn refuse_misspelt(&self, own: &[&str]) -> Result<()> {
        for (name, _) in self.fields.all() {
            if let Some(meant) = misspelling_of(name, own) {
                return Err(Error::input(format!(
                    "{} is not a known field. Did you mean {meant}?",
                    one_line(name, 60)
                )));
            }
        }
        Ok(())
    }

    /// Returns the whole text with `items` in place of its own, in the same layout.
    pub fn with_items(&self, items: &[Cow<str>]) -> String {
        replace_items(self.text, &self.items, items)
    }
}

fn misspelling_of<'a>(name: &str, own: &[&'a str]) -> Option<&'a str> {
    if own.contains(&name) || OF_SERVICES.contains(&name) || name.len() > 64 {
        return None;
    }
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let is_near = |known: &&str| strsim::osa_distance(&plain(name), &plain(known)) <= 1 + known.len() / 14;
    own.iter().copied().find(is_near)
}

/// Returns `text` with `items` in place of the `old` items of one of its lists.
pub fn replace_items(text: &str, old: &[Raw], items: &[Cow<str>]) -> String {
    let (Some(first), Some(last)) = (old.first(), old.last()) else { return text.into() };
    let (first, last) = (first.place_in(text), last.place_in(text));
    let separator = old.get(1).map_or(",", |second| &text[first.end..second.place_in(text).start]);
    [&text[..first.start], &items.join(separator), &text[last.end..]].concat()
}

/// Prefixes `error` with the index of the item that it is about.
pub fn at(place: usize, error: impl std::fmt::Display) -> Error {
    Error::input(format!("messages[{place}]: {error}"))
}

#[cfg(test)]
mod tests {
    use super::misspelling_of;

    #[test]
    fn a_near_miss_is_named_and_a_services_field_is_not() {
        let own = ["keepRecentTokens", "dryRun", "maxChars", "timeoutMs", "fallback", "provider", "conversation"];
        let cases = [
            ("keepRecentToken", Some("keepRecentTokens")),
            ("keep_recent_tokens", Some("keepRecentTokens")),
            ("keepRecntToken", Some("keepRecentTokens")),
            ("dry-run", Some("dryRun")),
            ("dryrnu", Some("dryRun")),
            ("MaxChar", Some("maxChars")),
            ("dryRun", None),
            ("max_tokens", None),
            ("timeout", None),
            ("fallbacks", None),
            ("providerOptions", None),
            ("conversation_id", None),
        ];
        for (name, meant) in cases {
            assert_eq!(misspelling_of(name, &own), meant, "{name}");
        }
    }
}
