//! What is shown around an entry, within a limit of size.

use std::cmp::Reverse;

use foldhash::HashSet;
use recap_core::Result;

use super::entry::{ArchiveEntry, EntryKind, Match};
use super::lineage::{Among, Lineage};
use super::quote;
use super::search::Hit;

/// Nearby turns are shown because a match means little without its question, and a later turn may undo it.
const TURNS_AROUND: usize = 3;
const DIALOGUE_AROUND: usize = 24;
const STEPS_AROUND: usize = 4;
const SHORT_BYTES: usize = 400;
/// The entries before an opened one may take its room divided by this.
const SHARE_BEFORE: usize = 4;
const MAX_OPENED: usize = 60;

/// The characters that are left, and the entries already shown, so that none is shown twice.
struct CharBudget {
    left: usize,
    shown: HashSet<i64>,
}

impl CharBudget {
    /// Returns whether `entry` is new, and fits with `spare` characters left.
    fn admit(&mut self, entry: &ArchiveEntry, spare: usize) -> bool {
        let chars = quote::chars_of(entry);
        let is_admitted = chars + spare <= self.left && self.shown.insert(entry.id);
        self.left -= if is_admitted { chars } else { 0 };
        is_admitted
    }
}

/// A hit, and what is shown around it.
struct Passage {
    /// The hit comes first.
    shown: Vec<ArchiveEntry>,
    /// The entries that have had no room yet, the most important first.
    wanted: Vec<ArchiveEntry>,
}

impl Passage {
    /// Shows what fits with `spare` characters left. Returns the ids of all that it shows, or that is shown elsewhere.
    fn grow(&mut self, room: &mut CharBudget, spare: usize) -> Vec<i64> {
        let mut covered = vec![self.shown[0].id];
        for other in std::mem::take(&mut self.wanted) {
            let adjoins = |shown: &ArchiveEntry| other.is_part_after(shown) || shown.is_part_after(&other);
            let is_no_scrap = other.part == 1 || self.shown.iter().any(adjoins);
            let is_admitted = is_no_scrap && room.admit(&other, spare);
            covered.extend(room.shown.get(&other.id));
            if is_admitted { &mut self.shown } else { &mut self.wanted }.push(other);
        }
        covered
    }
}

/// Returns the first `limit` of the `hits` with the entries around each, and whether any hit was left out.
///
/// Hits that lie together share one passage. That leaves room for the passages of further hits, each of which is shown
/// with the match that is nearest to it.
pub fn of_hits(lineage: &Lineage, hits: Vec<Hit>, limit: usize, max_chars: usize) -> Result<(Vec<Match>, bool)> {
    let mut room = CharBudget { left: max_chars, shown: HashSet::default() };
    // The best hits get their room first, so that none loses its place to the dialogue around another.
    let best = hits.iter().take(limit).take_while(|hit| room.admit(&hit.entry, 0)).count();
    let (mut passages, mut covered) = (Vec::new(), HashSet::default());
    for (rank, Hit { entry, relevance }) in hits.iter().enumerate() {
        if covered.contains(&entry.id) {
            continue;
        }
        if rank >= best && (passages.len() == best || hits[0].relevance.is_exact || !room.admit(entry, 0)) {
            break;
        }
        // An exact match needs only its immediate step. A looser question needs the dialogue around it.
        let wanted = if relevance.is_exact { step_of(lineage, entry)? } else { dialogue_around(lineage, entry)? };
        let mut passage = Passage { shown: vec![entry.clone()], wanted };
        let for_the_others = room.left - room.left / (best - passages.len());
        covered.extend(passage.grow(&mut room, for_the_others));
        passages.push(passage);
    }
    passages.iter_mut().for_each(|passage| _ = passage.grow(&mut room, 0));

    let mut around = vec![Vec::new(); best];
    for Passage { shown, .. } in passages {
        let nearest = (0..best).min_by_key(|&rank| hits[rank].entry.id.abs_diff(shown[0].id)).unwrap_or_default();
        around[nearest].extend(shown.into_iter().filter(|entry| entry.id != hits[nearest].entry.id));
    }
    let has_more = hits.iter().any(|hit| !room.shown.contains(&hit.entry.id));
    Ok((hits.into_iter().zip(around).map(|(hit, around)| Match::new(hit.entry, around)).collect(), has_more))
}

/// Returns the entries just before and after the message of `entry`, such as a result's call, if they are short.
fn step_of(lineage: &Lineage, entry: &ArchiveEntry) -> Result<Vec<ArchiveEntry>> {
    let first = entry.message_start();
    let mut step = lineage.before(first, Among::All, 1)?;
    step.extend(lineage.after(first + i64::from(entry.parts - 1), Among::All, 1)?);
    step.retain(|other| other.kind.is_dialogue() || other.parts == 1 && other.text.len() <= SHORT_BYTES);
    Ok(step)
}

/// Returns the entries around `entry` by importance: its turn's dialogue, the agent's remarks, then other turns.
fn dialogue_around(lineage: &Lineage, entry: &ArchiveEntry) -> Result<Vec<ArchiveEntry>> {
    let starts_turn = |entry: &ArchiveEntry| usize::from(entry.kind == EntryKind::Person && entry.part == 1);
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
    around.extend(steps.into_iter().filter(|step| step.kind == EntryKind::Remark).map(|remark| (0, remark)));
    around.retain(|(away, _)| *away <= TURNS_AROUND);
    around.sort_by_key(|(away, other)| {
        let place = if other.message_start() == entry.message_start() { other.id } else { other.message_start() };
        (*away, Reverse(other.kind), place.abs_diff(entry.id), other.part)
    });
    Ok(around.into_iter().map(|(_, other)| other).collect())
}

/// Returns `entry` with its neighbours, with no gap between them.
pub fn of_opened(lineage: &Lineage, entry: ArchiveEntry, max_chars: usize) -> Result<Match> {
    let mut room = CharBudget { left: max_chars.saturating_sub(quote::chars_of(&entry)), shown: HashSet::default() };
    let for_later = room.left - room.left / SHARE_BEFORE;
    let earlier = lineage.before(entry.id, Among::All, MAX_OPENED / SHARE_BEFORE)?;
    let mut around = Vec::from_iter(earlier.into_iter().take_while(|other| room.admit(other, for_later)));
    around
        .extend(lineage.after(entry.id, Among::All, MAX_OPENED)?.into_iter().take_while(|other| room.admit(other, 0)));
    Ok(Match::new(entry, around))
}
