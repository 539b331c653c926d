//! The files that one conversation has lived in, and its states before each compaction.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use recap_core::conversation::Key;
use recap_core::formats::pi::Entry;
use recap_core::{Error, Result};
use serde_json::Value;

use super::Transcript;
use super::successor::session_id;
use crate::os::durable::{self, folder};

const MAX_HEADER_BYTES: u64 = 16 << 10;

/// The state before a compaction. It is a position in a file, so it takes no space.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// The checkpoint's number, counted from 1 for the oldest.
    pub number: usize,
    pub entry_id: String,
    pub time: Value,
    pub tokens_before: Value,
    pub summarizer: Value,
    pub trigger: Value,
    pub transcript: String,
    #[serde(skip)]
    place: (PathBuf, u64),
    #[serde(skip)]
    milliseconds: Option<i64>,
    #[serde(skip)]
    summary: Key,
}

impl Checkpoint {
    /// Identifies the compaction even in a successor's copy, where its id differs if the file is of version 1.
    fn key(&self) -> (Option<i64>, Key) {
        (self.milliseconds, self.summary)
    }
}

/// Transcripts, keyed by the name of the file that they call their parent.
type Children = HashMap<OsString, BTreeSet<(bool, PathBuf)>>;

fn children(folder: &Path) -> Children {
    let mut children = Children::new();
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "jsonl") && file.is_file()) {
        let Some(header) = header(&file) else { continue };
        let Some(parent) = header.parent_session().and_then(|parent| Path::new(parent).file_name()) else { continue };
        // Copies and restored states name the same parent. A successor has its id and the earliest time in its name.
        children.entry(parent.into()).or_default().insert((!file.to_string_lossy().contains(header.id()), file));
    }
    children
}

impl Transcript {
    /// Says which file took this one's place, if one did.
    pub(crate) fn rotation_notice(&self) -> Option<String> {
        let newest = self.newest_successor()?;
        Some(format!("{} was rotated. The conversation goes on in {}", self.path.display(), newest.path.display()))
    }

    pub(crate) fn refuse_rotated(&self) -> Result<()> {
        self.rotation_notice().map_or(Ok(()), |notice| Err(Error::input(notice)))
    }

    pub(super) fn newest_successor(&self) -> Option<Self> {
        self.leaf().filter(|&leaf| self.is_compaction(leaf) && self.is_file())?;
        let path = fs::canonicalize(&self.path).ok()?;
        let mut children = children(folder(&path));
        if !self.index.is_whole() {
            // Only the whole file tells a successor from a fork.
            children.get(path.file_name()?)?;
            return Self::open(&self.path).ok()?.newest_successor();
        }
        std::iter::successors(self.successor(&mut children), |later| later.successor(&mut children)).last()
    }

    /// Finds this transcript's successor. Its children are removed from `children`, so that a cycle ends.
    fn successor(&self, children: &mut Children) -> Option<Self> {
        let leaf = self.leaf().filter(|&leaf| self.is_compaction(leaf))?;
        let (path, time) = (fs::canonicalize(&self.path).ok()?, self.entry(leaf).ok()?.time().clone());
        let children = children.remove(path.file_name()?)?;
        // A fork names its parent too, but has lost nothing before the compaction.
        let has_it_sooner = |child: &Self| {
            let mut sooner = (1..leaf.min(child.index.entries.len())).filter(|&position| child.is_compaction(position));
            sooner.any(|position| child.entry(position).is_ok_and(|entry| *entry.time() == time))
        };
        children.into_iter().find_map(|(_, child)| Self::open(child).ok().filter(has_it_sooner))
    }

    /// Calls `visit` with this transcript and then its predecessors, with one in memory at a time.
    pub(crate) fn with_predecessors(&self, mut visit: impl FnMut(&Self) -> Result<()>) -> Result<()> {
        visit(self)?;
        let mut seen = HashSet::from([fs::canonicalize(&self.path).ok()]);
        let mut next = self.predecessor()?;
        while let Some(path) = next.filter(|path| seen.insert(fs::canonicalize(path).ok())) {
            let earlier = match Self::open(&path) {
                Ok(earlier) => earlier,
                Err(error) => {
                    tracing::warn!("the older part of the conversation is left out: {error}");
                    break;
                }
            };
            visit(&earlier)?;
            next = earlier.predecessor()?;
        }
        Ok(())
    }

