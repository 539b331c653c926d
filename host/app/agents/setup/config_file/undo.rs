//! Taking edits of a config file back: byte for byte if the file is as they left it, and else key by key.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use recap_core::IoContext;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use similar::{DiffTag, TextDiff};

use super::{Action, ConfigFile, Edit, at};

/// What it takes to undo some edits. It holds no copy of the file, since that may hold keys.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    pub path: PathBuf,
    is_new: bool,
    /// The hash of the edited text. While the file still has it, the `patch` restores every byte.
    sha256: String,
    /// Each gives a range of the edited text, and what stood there.
    patch: Vec<(usize, usize, String)>,
    /// These serve once the file has changed again.
    edits: Vec<Reversible>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reversible {
    edit: Edit,
    previous: Value,
    /// How many parts of the key were there before.
    existing_parts: usize,
}

impl Reversible {
    /// Notes what `config` has where `edit` is about to be made.
    pub fn new(edit: &Edit, config: &Value) -> Self {
        let previous = at(config, &edit.key).filter(|_| matches!(edit.action, Action::Set(_)));
        Self {
            edit: edit.clone(),
            previous: previous.cloned().into(),
            existing_parts: edit.objects_in(config).count() - 1,
        }
    }
}

impl Undo {
    pub fn new(before: &ConfigFile, after: &ConfigFile, edits: Vec<Reversible>) -> Self {
        let [old, new] = [before, after].map(|file| file.text.as_deref().unwrap_or_default());
        let sha256 = recap_sandbox::sha256(new.as_bytes());
        Self { path: before.path.clone(), is_new: before.text.is_none(), sha256, patch: patch(new, old), edits }
    }

    /// Returns the file without the edits, and what that changes. A value that somebody has changed since stays.
    pub fn applied_to(&self, mut file: ConfigFile) -> Result<(ConfigFile, Vec<Edit>)> {
        let mut exact = file.text.clone().filter(|text| recap_sandbox::sha256(text.as_bytes()) == self.sha256);
        let mut inverses = Vec::new();
        for Reversible { edit, previous, existing_parts } in self.edits.iter().rev() {
            let action = match (&edit.action, at(&file.value, &edit.key)) {
                // What was added to a table of ours would be invalid without the rest.
                (Action::Set(ours), Some(now)) if (ours == now || ours.is_object()) && previous.is_null() => {
                    Action::Remove
                }
                (Action::Set(ours), Some(now)) if ours == now => Action::Set(previous.clone()),
                (Action::AddItem(ours), Some(Value::Array(now))) if now.contains(&json!(ours)) => {
                    Action::RemoveItem(ours.clone())
                }
                _ => continue,
            };
            inverses.push(Edit { key: edit.key.clone(), action });
            if exact.is_some() {
                continue;
            }
            file = file.with(&inverses[inverses.len() - 1])?;
            for key in (existing_parts + 1..=edit.key.len()).rev().map(|parts| &edit.key[..parts]) {
                if at(&file.value, key).is_some_and(is_empty) {
                    file = file.with(&Edit { key: key.into(), action: Action::Remove })?;
                }
            }
        }
        if let Some(mut text) = exact.take() {
            self.patch.iter().rev().for_each(|(start, end, old)| text.replace_range(start..end, old));
            file = ConfigFile::parse(&file.path, Some(text).filter(|_| !self.is_new))?;
        }
        let is_blank = |text: &String| text.chars().all(|c| c.is_whitespace() || "{}".contains(c));
        file.text.take_if(|text| self.is_new && is_blank(text));
        Ok((file, inverses))
    }

    pub fn run(&self) -> Result<()> {
        let (file, inverses) = self.applied_to(ConfigFile::read(&self.path)?)?;
        match file.text {
            _ if inverses.is_empty() => Ok(()),
            Some(_) => file.write(),
            None => Ok(fs::remove_file(&self.path).cannot("remove", &self.path)?),
        }
    }

    /// Whether the edits gave the file this `key`, where it had none.
    pub fn has_added(&self, key: &[&str]) -> bool {
        self.edits.iter().any(|it| it.edit.key == key && it.previous.is_null())
    }

    /// Says what a person would have to take back.
    pub fn manual_steps(&self) -> String {
        let step = |Reversible { edit, previous, .. }: &Reversible| {
            let action = match &edit.action {
                Action::AddItem(item) => Action::RemoveItem(item.clone()),
                _ if previous.is_null() => Action::Remove,
                _ => Action::Set(previous.clone()),
            };
            Edit { key: edit.key.clone(), action }
        };
        self.edits.iter().map(step).join(", ")
    }
}

fn is_empty(value: &Value) -> bool {
    *value == json!({}) || *value == json!([])
}

/// Returns the ranges of `from` that must be replaced, and by what, to get `to`.
fn patch(from: &str, to: &str) -> Vec<(usize, usize, String)> {
    let offsets = |text: &str| Vec::from_iter(text.char_indices().map(|(at, _)| at).chain([text.len()]));
    let (in_from, in_to, diff) = (offsets(from), offsets(to), TextDiff::from_chars(from, to));
    let changes = diff.ops().iter().map(|op| op.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal);
    changes
        .map(|(_, old, new)| (in_from[old.start], in_from[old.end], to[in_to[new.start]..in_to[new.end]].into()))
        .collect()
}
