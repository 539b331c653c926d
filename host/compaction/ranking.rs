//! Ranking names by how likely the agent is to need them, and listing them by what they belong to.
//!
//! The bundled providers compile this file too, so it uses only the standard library.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::names::{Kind, Text, base_name, scan};

/// A mention counts half as much after this many messages.
const HALF_LIFE: f64 = 120.0;
/// The share of a mention that never fades, so that old and much-used names stay above new noise.
const LASTING: f64 = 0.12;
/// More than the largest usual budget can list.
const MAX_RANKED: usize = 5000;
/// With more files of one name than this, a short path cannot be told to be any of them.
const MAX_NAMESAKES: usize = 32;
const MIN_ROOT_BYTES: usize = 12;
const MIN_PATHS_UNDER_ROOT: usize = 4;
const ROOT_LABEL: &str = "- Under ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    User,
    Call,
    Assistant,
    Output,
    PreviousSummary,
}

impl Source {
    /// A name that somebody typed is far likelier to be typed again than one that scrolled by.
    fn weight(self, kind: Kind) -> f64 {
        let is_unguessable = !matches!(kind, Kind::Symbol | Kind::Path);
        match self {
            Self::User if is_unguessable => 12.0,
            Self::User => 2.0,
            Self::Call => 1.0,
            Self::Assistant | Self::PreviousSummary if is_unguessable => 2.0,
            Self::Assistant | Self::PreviousSummary => 0.7,
            Self::Output => 0.2,
        }
    }
}

struct Name {
    kind: Kind,
    /// The fading part of the score, as of the message `last_seen`.
    fading: f64,
    lasting: f64,
    last_seen: usize,
    /// The file that it was last met in, and whether by an edit rather than by a read.
    owner: Option<(usize, bool)>,
}

/// Is given a conversation from oldest to newest.
#[derive(Default)]
pub struct Ranking<'a> {
    names: HashMap<Cow<'a, str>, Name>,
    owners: Vec<String>,
    owner_of_call: HashMap<&'a str, usize>,
    clock: usize,
}

pub struct Ranked<'a> {
    /// Best first, each with the position of its file in `owners`.
    names: Vec<(Cow<'a, str>, Kind, Option<usize>)>,
    owners: Vec<String>,
    /// The folder that most paths are under, with its slash.
    root: String,
}

fn fade(messages: usize) -> f64 {
    0.5_f64.powf(messages as f64 / HALF_LIFE)
}

impl<'a> Ranking<'a> {
    /// Takes in an earlier summary, and keeps the groups of a list that `section` wrote.
    pub fn carry(&mut self, summary: &'a str) {
        self.clock += 1;
        let mut root = "";
        for line in summary.lines() {
            if !line.starts_with("  - ") {
                root = line.strip_prefix(ROOT_LABEL).and_then(|rest| rest.strip_suffix(':')).unwrap_or_default();
                if !root.is_empty() {
                    continue;
                }
            }
            let mut owner = None;
            scan(line, Text::Plain, &mut |name, kind| {
                let leads = kind == Kind::Path
                    && line.trim_start().strip_prefix("- ").is_some_and(|rest| rest.starts_with(name));
                let name: Cow<str> =
                    if leads && !root.is_empty() { format!("{root}{name}").into() } else { name.into() };
                if leads {
                    self.owners.push(name.to_string());
                    owner = Some(self.owners.len() - 1);
                }
                self.count(name, kind, Source::PreviousSummary, owner);
            });
        }
    }

    pub fn text(&mut self, source: Source, text: &'a str) {
        self.observe(source, text, None);
    }

    /// A call's arguments as JSON text, and the file that it is about.
    pub fn call(&mut self, id: &'a str, path: Option<String>, arguments: &'a str) {
        let path =
            path.filter(|path| base_name(path).contains('.') && path.len() <= 200 && !path.contains(char::is_control));
        let owner = path.map(|path| {
            self.owners.push(path);
            self.owners.len() - 1
        });
        match owner {
            Some(owner) => self.owner_of_call.insert(id, owner),
            None => self.owner_of_call.remove(id),
        };
        self.observe(Source::Call, arguments, owner);
    }

    pub fn result(&mut self, call_id: &str, text: &'a str) {
        self.observe(Source::Output, text, self.owner_of_call.get(call_id).copied());
    }

