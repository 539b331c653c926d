//! The transcripts of Claude Code and Codex, which are read into memory and never written to.

use std::fs::File;
use std::path::Path;

use recap_core::formats::foreign::ForeignFormat;
use recap_core::formats::steps::Addition;
use recap_core::{Error, IoContext, Result};

use super::Transcript;
use super::reading::USUAL_HEADER_BYTES;
use super::source::Source;
use super::warnings::Line;
use crate::os::durable;

const MAX_BYTES: u64 = 1 << 30;
/// How much is read to detect the format. The first lines can hold an agent's whole prompt.
const BYTES_TO_DETECT: u64 = 1 << 20;

/// The file behind a transcript that was imported.
pub struct Foreign {
    pub agent: ForeignFormat,
    source: Source,
    /// How much of the file was read. Its agent may be writing more.
    pub bytes: u64,
}

/// The agent whose transcript `file` is, unless that is OpenClaw or pi.
pub fn detect(file: &File, path: &Path) -> Result<Option<ForeignFormat>> {
    let source = Source::File(file.try_clone().cannot("read", path)?);
    let bytes = source.len().cannot("read", path)?;
    let start = |max_bytes: u64| source.read(0, bytes.min(max_bytes) as usize).cannot("read", path);
    let has_header = |start: &[u8]| {
        let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
        recap_core::formats::pi::link::version(first_line).is_ok()
    };
    if has_header(&start(USUAL_HEADER_BYTES)?) {
        return Ok(None);
    }
    let start = start(BYTES_TO_DETECT)?;
    Ok(if has_header(&start) { None } else { ForeignFormat::detect(&String::from_utf8_lossy(&start)) })
}

pub fn refuse_writing(agent: ForeignFormat, path: &Path) -> Error {
    Error::input(format!(
        "{} is a transcript of {agent}, which recap only reads. Run `recap compact` with --dry-run, \
         or with --output FILE for a compacted copy",
        path.display()
    ))
}

impl Transcript {
    pub(super) fn import(path: &Path, file: File, agent: ForeignFormat) -> Result<Self> {
        let source = Source::File(file);
        let bytes = source.len().cannot("read", path)?;
        if bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 30;
            return Err(Error::input(format!(
                "{} is over the limit of {limit} GiB for a transcript of {agent}",
                path.display()
            )));
        }
        let (entries, warnings) =
            agent.import(&String::from_utf8_lossy(&source.read(0, bytes as usize).cannot("read", path)?));
        let mut transcript = Self::in_memory(path, entries)?;
        for (line, problem) in warnings {
            transcript.index.damage.add(Line::Numbered(line), problem);
        }
        transcript.foreign = Some(Foreign { agent, source, bytes });
        Ok(transcript)
    }
}

impl Foreign {
    /// Writes what was read of the file at `from`, then `addition` in its agent's own form, to a new file.
    pub fn write_copy(&self, from: &Path, path: &Path, addition: Option<Addition>) -> Result<()> {
        let original = self.source.read(0, self.bytes as usize).cannot("read", from)?;
        let added = addition.map(|addition| self.agent.compaction(&String::from_utf8_lossy(&original), &addition));
        let added = added.transpose()?;
        durable::create(path, self.source.access().cannot("inspect", from)?, |file| {
            file.write_all(&original)?;
            if !original.ends_with(b"\n") {
                writeln!(file)?;
            }
            file.write_all(added.unwrap_or_default().as_bytes())
        })
    }
}
