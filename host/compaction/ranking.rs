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
            Self::Output => 0.3,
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
        scan(text, form, &mut |name, kind| self.count(name.into(), kind, source, owner));
    }

    fn count(&mut self, name: Cow<'a, str>, kind: Kind, source: Source, owner: Option<usize>) {
        let name =
            self.names.entry(name).or_insert(Name { kind, fading: 0.0, lasting: 0.0, last_seen: 0, owner: None });
        // A name that recurs within one message matters a little more, not many times more.
        let is_repeat = name.last_seen == self.clock;
        let weight = source.weight(kind) * if is_repeat { 0.1 } else { 1.0 };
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
        let mut scored: Vec<_> = self
            .names
            .into_iter()
            .map(|(text, name)| {
                let score = name.fading * fade(self.clock - name.last_seen) + name.lasting;
                // A long name takes the room of several short ones.
                let worth = score / (text.len() as f64 + 8.0).sqrt();
                (worth, (text, name.kind, name.owner.map(|(owner, _)| owner)))
            })
            .collect();
        scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        let names: Vec<_> = scored.into_iter().map(|(_, name)| name).collect();
        let root = common_root(
            names.iter().filter(|(_, kind, _)| *kind == Kind::Path).take(60).map(|(path, ..)| path.as_ref()),
        );
        Ranked { names, owners: self.owners, root }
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
    fn add(&mut self, name: &'a str, kind: Kind) {
        self.names.insert(name);
        if kind == Kind::Path {
            self.paths_by_base_name.entry(base_name(name)).or_default().push(name);
        }
    }

    /// A path is also known from a longer one that ends in it.
    fn has(&self, name: &str) -> bool {
        let ends_in_name =
            |path: &&str| path.strip_suffix(name.trim_start_matches("./")).is_some_and(|rest| rest.ends_with('/'));
        self.names.contains(name)
            || self.paths_by_base_name.get(base_name(name)).is_some_and(|paths| paths.iter().any(ends_in_name))
    }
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
        for (name, kind, owner) in &self.names {
            if room < 8 {
                break;
            }
            if known.has(name) {
                continue;
            }
            let file =
                if *kind == Kind::Path { Some(name.as_ref()) } else { owner.map(|owner| self.owners[owner].as_str()) };
            let group = file.map_or(Group::Loose(*kind), |path| self.group_of(path));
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

#[derive(PartialEq, Eq, PartialOrd, Ord)]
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
