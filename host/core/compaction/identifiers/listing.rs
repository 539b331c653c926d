//! Lists ranked names, grouped by file or kind, and omits those that the summary already has.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::names::{NameKind, Text, scan};
use crate::compaction::files::file_key;
use crate::text::base_name;

pub(super) const ROOT_LABEL: &str = "- Under ";
/// If more files than this share a name, a short path is not matched to any of them.
const MAX_NAMESAKES: usize = 32;

#[derive(Clone)]
pub struct Ranked {
    /// The names, best first, each with the position of its file in `owners`.
    pub(super) names: Vec<(String, NameKind, Option<usize>)>,
    pub(super) owners: Vec<String>,
    /// The folder that most paths are under, with its trailing slash.
    pub(super) root: String,
}

/// The names that a reader already has.
#[derive(Default)]
pub(super) struct Known<'a> {
    names: HashSet<&'a str>,
    /// The keys of the paths, which are the same for each spelling.
    file_keys: HashSet<String>,
    paths_by_base_name: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Known<'a> {
    pub(super) fn of_paths(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut known = Self::default();
        paths.for_each(|path| known.add(path, NameKind::Path));
        known
    }

    fn add(&mut self, name: &'a str, kind: NameKind) {
        if self.names.insert(name) && kind == NameKind::Path {
            self.file_keys.insert(file_key(name));
            self.paths_by_base_name.entry(base_name(name)).or_default().push(name);
        }
    }

    fn namesakes(&self, path: &str) -> &[&'a str] {
        self.paths_by_base_name
            .get(base_name(path))
            .filter(|paths| paths.len() <= MAX_NAMESAKES)
            .map_or(&[], Vec::as_slice)
    }

    /// A path also counts as known if a known path ends in it, or if it ends in a known path that has a folder.
    fn has(&self, name: &str) -> bool {
        let is_same = |known: &&str| ends_in(known, name) || known.contains('/') && ends_in(name, known);
        let is_respelt = || name.contains(['\\', ':']) && self.file_keys.contains(&file_key(name));
        self.names.contains(name) || self.namesakes(name).iter().any(is_same) || is_respelt()
    }

    /// Returns the longest known spelling of `path`, unless several different files end in it.
    pub(super) fn fullest<'p>(&self, path: &'p str) -> &'p str
    where
        'a: 'p,
    {
        let longer = || self.namesakes(path).iter().copied().filter(|known| ends_in(known, path));
        let longest = longer().max_by_key(|known| (known.len(), *known));
        longest.filter(|longest| longer().all(|known| known == *longest || ends_in(longest, known))).unwrap_or(path)
    }

    /// Drops the folder of a file that is already known, unless another file has the same name.
    fn shortest<'p>(&self, path: &'p str) -> &'p str {
        let is_same = |known: &&str| *known == path || ends_in(known, path) || ends_in(path, known);
        if self.has(path) && self.namesakes(path).iter().all(is_same) { base_name(path) } else { path }
    }
}

fn ends_in(long: &str, short: &str) -> bool {
    long.strip_suffix(short.trim_start_matches("./")).is_some_and(|rest| rest.ends_with('/'))
}

impl Ranked {
    /// Lists the best names that `present` lacks, within `max_chars`. The list is empty if there are none.
    pub fn list(&self, present: &[&str], max_chars: usize) -> String {
        let mut known = Known::default();
        present.iter().for_each(|text| scan(text, Text::Plain, &mut |name, kind| known.add(name, kind)));
        let root_line = format!("{ROOT_LABEL}{}:", self.root);
        let mut room = max_chars.saturating_sub(if self.root.is_empty() { 0 } else { root_line.len() + 1 });
        let mut groups: BTreeMap<Group, Vec<&str>> = BTreeMap::new();
        let mut group_of_file = HashMap::default();
        for (name, kind, owner) in &self.names {
            if room < 8 {
                break;
            }
            if known.has(name) {
                continue;
            }
            let file = if *kind == NameKind::Path {
                Some(name.as_str())
            } else {
                owner.map(|owner| self.owners[owner].as_str())
            };
            let group_of = |path| *group_of_file.entry(path).or_insert_with(|| self.group_of(known.shortest(path)));
            let group = file.map_or(Group::Loose(*kind), group_of);
            let is_member = *kind != NameKind::Path;
            let opening = if groups.contains_key(&group) { 0 } else { group.label().len() + 1 };
            // Counting bytes is safe, since a text never has fewer bytes than UTF-16 units.
            let Some(left) = room.checked_sub(opening + if is_member { name.len() + 2 } else { 0 }) else { continue };
            room = left;
            groups.entry(group).or_default().extend(is_member.then_some(name.as_str()));
            known.add(name, *kind);
            if let Some(path) = file.filter(|_| opening > 0) {
                known.add(path, NameKind::Path);
            }
        }
        let has_root = matches!(groups.first_key_value(), Some((Group::UnderRoot(_), _)));
        let lines = groups.iter().map(|(group, names)| match names.is_empty() {
            true => group.label(),
            false => format!("{}: {}", group.label(), names.join(", ")),
        });
        has_root.then_some(root_line).into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    }

    fn group_of<'p>(&self, path: &'p str) -> Group<'p> {
        match path.strip_prefix(&self.root).filter(|rest| !self.root.is_empty() && !rest.is_empty()) {
            Some(rest) => Group::UnderRoot(rest),
            None => Group::File(path),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    UnderRoot(&'a str),
    File(&'a str),
    Loose(NameKind),
}

impl Group<'_> {
    fn label(&self) -> String {
        match self {
            Self::UnderRoot(path) => format!("  - {path}"),
            Self::File(path) => format!("- {path}"),
            Self::Loose(NameKind::Path | NameKind::Symbol) => "- Other names".into(),
            Self::Loose(NameKind::Url) => "- URLs".into(),
            Self::Loose(NameKind::Address) => "- Addresses".into(),
            Self::Loose(NameKind::Hash) => "- Hashes and ids".into(),
            Self::Loose(NameKind::Reference) => "- Other ids".into(),
        }
    }
}
