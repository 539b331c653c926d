//! Ranking the entries of one lineage.
//!
//! The index names the likeliest, which are then read and scored by BM25. SQLite's own scores would count every
//! conversation's words, which is slow and would let one conversation sway another's results.

use foldhash::HashMap;
use rusqlite::{Result, params};

use super::entry::Entry;
use super::lineage::Lineage;
use super::words::{self, Reader, Term};

const MAX_TERMS: usize = 64;
/// Of the entries that have a common term, only so many of the latest are looked at. The query's terms share them.
const MAX_LOOKED_AT: usize = 80_000;
const MAX_READ: usize = 300;
/// What people ask and the agent concludes is little text, and is more often what a question is about.
const DIALOGUE_WEIGHT: f64 = 2.0;
/// BM25's usual constants, and the terms of an average entry.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
const USUAL_LENGTH: f64 = 100.0;

/// The best entries first. Those that have `query` word for word come before all others.
pub fn ranked(lineage: &Lineage, query: &str) -> Result<Vec<Entry>> {
    let mut terms = words::of_query(query);
    terms.truncate(MAX_TERMS);
    let (mut rarities, mut promise) = (Vec::new(), HashMap::<i64, f64>::default());
    let limit = MAX_LOOKED_AT / (terms.len() + 1);
    for term in terms {
        let ids = having(lineage, term, limit)?;
        let rarity = rarity(lineage, &ids, limit);
        ids.into_iter().for_each(|id| *promise.entry(id).or_default() += rarity);
        rarities.push((term, rarity));
    }
    for id in having(lineage, Term::DIALOGUE, limit)? {
        promise.entry(id).and_modify(|promise| *promise *= DIALOGUE_WEIGHT);
    }
    let mut likeliest = Vec::from_iter(promise);
    likeliest.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    let mut entries = Vec::new();
    for (id, _) in likeliest.into_iter().take(MAX_READ) {
        entries.extend(lineage.entry(id)?);
    }

    let (mut reader, phrase) = (Reader::default(), query.trim().trim_matches(['"', '`']).to_lowercase());
    let mut scored = Vec::new();
    for entry in &entries {
        let weight = if entry.kind.is_dialogue() { DIALOGUE_WEIGHT } else { 1.0 };
        let score = weight * bm25(&reader.terms(&entry.text), &rarities);
        scored.extend((score > 0.0).then(|| (entry.text.to_lowercase().contains(&phrase), score, entry)));
    }
    scored.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(b.2.id.cmp(&a.2.id)));
    Ok(scored.into_iter().map(|(.., entry)| entry.clone()).collect())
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
