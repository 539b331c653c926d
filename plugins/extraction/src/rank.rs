//! Ranking the pieces by what each adds, per character, to those that were taken before it.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap as HashMap;

use crate::dialogue::Dialogue;
use crate::weigh::{Weighed, weigh};

/// What a piece costs beyond its own characters: a mark, and a reader's effort to follow the jump.
const PIECE_COST: f32 = 14.0;
/// What is left of a word's worth once this turn has said it, and each time that another has.
const SAID_HERE: f32 = 0.3;
const SAID_ELSEWHERE: f32 = 0.8;
const MAX_REPEATS: usize = 5;
/// The worth of a word that the conversation never comes back to, which is more often an aside.
const ASIDE: f32 = 0.6;
/// A chain of short answers can be long, and its far end no longer explains the near one.
const MAX_NEEDED: usize = 8;

/// A dialogue, and the order in which its pieces get room.
pub struct Ranked {
    pub(crate) dialogue: Dialogue,
    /// For each piece of each entry in order, the step at which it was taken.
    pub(crate) steps: Vec<usize>,
    pub(crate) step_count: usize,
}

struct Ranking {
    pieces: Vec<Weighed>,
    steps: Vec<usize>,
    /// By the numbers that the pieces' topics are replaced with.
    words: Vec<Word>,
}

struct Word {
    /// A word says more the fewer pieces have it. That needs no list of any language's common words.
    rarity: f32,
    /// The turn of each piece that has it and was taken.
    said_in: Vec<usize>,
    /// A bit for each of those, modulo 64, which mostly spares the search.
    said_in_bits: u64,
    /// What those leave of its worth in any other turn.
    freshness: f32,
}

impl Word {
    fn news(&self, turn: usize) -> f32 {
        let is_said_here = self.said_in_bits & 1 << (turn % 64) != 0 && self.said_in.contains(&turn);
        let here = if is_said_here { SAID_HERE } else { 1.0 };
        self.rarity * (here * self.freshness)
    }
}

const UNTAKEN: usize = usize::MAX;

impl Dialogue {
    /// Ranks as much as could fill `max_chars`.
    pub fn rank(self, max_chars: usize) -> Ranked {
        let mut pieces = weigh(&self);
        let mut needed_by = vec![Vec::new(); pieces.len()];
        for (position, piece) in pieces.iter().enumerate() {
            piece.needs.iter().for_each(|&needed| needed_by[needed].push(position));
        }
        let mut ranking = Ranking { words: number_words(&mut pieces), steps: vec![UNTAKEN; pieces.len()], pieces };
        // Positive floats sort as their bits do. Of two equals, the later is taken first.
        let mut group = Vec::new();
        let mut offer =
            |ranking: &Ranking, piece| (ranking.worth(ranking.with_needs(piece, &mut group)).to_bits(), piece);
        let mut offers: BinaryHeap<_> = (0..ranking.pieces.len()).map(|piece| offer(&ranking, piece)).collect();
        let (mut used, mut step, mut taken) = (0, 0, Vec::new());
        while let Some((_, piece)) = offers.pop().filter(|&(worth, _)| worth > 0 && used < max_chars) {
            if ranking.steps[piece] != UNTAKEN {
                continue;
            }
            // An offer's worth falls as others are taken, so it is checked only when it is the best.
            let current = offer(&ranking, piece);
            if current.0 == 0 || offers.peek().is_some_and(|next| current.0 < next.0) {
                offers.push(current);
                continue;
            }
            ranking.with_needs(piece, &mut taken);
            used += taken.iter().map(|&piece| ranking.take(piece, step)).sum::<usize>();
            step += 1;
            let freed = taken.iter().flat_map(|&piece| &needed_by[piece]).filter(|&&it| ranking.steps[it] == UNTAKEN);
            offers.extend(freed.map(|&piece| offer(&ranking, piece)));
        }
        Ranked { dialogue: self, steps: ranking.steps, step_count: step }
    }
}

impl Ranking {
    /// Fills `group` with `piece`, and those that it needs and that are not yet taken.
    fn with_needs<'g>(&self, piece: usize, group: &'g mut Vec<usize>) -> &'g [usize] {
        group.clear();
        group.push(piece);
        let mut next = 0;
        while next < group.len() && group.len() < MAX_NEEDED {
            for &needed in &self.pieces[group[next]].needs {
                if self.steps[needed] == UNTAKEN && !group.contains(&needed) {
                    group.push(needed);
                }
            }
            next += 1;
        }
        group
    }

    /// The worth per character of a piece and those that it needs.
    fn worth(&self, group: &[usize]) -> f32 {
        let own = &self.pieces[group[0]];
        if own.chars == 0 || own.weight == 0.0 && own.floor == 0.0 {
            return 0.0;
        }
        let (mut gain, mut cost) = (0.0, 0.0);
        for piece in group.iter().map(|&piece| &self.pieces[piece]) {
            gain += piece.weight * self.words_of(piece).map(|word| word.news(piece.turn)).sum::<f32>();
            cost += piece.chars as f32 + PIECE_COST;
        }
        if own.floor == 0.0 {
            return (gain / cost).max(f32::MIN_POSITIVE);
        }
        // Even a floor gives way a little to repetition, or a rule that is said in every turn would fill the summary.
        let freshness = self.words_of(own).map(|word| word.freshness).sum::<f32>();
        let freshness = if own.topics.is_empty() { 1.0 } else { freshness / own.topics.len() as f32 };
        (gain / cost).max(own.floor * freshness).max(f32::MIN_POSITIVE)
    }

    fn words_of(&self, piece: &Weighed) -> impl Iterator<Item = &Word> {
        piece.topics.iter().map(|&topic| &self.words[topic as usize])
    }

    /// Returns its size.
    fn take(&mut self, position: usize, step: usize) -> usize {
        self.steps[position] = step;
        let piece = &self.pieces[position];
        for topic in &piece.topics {
            let word = &mut self.words[*topic as usize];
            word.said_in.push(piece.turn);
            word.said_in_bits |= 1 << (piece.turn % 64);
            word.freshness = SAID_ELSEWHERE.powi(word.said_in.len().min(MAX_REPEATS) as i32);
        }
        piece.chars
    }
}

/// Replaces each topic with its place among the words. Their rarity is scaled so that the mean character is worth 1.
fn number_words(pieces: &mut [Weighed]) -> Vec<Word> {
    let mut numbers: HashMap<u32, u32> = HashMap::default();
    // For each word: the pieces that have it, the first turn that does, and whether another does too.
    let mut uses: Vec<(f32, usize, bool)> = Vec::new();
    for piece in pieces.iter_mut() {
        for topic in &mut piece.topics {
            *topic = *numbers.entry(*topic).or_insert_with(|| {
                uses.push((0.0, piece.turn, false));
                uses.len() as u32 - 1
            });
            let (count, turn, recurs) = &mut uses[*topic as usize];
            *count += 1.0;
            *recurs |= *turn != piece.turn;
        }
    }
    let (mut words, mut total) = (Vec::with_capacity(uses.len()), 0.0);
    for (count, _, recurs) in uses {
        let rarity = (1.0 + pieces.len() as f32 / (count + 2.0)).ln() * if recurs { 1.0 } else { ASIDE };
        total += f64::from(rarity * count);
        words.push(Word { rarity, said_in: Vec::new(), said_in_bits: 0, freshness: 1.0 });
    }
    let scale = pieces.iter().map(|piece| piece.chars as f32 + PIECE_COST).sum::<f32>() / total as f32;
    words.iter_mut().for_each(|word| word.rarity *= scale);
    words
}
