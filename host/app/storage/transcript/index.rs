//! The tree of entries: where each is in the file and how they link, without their text.

use foldhash::HashMap;
use recap_core::conversation::Key;
use recap_core::formats::pi::link::{Link, LinkKind, Parent, position_key};

use super::warnings::{Line, Warnings};

pub struct IndexEntry {
    pub offset: u64,
    pub len: u32,
    pub id: Option<Key>,
    pub kind: LinkKind,
    /// The parent that `stated_parent` resolves to among the entries that were read.
    pub parent: Option<Key>,
    stated_parent: Parent,
    moves_leaf: bool,
    is_mistyped: bool,
}

impl IndexEntry {
    pub fn new(offset: u64, line: &[u8], Link { id, parent, kind, moves_leaf, is_mistyped }: Link) -> Self {
        let len = line.len() as u32;
        Self { offset, len, id, kind, parent: None, stated_parent: parent, moves_leaf, is_mistyped }
    }

    pub fn line(&self) -> Line {
        Line::At(self.offset)
    }
}

/// A stretch of lines, parsed and not yet linked.
#[derive(Default)]
pub struct Scanned {
    pub entries: Vec<IndexEntry>,
    pub damage: Warnings,
}

#[derive(Default)]
pub struct Index {
    pub version: u32,
    /// The header, then every line from `start` to `end` that parsed.
    pub entries: Vec<IndexEntry>,
    pub start: u64,
    pub end: u64,
    pub leaf: Option<usize>,
    pub newest_compaction: Option<usize>,
    /// The warnings about lines that did not parse.
    pub damage: Warnings,
    bad_links: Warnings,
    by_id: HashMap<Key, u32>,
    /// The unlinked stretches before `entries`, the newest first. Linking them is useless until one has a boundary.
    waiting: Vec<Vec<IndexEntry>>,
    /// Whether any entry could start a context.
    has_boundary: bool,
}

/// The entries that make up a context, newest first.
pub struct Path {
    pub positions: Vec<usize>,
    /// The compaction or reset that the context starts from, which is not in `positions`.
    pub boundary: Option<usize>,
    /// How many of the `positions` come after the boundary. The rest are the tail that it kept.
    pub after_boundary: usize,
    /// Whether the boundary names a first entry to keep that is not on its branch.
    pub lacks_first_kept: bool,
}

impl Index {
    /// Creates an index that holds only the header.
    pub fn new(version: u32, header: IndexEntry, end: u64) -> Self {
        Self { version, entries: vec![header], start: end, end, ..Self::default() }
    }

    pub fn header_end(&self) -> u64 {
        self.entries[0].offset + u64::from(self.entries[0].len)
    }

    pub fn is_whole(&self) -> bool {
        self.start <= self.header_end()
    }

    /// Whether no earlier line could change the context.
    pub fn has_context(&self) -> bool {
        self.is_whole() || {
            let path = self.path(self.leaf);
            path.boundary.is_some() && !path.lacks_first_kept
        }
    }

    /// Adds the lines from `start` up to those already indexed. Every position changes.
    pub fn prepend(&mut self, earlier: Scanned, start: u64) {
        let is_boundary =
            |entry: &IndexEntry| matches!(entry.kind, LinkKind::Compaction { .. } | LinkKind::Reset { .. });
        self.has_boundary |= earlier.entries.iter().any(is_boundary);
        self.waiting.push(earlier.entries);
        self.damage.merge(earlier.damage);
        self.start = start;
        if self.has_boundary || self.is_whole() {
            let later = self.entries.split_off(1);
            self.entries.reserve(self.waiting.iter().map(Vec::len).sum::<usize>() + later.len());
            self.entries.extend(self.waiting.drain(..).rev().flatten().chain(later));
            self.unlink();
            self.link_from(1);
        }
    }

