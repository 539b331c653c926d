//! What is shown around an entry, within a limit of size.

use foldhash::HashSet;
use rusqlite::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::entry::{Entry, Kind};
use super::lineage::{Among, Lineage};
use super::quote;

/// A match means little without what was asked, and what was said of it later may undo it.
const TURNS_AROUND: usize = 3;
const DIALOGUE_AROUND: usize = 24;
const STEPS_AROUND: usize = 4;
/// Of an opened entry's room, what may go to those before it.
const SHARE_BEFORE: usize = 4;
const MAX_OPENED: usize = 60;

/// An entry that was found or opened.
#[derive(Serialize, JsonSchema)]
pub struct Match {
    #[serde(flatten)]
    pub entry: Entry,
    /// Entries before it, in order. After a search they are the dialogue around it, without the steps between.
    pub before: Vec<Entry>,
    pub after: Vec<Entry>,
}

impl Match {
    fn new(entry: Entry, mut around: Vec<Entry>) -> Self {
        around.sort_by_key(|other| other.id);
        let after = around.split_off(around.partition_point(|other| other.id < entry.id));
        Self { entry, before: around, after }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().chain([&self.entry]).chain(&self.after)
    }
}

/// The characters that are left, and the entries that have taken the others. None is shown twice.
struct Room {
    left: usize,
    shown: HashSet<i64>,
}

impl Room {
    /// Returns whether `entry` is new, and fits with `spare` characters left.
    fn admit(&mut self, entry: &Entry, spare: usize) -> bool {
        let chars = quote::chars_of(entry);
        let is_admitted = chars + spare <= self.left && self.shown.insert(entry.id);
        self.left -= if is_admitted { chars } else { 0 };
        is_admitted
    }
}

/// The first `limit` of the `ranked` entries, each with the dialogue around it.
pub fn of_matches(lineage: &Lineage, ranked: Vec<Entry>, limit: usize, max_chars: usize) -> Result<Vec<Match>> {
    let mut room = Room { left: max_chars, shown: HashSet::default() };
    let mut matches = Vec::new();
    for entry in ranked {
        let to_come = limit - matches.len();
        if to_come == 0 || !room.shown.contains(&entry.id) && quote::chars_of(&entry) > room.left {
            break;
        }
        let for_the_others = room.left - room.left / to_come;
        if room.admit(&entry, 0) {
            let mut around = surroundings(lineage, &entry)?;
            around.retain(|other| room.admit(other, for_the_others));
            matches.push(Match::new(entry, around));
        }
    }
    Ok(matches)
}

/// What matters most comes first: the dialogue of its own turn, the agent's remarks beside it, then other turns.
fn surroundings(lineage: &Lineage, entry: &Entry) -> Result<Vec<Entry>> {
    let starts_turn = |entry: &Entry| usize::from(entry.kind == Kind::Person && entry.part == 1);
    let mut around = Vec::new();
    let mut turns = starts_turn(entry);
    for earlier in lineage.before(entry.id, Among::Dialogue, DIALOGUE_AROUND)? {
        let away = turns;
        turns += starts_turn(&earlier);
        around.push((away, earlier));
    }
    turns = 0;
    for later in lineage.after(entry.id, Among::Dialogue, DIALOGUE_AROUND)? {
        turns += starts_turn(&later);
        around.push((turns, later));
    }
    let mut steps = lineage.before(entry.id, Among::All, STEPS_AROUND)?;
    steps.extend(lineage.after(entry.id, Among::All, STEPS_AROUND)?);
    around.extend(steps.into_iter().filter(|step| step.kind == Kind::Remark).map(|remark| (0, remark)));
    around.retain(|(away, _)| *away <= TURNS_AROUND);
    around.sort_by_key(|(away, other)| (*away, std::cmp::Reverse(other.kind), other.id.abs_diff(entry.id)));
    Ok(around.into_iter().map(|(_, other)| other).collect())
}

/// `entry` with its neighbours, and no gap between them.
pub fn of_opened(lineage: &Lineage, entry: Entry, max_chars: usize) -> Result<Match> {
    let mut room = Room { left: max_chars.saturating_sub(quote::chars_of(&entry)), shown: HashSet::default() };
    let for_later = room.left - room.left / SHARE_BEFORE;
    let earlier = lineage.before(entry.id, Among::All, MAX_OPENED / SHARE_BEFORE)?;
    let mut around = Vec::from_iter(earlier.into_iter().take_while(|other| room.admit(other, for_later)));
    around
        .extend(lineage.after(entry.id, Among::All, MAX_OPENED)?.into_iter().take_while(|other| room.admit(other, 0)));
    Ok(Match::new(entry, around))
}
