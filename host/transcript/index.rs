//! The tree of entries: where each is in the file and how they link, without their text.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use crate::conversation::Key;
use crate::formats::pi::link::{self, Kind, Link, Parent, position_key};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MAX_WARNINGS: usize = 20;

pub struct Entry {
    pub offset: u64,
    pub len: u32,
    pub line: u32,
    pub id: Option<Key>,
    pub parent: Option<Key>,
    pub kind: Kind,
}

#[derive(Default)]
pub struct Index {
    /// Zero until the header is read.
    pub version: u32,
    /// Every line that parsed, the header first.
    pub entries: Vec<Entry>,
    pub leaf: Option<usize>,
    pub newest_compaction: Option<usize>,
    /// How many bytes have been read.
    pub end: u64,
    /// How many newlines those bytes hold.
    pub lines: u32,
    pub warnings: Warnings,
    by_id: HashMap<Key, u32>,
}

#[derive(Default, Clone)]
pub struct Warnings {
    first: Vec<String>,
    more: usize,
}

impl Warnings {
    pub fn add(&mut self, line: u32, problem: impl std::fmt::Display) {
        if self.first.len() < MAX_WARNINGS {
            self.first.push(format!("line {line}: {problem}"));
        } else {
            self.more += 1;
        }
    }

    pub fn list(&self) -> impl Iterator<Item = String> {
        let more = (self.more > 0).then(|| format!("{} more lines are damaged", self.more));
        self.first.iter().cloned().chain(more)
    }
}

impl Index {
    /// Adds the lines of `block`, which starts at `self.end`.
    pub fn extend(&mut self, block: &[u8]) -> Result<(), String> {
        let mut lines = Vec::new();
        let mut start = if self.end == 0 && block.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        for end in memchr::memchr_iter(b'\n', block).chain([block.len()]) {
            let text = &block[start..end];
            if !text.trim_ascii().is_empty() {
                lines.push((self.end + start as u64, self.lines.saturating_add(1), text));
            }
            self.lines = self.lines.saturating_add(u32::from(end < block.len()));
            start = end + 1;
        }
        self.end += block.len() as u64;

        let mut lines = lines.as_slice();
        if self.version == 0 {
            let Some(&(offset, line, text)) = lines.split_off_first() else { return Ok(()) };
            self.version = link::version(text)?;
            self.entries.push(Entry {
                offset,
                len: text.len() as u32,
                line,
                id: None,
                parent: None,
                kind: Kind::Other,
            });
        }
        let version = self.version;
        let read = |&(_, _, text): &(u64, u32, &[u8])| Link::read(text, version);
        let parsed: Vec<_> = lines.par_iter().with_min_len(64).map(read).collect();
        for (&(offset, line, text), parsed) in lines.iter().zip(parsed) {
            match parsed {
                Ok(parsed) => self.link(parsed, offset, text.len() as u32, line),
                Err(cause) => {
                    self.warnings.add(line, format_args!("skipped, because it is not one valid entry ({cause})"))
                }
            }
        }
        Ok(())
    }

    fn link(&mut self, mut parsed: Link, offset: u64, len: u32, line: u32) {
        let position = self.entries.len();
        if self.version == 1 && parsed.moves_leaf {
            parsed.id = Some(position_key(position));
        }
        if parsed.is_mistyped {
            self.warnings.add(line, r#"its message is not in the context, because its type is not "message""#);
        }
        let parent = match parsed.parent {
            Parent::Named(parent) => parent,
            Parent::CurrentLeaf => self.leaf.and_then(|leaf| self.entries[leaf].id),
            Parent::Target(target) => {
                parsed.moves_leaf = target.is_none_or(|target| self.by_id.contains_key(&target));
                target
            }
        };
        match parsed.id {
            Some(id) => {
                if let Some(earlier) = self.by_id.insert(id, position as u32) {
                    let earlier = self.entries[earlier as usize].line;
                    self.warnings.add(line, format_args!("repeats the id of line {earlier}, and takes its place"));
                }
                if parsed.moves_leaf {
                    self.leaf = Some(position);
                    if matches!(parsed.kind, Kind::Compaction { .. }) {
                        self.newest_compaction = Some(position);
                    }
                }
            }
            None => self.warnings.add(line, "skipped, because it is a second header or has no id"),
        }
        self.entries.push(Entry { offset, len, line, id: parsed.id, parent, kind: parsed.kind });
    }

    pub fn find(&self, id: Key) -> Option<usize> {
        self.by_id.get(&id).map(|&position| position as usize)
    }

    /// The positions from `leaf` up to the root. A cycle ends the walk.
    pub fn ancestors(&self, leaf: Option<usize>) -> impl Iterator<Item = usize> {
        // Only a link that points forward can close a cycle, so an intact file needs no set.
        let mut visited = HashSet::new();
        let mut lowest = leaf.unwrap_or(0);
        let mut walked = Vec::new();
        std::iter::successors(leaf, move |&child| {
            let parent = self.find(self.entries[child].parent?)?;
            walked.push(child as u32);
            if parent >= lowest {
                visited.extend(walked.drain(..));
                if visited.contains(&(parent as u32)) {
                    return None;
                }
            }
            lowest = lowest.min(parent);
            Some(parent)
        })
    }
}
