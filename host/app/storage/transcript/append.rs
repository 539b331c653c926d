//! Adding entries, durably and without disturbing another writer.

use std::path::Path;
use std::time::Duration;

use recap_core::conversation::Key;
use recap_core::formats::pi::entry::{Entry, Place};
use recap_core::formats::pi::link::LinkKind;
use recap_core::{Error, IoContext, Result};
use serde_json::Value;

use super::Transcript;
use super::source::{MAX_LINE_BYTES, Source};
use crate::os::durable::{self, Access};

/// How long another process gets to finish a line that it seems to be writing.
const UNFINISHED_LINE_WAIT: Duration = Duration::from_millis(50);

impl Transcript {
    /// The place for a new entry that follows `parent`.
    pub(crate) fn place_after(&self, parent: Option<usize>) -> Result<Place> {
        let parent = parent.map(|parent| self.id(parent)).transpose()?;
        Ok(Place { version: self.index.version, id: self.unused_id(), parent })
    }

    pub(crate) fn entry_count(&self) -> usize {
        self.index.entries.len()
    }

    fn unused_id(&self) -> String {
        loop {
            let mut id = uuid::Uuid::new_v4().to_string();
            // Ids are short only if the whole file was read, since a short one might collide with an unread entry.
            if self.index.version < 4 && self.index.is_whole() {
                id.truncate(8);
            }
            if self.index.find(Key::of(&id)).is_none() {
                return id;
            }
        }
    }

    /// Appends `entries` in one write. Returns the offset at which they landed,
    /// which is past the known end if another process wrote first.
    pub(crate) fn append(&mut self, entries: &[Entry]) -> Result<u64> {
        if entries.is_empty() {
            return Ok(self.bytes());
        }
        let mut bytes = if self.has_torn_end().cannot("read", &self.path)? { vec![b'\n'] } else { Vec::new() };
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

    /// Whether the last line lacks its end for good. The kernel shows another process's write page by page, and a
    /// newline that was added for such a line would land after it as an empty one.
    fn has_torn_end(&self) -> std::io::Result<bool> {
        if !self.ends_mid_line() || !self.is_file() {
            return Ok(self.ends_mid_line());
        }
        std::thread::sleep(UNFINISHED_LINE_WAIT);
        Ok(self.source.len()? == self.index.end)
    }

    pub(crate) fn append_messages(&mut self, messages: Vec<Value>) -> Result<()> {
        self.append_chain(messages, Entry::of_message)
    }

    /// Appends an entry for each value to the active branch, in one write so that no other process's comes between them.
    pub(super) fn append_chain<T>(&mut self, values: Vec<T>, entry: impl Fn(&Place, T) -> Entry) -> Result<()> {
        let mut place = self.place_after(self.leaf())?;
        let mut entries = Vec::new();
        for value in values {
            entries.push(entry(&place, value));
            place.parent = Some(std::mem::replace(&mut place.id, self.unused_id()));
        }
        self.append(&entries).map(drop)
    }

    pub(crate) fn append_flush_mark(&mut self, provisional: bool) -> Result<()> {
        let entry = Entry::flush_mark(&self.place_after(self.leaf())?, provisional);
        self.append(&[entry]).map(drop)
    }

    /// Whether memory was flushed since the last compaction.
    pub(crate) fn has_flush_mark(&self) -> Result<bool> {
        let cycle = self.branch().take_while(|&position| !self.is_compaction(position));
        for position in cycle.filter(|&position| matches!(self.index.entries[position].kind, LinkKind::Other)) {
            if self.entry(position)?.marks_flush(Some(position) == self.leaf()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes what has been read of this transcript, then any `compaction`, to a new file.
    pub(crate) fn write_copy(&self, path: &Path, compaction: Option<&Entry>) -> Result<()> {
        if let Some(foreign) = &self.foreign {
            return foreign.write_copy(&self.path, path, compaction.map(Entry::as_addition));
        }
        durable::create(path, self.access()?, |file| {
            self.source.copy(0..self.bytes(), file)?;
            if self.ends_mid_line() {
                writeln!(file)?;
            }
            compaction.iter().try_for_each(|entry| writeln!(file, "{entry}"))
        })
    }

    /// Returns the permissions for a new file that is made from this transcript.
    pub(super) fn access(&self) -> Result<Access> {
        self.source.access().cannot("inspect", &self.path)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::super::{Need, open_file};
    use super::*;

    #[test]
    fn a_line_that_was_read_half_written_is_followed_by_no_empty_one() {
        let mut file = tempfile::Builder::new().append(true).tempfile().unwrap();
        write!(file, "{}\n{{\"type\":\"custom\",", Entry::header(3, "id", "/".into())).unwrap();
        let source = Source::File(open_file(file.path(), true).unwrap());
        let mut transcript = Transcript::read(file.path(), source, Need::WHOLE_FILE).unwrap();
        writeln!(file, r#""id":"a","parentId":null}}"#).unwrap();
        transcript.append_flush_mark(false).unwrap();
        let stored = std::fs::read_to_string(file.path()).unwrap();
        let is_json = |line| serde_json::from_str::<Value>(line).is_ok();
        assert_eq!(Vec::from_iter(stored.lines().map(is_json)), [true; 3], "{stored}");
    }
}
