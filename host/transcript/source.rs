//! Where a transcript's bytes are, and reading them in bounded memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::base::durable::Access;

/// Lines with base64 images reach several megabytes.
pub const MAX_LINE_BYTES: usize = 64 << 20;
pub const MAX_FILE_BYTES: u64 = 8 << 30;
const BLOCK_BYTES: usize = 4 << 20;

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

    /// For a new file that is made from these bytes.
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

    /// Fills `block` with whole lines from `offset` on. Only at `end` may the last lack its newline.
    /// Returns false if the first line is over the limit.
    pub fn read_lines(&self, offset: u64, end: u64, block: &mut Vec<u8>) -> io::Result<bool> {
        let left = (end - offset) as usize;
        let mut filled = 0;
        loop {
            block.resize(left.min(filled + BLOCK_BYTES), 0);
            self.fill(offset + filled as u64, &mut block[filled..])?;
            let first_break = memchr::memchr(b'\n', &block[filled..]).map(|at| filled + at);
            if first_break.unwrap_or(block.len()) > MAX_LINE_BYTES {
                return Ok(false);
            }
            if block.len() == left {
                return Ok(true);
            }
            if let Some(last_break) = memchr::memrchr(b'\n', &block[filled..]) {
                block.truncate(filled + last_break + 1);
                return Ok(true);
            }
            filled = block.len();
        }
    }
}
