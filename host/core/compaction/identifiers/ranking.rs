//! Ranking names by how likely the agent is to need them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::listing::{Known, ROOT_LABEL, Ranked};
use super::names::{NameKind, Text, scan};
use super::standard::{imports, is_standard};
use crate::conversation::ToolCall;
use crate::conversation::tools::{ToolClass, ToolUse};
use crate::text::base_name;

/// A mention counts half as much after this many messages.
const HALF_LIFE: f64 = 120.0;
/// The weight of a mention that never fades. How often a name came up says more about its next use than how lately.
const LASTING: f64 = 1.5;
/// This is more names than the largest usual budget can list.
const MAX_RANKED: usize = 5000;
/// Each name takes memory, so above this count the weaker half is dropped. Real conversations have far fewer.
const MAX_TRACKED: usize = 100_000;
/// Output this short is an answer, such as a commit's hash or a new URL. Names in longer output are incidental.
const ANSWER_BYTES: usize = 400;
/// A name that was only printed counts once this many messages have shown it.
const MIN_SIGHTINGS: usize = 2;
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
    /// A name that somebody typed is likelier to be needed again than one that a tool only printed.
    fn weight(self, kind: NameKind) -> f64 {
        let is_unguessable = !matches!(kind, NameKind::Symbol | NameKind::Path);
        match self {
            Self::User if is_unguessable => 12.0,
            Self::User => 2.0,
            Self::Call => 1.3,
            Self::Assistant | Self::PreviousSummary if is_unguessable => 2.0,
            Self::Assistant | Self::PreviousSummary => 1.0,
            Self::Output if is_unguessable => 0.2,
            Self::Output => 0.4,
        }
    }
}

struct Name {
    kind: NameKind,
    /// The fading part of the score, as of the message `last_seen`.
    fading: f64,
    lasting: f64,
    last_seen: usize,
    /// The file that the name was last seen in, and whether that was an edit rather than a read.
    owner: Option<(usize, bool)>,
    /// The number of messages that contain the name.
    sightings: usize,
    /// Whether someone wrote the name, asked for it, or chose to read the file that holds it.
    is_used: bool,
}

impl Name {
    fn score(&self, clock: usize) -> f64 {
        self.fading * fade(clock - self.last_seen) + self.lasting
    }
}

/// What a call and its result are about.
#[derive(Clone, Copy, Default)]
struct Subject {
    /// The position of its file in `owners`.
    owner: Option<usize>,
    is_code: bool,
    /// Whether the same call was made before, in which case its output adds no sightings.
    is_rerun: bool,
}

/// The scores of the names in a conversation, which must be fed in from oldest to newest.
#[derive(Default)]
pub struct Ranking<'a> {
    names: HashMap<Cow<'a, str>, Name>,
    owners: Vec<String>,
    subject_of_call: HashMap<&'a str, Subject>,
    calls: HashSet<&'a str>,
    /// The package that each imported name came from.
    imported: HashMap<&'a str, &'a str>,
    clock: usize,
    /// The room that the symbols in use so far would take in a list.
    pub listed_chars: usize,
}

fn fade(messages: usize) -> f64 {
    0.5_f64.powf(messages as f64 / HALF_LIFE)
}

