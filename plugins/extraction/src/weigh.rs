//! What each piece is worth for who said it and where.

use std::ops::Range;

use crate::cues::{self, Cues};
use crate::dialogue::{Dialogue, Entry, Voice};
use crate::links;
use crate::pieces::{Kind, Piece};
use crate::prose::{chars, topics};

/// The turns that recap would quote itself, if the summary lacked them.
const RECENT_TURNS: usize = 3;
/// A turn that is this much older has lost half of its head start.
const HALF_LIFE_TURNS: f32 = 8.0;
/// A message longer than this is mostly logs, reviews and diffs, whose "must" binds nobody.
const PASTED_CHARS: usize = 1500;
/// Cutting a shorter message saves little, and easily turns its sense.
const SHORT_MESSAGE: usize = 300;

/// The worth of what stays whatever it says. An ordinary piece has about 1.
const OPEN_REQUEST: f32 = 12.0;
const STANDING_RULE: f32 = 5.0;
const FIRST_REQUEST: f32 = 4.0;
const RECENT_TURN: f32 = 3.0;

pub struct Weighed {
    /// Counts the messages from people up to it.
    pub turn: usize,
    pub chars: usize,
    pub topics: Vec<u32>,
    /// What its words are multiplied by.
    pub weight: f32,
    /// The least that it is worth, whatever its words.
    pub floor: f32,
    /// The pieces that it makes no sense without.
    pub needs: Vec<usize>,
}

struct Scale<'d> {
    dialogue: &'d Dialogue,
    pieces: Vec<Weighed>,
    /// The positions of each entry's pieces.
    ranges: Vec<Range<usize>>,
    turns: usize,
    /// The first entry in which a person asks for something.
    brief: Option<usize>,
}

/// One for each piece of each entry, in order.
pub fn weigh(dialogue: &Dialogue) -> Vec<Weighed> {
    let entries = &dialogue.entries;
    let turns = entries.iter().filter(|entry| entry.is_persons()).count();
    let brief = entries.iter().position(|entry| entry.is_persons() && !entry.is_nudge());
    let mut scale = Scale { dialogue, pieces: Vec::new(), ranges: Vec::new(), turns, brief };
    let mut turn = 0;
    for (position, entry) in entries.iter().enumerate() {
        turn += usize::from(entry.is_persons());
        scale.add(position, turn);
    }
    links::tie(entries, &scale.ranges, &mut scale.pieces);
    scale.pieces
}