    fn observe(&mut self, source: Source, text: &'a str, owner: Option<usize>) {
        self.clock += usize::from(!text.is_empty());
        let form = if source == Source::Call { Text::Json } else { Text::Plain };
        scan(text, form, &mut |name, kind| {
            // An import's path means nothing outside its file, so its last part is listed with that file.
            let is_import = kind == Kind::Path
                && owner.is_some_and(|owner| self.owners[owner] != name)
                && (name.starts_with("./") || name.starts_with("../"));
            let (name, kind) = if is_import { (base_name(name), Kind::Symbol) } else { (name, kind) };
            self.count(name.into(), kind, source, owner);
        });
    }

    fn count(&mut self, name: Cow<'a, str>, kind: Kind, source: Source, owner: Option<usize>) {
        let name =
            self.names.entry(name).or_insert(Name { kind, fading: 0.0, lasting: 0.0, last_seen: 0, owner: None });
        // A name that recurs within one message matters a little more, not many times more.
        let is_repeat = name.last_seen == self.clock;
        // A file that the agent chose to read matters more than what a command printed.
        let is_from_file = source == Source::Output && owner.is_some();
        let weight = source.weight(kind) * if is_repeat { 0.1 } else { 1.0 } * if is_from_file { 2.0 } else { 1.0 };
        if !is_repeat {
            name.fading *= fade(self.clock - name.last_seen);
        }
        name.fading += weight;
        name.lasting += weight * LASTING;
        name.last_seen = self.clock;
        let by_edit = source == Source::Call;
        if kind == Kind::Symbol && owner.is_some() && (by_edit || name.owner.is_none_or(|(_, was_edit)| !was_edit)) {
            name.owner = owner.map(|owner| (owner, by_edit));
        }
    }

    pub fn finish(self) -> Ranked<'a> {
        let score = |name: &Name| name.fading * fade(self.clock - name.last_seen) + name.lasting;
        let paths = self.names.iter().filter(|(_, name)| name.kind == Kind::Path).map(|(path, _)| path.as_ref());
        let spellings = Known::of_paths(paths);
        let mut scores: HashMap<&str, f64> = HashMap::new();
        for (text, name) in &self.names {
            let text = if name.kind == Kind::Path { spellings.fullest(text) } else { text };
            *scores.entry(text).or_default() += score(name);
        }
        let mut best_paths: Vec<_> = scores.iter().filter(|(text, _)| self.names[**text].kind == Kind::Path).collect();
        best_paths.sort_unstable_by(|a, b| b.1.total_cmp(a.1).then(a.0.cmp(b.0)));
        let root = common_root(best_paths.iter().take(60).map(|(path, _)| **path));

        // A long name takes the room of several short ones.
        let worth =
            |text: &str, score: f64| score / (text.strip_prefix(&root).unwrap_or(text).len() as f64 + 4.0).powf(0.75);
        let mut ranked: Vec<_> = scores.iter().map(|(&text, &score)| (worth(text, score), text)).collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        let entry = |&(_, text): &(f64, &str)| {
            let (text, name) = self.names.get_key_value(text)?;
            Some((text.clone(), name.kind, name.owner.map(|(owner, _)| owner)))
        };
        let names = ranked.iter().take(MAX_RANKED).filter_map(entry).collect();
        Ranked { names, owners: self.owners.iter().map(|owner| spellings.fullest(owner).into()).collect(), root }
    }
}

/// The folder that saves the most characters by being written once.
fn common_root<'p>(paths: impl Iterator<Item = &'p str>) -> String {
    let mut uses = BTreeMap::new();
    for path in paths.filter(|path| path.starts_with('/')) {
        for (slash, _) in path.trim_end_matches('/').match_indices('/').filter(|&(slash, _)| slash >= MIN_ROOT_BYTES) {
            *uses.entry(&path[..=slash]).or_insert(0) += 1;
        }
    }
    let shared = uses.into_iter().filter(|&(_, count)| count >= MIN_PATHS_UNDER_ROOT);
    shared.max_by_key(|&(folder, count)| folder.len() * (count - 1)).map_or(String::new(), |(folder, _)| folder.into())
}

