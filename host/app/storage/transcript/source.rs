//! Where a transcript's bytes are, and reading them in bounded memory.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::{memchr, memchr_iter, memrchr};

use crate::os::durable::Access;

/// Lines with base64 images reach several megabytes.
pub const MAX_LINE_BYTES: usize = 64 << 20;
pub const MAX_FILE_BYTES: u64 = 8 << 30;
const BLOCK_BYTES: usize = 4 << 20;
/// Most lines that start in a range end this soon after it.
const OVERHANG_BYTES: usize = 4 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug)]
pub enum Source {
    File(File),
    Memory(Vec<u8>),
}

impl Source {
    pub fn len(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// Returns the permissions for a new file that is made from these bytes.
    pub fn access(&self) -> io::Result<Access> {
        match self {
            Self::File(file) => file.metadata().map(Access::Like),
            Self::Memory(_) => Ok(Access::Private),
        }
    }

    pub fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.fill(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub fn copy(&self, range: Range<u64>, target: &mut dyn io::Write) -> io::Result<()> {
        let mut offsets = range.clone().step_by(BLOCK_BYTES);
        offsets.try_for_each(|offset| {
            target.write_all(&self.read(offset, BLOCK_BYTES.min((range.end - offset) as usize))?)
        })
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self {
            Self::File(file) => file.read_exact_at(buffer, offset),
            Self::Memory(bytes) => io::Read::read_exact(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer),
        }
    }

    /// The lines that start within `range`, each read to its end, or to `end` if it has no newline before that.
    pub fn lines(&self, range: Range<u64>, end: u64) -> Result<Lines, Unread> {
        // The byte before the range tells whether a line starts with it.
        let offset = range.start.saturating_sub(1);
        let last = (range.end - offset - 1) as usize;
        let mut bytes = self.read(offset, (last + OVERHANG_BYTES).min((end - offset) as usize))?;
        let first = match range.start {
            0 if bytes.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
            0 => 0,
            _ => match memchr(b'\n', &bytes[..last]) {
                Some(newline) => newline + 1,
                None => return Ok(Lines::default()),
            },
        };
        let last_start = memrchr(b'\n', &bytes[..last]).map_or(0, |newline| newline + 1);
        let mut searched = last;
        loop {
            let newline = memchr(b'\n', &bytes[searched..]).map(|at| searched + at);
            searched = newline.unwrap_or(bytes.len());
            if searched - last_start > MAX_LINE_BYTES {
                return Err(Unread::LongLine(offset + last_start as u64));
            }
            let left = (end - offset) as usize - searched;
            if newline.is_some() || left == 0 {
                bytes.truncate(searched);
                return Ok(Lines { offset, bytes, first });
            }
            let more = (searched - last_start).clamp(OVERHANG_BYTES, BLOCK_BYTES).min(left);
            bytes.resize(searched + more, 0);
            self.fill(offset + searched as u64, &mut bytes[searched..])?;
        }
    }

    /// Returns the number of the line that each of `offsets` is in. This reads everything before them.
    pub fn line_numbers(&self, mut offsets: Vec<u64>) -> io::Result<HashMap<u64, usize>> {
        offsets.sort_unstable();
        let (mut numbers, mut number, mut counted) = (HashMap::new(), 1, 0);
        for offset in offsets {
            while counted < offset {
                let block = self.read(counted, BLOCK_BYTES.min((offset - counted) as usize))?;
                number += memchr_iter(b'\n', &block).count();
                counted += block.len() as u64;
            }
            numbers.insert(offset, number);
        }
        Ok(numbers)
    }
}

#[derive(Default)]
pub struct Lines {
    offset: u64,
    bytes: Vec<u8>,
    first: usize,
}

impl Lines {
    /// Returns the lines that are not blank, each with its offset.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut start = self.first;
        let ends = memchr_iter(b'\n', &self.bytes[start..]).map(|at| self.first + at).chain([self.bytes.len()]);
        let lines = ends.map(move |end| {
            let line = (self.offset + start as u64, &self.bytes[start..end]);
            start = end + 1;
            line
        });
        lines.filter(|(_, text)| !text.trim_ascii().is_empty())
    }
}

pub enum Unread {
    Io(io::Error),
    /// The line at this offset is over the limit.
    LongLine(u64),
}

impl From<io::Error> for Unread {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}
