//! Ranking the entries of one lineage, or of several for the operator.
//!
//! The index names the likeliest, which are then read and scored by BM25. The database's own scores would count every
//! conversation's words, which is slow and would let one conversation sway what another's handle finds.

use foldhash::{HashMap, HashSet};
use recap_core::Result;
use recap_core::search::words::{self, Term};
use recap_core::search::{DIALOGUE_WEIGHT, MAX_SCORED, Relevance, Scorer, gain_from_neighbours};

use super::entry::{ArchiveEntry, COLUMNS, root_of};
use super::lineage::Lineage;
use crate::storage::database::values;

const MAX_TERMS: usize = 64;
/// The most index rows that a search reads of one lineage, shared among its terms. For a common term, only the latest are read.
const MAX_LOOKED_AT: usize = 80_000;
/// The most candidates that are read. Those past the scored ones are only searched for the query as a phrase.
const MAX_READ: usize = 2000;

pub struct Ranking<'a> {
    /// The hits, the best first. If several have the same text, only the latest is here.
    pub hits: Vec<Hit>,
    /// The query's words that some entry has, unless that is all of them.
    pub only_found: Option<Vec<&'a str>>,
}

pub struct Hit {
    pub entry: ArchiveEntry,
    pub relevance: Relevance,
}

/// The `lineages` must be of different conversations, in the order of their ids.
pub fn rank<'a>(lineages: &[Lineage], query: &'a str) -> Result<Ranking<'a>> {
    let words = words::of_query(query);
    let mut seen = HashSet::default();
    let terms = words.iter().flat_map(|(_, terms)| terms).copied().filter(|term| seen.insert(*term));
    let Candidates { likeliest, rarities, absent } = candidates(lineages, Vec::from_iter(terms.take(MAX_TERMS)))?;

    let phrase = query.trim().trim_matches(['"', '`']).to_lowercase();
    let wanted = (0..).zip(likeliest).filter(|(place, (_, has_all_terms))| *place < MAX_SCORED || *has_all_terms);
    let ids = Vec::from_iter(wanted.map(|(_, (id, _))| id));
    let (mut entries, mut read) = (entries(lineages, &ids)?, Vec::new());
    for (place, id) in ids.iter().enumerate() {
        let entry = entries.remove(id).map(|entry| (entry.text.to_lowercase().contains(&phrase), entry));
        read.extend(entry.filter(|(is_exact, _)| place < MAX_SCORED || *is_exact && read.len() < 2 * MAX_SCORED));
    }
    let mut hits = scored(&read, Scorer::new(rarities));
    hits.sort_by(|a, b| a.relevance.best_first(b.relevance).then(b.entry.id.cmp(&a.entry.id)));

    let is_missing = |(word, terms): &(&str, Vec<Term>)| {
        let lacks = |term| absent.contains(term);
        // A sentence without spaces always has some pairs of characters that no entry has, so all must be absent.
        if word.is_ascii() { terms.iter().any(lacks) } else { terms.iter().all(lacks) }
    };
    let found = Vec::from_iter(words.iter().filter(|word| !is_missing(word)).map(|(word, _)| *word));
    Ok(Ranking { hits, only_found: (found.len() < words.len()).then_some(found) })
}

/// Each entry in `read` comes with whether it has the query as a phrase.
fn scored(read: &[(bool, ArchiveEntry)], mut scorer: Scorer) -> Vec<Hit> {
    let mut score = |entry: &ArchiveEntry| {
        let weight = entry.person_name().map_or(1.0, |name| scorer.weight_of_speaker(name));
        weight * scorer.score(&entry.text, entry.kind.is_dialogue())
    };
    let by_id = HashMap::from_iter(read.iter().map(|(_, entry)| (entry.id, (score(entry), entry.message_start()))));
    let mut texts = HashSet::default();
    let distinct = read.iter().filter(|(_, entry)| texts.insert((root_of(entry.id), &entry.speaker, &entry.text)));
    let hit = |(is_exact, entry): &(bool, ArchiveEntry)| {
        let (own, message) = by_id[&entry.id];
        // The parts of one long output would lift each other above all else.
        let score_at = |away| by_id.get(&(entry.id + away)).filter(|it| it.1 != message).map_or(0.0, |it| it.0);
        // Among exact matches that are alike, the latest stays first, since it may have undone the others.
        let score = if *is_exact { own } else { own + gain_from_neighbours(score_at) };
        let relevance = Relevance { is_exact: *is_exact, score };
        (own > 0.0).then(|| Hit { entry: entry.clone(), relevance })
    };
    distinct.filter_map(hit).collect()
}