impl<'a> Ranking<'a> {
    /// Counts the names in an earlier summary, and preserves the grouping of a list that `list` wrote.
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
                let leads = kind == NameKind::Path
                    && line.trim_start().strip_prefix("- ").is_some_and(|rest| rest.starts_with(name));
                let name: Cow<str> =
                    if leads && !root.is_empty() { format!("{root}{name}").into() } else { name.into() };
                if leads {
                    self.owners.push(name.to_string());
                    owner = Some(self.owners.len() - 1);
                }
                self.count(name, kind, Source::PreviousSummary, owner, false).is_used = true;
            });
        }
    }

    pub fn text(&mut self, source: Source, text: &'a str) {
        self.observe(source, text, Subject { owner: None, is_code: source != Source::Output, is_rerun: false });
    }

    pub fn call(&mut self, call: &'a ToolCall, used: &ToolUse) {
        let is_code = matches!(used.class, ToolClass::Read | ToolClass::Write | ToolClass::Shell)
            || call.arguments.contains("\"pattern\"");
        let is_file =
            |path: &&String| base_name(path).contains('.') && path.len() <= 200 && !path.contains(char::is_control);
        let path = used.paths.first().filter(is_file);
        let owner = path.map(|path| {
            self.owners.push(path.clone());
            self.owners.len() - 1
        });
        let subject = Subject { owner, is_code, is_rerun: !self.calls.insert(&call.arguments) };
        self.subject_of_call.insert(&call.id, subject);
        self.observe(Source::Call, &call.arguments, subject);
    }

    /// Counts no name in `call`, and treats its result as plain output.
    pub fn ignore(&mut self, call: &ToolCall) {
        self.subject_of_call.remove(call.id.as_str());
    }

    pub fn result(&mut self, call_id: &str, text: &'a str) {
        self.observe(Source::Output, text, self.subject_of_call.get(call_id).copied().unwrap_or_default());
    }

    fn observe(&mut self, source: Source, text: &'a str, Subject { owner, is_code, is_rerun }: Subject) {
        self.clock += usize::from(!text.is_empty());
        for (names, package) in imports(text) {
            let names = names.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            self.imported
                .extend(names.take(MAX_TRACKED.saturating_sub(self.imported.len())).map(|name| (name, package)));
        }
        let form = if source == Source::Call { Text::Json } else { Text::of_output(text) };
        scan(text, form, &mut |name, kind| {
            let before = &text[..name.as_ptr().addr() - text.as_ptr().addr()];
            // Outside code, a symbol in a call or its result is just part of the tool's own vocabulary.
            if kind == NameKind::Symbol && (!is_code || is_standard(name, before)) {
                return;
            }
            // An import's path means nothing outside its file, so its last part is listed with that file.
            let is_import = kind == NameKind::Path
                && owner.is_some_and(|owner| self.owners[owner] != name)
                && (name.starts_with("./") || name.starts_with("../"));
            let (name, kind) = if is_import { (base_name(name), NameKind::Symbol) } else { (name, kind) };
            let is_answer = text.len() <= ANSWER_BYTES && kind != NameKind::Symbol;
            let is_used = source != Source::Output || is_answer || owner.is_some();
            let name = if form == Text::Json && name.contains('\\') {
                name.replace("\\\\", "\\").into()
            } else {
                Cow::from(name)
            };
            let length = name.len();
            let known = self.count(name, kind, source, owner, is_rerun);
            if is_used && !std::mem::replace(&mut known.is_used, true) && kind == NameKind::Symbol {
                self.listed_chars += length + ", ".len();
            }
        });
    }

    fn count(
        &mut self,
        name: Cow<'a, str>,
        kind: NameKind,
        source: Source,
        owner: Option<usize>,
        is_rerun: bool,
    ) -> &mut Name {
        if self.names.len() >= MAX_TRACKED {
            self.forget_weaker_half();
        }
        let name = self.names.entry(name).or_insert(Name {
            kind,
            fading: 0.0,
            lasting: 0.0,
            last_seen: 0,
            owner: None,
            sightings: 0,
            is_used: false,
        });
        // A name that recurs within one message matters a little more, not many times more.
        let is_repeat = name.last_seen == self.clock;
        // A file that the agent chose to read matters more than what a command printed.
        let is_from_file = source == Source::Output && owner.is_some();
        // One path leads to all the names in its file.
        let weight = if kind == NameKind::Path { 1.4 } else { 1.0 }
            * source.weight(kind)
            * if is_repeat { 0.1 } else { 1.0 }
            * if is_from_file { 1.3 } else { 1.0 };
        if !is_repeat {
            name.fading *= fade(self.clock - name.last_seen);
            name.sightings += usize::from(!is_rerun);
        }
        name.fading += weight;
        name.lasting += weight * LASTING;
        name.last_seen = self.clock;
        let by_edit = source == Source::Call;
        if kind == NameKind::Symbol && owner.is_some() && (by_edit || name.owner.is_none_or(|(_, was_edit)| !was_edit))
        {
            name.owner = owner.map(|owner| (owner, by_edit));
        }
        name
    }

    fn forget_weaker_half(&mut self) {
        let mut names: Vec<_> = self.names.drain().map(|(text, name)| (name.score(self.clock), text, name)).collect();
        names.select_nth_unstable_by(MAX_TRACKED / 2, |a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        self.names.extend(names.into_iter().take(MAX_TRACKED / 2).map(|(_, text, name)| (text, name)));
    }

    /// Ranks the names that someone used or is likely to need, unless they hold a `stale` value.
    pub fn finish(mut self, stale: &HashSet<&str>) -> Ranked {
        // A package that is a folder or a file of the project is no library.
        let own: HashSet<_> = self.owners.iter().flat_map(|path| path.split(['/', '\\', '.'])).collect();
        let is_own = |package: &str| own.contains(package) || package.split('-').any(|word| own.contains(word));
        self.names.retain(|text, name| {
            let is_from_library = || self.imported.get(&**text).is_some_and(|package| !is_own(package));
            let is_stale = || stale.contains(&**text) || text.split([' ', ':', '/']).any(|part| stale.contains(part));
            (name.is_used || name.sightings >= MIN_SIGHTINGS) && !is_stale() && !is_from_library()
        });
        let paths = self.names.iter().filter(|(_, name)| name.kind == NameKind::Path).map(|(path, _)| path.as_ref());
        let spellings = Known::of_paths(paths);
        let mut scores: HashMap<&str, f64> = HashMap::default();
        for (text, name) in &self.names {
            let text = if name.kind == NameKind::Path { spellings.fullest(text) } else { text };
            *scores.entry(text).or_default() += name.score(self.clock);
        }
        // A folder shows in the paths of its files.
        let folders = scores.keys().flat_map(|path| path.match_indices('/').map(|(slash, _)| &path[..slash]));
        let folders: HashSet<_> = folders.collect();
        scores.retain(|text, _| !folders.contains(text));
        let mut best_paths: Vec<_> =
            scores.iter().filter(|(text, _)| self.names[**text].kind == NameKind::Path).collect();
        best_paths.sort_unstable_by(|a, b| b.1.total_cmp(a.1).then(a.0.cmp(b.0)));
        let root = common_root(best_paths.iter().take(60).map(|(path, _)| **path));

        // A long name takes the room of several short ones.
        let worth =
            |text: &str, score: f64| score / (text.strip_prefix(&root).unwrap_or(text).len() as f64 + 4.0).powf(0.75);
        let mut ranked: Vec<_> = scores.iter().map(|(&text, &score)| (worth(text, score), text)).collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        let entry = |&(_, text): &(f64, &str)| {
            let name = self.names.get(text)?;
            Some((text.to_owned(), name.kind, name.owner.map(|(owner, _)| owner)))
        };
        let names = ranked.iter().take(MAX_RANKED).filter_map(entry).collect();
        Ranked { names, owners: self.owners, root }
    }
}

/// Returns the folder that saves the most characters by being written once.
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
