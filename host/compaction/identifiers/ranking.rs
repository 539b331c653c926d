//! Ranking names by how likely the agent is to need them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use super::listing::{Known, ROOT_LABEL, Ranked};
use super::names::{Kind, Text, base_name, scan};

/// A mention counts half as much after this many messages.
const HALF_LIFE: f64 = 120.0;
/// The share of a mention that never fades, so that old and much-used names stay above new noise.
const LASTING: f64 = 0.12;
/// More than the largest usual budget can list.
const MAX_RANKED: usize = 5000;
const MIN_ROOT_BYTES: usize = 12;
const MIN_PATHS_UNDER_ROOT: usize = 4;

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

fn fade(messages: usize) -> f64 {
    0.5_f64.powf(messages as f64 / HALF_LIFE)
}

impl<'a> Ranking<'a> {
    /// Takes in an earlier summary, and keeps the groups of a list that `list` wrote.
    pub fn carry(&mut self, summary: impl Iterator<Item = &'a str>) {
        self.clock += 1;
        let mut root = "";
        for line in summary.flat_map(str::lines) {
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
