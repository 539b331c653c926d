//! Adding entries, durably and without disturbing another writer.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::Transcript;
use super::source::{MAX_LINE_BYTES, Source};
use crate::error::IoContext;
use crate::message::Key;
use crate::{Error, Result};

impl Transcript {
    /// An entry in this file's version that follows `parent` and has `fields`.
    pub(crate) fn new_entry(&self, entry_type: &str, parent: Option<usize>, fields: Value) -> Result<Value> {
        let mut entry = json!({ "type": entry_type });
        if self.index.version > 1 {
            entry["id"] = self.unused_id().into();
            entry["parentId"] = parent.map(|parent| self.id(parent)).transpose()?.into();
        }
        entry["timestamp"] = now().into();
        if let (Value::Object(entry), Value::Object(fields)) = (&mut entry, fields) {
            entry.extend(fields);
        }
        Ok(entry)
    }

    /// Makes a compaction entry keep all from `first_kept` on, or nothing.
    pub(crate) fn set_first_kept(&self, entry: &mut Value, first_kept: Option<usize>) -> Result<()> {
        if self.index.version == 1 {
            entry["firstKeptEntryIndex"] = first_kept.unwrap_or(self.index.entries.len()).into();
        } else {
            entry["firstKeptEntryId"] = match first_kept {
                Some(position) => self.id(position)?.into(),
                None => entry["id"].clone(),
            };
        }
        Ok(())
    }

    fn unused_id(&self) -> String {
        loop {
            let mut id = uuid::Uuid::new_v4().to_string();
            if self.index.version < 4 {
                id.truncate(8);
            }
            if self.index.find(Key::of(&id)).is_none() {
                return id;
            }
        }
    }

    /// Appends `entries` in one write. Returns the offset at which they landed,
    /// which is past the known end if another process wrote first.
    pub(crate) fn append(&mut self, entries: &[Value]) -> Result<u64> {
        let mut bytes = if self.ends_mid_line() { vec![b'\n'] } else { Vec::new() };
        for entry in entries {
            let line = entry.to_string();
            if line.len() > MAX_LINE_BYTES {
                return Err(Error::input(format!(
                    "a message may take {} MiB at most. Send less",
                    MAX_LINE_BYTES >> 20
                )));
            }
            bytes.extend(line.as_bytes());
            bytes.push(b'\n');
        }
        let offset = match &mut self.source {
            Source::File(file) => append_whole(file, &bytes).cannot("append to", &self.path)?,
            Source::Memory(stored) => {
                stored.extend(bytes);
                self.index.end
            }
        };
        self.refresh()?;
        Ok(offset)
    }

    /// Writes what has been read of this transcript, then `entries`, to a new file.
    pub(crate) fn write_copy(&self, path: &Path, end: u64, entries: &[Value]) -> Result<()> {
        self.create_beside(path, |file| {
            const CHUNK: u64 = 1 << 20;
            let mut last = None;
            for offset in (0..end).step_by(CHUNK as usize) {
                let chunk = self.source.read(offset, CHUNK.min(end - offset) as usize)?;
                last = chunk.last().copied();
                file.write_all(&chunk)?;
            }
            if last != Some(b'\n') {
                writeln!(file)?;
            }
            entries.iter().try_for_each(|entry| writeln!(file, "{entry}"))
        })
    }

    /// Creates a file that is no more readable than this transcript.
    pub(super) fn create_beside(
        &self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let mode = match &self.source {
            Source::File(file) => file.metadata().cannot("inspect", &self.path)?.permissions().mode() & 0o666 | 0o600,
            Source::Memory(_) => 0o600,
        };
        crate::durable::create(path, mode, write)
    }
}

pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

fn append_whole(file: &mut File, bytes: &[u8]) -> io::Result<u64> {
    // One `write`, unlike `write_all`, cannot let another process's line into the middle of ours.
    let written = file.write(bytes)?;
    let end = file.stream_position()?;
    let start = end - written as u64;
    let outcome = if written == bytes.len() { file.sync_data() } else { Err(io::ErrorKind::StorageFull.into()) };
    if outcome.is_err() && file.metadata()?.len() == end {
        // A torn line would swallow the next entry that the agent appends.
        file.set_len(start)?;
    }
    outcome.map(|()| start)
}
