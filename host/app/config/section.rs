//! Reading one object of the config: types, ranges, `${VARS}` and unknown keys.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::Duration;

use recap_core::text::pattern;
use recap_core::{Error, Result};
use regex::Regex;
use serde_json::Value;

use super::Environment;

/// Text whose unset variable is an error only for whoever needs the text.
pub type Deferred = Result<String>;

pub const POSITIVE: RangeInclusive<usize> = 1..=u32::MAX as usize;
pub const NOT_NEGATIVE: RangeInclusive<usize> = 0..=u32::MAX as usize;

/// What reading a config has found out beside its values.
#[derive(Default)]
pub struct ReadLog {
    pub warnings: RefCell<Vec<String>>,
    /// Each key that was asked for, after the path of its section. No other list of the known keys is kept.
    known: RefCell<BTreeSet<(String, String)>>,
}

impl ReadLog {
    /// The keys that were asked for in the section at `path`.
    pub fn known_in(&self, path: &str) -> Vec<String> {
        self.known.borrow().iter().filter(|(section, _)| section == path).map(|(_, key)| key.clone()).collect()
    }
}

pub struct Section<'a> {
    path: String,
    value: &'a Value,

    environment: &'a Environment,
    log: &'a ReadLog,
    /// An unset variable is an error, where otherwise its key reads as absent.
    is_strict: bool,
}

impl<'a> Section<'a> {
    pub fn root(value: &'a Value, environment: &'a Environment, log: &'a ReadLog) -> Self {
        Self { path: String::new(), value, environment, log, is_strict: false }
    }

    /// For settings whose default could do harm, such as an address or a pin.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Warns of `error`, which stops only what needs the value.
    pub fn report(&self, error: &Error, consequence: &str) {
        self.log.warnings.borrow_mut().push(format!("{error}; {consequence}"));
    }

    fn unless_unset(&self, text: Deferred) -> Result<Option<String>> {
        match text {
            Err(unset) if !self.is_strict => {
                self.report(&unset, "the value is ignored");
                Ok(None)
            }
            text => text.map(Some),
        }
    }

    pub fn raw(&self, key: &str) -> Option<&'a Value> {
        self.log.known.borrow_mut().insert((self.path.clone(), key.into()));
        self.value.get(key).filter(|value| !value.is_null())
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    /// The value is not echoed: it could be a key in the wrong place.
    pub fn invalid(&self, key: &str, expected: impl std::fmt::Display) -> Error {
        Error::config(format!("config: {} must be {expected}", self.path_of(key)))
    }

    pub fn warn(&self, key: &str, problem: &str) {
        self.log.warnings.borrow_mut().push(format!("config: {} {problem}", self.path_of(key)));
    }

    fn child(&self, key: &str, value: &'a Value) -> Result<Self> {
        if !value.is_object() && !value.is_null() {
            return Err(self.invalid(key, "an object"));
        }
        Ok(Self { path: self.path_of(key), value, ..*self })
    }

    /// An absent section reads as an empty one.
    pub fn section(&self, key: &str) -> Result<Self> {
        self.child(key, self.raw(key).unwrap_or(&Value::Null))
    }

    /// The objects of a list.
    pub fn sections(&self, key: &str) -> Result<Vec<Self>> {
        let items = self.typed(key, "a list", Value::as_array)?.into_iter().flatten();
        items.enumerate().map(|(position, item)| self.child(&format!("{key}[{position}]"), item)).collect()
    }

