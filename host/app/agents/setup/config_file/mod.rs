//! Changing keys of a config file. Its comments and its layout stay.

mod json;
mod toml;
mod undo;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use recap_core::IoContext;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Shallow;
use crate::os::durable;
use undo::Reversible;
pub use undo::Undo;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    key: Vec<String>,
    action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    Set(Value),
    Remove,
    AddItem(String),
    RemoveItem(String),
}

/// A config as it is on the disk.
pub struct ConfigFile {
    pub path: PathBuf,
    /// It is `None` if there is no file.
    text: Option<String>,
    pub value: Value,
}

impl Edit {
    pub fn set(key: &[&str], value: impl Into<Value>) -> Self {
        Self { key: key.iter().map(|&part| part.into()).collect(), action: Action::Set(value.into()) }
    }

    pub fn add_item(key: &[&str], item: &str) -> Self {
        Self { action: Action::AddItem(item.into()), ..Self::set(key, Value::Null) }
    }

    /// Returns each object on the way to the key, as far as `config` has them.
    pub fn objects_in<'a>(&'a self, config: &'a Value) -> impl Iterator<Item = &'a Value> {
        (0..=self.key.len()).map_while(move |parts| at(config, &self.key[..parts]))
    }

    /// Makes the edit in the parsed config. Returns `None` if a value of another type is in the way.
    fn apply_to(&self, config: &mut Value) -> Option<()> {
        let (name, parents) = self.key.split_last()?;
        let parent =
            parents.iter().try_fold(config, |it, part| Some(it.as_object_mut()?.entry(part).or_insert(json!({}))));
        let parent = parent?.as_object_mut()?;
        match &self.action {
            Action::Set(value) => _ = parent.insert(name.clone(), value.clone()),
            Action::Remove => _ = parent.remove(name),
            Action::AddItem(item) => parent.entry(name).or_insert(json!([])).as_array_mut()?.push(json!(item)),
            Action::RemoveItem(item) => parent.get_mut(name)?.as_array_mut()?.retain(|other| other != item),
        }
        Some(())
    }
}

impl std::fmt::Display for Edit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let key = self.key.join(".");
        match &self.action {
            Action::Set(value) => write!(formatter, "set {key} to {value}"),
            Action::Remove => write!(formatter, "remove {key}"),
            Action::AddItem(item) => write!(formatter, "add {} to {key}", json!(item)),
            Action::RemoveItem(item) => write!(formatter, "take {} out of {key}", json!(item)),
        }
    }
}

impl ConfigFile {
    /// Reads TOML or JSON5, by the file's ending. A missing file counts as empty.
    pub fn read(path: &Path) -> Result<Self> {
        match fs::read_to_string(path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && !path.is_symlink() => Self::parse(path, None),
            read => Self::parse(path, Some(read.cannot("read", path)?)),
        }
    }

    fn parse(path: &Path, text: Option<String>) -> Result<Self> {
        let shown = path.display();
        let value = match text.as_deref().map(|text| text.trim_start_matches(BYTE_ORDER_MARK)) {
            None => json!({}),
            // The error's full text would quote the line, which may hold a key.
            Some(text) if is_toml(path) => toml_edit::de::from_str(text).map_err(|cause| {
                let line = cause.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
                anyhow!("{shown} is not valid TOML at line {line}: {}", cause.message().trim_end())
            })?,
            Some(text) => json5::from_str::<Shallow>(text).with_context(|| format!("{shown} is not valid JSON5"))?.0,
        };
        Ok(Self { path: path.into(), text, value })
    }

    /// Returns the file with `edits` made, and the way back. Nothing is written.
    pub fn edited(&self, edits: &[Edit]) -> Result<(Self, Undo)> {
        let is_locked = fs::metadata(&self.path).is_ok_and(|file| file.permissions().readonly());
        ensure!(!is_locked, "{} is read-only", self.path.display());
        let mut file = Self { path: self.path.clone(), text: self.text.clone(), value: self.value.clone() };
        let mut reversible = Vec::new();
        for edit in edits {
            reversible.push(Reversible::new(edit, &file.value));
            file = file.with(edit)?;
        }
        let undo = Undo::new(self, &file, reversible);
        Ok((file, undo))
    }

    /// The result is parsed again and compared, so that no other value can change unseen.
    fn with(self, edit: &Edit) -> Result<Self> {
        let whole = self.text.as_deref().unwrap_or_default();
        let text = whole.trim_start_matches(BYTE_ORDER_MARK);
        let edited = if is_toml(&self.path) { toml::edit(text, edit) } else { json::edit(text, edit) };
        let edited = edited.map(|edited| with_comments_of(text, edited));
        let edited = edited.map(|edited| whole[..whole.len() - text.len()].to_owned() + &edited);
        let mut expected = self.value;
        match (edit.apply_to(&mut expected), edited.map(|text| Self::parse(&self.path, Some(text)))) {
            (Some(()), Some(Ok(file))) if without_empty(&file.value) == without_empty(&expected) => Ok(file),
            _ => bail!("{} is written in a way that recap cannot {edit} in", self.path.display()),
        }
    }

    pub fn write(&self) -> Result<()> {
        Ok(durable::rewrite(&self.path, self.text.as_deref().unwrap_or_default().as_bytes())?)
    }
}

/// A comment goes with the key that it stands above or in. If that was removed, the comment moves to the end.
fn with_comments_of(before: &str, mut after: String) -> String {
    let line_break = if before.contains("\r\n") { "\r\n" } else { "\n" };
    for comment in before.lines().map(str::trim).filter(|line| line.starts_with('#') || line.starts_with("//")) {
        if !after.contains(comment) {
            after = [after.trim_end(), comment, ""].join(line_break);
        }
    }
    after
}

pub fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "toml")
}

fn at<'a>(config: &'a Value, key: &[String]) -> Option<&'a Value> {
    key.iter().try_fold(config, |parent, part| parent.get(part))
}

/// In TOML, a table that has no heading of its own goes with its last key.
fn without_empty(value: &Value) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    let fields = fields.iter().map(|(name, field)| (name.clone(), without_empty(field)));
    Value::Object(fields.filter(|(_, field)| *field != json!({})).collect())
}

#[cfg(test)]
mod tests;
