//! Ranks pieces greedily, by the value per character that each adds to the pieces already selected.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap as HashMap;

use crate::dialogue::Dialogue;
use crate::weights::{WeightedPiece, weigh};

/// A piece costs this many characters beyond its own, for its mark and for the reader's effort to follow the jump.
const PIECE_COST: f32 = 14.0;
/// A keyword's value is multiplied by the first factor in a turn that already has it selected, and by the second for
/// each selected piece that has it.
const SAME_TURN_DISCOUNT: f32 = 0.3;
const REPEAT_DISCOUNT: f32 = 0.8;
const MAX_REPEATS: usize = 5;
/// This factor applies to a keyword that occurs only within a few turns, because that is often a digression.
const DIGRESSION_DISCOUNT: f32 = 0.6;
const MAX_DIGRESSION_TURNS: usize = 2;
/// Dependencies are followed until a group has this size. The far end of a long chain no longer explains its start.
const MAX_GROUP_SIZE: usize = 24;

/// A dialogue with the order in which its pieces are admitted to the summary.
pub struct RankedDialogue {
    pub(crate) dialogue: Dialogue,
    /// The step at which each piece was selected, in the order of the lines and their pieces.
    pub(crate) steps: Vec<usize>,
    pub(crate) step_count: usize,
    /// For each step, the steps that selected what its pieces depend on.
    pub(crate) needs: Vec<Vec<usize>>,
}

struct Ranker {
    pieces: Vec<WeightedPiece>,
    steps: Vec<usize>,
    /// This is indexed by the numbers that [`index_keywords`] gives the keywords.
    keyword_stats: Vec<KeywordStats>,
}

struct KeywordStats {
    /// A keyword is worth more the fewer pieces have it, which works in any language without a list of common words.
    rarity: f32,
    /// The turn of each selected piece that has the keyword.
    selected_turns: Vec<usize>,
    /// Has a bit set for each of `selected_turns`, modulo 64, so that most lookups need no search.
    selected_turn_bits: u64,
    /// The fraction of the keyword's value that is left after its repeats so far.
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
    /// Ranks pieces until those selected could fill `max_chars`.
    pub fn rank(self, max_chars: usize) -> RankedDialogue {
        let mut pieces = weigh(&self);
        let mut dependents = vec![Vec::new(); pieces.len()];
        for (position, piece) in pieces.iter().enumerate() {
            piece.dependencies.iter().for_each(|&needed| dependents[needed].push(position));
        }
        let mut ranker =
            Ranker { keyword_stats: index_keywords(&mut pieces), steps: vec![UNSELECTED; pieces.len()], pieces };
        // Positive floats sort as their bits do. Of two pieces with equal scores, the later is selected first.
        let mut group = Vec::new();
        let mut candidate =
            |ranker: &Ranker, piece| (ranker.score(ranker.with_dependencies(piece, &mut group)).to_bits(), piece);
        let mut candidates: BinaryHeap<_> = (0..ranker.pieces.len()).map(|piece| candidate(&ranker, piece)).collect();
        let (mut used, mut step, mut selected, mut needs) = (0, 0, Vec::new(), Vec::new());
        while let Some((_, piece)) = candidates.pop().filter(|&(score, _)| score > 0 && used < max_chars) {
            if ranker.steps[piece] != UNSELECTED {
                continue;
            }
            // A candidate's score falls as others are selected, so it is recomputed when it reaches the top of the
            // heap.
            let current = candidate(&ranker, piece);
            if current.0 == 0 || candidates.peek().is_some_and(|next| current.0 < next.0) {
                candidates.push(current);
                continue;
            }
            ranker.with_dependencies(piece, &mut selected);
            used += selected.iter().map(|&piece| ranker.select(piece, step)).sum::<usize>();
            let needed = selected.iter().flat_map(|&piece| &ranker.pieces[piece].dependencies);
            needs.push(needed.map(|&piece| ranker.steps[piece]).collect());
            step += 1;
            let freed =
                selected.iter().flat_map(|&piece| &dependents[piece]).filter(|&&it| ranker.steps[it] == UNSELECTED);
            candidates.extend(freed.map(|&piece| candidate(&ranker, piece)));
        }
        RankedDialogue { dialogue: self, steps: ranker.steps, step_count: step, needs }
    }
}

impl Ranker {
    /// Fills `group` with `piece` and its dependencies that are not selected yet.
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

