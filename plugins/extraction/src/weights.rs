//! Gives each piece a weight and a minimum score, from its speaker, its position and its cues.

use std::ops::Range;

use crate::cues::{self, Cues};
use crate::dependencies::{self, SHORT_MESSAGE};
use crate::dialogue::{Dialogue, Speaker, SummaryLine};
use crate::lasting;
use crate::pieces::{Piece, PieceKind};
use crate::text::utf16_len;

/// recap quotes this many recent turns itself if the summary lacks them.
const RECENT_TURNS: usize = 3;
/// The bonus for recency halves every this many turns.
const HALF_LIFE_TURNS: f32 = 8.0;
/// A longer message is mostly pasted logs, reviews or diffs, in which "must" rarely marks a rule.
const PASTED_CHARS: usize = 1500;

/// These are the minimum scores of pieces that should stay whatever their keywords. An ordinary piece scores about 1.
pub const OPEN_REQUEST_SCORE: f32 = 12.0;
const STANDING_RULE_SCORE: f32 = 5.0;
const FIRST_REQUEST_SCORE: f32 = 4.0;
pub const LASTING_SCORE: f32 = 3.5;
const RECENT_TURN_SCORE: f32 = 3.0;
const DECISION_SCORE: f32 = 2.8;
const RULE_SCORE: f32 = 2.5;
const VERDICT_SCORE: f32 = 2.4;
const OUTCOME_SCORE: f32 = 2.3;
const DOCUMENT_SCORE: f32 = 2.2;

/// A sentence with a number tends to hold a date, an amount or a reference.
const NUMBER_FACTOR: f32 = 1.3;

pub struct WeightedPiece {
    /// The number of messages from people up to and including this piece's line.
    pub turn: usize,
    pub chars: usize,
    pub keywords: Vec<u32>,
    /// The factor by which the value of the piece's keywords is multiplied.
    pub weight: f32,
    /// The score that the piece gets even if its keywords are worth less.
    pub min_score: f32,
    /// The positions of the pieces that a reader needs to understand this one.
    pub dependencies: Vec<usize>,
}

struct Weigher<'d> {
    dialogue: &'d Dialogue,
    pieces: Vec<WeightedPiece>,
    /// The positions of each line's pieces.
    ranges: Vec<Range<usize>>,
    turns: usize,
    /// The position of the first line in which a person asks for something.
    first_request: Option<usize>,
}

/// Returns a [`WeightedPiece`] for each piece of each line, in order.
pub fn weigh(dialogue: &Dialogue) -> Vec<WeightedPiece> {
    let lines = &dialogue.lines;
    let turns = lines.iter().filter(|line| line.is_from_person()).count();
    let first_request = lines.iter().position(|line| line.is_from_person() && !line.is_small_talk());
    let mut weigher = Weigher { dialogue, pieces: Vec::new(), ranges: Vec::new(), turns, first_request };
    let mut turn = 0;
    for (position, line) in lines.iter().enumerate() {
        turn += usize::from(line.is_from_person());
        weigher.add(position, turn);
    }
    dependencies::link(lines, &weigher.ranges, &mut weigher.pieces);
    weigher.pieces
}

