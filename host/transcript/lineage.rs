//! The files that one conversation has lived in, and its states before each compaction.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Transcript;
use super::successor::session_id;
use crate::base::durable::{self, folder};
use crate::base::{Error, Result};
use crate::formats::pi::Entry;

const MAX_HEADER_BYTES: u64 = 16 << 10;

/// The state before a compaction. It is a position in a file, so it takes no space.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// From 1, oldest first.
    pub number: usize,
    pub entry_id: String,
    pub time: Value,
    pub tokens_before: Value,
    pub summarizer: Value,
    pub trigger: Value,
    pub transcript: String,
    #[serde(skip)]
    place: (PathBuf, u64),
}

impl Transcript {
    /// Says which file took this one's place, if one did.
    pub(crate) fn archive_notice(&self) -> Option<String> {
        let mut seen = HashSet::new();
        let successors = std::iter::successors(self.successor(), |later| {
            seen.insert(later.path.clone()).then(|| later.successor())?
        });
        let newest = successors.last()?;
        Some(format!("{} is an archive. The conversation goes on in {}", self.path.display(), newest.path.display()))
    }

    pub(crate) fn refuse_archive(&self) -> Result<()> {
        self.archive_notice().map_or(Ok(()), |notice| Err(Error::input(notice)))
    }

    fn successor(&self) -> Option<Self> {
        let leaf = self.leaf().filter(|&leaf| self.is_compaction(leaf) && self.is_file())?;
        let (path, time) = (fs::canonicalize(&self.path).ok()?, self.entry(leaf).ok()?.time().clone());
        let siblings = fs::read_dir(folder(&path)).ok()?.flatten().map(|entry| entry.path());
        let siblings =
            siblings.filter(|it| *it != path && it.extension().is_some_and(|ending| ending == "jsonl") && it.is_file());
        let child = |sibling: PathBuf| {
            let header = header(&sibling)?;
            let is_child = Path::new(header.parent_session()?).file_name() == path.file_name();
            is_child.then(|| (!sibling.to_string_lossy().contains(header.id()), sibling))
        };
        // Copies and restored states name the same parent. Rotation's own file has its id and the earliest time in its name.
        let children: BTreeSet<_> = siblings.filter_map(child).collect();
        // A fork names its parent too, but has lost nothing before the compaction.
        let has_it_sooner = |child: &Self| {
            let mut sooner = (1..leaf.min(child.index.entries.len())).filter(|&position| child.is_compaction(position));
            sooner.any(|position| child.entry(position).is_ok_and(|entry| *entry.time() == time))
        };
        children.into_iter().find_map(|(_, child)| Self::open(child).ok().filter(has_it_sooner))
    }

    /// Shows `visit` this transcript and then its predecessors, one in memory at a time.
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

    /// The folder may have been moved since, so a sibling of that name comes first.
    pub(crate) fn predecessor(&self) -> Result<Option<PathBuf>> {
        let named = self.entry(0)?.parent_session().filter(|_| self.is_file()).map(PathBuf::from);
        let sibling = named.as_ref().and_then(|named| Some(self.path.with_file_name(named.file_name()?)));
        Ok(sibling.filter(|sibling| sibling.exists()).or(named))
    }

    pub(crate) fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = Vec::new();
        let mut until = i64::MAX;
        self.with_predecessors(|file| {
            // What preceded an inherited compaction is in the predecessor.
            let created = file.entry(0)?.milliseconds();
            let since = file.predecessor()?.and(created).unwrap_or(i64::MIN);
            for position in (1..file.index.entries.len()).rev().filter(|&position| file.is_compaction(position)) {
                let entry = file.entry(position)?;
                if entry.milliseconds().is_none_or(|time| since < time && time <= until) {
                    checkpoints.push(Checkpoint {
                        number: 0,
                        entry_id: file.id(position)?,
                        time: entry.time().clone(),
                        tokens_before: entry.tokens_before().clone(),
                        summarizer: entry.recorded("summarizer").clone(),
                        trigger: entry.recorded("trigger").clone(),
                        transcript: file.path.display().to_string(),
                        place: (file.path.clone(), file.index.entries[position].offset),
                    });
                }
            }
            until = since;
            Ok(())
        })?;
        checkpoints.reverse();
        checkpoints.iter_mut().zip(1..).for_each(|(checkpoint, number)| checkpoint.number = number);
        Ok(checkpoints)
    }

    /// Writes the conversation as it was at `checkpoint` to a new file, as a session of its own.
    pub(crate) fn restore(&self, checkpoint: &Checkpoint, output: &Path) -> Result<()> {
        if let Some(agent) = self.agent() {
            return Err(Error::input(format!(
                "recap cannot restore a transcript of {agent}. `recap recall` finds what it held"
            )));
        }
        let (path, end) = &checkpoint.place;
        let archive = (*path != self.path).then(|| Self::open(path)).transpose()?;
        let file = archive.as_ref().unwrap_or(self);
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