    /// Adds the lines after those already indexed, up to `end`.
    pub fn append(&mut self, later: Scanned, end: u64) {
        let first = self.entries.len();
        self.entries.extend(later.entries);
        self.damage.merge(later.damage);
        self.end = end;
        self.link_from(first);
    }

    /// Drops all entries but the header, so that they can be appended again at the same positions.
    pub fn forget_entries(&mut self) {
        self.unlink();
        self.entries.truncate(1);
        (self.end, self.damage) = (self.start, Warnings::default());
    }

    pub fn warnings(&self) -> Warnings {
        let mut all = self.damage.clone();
        all.merge(self.bad_links.clone());
        all
    }

    fn unlink(&mut self) {
        self.by_id.clear();
        (self.leaf, self.newest_compaction, self.bad_links) = (None, None, Warnings::default());
    }

    fn link_from(&mut self, first: usize) {
        self.by_id.reserve(self.entries.len() - first);
        (first..self.entries.len()).for_each(|position| self.link(position));
    }

    fn link(&mut self, position: usize) {
        let entry = &self.entries[position];
        let id = if self.version == 1 && entry.moves_leaf { Some(position_key(position)) } else { entry.id };
        let (parent, moves_leaf) = match entry.stated_parent {
            Parent::Named(parent) => (parent, entry.moves_leaf),
            Parent::CurrentLeaf => (self.leaf.and_then(|leaf| self.entries[leaf].id), entry.moves_leaf),
            Parent::Target(target) if target.is_none_or(|target| self.by_id.contains_key(&target)) => (target, true),
            Parent::Target(target) if self.is_whole() => (target, false),
            // The target may be in the unread part. A branch that ends here causes more of the file to be read.
            Parent::Target(_) => (None, true),
        };
        if entry.is_mistyped {
            self.bad_links.add(entry.line(), r#"its message is not in the context, because its type is not "message""#);
        }
        match id {
            Some(id) => {
                if let Some(earlier) = self.by_id.insert(id, position as u32) {
                    self.bad_links.add_repeated_id(entry.line(), self.entries[earlier as usize].line());
                }
                if moves_leaf {
                    self.leaf = Some(position);
                    if matches!(entry.kind, LinkKind::Compaction { .. }) {
                        self.newest_compaction = Some(position);
                    }
                }
            }
            None => self.bad_links.add(entry.line(), "skipped, because it is a second header or has no id"),
        }
        (self.entries[position].id, self.entries[position].parent) = (id, parent);
    }

    /// Returns the path of the context that ends in `leaf`.
    pub fn path(&self, leaf: Option<usize>) -> Path {
        let mut path = Path { positions: Vec::new(), boundary: None, after_boundary: 0, lacks_first_kept: false };
        let mut walk = self.ancestors(leaf);
        let mut wanted = None;
        for position in walk.by_ref() {
            let entry = &self.entries[position];
            if let LinkKind::Compaction { first_kept } | LinkKind::Reset { first_kept } = entry.kind {
                (path.boundary, wanted) = (Some(position), first_kept.filter(|_| first_kept != entry.id));
                break;
            }
            path.positions.push(position);
        }
        path.after_boundary = path.positions.len();
        if wanted.is_some() {
            for position in walk {
                path.positions.push(position);
                if self.entries[position].id == wanted {
                    return path;
                }
            }
            path.positions.truncate(path.after_boundary);
            path.lacks_first_kept = true;
        }
        path
    }

    pub fn find(&self, id: Key) -> Option<usize> {
        self.by_id.get(&id).map(|&position| position as usize)
    }

    /// The positions from `leaf` up to the root. A cycle ends the walk.
    pub fn ancestors(&self, leaf: Option<usize>) -> impl Iterator<Item = usize> {
        let mut is_visited = vec![false; self.entries.len()];
        let walk = std::iter::successors(leaf, |&child| self.find(self.entries[child].parent?));
        walk.take_while(move |&position| !std::mem::replace(&mut is_visited[position], true))
    }
}