impl Weigher<'_> {
    fn add(&mut self, position: usize, turn: usize) {
        let line = &self.dialogue.lines[position];
        let first = self.pieces.len();
        let turns_ago = self.turns - turn;
        let recency = 0.75 + 0.5 * 0.5_f32.powf(turns_ago as f32 / HALF_LIFE_TURNS);

        let lists_rules = line.is_from_person() && lasting::lists_rules(line);
        let (base_weight, half_weight_offset) = self.base_weight(position, turns_ago);
        let mut offset = 0;
        for (index, piece) in line.pieces.iter().enumerate() {
            let is_last = line.pieces[index + 1..].iter().all(|later| later.text.is_empty());
            // People and agents say the main thing first, and end on a condition or a question.
            let depth = if is_last { offset.min(half_weight_offset / 3) } else { offset };
            let mut weight =
                base_weight * recency * form_factor(piece) / (1.0 + depth as f32 / half_weight_offset as f32);
            let mut min_score =
                if piece.announces_call { 0.0 } else { self.min_score(position, turns_ago, offset, is_last) };
            let cues = Cues::of(&piece.text);
            if line.is_from_person() {
                let (is_instruction, least) = self.instruction(position, piece, &cues, lists_rules);
                weight = if is_instruction { base_weight * recency * 1.3 } else { weight };
                let least = if line.corrects && offset < 300 { STANDING_RULE_SCORE } else { least };
                min_score = min_score.max(if least == STANDING_RULE_SCORE { least * recency } else { least });
            } else if line.is_reply()
                && !line.is_answered_at_length
                && offset < 30
                && (cues.is_outcome() || cues.is_reversal())
            {
                let least = if cues.is_reversal() { DECISION_SCORE } else { OUTCOME_SCORE };
                (weight, min_score) = (weight * 1.5, min_score.max(least));
            } else if cues.is_decision() || cues.is_diagnosis() || cues.is_open_work() {
                weight *= if line.speaker == Speaker::AgentWorking { 2.0 } else { 1.3 };
            } else if cues.is_discrepancy() {
                weight *= if line.speaker == Speaker::AgentWorking { 2.0 } else { 1.2 };
            }

            if !line.is_answered_at_length && piece.text.contains(|c: char| c.is_ascii_digit()) {
                weight *= NUMBER_FACTOR;
            }
            let keywords = cues.keywords();
            let relevance = self.dialogue.relevance(&keywords);
            min_score = min_score.max(RECENT_TURN_SCORE * relevance * relevance);

            offset += piece.text.len();

            let weight = weight * (1.0 + 4.0 * relevance);
            self.pieces.push(WeightedPiece {
                turn,
                chars: utf16_len(&piece.text),
                keywords,
                weight,
                min_score,
                dependencies: Vec::new(),
            });
        }
        self.ranges.push(first..self.pieces.len());
    }

    /// Returns whether a person's piece is worded as an instruction, and the minimum score that its kind gives it.
    fn instruction(&self, position: usize, piece: &Piece, cues: &Cues, lists_rules: bool) -> (bool, f32) {
        let line = &self.dialogue.lines[position];
        if piece.kind == PieceKind::Code {
            return (false, 0.0);
        }
        let length = line.length();
        let is_pasted = length > PASTED_CHARS && self.first_request != Some(position);
        let leading_words = if piece.text.starts_with(char::is_lowercase) { 2 } else { 5 };
        let may_be_rule = !is_pasted || cues.starts_with_instruction(leading_words);
        let is_standing = may_be_rule && cues.rule_weight() > 1.0;
        // In a question that was answered at length, a "don't" or a "sorry" is about that answer.
        let may_hold = may_be_rule && !line.is_answered_at_length;
        let is_decision = may_hold && cues.may_correct() || may_be_rule && cues.is_decision();
        let is_rule = may_hold && cues.rule_weight() > 0.0;
        let least = match () {
            () if is_standing || lists_rules || line.is_lasting && length > SHORT_MESSAGE => STANDING_RULE_SCORE,
            () if line.is_lasting => LASTING_SCORE,
            () if is_pasted => 0.0,
            () if is_decision => DECISION_SCORE,
            () if is_rule => RULE_SCORE,
            () if cues.is_verdict() && !line.is_small_talk() && !line.is_answered_at_length => VERDICT_SCORE,
            () => 0.0,
        };
        (is_standing || is_decision || is_rule, least)
    }

    /// Returns the weight of a line's first piece, and the offset in the line at which that weight has halved.
    fn base_weight(&self, position: usize, turns_ago: usize) -> (f32, usize) {
        let lines = &self.dialogue.lines;
        let line = &lines[position];
        let is_answered = lines[position + 1..].iter().take(8).find(|next| next.is_from_person() || next.is_reply());
        let is_open = self.dialogue.is_open(position) || is_answered.is_none();
        let led_to_work = is_answered.is_some_and(|next| {
            next.follows_work || next.is_from_person() && lines[position + 1].speaker == Speaker::AgentWorking
        });
        let (weight, half_weight_offset) = match &line.speaker {
            Speaker::Person(_) if self.first_request == Some(position) || is_open => (2.0, 2000),
            Speaker::Person(_) if line.is_answered_at_length && !line.is_lasting => (0.6, 700),
            Speaker::Person(_) if led_to_work => (2.4, 700),
            Speaker::Person(_) => (1.9, 1000),
            Speaker::Agent if turns_ago == 0 => (1.5, 1500),
            // A reply that takes note of something only repeats it.
            Speaker::Agent if position > 0 && lines[position - 1].is_lasting => (0.9, 1200),
            Speaker::Agent if !line.is_answered_at_length => (1.1, 1600),
            Speaker::Agent => (0.8, 1200),
            Speaker::AgentWrote(_) => (0.7, 2500),
            Speaker::AgentUnprompted(_) => (0.8, 800),
            Speaker::AgentWorking if is_open => (0.8, usize::MAX),
            Speaker::AgentWorking if is_answered.is_some_and(SummaryLine::is_from_person) => (0.6, usize::MAX),
            Speaker::AgentWorking => (0.5, usize::MAX),
            Speaker::LastSteps => (if position + 1 == lines.len() { 1.5 } else { 0.0 }, usize::MAX),
            Speaker::Quoted(_) if self.turns == 0 => (1.5, 1500),
            Speaker::Quoted(_) => (0.45, 500),
            Speaker::EarlierSummary(heading) if cues::is_goal_or_rule_heading(heading) => (2.0, 2000),
            Speaker::EarlierSummary(_) => (1.0, 1500),
        };
        (weight, half_weight_offset)
    }

    fn min_score(&self, position: usize, turns_ago: usize, offset: usize, is_last: bool) -> f32 {
        let line = &self.dialogue.lines[position];
        let is_open = self.dialogue.is_open(position);
        let is_early = |chars: usize| offset < chars || is_last;
        match &line.speaker {
            Speaker::Person(_) | Speaker::EarlierSummary(_) if is_open && is_early(1) => OPEN_REQUEST_SCORE,
            Speaker::Person(_) if is_open && is_early(1200) => STANDING_RULE_SCORE,
            Speaker::EarlierSummary(heading) if cues::is_goal_or_rule_heading(heading) && offset < 800 => {
                FIRST_REQUEST_SCORE
            }
            Speaker::Person(_) if self.first_request == Some(position) && offset < 300 => FIRST_REQUEST_SCORE,
            Speaker::Person(_) if turns_ago <= RECENT_TURNS && is_early(320) => RECENT_TURN_SCORE,
            Speaker::Agent if turns_ago <= RECENT_TURNS && offset < 80 => RECENT_TURN_SCORE,
            Speaker::AgentWrote(_) if offset < 400 => DOCUMENT_SCORE,
            Speaker::AgentWorking if is_last && turns_ago == 0 && !self.has_said_more(position) => RECENT_TURN_SCORE,
            _ => 0.0,
        }
    }

    /// Whether the agent says more in the same turn. If not, this line shows where its work stopped.
    fn has_said_more(&self, position: usize) -> bool {
        let mut later = self.dialogue.lines[position + 1..].iter().take_while(|line| !line.is_from_person());
        later.any(|line| line.is_reply() || line.speaker == Speaker::AgentWorking)
    }
}

