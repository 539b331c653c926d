//! Adding entries, durably and without disturbing another writer.

use std::path::Path;

use serde_json::{Value, json};

use super::Transcript;
use super::index::Kind;
use super::source::{MAX_LINE_BYTES, Source};
use crate::durable::{self, Access};
use crate::error::IoContext;
use crate::message::Key;
use crate::{Error, Result};

/// The `customType` of the entry that records a memory flush.
pub const FLUSH_MARK: &str = "recap.memory-flush";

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
        if entries.is_empty() {
            return Ok(self.bytes());
        }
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
            Source::File(file) => durable::append(file, &bytes).cannot("append to", &self.path)?,
            Source::Memory(stored) => {
                stored.extend(bytes);
                self.index.end
            }
        };
        self.refresh()?;
        Ok(offset)
    }

    /// Appends messages to the active branch in one write, so that a crash keeps all of them or none.
    pub(crate) fn append_messages(&mut self, messages: Vec<Value>) -> Result<()> {
        let mut entries: Vec<Value> = Vec::new();
        for message in messages {
            let mut entry = self.new_entry("message", self.leaf(), json!({ "message": message }))?;
            if let Some(parent) = entries.last().and_then(|before| before.get("id")) {
                entry["parentId"] = parent.clone();
            }
            entries.push(entry);
        }
        self.append(&entries).map(drop)
    }

    /// A `provisional` mark lapses once the conversation goes on.
    pub(crate) fn append_flush_mark(&mut self, provisional: bool) -> Result<()> {
        let entry = self.new_entry(
            "custom",
            self.leaf(),
            json!({ "customType": FLUSH_MARK, "data": { "provisional": provisional } }),
        )?;
        self.append(&[entry]).map(drop)
    }

    /// Whether memory was flushed since the last compaction.
    pub(crate) fn has_flush_mark(&self) -> Result<bool> {
        let cycle = self.branch().take_while(|&position| !self.is_compaction(position));
        for position in cycle.filter(|&position| matches!(self.index.entries[position].kind, Kind::Other)) {
            let entry = self.entry(position)?;
            if entry["customType"] == FLUSH_MARK
                && (entry["data"]["provisional"] != true || Some(position) == self.leaf())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes what has been read of this transcript, then `entries`, to a new file.
    pub(crate) fn write_copy(&self, path: &Path, entries: &[Value]) -> Result<()> {
        durable::create(path, self.access()?, |file| {
            self.source.copy(0..self.bytes(), file)?;
            if self.ends_mid_line() {
                writeln!(file)?;
            }
            entries.iter().try_for_each(|entry| writeln!(file, "{entry}"))
        })
    }

    /// For a new file that is made from this transcript.
    pub(super) fn access(&self) -> Result<Access> {
        Ok(match &self.source {
            Source::File(file) => Access::Like(file.metadata().cannot("inspect", &self.path)?),
            Source::Memory(_) => Access::Private,
        })
    }
}

pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
