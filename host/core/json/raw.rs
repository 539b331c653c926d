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
