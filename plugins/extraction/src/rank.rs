//! Ranking the pieces by what each adds, per character, to those that were taken before it.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap as HashMap;

use crate::dialogue::Dialogue;
use crate::weights::{WeightedPiece, weigh};

/// What a piece costs beyond its own characters: a mark, and a reader's effort to follow the jump.
const PIECE_COST: f32 = 14.0;
/// What is left of a word's worth once this turn has said it, and each time that another has.
const SAME_TURN_DISCOUNT: f32 = 0.3;
const REPEAT_DISCOUNT: f32 = 0.8;
const MAX_REPEATS: usize = 5;
/// The worth of a word that the conversation never comes back to, which is more often an aside.
const SINGLE_TURN_DISCOUNT: f32 = 0.6;
/// A chain of short answers can be long, and its far end no longer explains the near one.
const MAX_GROUP_SIZE: usize = 8;

/// A dialogue, and the order in which its pieces get room.
pub struct RankedDialogue {
    pub(crate) dialogue: Dialogue,
    /// For each piece of each entry in order, the step at which it was taken.
    pub(crate) steps: Vec<usize>,
    pub(crate) step_count: usize,
}

struct Ranker {
    pieces: Vec<WeightedPiece>,
    steps: Vec<usize>,
    /// By the numbers that the pieces' topics are replaced with.
    keyword_stats: Vec<KeywordStats>,
}

struct KeywordStats {
    /// A word says more the fewer pieces have it. That needs no list of any language's common words.
    rarity: f32,
    /// The turn of each piece that has it and was taken.
    selected_turns: Vec<usize>,
    /// A bit for each of those, modulo 64, which mostly spares the search.
    selected_turn_bits: u64,
    /// What those leave of its worth in any other turn.
    novelty: f32,
}

impl KeywordStats {
    fn value_in_turn(&self, turn: usize) -> f32 {
        let is_selected_in_turn =
            self.selected_turn_bits & 1 << (turn % 64) != 0 && self.selected_turns.contains(&turn);
        let here = if is_selected_in_turn { SAME_TURN_DISCOUNT } else { 1.0 };
        self.rarity * (here * self.novelty)
    }
}

const UNSELECTED: usize = usize::MAX;

impl Dialogue {
    /// Ranks as much as could fill `max_chars`.
    pub fn rank(self, max_chars: usize) -> RankedDialogue {
        let mut pieces = weigh(&self);
        let mut dependents = vec![Vec::new(); pieces.len()];
        for (position, piece) in pieces.iter().enumerate() {
            piece.dependencies.iter().for_each(|&needed| dependents[needed].push(position));
        }
        let mut ranker =
            Ranker { keyword_stats: index_keywords(&mut pieces), steps: vec![UNSELECTED; pieces.len()], pieces };
        // Positive floats sort as their bits do. Of two equals, the later is taken first.
        let mut group = Vec::new();
        let mut candidate =
            |ranker: &Ranker, piece| (ranker.score(ranker.with_dependencies(piece, &mut group)).to_bits(), piece);
        let mut candidates: BinaryHeap<_> = (0..ranker.pieces.len()).map(|piece| candidate(&ranker, piece)).collect();
        let (mut used, mut step, mut selected) = (0, 0, Vec::new());
        while let Some((_, piece)) = candidates.pop().filter(|&(score, _)| score > 0 && used < max_chars) {
            if ranker.steps[piece] != UNSELECTED {
                continue;
            }
            // An offer's worth falls as others are taken, so it is checked only when it is the best.
            let current = candidate(&ranker, piece);
            if current.0 == 0 || candidates.peek().is_some_and(|next| current.0 < next.0) {
                candidates.push(current);
                continue;
            }
            ranker.with_dependencies(piece, &mut selected);
            used += selected.iter().map(|&piece| ranker.select(piece, step)).sum::<usize>();
            step += 1;
            let freed =
                selected.iter().flat_map(|&piece| &dependents[piece]).filter(|&&it| ranker.steps[it] == UNSELECTED);
            candidates.extend(freed.map(|&piece| candidate(&ranker, piece)));
        }
        RankedDialogue { dialogue: self, steps: ranker.steps, step_count: step }
    }
}