    /// Returns the value per character of a group: a piece followed by its dependencies.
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
        // Repetition lowers the minimum score too. Otherwise a rule repeated in every turn would fill the summary.
        let novelty = self.stats_of(own).map(|word| word.novelty).sum::<f32>();
        let novelty = if own.keywords.is_empty() { 1.0 } else { novelty / own.keywords.len() as f32 };
        (gain / cost).max(own.min_score * novelty).max(f32::MIN_POSITIVE)
    }

    fn stats_of(&self, piece: &WeightedPiece) -> impl Iterator<Item = &KeywordStats> {
        piece.keywords.iter().map(|&keyword| &self.keyword_stats[keyword as usize])
    }

    /// Marks a piece as selected at `step`, and returns its length.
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

/// Replaces each keyword's hash with its index in the returned list. Rarity is scaled so that the average character is
/// worth 1.
fn index_keywords(pieces: &mut [WeightedPiece]) -> Vec<KeywordStats> {
    let mut numbers: HashMap<u32, u32> = HashMap::default();
    // Each item holds a keyword's number of pieces, its first turn, and whether it recurs later.
    let mut uses: Vec<(f32, usize, bool)> = Vec::new();
    for piece in pieces.iter_mut() {
        for keyword in &mut piece.keywords {
            *keyword = *numbers.entry(*keyword).or_insert_with(|| {
                uses.push((0.0, piece.turn, false));
                uses.len() as u32 - 1
            });
            let (count, turn, recurs) = &mut uses[*keyword as usize];
            *count += 1.0;
            *recurs |= piece.turn > *turn + MAX_DIGRESSION_TURNS;
        }
    }
    let (mut keyword_stats, mut total) = (Vec::with_capacity(uses.len()), 0.0);
    for (count, _, recurs) in uses {
        let rarity = (1.0 + pieces.len() as f32 / (count + 2.0)).ln() * if recurs { 1.0 } else { DIGRESSION_DISCOUNT };
        total += f64::from(rarity * count);
        keyword_stats.push(KeywordStats { rarity, selected_turns: Vec::new(), selected_turn_bits: 0, novelty: 1.0 });
    }
    let scale = pieces.iter().map(|piece| piece.chars as f32 + PIECE_COST).sum::<f32>() / total as f32;
    keyword_stats.iter_mut().for_each(|word| word.rarity *= scale);
    keyword_stats
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    /// Builds turns in which every request and every reply has keywords of its own.
    fn turns(numbers: std::ops::Range<usize>) -> Vec<Fixture> {
        let turn =
            |n| [user(&format!("What is in crate {n}?")), agent(&format!("Crate {n} holds lot {n}a and lot {n}b."))];
        numbers.flat_map(turn).collect()
    }

    #[test]
    fn the_open_request_and_then_a_standing_rule_are_selected_first() {
        let messages =
            [turns(0..9), vec![user("Never stack the barrels.")], turns(9..14), vec![user("Count the sacks.")]]
                .concat();
        let steps = dialogue(&messages).rank(10_000).steps;
        assert_eq!(steps.last(), Some(&0));
        let ordinary = &steps[2..18];
        assert!(ordinary.iter().all(|&step| step > steps[18]), "{steps:?}");
    }

    #[test]
    fn a_reply_is_never_selected_before_its_request() {
        let steps = dialogue(&turns(0..20)).rank(10_000).steps;
        assert!(steps.chunks(2).all(|turn| turn[0] <= turn[1] && turn[1] != UNSELECTED), "{steps:?}");
    }

    #[test]
    fn a_repeated_sentence_ranks_below_a_new_one() {
        let (repeated, new) = ("The cellar floods every spring.", "The attic leaks during storms.");
        let steps =
            dialogue(&[repeated, new, repeated, repeated].map(|text| outside("chat history", text))).rank(1000).steps;
        assert!(steps[1] < steps[0] && steps[1] < steps[2], "{steps:?}");
    }

    #[test]
    fn ranking_stops_at_the_limit() {
        let selected = |limit| dialogue(&turns(0..20)).rank(limit).steps.iter().filter(|&&it| it != UNSELECTED).count();
        assert_eq!((selected(0), selected(10_000)), (0, 40));
        assert!((1..20).contains(&selected(200)));
    }

    #[test]
    fn the_focus_moves_a_piece_up() {
        let messages = [turns(0..5), vec![user("And below?"), agent("The cellar is damp.")], turns(5..20)].concat();
        let step = |focus| Dialogue::new(None, &detailed(&messages), focus).rank(10_000).steps[11];
        assert!(step(Some("cellar")) < step(None));
        assert!(step(Some("cellar")) < step(Some("crate")));
    }
}
