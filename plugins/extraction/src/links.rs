//! What makes no sense without another message: a reply, a short answer, and what was corrected.

use std::ops::Range;

use crate::corrections::is_corrected;
use crate::cues::{self, Cues};
use crate::dialogue::{Entry, Voice};
use crate::pieces::{Kind, Piece};
use crate::prose::{head, is_unspaced};
use crate::weigh::Weighed;

/// An answer shorter than this means nothing without what it answers.
const SHORT_ANSWER: usize = 60;
/// The least that the choice of an option is worth. It is a decision, and has no words to earn room with.
const CHOICE: f32 = 3.0;

struct Links<'a> {
    entries: &'a [Entry],
    ranges: &'a [Range<usize>],
    pieces: &'a mut [Weighed],
}

/// `ranges` has the positions of each entry's pieces.
pub fn tie(entries: &[Entry], ranges: &[Range<usize>], pieces: &mut [Weighed]) {
    let mut links = Links { entries, ranges, pieces };
    let (mut asker, mut request) = (None, None);
    for (position, entry) in entries.iter().enumerate() {
        let Some(first) = ranges[position].clone().next() else { continue };
        match &entry.voice {
            Voice::Person(_) => {
                links.link_answer(position, request);
                links.link_correction(position, request);
                asker = Some(first);
                request = if entry.is_nudge() { request } else { Some(position) };
            }
            Voice::Agent | Voice::Working => {
                ranges[position].clone().for_each(|piece| links.pieces[piece].needs.extend(asker));
            }
            _ => {}
        }
    }
}

impl Links<'_> {
    /// Ties a short answer to the question, the options or the request that it answers.
    fn link_answer(&mut self, position: usize, request: Option<usize>) {
        let entries = self.entries;
        let (answer, first) = (&entries[position], self.ranges[position].start);
        if answer.is_nudge() {
            self.pieces[first].needs.extend(request.map(|request| self.ranges[request].start));
        }
        let before = entries[..position].iter().rposition(|entry| !entry.pieces.is_empty());
        let Some(before) = before.filter(|&before| !entries[before].is_persons()) else { return };
        let (offered, start) = (&entries[before].pieces, self.ranges[before].start);
        let is_short = answer.substance() <= SHORT_ANSWER;
        if !entries[before].is_reply() {
            self.pieces[first].needs.extend((is_short && entries[before].voice != Voice::Working).then_some(start));
            return;
        }
        let chosen = chosen(&answer.pieces[0].text, offered);
        let is_assent = Cues::of(&answer.pieces[0].text).is_assent();
        let question = offered.iter().rposition(|piece| piece.text.ends_with(['?', '？']));
        let question = question.filter(|&at| at + 3 >= offered.len() && (is_short || is_assent) && chosen.is_empty());
        let weight = self.pieces[first].weight;
        for at in chosen.iter().copied().chain(question) {
            self.pieces[first].needs.push(start + at);
            let piece = &mut self.pieces[start + at];
            piece.needs.push(first);
            piece.weight = piece.weight.max(weight);
        }
        if !chosen.is_empty() {
            self.pieces[first].floor = self.pieces[first].floor.max(CHOICE);
        }
        if is_assent && is_short && chosen.is_empty() {
            for (at, _) in offered.iter().enumerate().filter(|(_, piece)| piece.kind == Kind::Item) {
                self.pieces[start + at].weight *= 1.3;
            }
        }
    }

    /// What was corrected or called off must not stand without the words that did it.
    fn link_correction(&mut self, position: usize, request: Option<usize>) {
        let entries = self.entries;
        let first = self.ranges[position].start;
        let entry = &entries[position];
        let corrects = entry.corrects || entry.is_carried && Cues::of(&entry.pieces[0].text).may_correct();
        if !corrects {
            return;
        }
        let nearby = position.saturating_sub(20)..position;
        for before in nearby.filter(|&before| entries[before].is_persons()) {
            let is_changed = entries[before].pieces.iter().any(|piece| is_corrected(&piece.text));
            if let Some(piece) = self.ranges[before].clone().next().filter(|_| is_changed || Some(before) == request) {
                self.pieces[piece].needs.push(first);
                self.pieces[first].needs.extend(is_changed.then_some(piece));
            }
        }
    }
}

/// The options among `offered` that `answer` names by their number, their letter or their place.
fn chosen(answer: &str, offered: &[Piece]) -> Vec<usize> {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.take(8).map(str::to_lowercase).collect()
    };
    let lines = || offered.iter().enumerate().filter(|(_, piece)| piece.starts_line());
    let labelled = |label: &str| {
        let has_label = |piece: &Piece| {
            let text = head(&piece.text, 16).to_lowercase();
            let text = text.strip_prefix("option ").unwrap_or(&text);
            text.strip_prefix(label).is_some_and(|rest| rest.starts_with(['.', ')', ':']) || rest.starts_with(" ("))
        };
        lines().rfind(|(_, piece)| has_label(piece)).map(|(at, _)| at)
    };
    // In an unspaced script, a figure runs into the words beside it.
    let has_figure = answer.contains(|c: char| c.is_ascii_digit());
    let apart = |c: char| if is_unspaced(c) && has_figure { ' ' } else { c };
    let answer = words(&head(answer, 200).chars().map(apart).collect::<String>());
    let mut chosen = Vec::new();
    for word in &answer {
        let is_label = word.len() == 1 && (word.as_bytes()[0].is_ascii_digit() || answer.len() <= 4);
        let nth = |place: usize| lines().filter(|(_, piece)| piece.kind == Kind::Item).nth(place - 1).map(|(at, _)| at);
        chosen.extend(match cues::ordinal(word) {
            Some(place) => labelled(&place.to_string()).or_else(|| nth(place)),
            None => labelled(word).filter(|_| is_label),
        });
    }
    chosen
}