impl Ranker {
    /// Fills `group` with `piece`, and those that it needs and that are not yet taken.
    fn with_dependencies<'g>(&self, piece: usize, group: &'g mut Vec<usize>) -> &'g [usize] {
        group.clear();
        group.push(piece);
        let mut next = 0;
        while next < group.len() && group.len() < MAX_GROUP_SIZE {
            for &needed in &self.pieces[group[next]].dependencies {
                if self.steps[needed] == UNSELECTED && !group.contains(&needed) {
                    group.push(needed);
                }
            }
            next += 1;
        }
        group
    }

    /// The worth per character of a piece and those that it needs.
    fn score(&self, group: &[usize]) -> f32 {
        let own = &self.pieces[group[0]];
        if own.chars == 0 || own.weight == 0.0 && own.min_score == 0.0 {
            return 0.0;
        }
        let (mut gain, mut cost) = (0.0, 0.0);
        for piece in group.iter().map(|&piece| &self.pieces[piece]) {
            gain += piece.weight * self.stats_of(piece).map(|word| word.value_in_turn(piece.turn)).sum::<f32>();
            cost += piece.chars as f32 + PIECE_COST;
        }
        if own.min_score == 0.0 {
            return (gain / cost).max(f32::MIN_POSITIVE);
        }
        // Even a floor gives way a little to repetition, or a rule that is said in every turn would fill the summary.
        let novelty = self.stats_of(own).map(|word| word.novelty).sum::<f32>();
        let novelty = if own.keywords.is_empty() { 1.0 } else { novelty / own.keywords.len() as f32 };
        (gain / cost).max(own.min_score * novelty).max(f32::MIN_POSITIVE)
    }

    fn stats_of(&self, piece: &WeightedPiece) -> impl Iterator<Item = &KeywordStats> {
        piece.keywords.iter().map(|&keyword| &self.keyword_stats[keyword as usize])
    }

    /// Returns its size.
    fn select(&mut self, position: usize, step: usize) -> usize {
        self.steps[position] = step;
        let piece = &self.pieces[position];
        for keyword in &piece.keywords {
            let word = &mut self.keyword_stats[*keyword as usize];
            word.selected_turns.push(piece.turn);
            word.selected_turn_bits |= 1 << (piece.turn % 64);
            word.novelty = REPEAT_DISCOUNT.powi(word.selected_turns.len().min(MAX_REPEATS) as i32);
        }
        piece.chars
    }
}

/// Replaces each topic with its place among the words. Their rarity is scaled so that the mean character is worth 1.
fn index_keywords(pieces: &mut [WeightedPiece]) -> Vec<KeywordStats> {
    let mut numbers: HashMap<u32, u32> = HashMap::default();
    // For each word: the pieces that have it, the first turn that does, and whether another does too.
    let mut uses: Vec<(f32, usize, bool)> = Vec::new();
    for piece in pieces.iter_mut() {
        for keyword in &mut piece.keywords {
            *keyword = *numbers.entry(*keyword).or_insert_with(|| {
                uses.push((0.0, piece.turn, false));
                uses.len() as u32 - 1
            });
            let (count, turn, recurs) = &mut uses[*keyword as usize];
            *count += 1.0;
            *recurs |= *turn != piece.turn;
        }
    }
    let (mut keyword_stats, mut total) = (Vec::with_capacity(uses.len()), 0.0);
    for (count, _, recurs) in uses {
        let rarity = (1.0 + pieces.len() as f32 / (count + 2.0)).ln() * if recurs { 1.0 } else { SINGLE_TURN_DISCOUNT };
        total += f64::from(rarity * count);
        keyword_stats.push(KeywordStats { rarity, selected_turns: Vec::new(), selected_turn_bits: 0, novelty: 1.0 });
    }
    let scale = pieces.iter().map(|piece| piece.chars as f32 + PIECE_COST).sum::<f32>() / total as f32;
    keyword_stats.iter_mut().for_each(|word| word.rarity *= scale);
    keyword_stats
}
