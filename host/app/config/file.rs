//! Reading a JSON5 config file and the files it includes.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use recap_core::{Error, IoContext, Result};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const INCLUDE: &str = "$include";
pub const USED_SECTIONS: [&str; 5] = ["agents", "env", "models", "recap", "session"];
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_FILES: usize = 256;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_NESTING: usize = 64;

/// Reads the `sections` of `path`, and adds every file that it tries to read to `files`.
pub fn load(path: &Path, sections: &[&str], other_roots: &[PathBuf], files: &mut Vec<PathBuf>) -> Result<Value> {
    let folder = std::path::absolute(path).cannot("find", path)?.with_file_name("");
    let roots = [&folder].into_iter().chain(other_roots).map(|root| fs::canonicalize(root).unwrap_or(root.clone()));
    let config = Loader { roots: roots.collect(), sections, files, chain: Vec::new() }.file(path, true)?;
    match config.is_object() {
        true => Ok(config),
        false => Err(Error::config(format!("{} must hold one object, such as {{ agents: {{}} }}", path.display()))),
    }
}

/// What happens when both sides of a merge are lists.
#[derive(Clone, Copy)]
pub enum Lists {
    /// As OpenClaw's `$include` does.
    Join,
    Replace,
}

pub fn merge(base: &mut Value, over: Value, lists: Lists) {
    match (base, over, lists) {
        (Value::Object(base), Value::Object(over), _) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value, lists);
            }
        }
        (Value::Array(base), Value::Array(over), Lists::Join) => base.extend(over),
        (base, over, _) => *base = over,
    }
}

struct Loader<'a> {
    /// The config's folder comes first.
    roots: Vec<PathBuf>,
    sections: &'a [&'a str],
    files: &'a mut Vec<PathBuf>,
    /// The files that are being included, outermost first.
    chain: Vec<PathBuf>,
}

impl Loader<'_> {
    fn file(&mut self, path: &Path, is_top_level: bool) -> Result<Value> {
        self.files.push(path.to_owned());
        let Shallow(mut value) = parse(path)?;
        if let (Value::Object(sections), true) = (&mut value, is_top_level) {
            sections.retain(|name, _| name == INCLUDE || self.sections.contains(&name.as_str()));
        }
        self.chain.push(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
        self.resolve(&mut value, path, is_top_level)?;
        self.chain.pop();
        Ok(value)
    }

    fn resolve(&mut self, value: &mut Value, file: &Path, is_top_level: bool) -> Result<()> {
        let object = match value {
            Value::Array(items) => return items.iter_mut().try_for_each(|item| self.resolve(item, file, false)),
            Value::Object(object) => object,
            _ => return Ok(()),
        };
        let includes = object.shift_remove(INCLUDE);
        object.values_mut().try_for_each(|child| self.resolve(child, file, false))?;
        let names = match includes {
            None => return Ok(()),
            Some(Value::Array(names)) => names,
            Some(name) => vec![name],
        };
        let siblings = std::mem::take(object);
        for name in names {
            merge(value, self.include(&name, file, is_top_level)?, Lists::Join);
        }
        if !siblings.is_empty() {
            merge(value, siblings.into(), Lists::Join);
        }
        Ok(())
    }

    fn include(&mut self, name: &Value, file: &Path, is_top_level: bool) -> Result<Value> {
        let refuse = |problem: String| Err(Error::config(format!("{}: {INCLUDE} {name} {problem}", file.display())));
        let Some(relative) = name.as_str() else { return refuse("must be a path or a list of paths".into()) };
        let path = file.with_file_name("").join(relative);
        let real = match fs::canonicalize(&path) {
            Ok(real) => real,
            Err(cause) => {
                self.files.push(path);
                return refuse(format!("cannot be read: {cause}"));
            }
        };
        if !self.roots.iter().any(|root| real.starts_with(root)) {
            let own = self.roots[0].display();
            refuse(format!(
                "is outside the config's folder. Move it into {own}, or add its folder to OPENCLAW_INCLUDE_ROOTS"
            ))
        } else if self.chain.contains(&real) {
            refuse("includes itself. Break the cycle".into())
        } else if self.chain.len() > MAX_INCLUDE_DEPTH {
            refuse(format!("is over the limit of {MAX_INCLUDE_DEPTH} includes deep"))
        } else if self.files.len() >= MAX_FILES {
            refuse(format!("is over the limit of {MAX_FILES} included files"))
        } else {
            self.file(&path, is_top_level)
        }
    }
}

pub fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let invalid = |problem: String| Error::config(format!("cannot read the config {}: {problem}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| invalid(cause.to_string()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(invalid(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = String::from_utf8(bytes).map_err(|_| invalid("it is not UTF-8. Save it as UTF-8".into()))?;
    if text.trim().is_empty() {
        return Err(invalid("it is empty. Put {} in it, or remove it".into()));
    }
    json5::from_str(&text).map_err(|cause| {
        let hint = match cause.to_string() {
            said if said.starts_with("EOF") => ". Close the bracket or the quote that opens there",
            _ if !text.trim_start_matches('\u{feff}').trim_start().starts_with(['{', '/']) => ". Put it all inside { }",
            _ => "",
        };
        invalid(format!("it is not valid JSON5: {cause}{hint}"))
    })
}

/// A value that is refused before its nesting can overflow the stack, which json5 does not check.
pub struct Shallow(pub Value);

impl<'de> serde::Deserialize<'de> for Shallow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Depth(0).deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Copy)]
struct Depth(usize);

impl<'de> DeserializeSeed<'de> for Depth {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.0 > MAX_NESTING {
            return Err(D::Error::custom(format!("nesting is over the limit of {MAX_NESTING} levels")));
        }
        deserializer.deserialize_any(Self(self.0 + 1))
    }
}

macro_rules! visit_scalars {
    ($($visit:ident: $scalar:ty),*) => {$(
        fn $visit<E>(self, value: $scalar) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Depth {
    type Value = Value;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a JSON5 value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    /// JSON has no `Infinity` or `NaN`. As `null` it would read as unset, and as text its key can refuse it.
    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if number.is_finite() { number.into() } else { number.to_string().into() })
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = fields.next_key()? {
            object.insert(key, fields.next_value_seed(self)?);
        }
        Ok(object.into())
    }
}
