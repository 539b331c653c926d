//! JSON that stays text: a value is a slice of its document, so it can be passed on byte for byte.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;
use serde_json::value::RawValue;

/// A valid JSON value. The default represents an absent field.
#[derive(Clone, Copy, Default, Hash)]
pub struct Raw<'a>(&'a str);

/// An object's fields. If a name is repeated, the last value counts, as in JavaScript.
#[derive(Default)]
pub struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Raw<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str::<&RawValue>(json).map(|value| Self(value.get()))
    }

    pub fn json(self) -> &'a str {
        self.0
    }

    /// Returns whether the value is present and not `null`.
    pub fn is_set(self) -> bool {
        !matches!(self.0, "" | "null")
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// Returns the fields of an object, or none for any other value.
    pub fn fields(self) -> Fields<'a> {
        self.is_object().then(|| Fields::parse(self.0).ok()).flatten().unwrap_or_default()
    }

    pub fn get(self, name: &str) -> Self {
        self.fields().get(name)
    }

    /// Returns the items of a list, or none for any other value.
    pub fn items(self) -> Vec<Self> {
        let Some(inside) = self.0.strip_prefix('[') else { return Vec::new() };
        let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
        for (at, sign) in signs(inside.as_bytes()) {
            match sign {
                b',' | b']' if depth == 0 => {
                    items.push(Self(inside[start..at].trim_ascii()));
                    start = at + 1;
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        items.retain(|item| !item.0.is_empty());
        items
    }

    /// Returns a string's text. Half of a surrogate pair reads as U+FFFD.
    pub fn text(self) -> Option<String> {
        match self.0.starts_with('"').then(|| super::parse(self.0)) {
            Some(Ok(Value::String(text))) => Some(text),
            _ => None,
        }
    }

    pub fn number(self) -> Option<f64> {
        self.0.parse().ok()
    }

    /// Returns the value without spaces or needless escapes, and with its numbers as they were written.
    pub fn compact(self) -> String {
        let mut compact = String::with_capacity(self.0.len());
        for token in tokens(self.0) {
            match token.contains("\\u").then(|| Self(token).text()).flatten() {
                Some(text) => compact.push_str(&Value::from(text).to_string()),
                None => compact.push_str(token),
            }
        }
        compact
    }

    /// Returns the value's byte range in the `document` that it was read from.
    pub fn place_in(self, document: &str) -> Range<usize> {
        let start = self.0.as_ptr().addr() - document.as_ptr().addr();
        start..start + self.0.len()
    }
}

impl<'a> From<&'a RawValue> for Raw<'a> {
    fn from(value: &'a RawValue) -> Self {
        Self(value.get())
    }
}

impl<'a> Fields<'a> {
    pub fn parse(object: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(object).map(Self)
    }

    pub fn get(&self, name: &str) -> Raw<'a> {
        self.0.get(name).map_or(Raw::default(), |value| Raw(value.get()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Returns the value of the first of `names` that is set.
    pub fn first(&self, names: &[&str]) -> Raw<'a> {
        names.iter().map(|name| self.get(name)).find(|value| value.is_set()).unwrap_or_default()
    }

    /// Returns the field's text, or an empty string if it is not a string.
    pub fn text(&self, name: &str) -> String {
        self.get(name).text().unwrap_or_default()
    }

    /// Returns all fields in document order.
    pub fn all(&self) -> Vec<(&str, Raw<'a>)> {
        let mut all: Vec<_> = self.0.iter().map(|(name, value)| (name.as_str(), Raw(value.get()))).collect();
        all.sort_by_key(|(_, value)| value.0.as_ptr());
        all
    }
}

/// Returns whether `json` has `words` anywhere. It is a quick test that spares most documents a closer look.
pub fn mentions(json: &str, words: &str) -> bool {
    memchr::memmem::find(json.as_bytes(), words.as_bytes()).is_some()
}

/// Splits JSON into whole strings and single other characters, skipping whitespace.
fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        json = json.trim_ascii_start();
        let end = if *json.as_bytes().first()? == b'"' { string_length(json.as_bytes()) } else { 1 };
        let (token, rest) = json.split_at(end);
        json = rest;
        Some(token)
    })
}

/// Returns `document` with each range replaced. The ranges must not overlap.
pub fn splice(document: &[u8], mut edits: Vec<(Range<usize>, String)>) -> Vec<u8> {
    edits.sort_by_key(|(range, _)| range.start);
    let mut spliced = Vec::with_capacity(document.len());
    let mut copied = 0;
    for (range, new) in edits {
        spliced.extend(&document[copied..range.start]);
        spliced.extend(new.as_bytes());
        copied = range.end;
    }
    spliced.extend(&document[copied..]);
    spliced
}

