//! Ranking the entries of one lineage.
//!
//! The index names the likeliest, which are then read and scored by BM25. SQLite's own scores would count every
//! conversation's words, which is slow and would let one conversation sway another's results.

use foldhash::{HashMap, HashSet};
use rusqlite::{Result, params};

use super::entry::ArchiveEntry;
use super::lineage::Lineage;
use super::words::{self, Reader, Term};

const MAX_TERMS: usize = 64;
/// Of the entries that have a common term, only so many of the latest are looked at. The query's terms share them.
const MAX_LOOKED_AT: usize = 80_000;
const MAX_SCORED: usize = 300;
/// Those past the scored ones are only looked through for the query as a phrase.
const MAX_READ: usize = 2000;
/// What people ask and the agent concludes is little text, and is more often what a question is about.
const DIALOGUE_WEIGHT: f64 = 2.0;
/// BM25's usual constants, and the terms of an average entry.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
const USUAL_LENGTH: f64 = 100.0;

pub struct Ranking<'a> {
    /// The best first. Of those with the same text, only the latest is here.
    pub hits: Vec<Hit>,
    /// The query's words that some entry has, unless that is all of them.
    pub only_found: Option<Vec<&'a str>>,
}

pub struct Hit {
    pub entry: ArchiveEntry,
    /// It has the query word for word, and so comes before all that do not.
    pub is_exact: bool,
    score: f64,
}

pub fn rank<'a>(lineage: &Lineage, query: &'a str) -> Result<Ranking<'a>> {
    let words = words::of_query(query);
    let mut seen = HashSet::default();
    let terms = words.iter().flat_map(|(_, terms)| terms).copied().filter(|term| seen.insert(*term));
    let Candidates { likeliest, rarities, absent } = candidates(lineage, Vec::from_iter(terms.take(MAX_TERMS)))?;

    let phrase = query.trim().trim_matches(['"', '`']).to_lowercase();
    let mut read = Vec::new();
    for (place, (id, has_all_terms)) in likeliest.into_iter().enumerate() {
        if place < MAX_SCORED || has_all_terms {
            let entry = lineage.entry(id)?.map(|entry| (entry.text.to_lowercase().contains(&phrase), entry));
            read.extend(entry.filter(|(is_exact, _)| place < MAX_SCORED || *is_exact && read.len() < 2 * MAX_SCORED));
        }
    }
    let (mut reader, mut texts, mut hits) = (Reader::default(), HashSet::default(), Vec::new());
    for (is_exact, entry) in read.iter().filter(|(_, entry)| texts.insert((&entry.speaker, &entry.text))) {
        let weight = if entry.kind.is_dialogue() { DIALOGUE_WEIGHT } else { 1.0 };
        let score = weight * bm25(&reader.terms(&entry.text), &rarities);
        hits.extend((score > 0.0).then(|| Hit { entry: entry.clone(), is_exact: *is_exact, score }));
    }
    hits.sort_by(|a, b| {
        b.is_exact.cmp(&a.is_exact).then(b.score.total_cmp(&a.score)).then(b.entry.id.cmp(&a.entry.id))
    });

    let is_missing = |(word, terms): &(&str, Vec<Term>)| {
        let lacks = |term| absent.contains(term);
        // A sentence without spaces always has pairs of characters that no entry does.
        if word.is_ascii() { terms.iter().any(lacks) } else { terms.iter().all(lacks) }
    };
    let found = Vec::from_iter(words.iter().filter(|word| !is_missing(word)).map(|(word, _)| *word));
    Ok(Ranking { hits, only_found: (found.len() < words.len()).then_some(found) })
}

/// What the index says of a query's terms.
#[derive(Default)]
struct Candidates {
    /// The ids of entries that have any, each with whether it has all.
    likeliest: Vec<(i64, bool)>,
    rarities: Vec<(Term, f64)>,
    absent: Vec<Term>,
}

fn candidates(lineage: &Lineage, terms: Vec<Term>) -> Result<Candidates> {
    let (mut found, mut tallies) = (Candidates::default(), HashMap::<i64, (f64, usize)>::default());
    let limit = MAX_LOOKED_AT / (terms.len() + 1);
    for &term in &terms {
        let ids = having(lineage, term, limit)?;
        let rarity = rarity(lineage, &ids, limit);
        found.rarities.push((term, rarity));
        found.absent.extend(ids.is_empty().then_some(term));
        for id in ids {
            let (promise, count) = tallies.entry(id).or_default();
            (*promise, *count) = (*promise + rarity, *count + 1);
        }
    }
    for id in having(lineage, Term::DIALOGUE, limit)? {
        tallies.entry(id).and_modify(|(promise, _)| *promise *= DIALOGUE_WEIGHT);
    }
    let mut likeliest = Vec::from_iter(tallies);
    likeliest.sort_unstable_by(|(a, (of_a, _)), (b, (of_b, _))| of_b.total_cmp(of_a).then(b.cmp(a)));
    likeliest.truncate(MAX_READ);
    found.likeliest = likeliest.into_iter().map(|(id, (_, count))| (id, count == terms.len())).collect();
    Ok(found)
}

/// The ids of the latest entries that have `term`, from the last backwards.
fn having(lineage: &Lineage, term: Term, limit: usize) -> Result<Vec<i64>> {
    let mut token = String::new();
    term.write(&lineage.key, &mut token);
    let query = "SELECT rowid FROM words WHERE words MATCH ?1 AND rowid BETWEEN ?2 AND ?3 ORDER BY rowid DESC";
    let mut query = lineage.database.prepare_cached(query)?;
    let ids = query.query_map(params![token, lineage.first(), lineage.last()], |row| row.get(0))?;
    ids.filter(|id| id.as_ref().map_or(true, |&id| lineage.contains(id))).take(limit).collect()
}

fn rarity(lineage: &Lineage, ids: &[i64], limit: usize) -> f64 {
    let among = ids.get(limit - 1).map_or(lineage.count(), |earliest| (lineage.last() - earliest + 1) as usize);
    (1.0 + (among.saturating_sub(ids.len()) as f64 + 0.5) / (ids.len() as f64 + 0.5)).ln()
}

fn bm25(terms: &[Term], rarities: &[(Term, f64)]) -> f64 {
    let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * terms.len() as f64 / USUAL_LENGTH);
    let mut score = 0.0;
    for (wanted, rarity) in rarities {
        let count = terms.iter().filter(|term| *term == wanted).count() as f64;
        score += rarity * count * (SATURATION + 1.0) / (count + damping);
    }
    score
}