impl Scale<'_> {
    fn add(&mut self, position: usize, turn: usize) {
        let entry = &self.dialogue.entries[position];
        let first = self.pieces.len();
        let turns_ago = self.turns - turn;
        let recency = 0.75 + 0.5 * 0.5_f32.powf(turns_ago as f32 / HALF_LIFE_TURNS);
        let length: usize = entry.pieces.iter().map(|piece| piece.text.len()).sum();
        let (voice, reach) = self.voice(position, turns_ago);
        let (mut offset, mut lead, mut item, mut line) = (0, None, None, None);
        for (index, piece) in entry.pieces.iter().enumerate() {
            let here = first + index;
            let is_last = entry.pieces[index + 1..].iter().all(|later| later.text.is_empty());
            // People and agents say the main thing first, and end on a condition or a question.
            let depth = if is_last { offset.min(reach / 3) } else { offset };
            let mut weight = voice * recency * form(piece) / (1.0 + depth as f32 / reach as f32);
            let mut floor = self.floor(position, turns_ago, offset, is_last);
            let cues = Cues::of(&piece.text);
            if entry.is_persons() {
                let is_pasted = length > PASTED_CHARS && self.brief != Some(position);
                let leading_words = if piece.text.starts_with(char::is_lowercase) { 2 } else { 5 };
                let binds = piece.kind != Kind::Code && (!is_pasted || cues.leads_with_order(leading_words));
                let rule = if binds {
                    cues.rule_weight().max(f32::from(cues.may_correct() || cues.is_decision()))
                } else {
                    0.0
                };
                weight = if rule > 0.0 { voice * recency * 1.3 } else { weight };
                floor = if rule > 1.0 || entry.corrects && offset < 300 {
                    floor.max(STANDING_RULE * recency)
                } else {
                    floor
                };
            } else if cues.is_decision() || cues.is_diagnosis() || cues.is_open_work() {
                weight *= if entry.voice == Voice::Working { 2.0 } else { 1.3 };
            }
            let topics = cues.topics();
            let relevance = self.dialogue.relevance(&topics);
            floor = floor.max(RECENT_TURN * relevance * relevance);

            let mut needs = Vec::new();
            match piece.kind {
                Kind::Clause => needs.extend(here.checked_sub(1).filter(|&before| before >= first)),
                Kind::Sentence => needs.extend(line.filter(|_| item == line)),
                Kind::Nested => needs.extend(item.or(lead)),
                Kind::Item | Kind::Code => needs.extend(lead),
                Kind::Opening => needs.extend(lead.take().filter(|&lead| lead + 1 == here && !piece.leads_in())),
            }
            if entry.is_persons() {
                let kept_together = if length <= SHORT_MESSAGE { entry.pieces.len() } else { 1 };
                needs.extend((first..first + kept_together).filter(|&other| other != here));
            }
            lead = if piece.leads_in() && piece.kind != Kind::Nested { Some(here) } else { lead };
            item = if piece.kind == Kind::Item && entry.voice != Voice::Working { Some(here) } else { item };
            line = if piece.starts_line() { Some(here) } else { line };
            offset += piece.text.len();

            let weight = weight * (1.0 + 4.0 * relevance);
            self.pieces.push(Weighed { turn, chars: chars(&piece.text), topics, weight, floor, needs });
        }
        self.ranges.push(first..self.pieces.len());
    }

    /// What an entry's first words weigh, and how many characters further on they weigh half of that.
    fn voice(&self, position: usize, turns_ago: usize) -> (f32, usize) {
        let entries = &self.dialogue.entries;
        let entry = &entries[position];
        let is_answered = entries[position + 1..].iter().take(8).find(|next| next.is_persons() || next.is_reply());
        let is_open = self.dialogue.is_open(position) || is_answered.is_none();
        let (weight, reach) = match &entry.voice {
            Voice::Person(_) if self.brief == Some(position) || is_open => (2.0, 2000),
            Voice::Person(_) => (1.7 * self.lasting(position), 700),
            Voice::Agent if turns_ago == 0 => (1.5, 1500),
            Voice::Agent if !entry.is_explained => (1.0, 1200),
            Voice::Agent => (0.8, 1200),
            Voice::Unasked(_) => (0.8, 800),
            Voice::Working if is_open => (0.8, usize::MAX),
            Voice::Working if is_answered.is_some_and(Entry::is_persons) => (0.55, usize::MAX),
            Voice::Working => (0.45, usize::MAX),
            Voice::Steps => (if position + 1 == entries.len() { 1.5 } else { 0.0 }, usize::MAX),
            Voice::Quoted(_) if self.turns == 0 => (1.5, 1500),
            Voice::Quoted(_) => (0.45, 500),
            Voice::Earlier(heading) if cues::is_binding(heading) => (2.0, 2000),
            Voice::Earlier(_) => (1.0, 1500),
        };
        (weight, reach)
    }

    /// What a person states lasts, and what they ask is used up by its answer. In any language, an agent
    /// takes note of the first by saying it back, and answers the second at length and in other words.
    fn lasting(&self, position: usize) -> f32 {
        let entries = &self.dialogue.entries;
        let entry = &entries[position];
        if entry.is_explained {
            return 0.5;
        }
        if entry.is_carried {
            return 1.25;
        }
        let later = entries[position + 1..].iter().take(4).take_while(|next| !next.is_persons());
        let Some(reply) = later.filter(|next| next.voice == Voice::Agent).last() else { return 1.0 };
        let words =
            |entry: &Entry| entry.pieces.iter().take(12).flat_map(|piece| topics(&piece.text)).collect::<Vec<_>>();
        let (said, replied) = (words(entry), words(reply));
        let echo = replied.iter().filter(|word| said.contains(word)).count() as f32 / replied.len().max(1) as f32;
        1.0 + 1.5 * echo
    }

    fn floor(&self, position: usize, turns_ago: usize, offset: usize, is_last: bool) -> f32 {
        let entry = &self.dialogue.entries[position];
        let is_open = self.dialogue.is_open(position);
        let is_early = |chars: usize| offset < chars || is_last;
        match &entry.voice {
            Voice::Person(_) | Voice::Earlier(_) if is_open && is_early(1) => OPEN_REQUEST,
            Voice::Person(_) if is_open && is_early(1200) => STANDING_RULE,
            Voice::Earlier(heading) if cues::is_binding(heading) && offset < 800 => FIRST_REQUEST,
            Voice::Person(_) if self.brief == Some(position) && offset < 300 => FIRST_REQUEST,
            Voice::Person(_) if turns_ago <= RECENT_TURNS && is_early(320) => RECENT_TURN,
            Voice::Agent if turns_ago <= RECENT_TURNS && offset < 80 => RECENT_TURN,
            Voice::Working if is_last && turns_ago <= RECENT_TURNS && !self.is_followed_by_reply(position) => {
                RECENT_TURN
            }
            _ => 0.0,
        }
    }

    fn is_followed_by_reply(&self, position: usize) -> bool {
        self.dialogue.entries.get(position + 1).is_some_and(Entry::is_reply)
    }
}

/// How much of a piece's weight its form leaves it.
fn form(piece: &Piece) -> f32 {
    let is_sign = |byte: u8| b"{}[]()<>=;|\\\"$".iter().fold(false, |found, &sign| found | (byte == sign));
    let signs: usize = piece.text.bytes().map(|byte| usize::from(is_sign(byte))).sum();
    let is_code = piece.kind == Kind::Code || signs * 10 > piece.text.len();
    match piece.kind {
        // It says nothing without what it leads into, which brings it along.
        _ if piece.leads_in() && piece.text.len() < 50 => 0.0,
        _ if piece.announces => 0.5,
        _ if is_code => 0.5,
        Kind::Nested => 0.8,
        Kind::Sentence => 0.9,
        _ => 1.0,
    }
}
