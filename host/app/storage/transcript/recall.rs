//! Finding what compaction took out of view. An agent may read the results, so they hold only what a model may see.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;
use recap_core::conversation::{Key, Origin, secrets};
use recap_core::search::{MAX_SCORED, Relevance, Scorer, excerpt, words};
use recap_core::{Error, Result};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::Transcript;

const HIDDEN: &str = "(This entry is not for models. It is in the transcript's file.)";
const MAX_QUERY_CHARS: usize = 1000;

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    pub entry_id: String,
    pub transcript: String,
    pub time: Value,
    pub speaker: String,
    pub text: String,
}

impl Transcript {
    /// Excerpts of the messages that have every word of `query`, and how many there are in all.
    /// They are ranked as in the archive, and the newest wins a tie.
    pub(crate) fn recall(transcripts: &[&Self], query: &str, limit: usize) -> Result<(Vec<Found>, usize)> {
        let escaped: Vec<_> = query.split_whitespace().map(regex::escape).collect();
        if escaped.is_empty() || query.len() > MAX_QUERY_CHARS {
            return Err(Error::input(format!("give some words to look for, {MAX_QUERY_CHARS} characters at most")));
        }
        let pattern = |text: &String| RegexBuilder::new(text).case_insensitive(true).build().map_err(Error::input);
        // Every match has all of the terms, so none is rarer than another.
        let terms = words::of_query(query).into_iter().flat_map(|(_, terms)| terms);
        let mut scorer = Scorer::new(terms.map(|term| (term, 1.0)).collect());
        let (phrase, words) =
            (pattern(&escaped.join(r"\s+"))?, escaped.iter().map(pattern).collect::<Result<Vec<Regex>>>()?);

        let (mut best, mut total) = (Vec::new(), 0);
        let mut search = |file: &Self, seen: &mut HashSet<_>| {
            let unseen: Vec<_> =
                file.branch().filter(|&at| file.is_message(at) && seen.insert(file.index.entries[at].id)).collect();
            let matching = unseen.into_par_iter().with_min_len(64).filter_map(|position| {
                let mut text = file.stored_message(position).ok().filter(|message| !message.hidden)?.body();
                let has_words = |text: &str| words.iter().all(|word| word.is_match(text));
                // The text is masked and matched again, because a match inside a key would reveal what the key holds.
                if has_words(&text) {
                    secrets::mask(&mut text);
                }
                has_words(&text).then(|| (phrase.is_match(&text), position))
            });
            let mut matching: Vec<_> = matching.collect();
            total += matching.len();
            matching.sort_by_key(|&(is_phrase, _)| Reverse(is_phrase));
            for &(is_exact, position) in matching.iter().take(limit.max(MAX_SCORED)) {
                let whole = file.found(position)?;
                let at =
                    phrase.find(&whole.text).or_else(|| words[0].find(&whole.text)).map_or(0, |found| found.start());
                let message = file.stored_message(position)?;
                let score = scorer.score(&whole.text, message.origin == Origin::Person || message.is_closing());
                best.push((Relevance { is_exact, score }, Found { text: excerpt(&whole.text, at), ..whole }));
            }
            Ok(())
        };
        for transcript in transcripts {
            // A successor repeats its predecessor's tail under the same ids.
            let context = transcript.context()?;
            let stubs = transcript.stubs(&context)?;
            let in_view = context.items.iter().filter(|item| !stubs.contains_key(&item.entry));
            let mut seen = in_view.map(|item| transcript.index.entries[item.entry].id).collect();
            transcript.with_predecessors(|file| search(file, &mut seen))?;
        }
        // A copy repeats the entries of its original.
        let (matches, mut distinct) = (best.len(), HashSet::new());
        best.retain(|(_, found)| distinct.insert((found.entry_id.clone(), found.time.to_string(), found.text.clone())));
        total -= matches - best.len();
        best.sort_by(|(a, _), (b, _)| a.best_first(*b));
        Ok((best.into_iter().take(limit).map(|(_, found)| found).collect(), total))
    }

    /// Returns the whole entry that has `id`, from the first transcript that has it, or from one that was rotated.
    pub(crate) fn recall_entry(transcripts: &[&Self], id: &str) -> Result<Found> {
        let mut entry = None;
        for transcript in transcripts {
            transcript.with_predecessors(|file| {
                if let (None, Some(position)) = (&entry, file.index.find(Key::of(id))) {
                    entry = Some(file.found(position)?);
                }
                Ok(())
            })?;
        }
        let paths = transcripts.iter().map(|transcript| transcript.path.display()).join(", ");
        entry.ok_or_else(|| {
            Error::input(format!("there is no entry {id} in {paths} or the files that it was rotated from"))
        })
    }

    fn found(&self, position: usize) -> Result<Found> {
        let entry = self.entry(position)?;
        let message = self.is_message(position).then(|| self.stored_message(position)).transpose()?;
        let (speaker, mut text) = match (message, entry.summary()) {
            (Some(message), _) if !message.hidden => (self.label(&message), message.body()),
            (None, Some(summary)) => ("Entry".into(), summary.into()),
            _ => ("Entry".into(), HIDDEN.into()),
        };
        secrets::mask(&mut text);
        Ok(Found {
            entry_id: self.id(position)?,
            transcript: self.path.display().to_string(),
            time: entry.time().clone(),
            speaker,
            text,
        })
    }
}
