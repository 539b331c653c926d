//! Reading a transcript's lines into its index: on all cores, and from the end where that is enough.

use std::ops::Range;

use rayon::prelude::*;
use recap_core::formats::pi::link::{self, Link};
use recap_core::{Error, IoContext, Result};

use super::Transcript;
use super::index::{Index, IndexEntry, Scanned};
use super::source::{MAX_FILE_BYTES, MAX_LINE_BYTES, Unread};
use super::warnings::Line;

pub const USUAL_HEADER_BYTES: u64 = 4 << 10;
/// How much one core reads at a time. A chunk stays in that core's cache between the read and the parse.
const CHUNK_BYTES: u64 = 128 << 10;
/// A file up to this size is read whole, which takes some tens of milliseconds and finds all of its damage.
const SMALL_FILE_BYTES: u64 = 32 << 20;

/// What the transcript is opened for.
#[derive(Clone, Copy)]
pub struct Need {
    /// Whether everything before the context is needed too.
    pub whole_file: bool,
    /// Whether all of the context's messages are needed, in which case they are parsed only once.
    pub messages: bool,
}

impl Need {
    pub const CONTEXT: Self = Self { whole_file: false, messages: false };
    pub const WHOLE_FILE: Self = Self { whole_file: true, messages: false };
}

impl Transcript {
    pub(super) fn read_first(&mut self, need: Need) -> Result<()> {
        let end = self.length()?;
        self.index = self.read_header(end)?;
        // Version 1 identifies an entry by its position from the start, so all of it must be read.
        let reads_all = need.whole_file || end <= SMALL_FILE_BYTES || self.index.version == 1;
        // When a large file is read whole, most of its messages are not in the context, so none is kept.
        let keeps_messages = need.messages && (!reads_all || end <= SMALL_FILE_BYTES);
        let floor = self.index.header_end();
        let mut first_entry = end;
        loop {
            let known = self.index.start;
            // So long a stretch with no entry may be a line over the limit, which only reading its start reveals.
            let has_long_gap = first_entry - known > MAX_LINE_BYTES as u64;
            let step = if reads_all || has_long_gap { known } else { ((end - known) / 3).max(2 * CHUNK_BYTES) };
            let start = known.saturating_sub(step).max(floor);
            let scanned = self.scan(start..known, end, keeps_messages)?;
            first_entry = scanned.entries.first().map_or(first_entry, |entry| entry.offset);
            self.index.prepend(scanned, start);
            if self.index.has_context() {
                return Ok(());
            }
        }
    }

    pub(super) fn read_appended(&mut self) -> Result<()> {
        let end = self.length()?;
        if end > self.index.end && self.ends_mid_line() {
            // The unfinished line may have been completed since.
            self.index.forget_entries();
        }
        let scanned = self.scan(self.index.end..end, end, false)?;
        self.index.append(scanned, end);
        Ok(())
    }

    fn length(&self) -> Result<u64> {
        let bytes = self.source.len().cannot("read", &self.path)?;
        if bytes > MAX_FILE_BYTES {
            return Err(self.unusable(format!("it is over the limit of {} GiB", MAX_FILE_BYTES >> 30)));
        }
        Ok(bytes)
    }

    fn read_header(&self, end: u64) -> Result<Index> {
        for chunk in chunks(0..end, USUAL_HEADER_BYTES) {
            let lines = self.source.lines(chunk, end).map_err(|cause| self.unread(cause))?;
            if let Some((offset, header)) = lines.iter().next() {
                let version = link::version(header).map_err(|cause| self.unusable(cause))?;
                return Ok(Index::new(version, IndexEntry::new(offset, header, Link::HEADER), end));
            }
        }
        Err(self.unusable("it is empty. Pass a transcript of OpenClaw, pi, Claude Code or Codex"))
    }

    /// Parses the lines that start within `range`.
    fn scan(&mut self, range: Range<u64>, end: u64, keeps_messages: bool) -> Result<Scanned> {
        let scan_chunk = |chunk| {
            let (mut scanned, mut messages) = (Scanned::default(), Vec::new());
            for (offset, line) in self.source.lines(chunk, end)?.iter() {
                match Link::read(line, self.index.version, keeps_messages) {
                    Ok((link, message)) => {
                        scanned.entries.push(IndexEntry::new(offset, line, link));
                        messages.extend(message.map(|message| (offset, message)));
                    }
                    Err(cause) => {
                        let problem = format_args!("skipped, because it is not one valid entry ({cause})");
                        scanned.damage.add(Line::At(offset), problem);
                    }
                }
            }
            Ok((scanned, messages))
        };
        let chunks = Vec::from_iter(chunks(range, CHUNK_BYTES));
        let parts: Result<Vec<_>, Unread> = chunks.into_par_iter().with_max_len(1).map(scan_chunk).collect();
        let (parts, messages): (Vec<_>, Vec<_>) = parts.map_err(|cause| self.unread(cause))?.into_iter().unzip();
        messages.into_iter().rev().for_each(|messages| self.parsed.add(messages));
        let mut whole = Scanned::default();
        for part in parts {
            whole.entries.extend(part.entries);
            whole.damage.merge(part.damage);
        }
        Ok(whole)
    }

    fn unread(&self, cause: Unread) -> Error {
        match cause {
            Unread::Io(cause) => Error::cannot("read", &self.path, cause),
            Unread::LongLine(offset) => {
                self.unusable_line(offset, format_args!("is over the limit of {} MiB a line", MAX_LINE_BYTES >> 20))
            }
        }
    }
}

fn chunks(range: Range<u64>, bytes: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(bytes as usize).map(move |start| start..range.end.min(start + bytes))
}