    /// Returns the file that this one succeeds. The folder may have moved, so a sibling of that name is preferred.
    pub(crate) fn predecessor(&self) -> Result<Option<PathBuf>> {
        let named = self.entry(0)?.parent_session().filter(|_| self.is_file()).map(PathBuf::from);
        let sibling = named.as_ref().and_then(|named| Some(self.path.with_file_name(named.file_name()?)));
        Ok(sibling.filter(|sibling| sibling.exists()).or(named))
    }

    pub(crate) fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        // The list is built newest first. Clocks can go back, so only the files' structure gives the order.
        let mut checkpoints: Vec<Checkpoint> = Vec::new();
        // These track where the last file's checkpoints start in the list, and whether its oldest was inherited.
        let (mut later_files, mut inherited) = (None, 0);
        self.with_predecessors(|file| {
            let positions = (1..file.index.entries.len()).rev().filter(|&position| file.is_compaction(position));
            let mut own = positions.map(|position| file.checkpoint(position)).collect::<Result<Vec<_>>>()?;
            if let Some(start) = later_files {
                // The later file branched off at the newest compaction that it has a copy of.
                let later: HashSet<_> = checkpoints[start..].iter().map(Checkpoint::key).collect();
                own.drain(..own.iter().take_while(|it| !later.contains(&it.key())).count());
                // The states before the shared compactions are in this file, not in the later file's copies.
                let here: HashSet<_> = own.iter().map(Checkpoint::key).collect();
                let not_here = checkpoints.split_off(start).into_iter().filter(|it| !here.contains(&it.key()));
                checkpoints.extend(not_here);
            }
            let created = file.predecessor()?.and(file.entry(0)?.milliseconds());
            inherited = own.last().map_or(0, |oldest| usize::from(created.is_some() && oldest.milliseconds <= created));
            later_files = Some(checkpoints.len());
            checkpoints.extend(own);
            Ok(())
        })?;
        // The oldest file's predecessor is gone, and with it the state before the compaction that it passed on.
        checkpoints.truncate(checkpoints.len() - inherited);
        checkpoints.reverse();
        checkpoints.iter_mut().zip(1..).for_each(|(checkpoint, number)| checkpoint.number = number);
        Ok(checkpoints)
    }

    fn checkpoint(&self, position: usize) -> Result<Checkpoint> {
        let entry = self.entry(position)?;
        Ok(Checkpoint {
            number: 0,
            entry_id: self.id(position)?,
            time: entry.time().clone(),
            tokens_before: entry.tokens_before().clone(),
            summarizer: entry.recorded("summarizer").clone(),
            trigger: entry.recorded("trigger").clone(),
            transcript: self.path.display().to_string(),
            place: (self.path.clone(), self.index.entries[position].offset),
            milliseconds: entry.milliseconds(),
            summary: Key::of(entry.summary().unwrap_or_default()),
        })
    }

    /// Writes the conversation as it was at `checkpoint` to a new file, as a session of its own.
    pub(crate) fn restore(&self, checkpoint: &Checkpoint, output: &Path) -> Result<()> {
        if let Some(agent) = self.agent() {
            return Err(Error::input(format!(
                "recap cannot restore a transcript of {agent}. `recap recall` finds what it held"
            )));
        }
        let (path, end) = &checkpoint.place;
        let rotated = (*path != self.path).then(|| Self::open(path)).transpose()?;
        let file = rotated.as_ref().unwrap_or(self);
        let header = file.entry(0)?.with_id(&session_id(output));
        let start = file.index.entries[1].offset;
        durable::create(output, file.access()?, |new| {
            writeln!(new, "{header}")?;
            file.source.copy(start..*end, new)
        })
    }
}

fn header(path: &Path) -> Option<Entry> {
    let mut header = Vec::new();
    BufReader::new(File::open(path).ok()?.take(MAX_HEADER_BYTES)).read_until(b'\n', &mut header).ok()?;
    Entry::parse(&header).ok()?
}
