//! OpenClaw's `sessions.json`, which says which file each conversation is in.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::IoContext;
use crate::{Error, Result, durable};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
struct Pointer<'a> {
    session_id: Option<&'a RawValue>,
    session_file: Option<&'a RawValue>,
}

/// Moves whatever points at the old session to the new one. Every other byte stays as it is.
pub fn repoint(old_path: &Path, old_id: &Value, new_path: &Path, new_id: &Value) -> Result<()> {
    let path = old_path.with_file_name("sessions.json");
    if !path.exists() {
        return Ok(());
    }
    // Other recap processes may be rotating other conversations of this folder.
    let folder = File::open(durable::folder(&path)).cannot("open the folder of", &path)?;
    folder.lock().cannot("lock the folder of", &path)?;
    let json = fs::read_to_string(&path).cannot("read", &path)?;
    let sessions: HashMap<String, &RawValue> = serde_json::from_str(&json).map_err(|cause| {
        Error::input(format!("{} is not OpenClaw's index of sessions ({cause}). Mend it", path.display()))
    })?;

    let text = |raw: &RawValue| serde_json::from_str::<String>(raw.get()).unwrap_or_default();
    let mut edits = Vec::new();
    for pointer in sessions.values().filter_map(|session| serde_json::from_str::<Pointer>(session.get()).ok()) {
        // By name, since the folder may be mounted elsewhere than where OpenClaw saw it.
        let by_file = pointer.session_file.map(|file| Path::new(&text(file)).file_name() == old_path.file_name());
        if !by_file.unwrap_or_else(|| pointer.session_id.is_some_and(|id| *old_id == text(id))) {
            continue;
        }
        let new_file = Value::from(new_path.to_string_lossy());
        edits.extend(pointer.session_file.map(|file| (file, new_file.to_string())));
        edits.extend(pointer.session_id.map(|id| match pointer.session_file {
            Some(_) => (id, new_id.to_string()),
            None => (id, format!("{new_id}, \"sessionFile\": {new_file}")),
        }));
    }
    if edits.is_empty() {
        return Ok(());
    }
    let start = |raw: &RawValue| raw.get().as_ptr().addr() - json.as_ptr().addr();
    edits.sort_by_key(|(raw, _)| std::cmp::Reverse(start(raw)));
    let mut moved = json.clone();
    for (raw, new) in edits {
        moved.replace_range(start(raw)..start(raw) + raw.get().len(), &new);
    }
    let access = durable::Access::Like(fs::metadata(&path).cannot("inspect", &path)?);
    durable::replace(&path, access, moved.as_bytes())
}