/// What the index says of a query's terms.
#[derive(Default)]
struct Candidates {
    /// The ids of the entries that have any of the terms, each with whether it has them all.
    likeliest: Vec<(i64, bool)>,
    rarities: Vec<(Term, f64)>,
    absent: Vec<Term>,
}

fn candidates(lineages: &[Lineage], terms: Vec<Term>) -> Result<Candidates> {
    let (mut found, mut tallies) = (Candidates::default(), HashMap::<i64, (f64, usize)>::default());
    let limit = MAX_LOOKED_AT / (terms.len() + 1);
    for &term in &terms {
        let (mut ids, mut among) = (Vec::new(), 0);
        for (lineage, own) in lineages.iter().zip(having(lineages, term, limit)?) {
            among += own.get(limit - 1).map_or(lineage.count(), |earliest| (lineage.last() - earliest + 1) as usize);
            ids.extend(own);
        }
        let rarity = (1.0 + (among.saturating_sub(ids.len()) as f64 + 0.5) / (ids.len() as f64 + 0.5)).ln();
        found.rarities.push((term, rarity));
        found.absent.extend(ids.is_empty().then_some(term));
        for id in ids {
            let (promise, count) = tallies.entry(id).or_default();
            (*promise, *count) = (*promise + rarity, *count + 1);
        }
    }
    for id in having(lineages, Term::DIALOGUE, limit)?.into_iter().flatten() {
        tallies.entry(id).and_modify(|(promise, _)| *promise *= DIALOGUE_WEIGHT);
    }
    let mut likeliest = Vec::from_iter(tallies);
    likeliest.sort_unstable_by(|(a, (of_a, _)), (b, (of_b, _))| of_b.total_cmp(of_a).then(b.cmp(a)));
    likeliest.truncate(MAX_READ);
    found.likeliest = likeliest.into_iter().map(|(id, (_, count))| (id, count == terms.len())).collect();
    Ok(found)
}

/// Returns for each lineage the ids of its latest entries that have `term`, from the last backwards.
fn having(lineages: &[Lineage], term: Term, limit: usize) -> Result<Vec<Vec<i64>>> {
    let Some(Lineage { database, .. }) = lineages.first() else { return Ok(Vec::new()) };
    let lookups = lineages.iter().flat_map(|it| it.runs.iter().rev().map(|run| (term.token(&it.key), run.clone())));
    let mut by_run = database.having(&Vec::from_iter(lookups), limit)?.into_iter();
    let latest = |lineage: &Lineage| {
        let mut ids = Vec::from_iter(by_run.by_ref().take(lineage.runs.len()).flatten());
        ids.truncate(limit);
        ids
    };
    Ok(lineages.iter().map(latest).collect())
}

/// The `ids` must come from [`having`], which names none outside the lineages.
fn entries(lineages: &[Lineage], ids: &[i64]) -> Result<HashMap<i64, ArchiveEntry>> {
    let Some(Lineage { database, .. }) = lineages.first() else { return Ok(HashMap::default()) };
    let entries = database.all(&format!("SELECT {COLUMNS} FROM entries WHERE id = ANY($1)"), values![ids.to_vec()])?;
    Ok(entries.into_iter().map(|entry: ArchiveEntry| (entry.id, entry)).collect())
}