/// Returns a factor that lowers the weight of headings, code, announcements and nested items.
fn form_factor(piece: &Piece) -> f32 {
    match piece.kind {
        // A short lead-in says nothing alone. It is selected as a dependency of what it introduces.
        _ if piece.is_lead_in() && piece.text.len() < 50 => 0.0,
        _ if piece.announces_call => 0.0,
        _ if piece.looks_like_code() => 0.3,
        _ if piece.text.starts_with("[committed ") => 0.6,
        PieceKind::NestedItem => 0.8,
        PieceKind::ListItem => 1.15,
        PieceKind::Sentence => 0.9,
        _ => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    /// Weighs the first piece of `message`, which is neither the first request nor in a recent turn.
    fn in_the_middle(message: Fixture) -> WeightedPiece {
        let turn = || [user("Water the beans."), agent("Done.")];
        let messages = [&turn()[..], &[message], &turn(), &turn(), &turn(), &turn()].concat();
        weigh(&dialogue(&messages)).swap_remove(2)
    }

    #[test]
    fn speaker_and_cues_decide_the_weight() {
        let plain = "The soil is sandy here.";
        let cases = [
            ("person over agent", user(plain), agent(plain)),
            ("agent over outside text", agent(plain), outside("chat history", plain)),
            ("rule over statement", user("Avoid the sandy soil."), user(plain)),
            ("decision over statement", agent("We settled on sandy soil."), agent(plain)),
            ("prose over code", agent(plain), agent("soil[0] = sandy();")),
        ];
        for (name, heavier, lighter) in cases {
            assert!(in_the_middle(heavier).weight > in_the_middle(lighter).weight, "{name}");
        }
    }

    #[test]
    fn only_a_persons_standing_rule_has_a_minimum_score_in_an_old_turn() {
        let paste = "The log has one more line here. ".repeat(60);
        let cases = [
            (user("Never dig near the pond."), true),
            (user(&format!("Never dig near the pond. {paste}")), true),
            (user(&format!("The report says that the pump will never start. {paste}")), false),
            (user("The pond is deep."), false),
            (agent("Never dig near the pond."), false),
        ];
        for (message, expected) in cases {
            assert_eq!(in_the_middle(message.clone()).min_score > 0.0, expected, "{}", message.message.text);
        }
    }

    #[test]
    fn the_open_request_outranks_the_first_which_outranks_a_recent_one() {
        let messages =
            [user("Plan the garden."), agent("Done."), user("Sow the beans."), agent("Done."), user("Dig a pond.")];
        let pieces = weigh(&dialogue(&messages));
        assert_eq!(
            [4, 0, 2].map(|at| pieces[at].min_score),
            [OPEN_REQUEST_SCORE, FIRST_REQUEST_SCORE, RECENT_TURN_SCORE]
        );
    }

    #[test]
    fn a_later_turn_weighs_more_than_the_same_turn_earlier() {
        let turn = [user("Water the beans."), agent("Done.")];
        let pieces = weigh(&dialogue(&[&turn[..]; 4].concat()));
        assert!(pieces[4].weight > pieces[2].weight);
    }

    #[test]
    fn a_list_item_depends_on_its_lead_in_and_a_nested_item_on_its_parent() {
        let pieces = weigh(&dialogue(&[agent("To sow:\n- Beans\n  - Runner beans\n- Peas.")]));
        assert_eq!(Vec::from_iter(pieces.iter().map(|it| &it.dependencies[..])), [&[][..], &[0], &[1], &[0]]);
        assert_eq!(pieces[0].weight, 0.0);
    }
}