/// Counts of what parsing would build, taken without parsing. The bytes need not be valid JSON.
#[derive(Clone, Copy, Default)]
pub struct JsonStats {
    pub bytes: usize,
    /// The number of objects that are at most three levels deep, as a request's messages are.
    pub outer_objects: usize,
    pub objects: usize,
    pub values: usize,
    /// The greatest nesting depth of lists and objects.
    pub depth: usize,
}

impl JsonStats {
    pub fn of(json: &[u8]) -> Self {
        let (mut stats, mut depth) = (Self { bytes: json.len(), ..Self::default() }, 0_usize);
        for (_, sign) in signs(json) {
            match sign {
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            stats.outer_objects += usize::from(sign == b'{' && depth <= 3);
            stats.objects += usize::from(sign == b'{');
            stats.values += usize::from(b",[".contains(&sign));
            stats.depth = stats.depth.max(depth);
        }
        stats
    }
}

/// Returns each bracket and comma that is outside a string, with its offset.
fn signs(json: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        loop {
            let (at, byte) = (next, *json.get(next)?);
            next += if byte == b'"' { string_length(&json[at..]) } else { 1 };
            if matches!(byte, b'[' | b']' | b'{' | b'}' | b',') {
                return Some((at, byte));
            }
        }
    })
}

/// Measures the leading string, quotes included. It searches for quotes, since code has far more backslashes.
fn string_length(json: &[u8]) -> usize {
    let is_escaped = |at: usize| json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', &json[1..]).find(|&at| !is_escaped(at + 1)).map_or(json.len(), |at| at + 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn values_are_read_as_javascript_reads_them() {
        let raw = Raw::parse(r#" {"z": 1, "none": null, "half": "a\ud83d", "z": 1.50E0, "list": [ ]} "#).unwrap();
        let fields = raw.fields();
        assert_eq!(Vec::from_iter(fields.all().iter().map(|(name, _)| *name)), ["none", "half", "z", "list"]);
        assert_eq!(fields.first(&["absent", "none", "z"]).number(), Some(1.5));
        assert_eq!([fields.text("half"), fields.text("z"), fields.text("absent")], ["a\u{fffd}", "", ""]);
        assert!(fields.has("none") && !raw.get("none").is_set() && !raw.get("z").get("z").is_set());
        assert!(raw.items().is_empty() && raw.get("list").items().is_empty());
        assert_separates(|json| Raw::parse(json).is_ok(), &["7", "[{}]"], &["", "[1,]", "{} {}", "\"a"]);
    }

    #[test]
    fn compacting_keeps_numbers_and_the_text_of_strings() {
        let cases = [
            ("[ 1.50E0, 12345678901234567890123 ]", "[1.50E0,12345678901234567890123]"),
            (r#"{ "a b" : "\u00e9 \ud83d\ude00" }"#, r#"{"a b":"é 😀"}"#),
            (r#"[ "\\u00e9 \\", "\" \u000a" ]"#, r#"["\\u00e9 \\","\" \n"]"#),
        ];
        for (json, compact) in cases {
            assert_eq!(Raw::parse(json).unwrap().compact(), compact);
        }
    }

    #[test]
    fn stats_ignore_strings_and_accept_invalid_json() {
        for (json, expected) in
            [(r#"[{"a":[{"b":"{[,\"["}]},{}]"#, [3, 2, 4]), (r#"]]{"open"#, [1, 1, 1]), ("", [0; 3])]
        {
            let stats = JsonStats::of(json.as_bytes());
            assert_eq!([stats.objects, stats.outer_objects, stats.depth], expected, "{json}");
        }
    }

    #[test]
    fn property_items_agree_with_a_parser_and_can_be_spliced() {
        for_seeds(200, |random| {
            let [a, b, c] = [(); 3].map(|()| noise(random, &["\\\"", "\\u0041", "],"]));
            let mut values = json!([a, { b: [c, []] }, null, -1.5]);
            let document = format!("{values:#}");
            let raw = Raw::parse(&document).unwrap();
            assert_eq!(raw.compact(), values.to_string());
            let items = raw.items();
            assert_eq!(Value::from_iter(items.iter().map(|item| crate::json::parse(item.json()).unwrap())), values);
            let edits = [2, 0].map(|at| (items[at].place_in(&document), "true".into()));
            (values[0], values[2]) = (true.into(), true.into());
            assert_eq!(splice(document.as_bytes(), edits.into()), format!("{values:#}").into_bytes());
        });
    }
}