/// The names that a reader already has.
#[derive(Default)]
struct Known<'a> {
    names: HashSet<&'a str>,
    paths_by_base_name: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Known<'a> {
    fn of_paths(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut known = Self::default();
        paths.for_each(|path| known.add(path, Kind::Path));
        known
    }

    fn add(&mut self, name: &'a str, kind: Kind) {
        if self.names.insert(name) && kind == Kind::Path {
            self.paths_by_base_name.entry(base_name(name)).or_default().push(name);
        }
    }

    fn namesakes(&self, path: &str) -> &[&'a str] {
        self.paths_by_base_name
            .get(base_name(path))
            .filter(|paths| paths.len() <= MAX_NAMESAKES)
            .map_or(&[], Vec::as_slice)
    }

    /// A path is also known from a longer one that ends in it, or from its own end if that has a folder.
    fn has(&self, name: &str) -> bool {
        let is_same = |known: &&str| ends_in(known, name) || known.contains('/') && ends_in(name, known);
        self.names.contains(name) || self.namesakes(name).iter().any(is_same)
    }

    /// The longest spelling of `path`, unless several files end in it.
    fn fullest<'p>(&self, path: &'p str) -> &'p str
    where
        'a: 'p,
    {
        let longer = || self.namesakes(path).iter().copied().filter(|known| ends_in(known, path));
        let longest = longer().max_by_key(|known| (known.len(), *known));
        longest.filter(|longest| longer().all(|known| known == *longest || ends_in(longest, known))).unwrap_or(path)
    }

    /// A file that the reader has met, and no other of its name, needs no folder.
    fn shortest<'p>(&self, path: &'p str) -> &'p str {
        let is_same = |known: &&str| *known == path || ends_in(known, path) || ends_in(path, known);
        if self.has(path) && self.namesakes(path).iter().all(is_same) { base_name(path) } else { path }
    }
}

fn ends_in(long: &str, short: &str) -> bool {
    long.strip_suffix(short.trim_start_matches("./")).is_some_and(|rest| rest.ends_with('/'))
}

impl Ranked<'_> {
    /// The best names that `present` lacks, under `heading` and within `max_chars`. Empty if there are none.
    pub fn section<'t>(&self, heading: &str, present: impl Iterator<Item = &'t str>, max_chars: usize) -> String {
        let mut known = Known::default();
        present.for_each(|text| scan(text, Text::Plain, &mut |name, kind| known.add(name, kind)));
        let root_line = format!("{ROOT_LABEL}{}:", self.root);
        let mut room =
            max_chars.saturating_sub(heading.len() + if self.root.is_empty() { 0 } else { root_line.len() + 1 });
        let mut groups: BTreeMap<Group, Vec<&str>> = BTreeMap::new();
        let mut group_of_file = HashMap::new();
        for (name, kind, owner) in &self.names {
            if room < 8 {
                break;
            }
            if known.has(name) {
                continue;
            }
            let file =
                if *kind == Kind::Path { Some(name.as_ref()) } else { owner.map(|owner| self.owners[owner].as_str()) };
            let group_of = |path| *group_of_file.entry(path).or_insert_with(|| self.group_of(known.shortest(path)));
            let group = file.map_or(Group::Loose(*kind), group_of);
            let is_member = *kind != Kind::Path;
            let opening = if groups.contains_key(&group) { 0 } else { group.label().len() + 1 };
            // Bytes are never fewer than UTF-16 units.
            let Some(left) = room.checked_sub(opening + if is_member { name.len() + 2 } else { 0 }) else { continue };
            room = left;
            groups.entry(group).or_default().extend(is_member.then_some(name.as_ref()));
            known.add(name, *kind);
            if let Some(path) = file.filter(|_| opening > 0) {
                known.add(path, Kind::Path);
            }
        }
        if groups.is_empty() {
            return String::new();
        }
        let has_root = matches!(groups.first_key_value(), Some((Group::UnderRoot(_), _)));
        let lines = groups.iter().map(|(group, names)| match names.is_empty() {
            true => group.label(),
            false => format!("{}: {}", group.label(), names.join(", ")),
        });
        [heading.to_owned()]
            .into_iter()
            .chain(has_root.then_some(root_line))
            .chain(lines)
            .collect::<Vec<_>>()
            .join("\n")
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
    Loose(Kind),
}

impl Group<'_> {
    fn label(&self) -> String {
        match self {
            Self::UnderRoot(path) => format!("  - {path}"),
            Self::File(path) => format!("- {path}"),
            Self::Loose(Kind::Path | Kind::Symbol) => "- Other names".into(),
            Self::Loose(Kind::Url) => "- URLs".into(),
            Self::Loose(Kind::Address) => "- Addresses".into(),
            Self::Loose(Kind::Hash) => "- Hashes and ids".into(),
            Self::Loose(Kind::Reference) => "- Tickets and numbers".into(),
        }
    }
}
