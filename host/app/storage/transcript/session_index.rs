//! OpenClaw's `sessions.json`, which says which file each conversation is in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use recap_core::json::raw::{Raw, splice};
use recap_core::{Error, IoContext, Result};
use serde_json::Value;

use super::lock;
use crate::os::durable;

const NAME: &str = "sessions.json";

/// The index beside a transcript, locked against other recap processes until this is dropped.
pub struct SessionIndex {
    path: PathBuf,
    _lock: File,
}

/// Whether the index beside `transcript` may still point at it. Asking this takes no lock.
pub fn names(transcript: &Path) -> bool {
    let id = || Some(transcript.file_stem()?.to_str()?.rsplit('_').next()?.to_owned());
    fs::read_to_string(transcript.with_file_name(NAME)).ok().zip(id()).is_some_and(|(json, id)| json.contains(&id))
}

impl SessionIndex {
    /// Locks the index, since other processes may be rotating in the same folder. Returns `None` if there is no index.
    pub fn lock(transcript: &Path, timeout: Duration) -> Result<Option<Self>> {
        let path = transcript.with_file_name(NAME);
        if !path.exists() {
            return Ok(None);
        }
        let folder = File::open(durable::folder(&path)).cannot("open the folder of", &path)?;
        lock::exclude_all(&folder, &path, timeout)?;
        Ok(Some(Self { path, _lock: folder }))
    }

    /// Moves whatever points at the old session to the new one. Every other byte stays as it is.
    pub fn repoint(&self, old_path: &Path, old_id: &str, new_path: &Path, new_id: &str) -> Result<()> {
        let path = &self.path;
        let json = fs::read_to_string(path).cannot("read", path)?;
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::input(format!("{} is not OpenClaw's index of sessions ({cause}). Fix it", path.display()))
        };
        let sessions = Raw::parse(&json).map_err(|cause| unusable(&cause))?;
        if !sessions.is_object() {
            return Err(unusable(&"it is no object"));
        }

        let (new_id, new_file) = (Value::from(new_id), Value::from(new_path.to_string_lossy()));
        let mut edits = Vec::new();
        for (_, session) in sessions.fields().all() {
            let (id, file) = (session.get("sessionId"), session.get("sessionFile"));
            let is_moving = match file.text() {
                // Only names are compared, since the folder may be mounted elsewhere than where OpenClaw saw it.
                Some(file) => Path::new(&file).file_name() == old_path.file_name(),
                None => id.text().is_some_and(|id| id == old_id),
            };
            if is_moving && file.is_set() {
                edits.push((file.place_in(&json), new_file.to_string()));
                edits.extend(id.is_set().then(|| (id.place_in(&json), new_id.to_string())));
            } else if is_moving {
                edits.push((id.place_in(&json), format!("{new_id}, \"sessionFile\": {new_file}")));
            }
        }
        if edits.is_empty() {
            return Ok(());
        }
        let access = durable::Access::Like(fs::metadata(path).cannot("inspect", path)?);
        durable::replace(path, access, &splice(json.as_bytes(), edits))
    }
}