    /// The keys, without those that people use for comments.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let keys = self.value.as_object().into_iter().flat_map(|object| object.keys());
        keys.map(String::as_str).filter(|key| !is_comment(key))
    }

    /// The keys of a map of objects, in which an id may look like a comment.
    pub fn ids(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let entries = self.value.as_object().into_iter().flatten();
        entries.filter(|(key, value)| value.is_object() || !is_comment(key)).map(|(key, _)| key.as_str())
    }

    fn typed<T>(&self, key: &str, expected: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.raw(key).map(|value| read(value).ok_or_else(|| self.invalid(key, expected))).transpose()
    }

    /// Reads a scalar that may also be written as text, which is the only way to give it a `${VAR}`.
    fn parsed<T>(&self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let text = match self.raw(key) {
            Some(Value::String(text)) => self.unless_unset(self.expand(key, text))?,
            other => other.map(Value::to_string),
        };
        text.map(|text| parse(text.trim()).ok_or_else(|| self.invalid(key, expected))).transpose()
    }

    pub fn deferred(&self, key: &str) -> Result<Option<Deferred>> {
        Ok(self.typed(key, "text in quotes", Value::as_str)?.map(|text| self.expand(key, text)))
    }

    /// Blank text reads as absent.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let text = self.deferred(key)?.map_or(Ok(None), |text| self.unless_unset(text))?;
        Ok(text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    /// A model's or a provider's. With an unset variable it stays as it is written, so that no default takes its place.
    pub fn name(&self, key: &str) -> Result<Option<String>> {
        let Some(written) = self.typed(key, "text in quotes", Value::as_str)? else { return Ok(None) };
        let name = self.expand(key, written).unwrap_or_else(|unset| {
            self.report(&unset, "whatever needs it will fail");
            written.into()
        });
        Ok(Some(name.trim().to_owned()).filter(|name| !name.is_empty()))
    }

    pub fn texts(&self, key: &str) -> Result<Option<Vec<String>>> {
        let read = |list: &'a Value| list.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>();
        let texts = self.typed(key, r#"a list of texts, such as ["a", "b"]"#, read)?;
        let expand = |text| self.unless_unset(self.expand(key, text)).transpose();
        texts.map(|texts| texts.into_iter().filter_map(expand).collect()).transpose()
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, "true or false", |text| text.parse().ok())
    }

    pub fn integer(&self, key: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let expected = match range.end() == POSITIVE.end() {
            true => format!("a whole number, {} or more", range.start()),
            false => format!("a whole number from {} to {}", range.start(), range.end()),
        };
        let whole = |text: &str| text.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && *number >= 0.0);
        self.parsed(key, &expected, |text| whole(text).map(|number| number as usize).filter(|it| range.contains(it)))
    }

    pub fn number(&self, key: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.parsed(key, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn seconds(&self, key: &str) -> Result<Option<Duration>> {
        Ok(self.number(key, 0.001..=1e7)?.map(Duration::from_secs_f64))
    }

    /// A bare number counts minutes.
    pub fn minutes(&self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, r#"a number of minutes or a time such as "30s", "5m" or "1h""#, |text| {
            if let Ok(minutes) = text.parse::<f64>() {
                return Duration::try_from_secs_f64(minutes * 60.0).ok();
            }
            let span: jiff::Span = text.parse().ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        })
    }

    pub fn size(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, r#"a number of bytes or a size such as "20mb""#, |text| parse_size(text).ok())
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let choose = |text: &str| choices.iter().find(|(name, _)| *name == text).map(|&(_, choice)| choice);
        self.parsed(key, &format!("one of {}", names.join(", ")), choose)
    }

    /// Any JSON, with the variables in its texts expanded.
    pub fn json(&self, key: &str) -> Result<Option<Value>> {
        fn expand_all(value: &mut Value, expand: &impl Fn(&str) -> Deferred) -> Result<()> {
            match value {
                Value::String(text) => *text = expand(text)?,
                Value::Array(items) => items.iter_mut().try_for_each(|item| expand_all(item, expand))?,
                Value::Object(fields) => fields.values_mut().try_for_each(|field| expand_all(field, expand))?,
                _ => {}
            }
            Ok(())
        }
        let Some(mut value) = self.raw(key).cloned() else { return Ok(None) };
        expand_all(&mut value, &|text| self.expand(key, text))?;
        Ok(Some(value))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.get(name)
    }

    pub fn expand(&self, key: &str, text: &str) -> Deferred {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$(\$)?\{([A-Z_][A-Z0-9_]*)\}"));
        let mut unset = None;
        let expanded = VARIABLE.replace_all(text, |found: &regex::Captures| match found.get(1) {
            Some(_escape) => found[0][1..].to_owned(),
            None => self.environment.get(&found[2]).unwrap_or_else(|| {
                unset.get_or_insert(found[2].to_owned());
                String::new()
            }),
        });
        match unset {
            None => Ok(expanded.into_owned()),
            Some(name) => Err(Error::config(format!(
                "config: {} needs the environment variable {name}, which is not set",
                self.path_of(key)
            ))),
        }
    }

    /// Warns of keys that were never asked for and are not among OpenClaw's `unused` ones.
    pub fn finish(self, unused: &[&str]) {
        let asked = self.log.known_in(&self.path);
        let known = Vec::from_iter(asked.iter().map(String::as_str).chain(unused.iter().copied()));
        for key in self.keys().filter(|key| !known.contains(key)) {
            let hint =
                nearest(key, known.iter().copied()).map_or(String::new(), |name| format!(". Did you mean {name}?"));
            self.warn(key, &format!("is not a known key, and is ignored{hint}"));
        }
    }
}

pub fn is_comment(key: &str) -> bool {
    key.starts_with(['_', '$']) || key.starts_with("//")
}

/// A kilobyte is 1,024 bytes, as in OpenClaw.
pub fn parse_size(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::Config::new().with_binary().parse_size(text)
}

/// The name that `typo` most likely means.
pub fn nearest<'a>(typo: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.map(|name| (strsim::jaro_winkler(&typo.to_lowercase(), &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
