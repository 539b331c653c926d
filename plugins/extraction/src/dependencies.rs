//! Links each piece to the pieces of other lines that a reader needs to understand it: a reply to its request, a short
//! answer to its question, and a corrected line to its correction.

use std::ops::Range;

use crate::corrections::is_corrected;
use crate::cues::{self, Cues};
use crate::dialogue::{Speaker, SummaryLine};
use crate::pieces::{Piece, PieceKind};
use crate::text::{head, is_unspaced};
use crate::weights::WeightedPiece;

/// An answer up to this length cannot be understood without its question.
const MAX_SHORT_ANSWER_LENGTH: usize = 60;
/// No more options than this are kept with an answer that does not say which it means.
const MAX_OPTIONS: usize = 8;
/// With one of these words, an answer means other options than those that it names.
const QUANTIFIERS: [&str; 9] = ["two", "three", "last", "all", "but", "except", "not", "without", "skip"];
/// The minimum score of an answer that picks an option. It is a decision, but has too few keywords to score well.
const CHOICE_SCORE: f32 = 3.0;

struct Linker<'a> {
    lines: &'a [SummaryLine],
    ranges: &'a [Range<usize>],
    pieces: &'a mut [WeightedPiece],
}

/// Adds the dependencies between lines to `pieces`. `ranges` holds the positions of each line's pieces.
pub fn link(lines: &[SummaryLine], ranges: &[Range<usize>], pieces: &mut [WeightedPiece]) {
    let mut linker = Linker { lines, ranges, pieces };
    let (mut asker, mut request) = (None, None);
    for (position, line) in lines.iter().enumerate() {
        let Some(first) = ranges[position].clone().next() else { continue };
        match &line.speaker {
            Speaker::Person(_) => {
                linker.link_answer(position, request);
                linker.link_correction(position, request);
linker.link_outcome(position);
                asker = Some(first);
                request = if line.is_small_talk() { request } else { Some(position) };
            }
            Speaker::Agent | Speaker::AgentWorking | Speaker::AgentWrote(_) => {
                ranges[position].clone().for_each(|piece| linker.pieces[piece].dependencies.extend(asker));
            }
            _ => {}
        }
    }
}

impl Linker<'_> {
    /// Links a short answer to the question, the options or the request that it answers.
    fn link_answer(&mut self, position: usize, request: Option<usize>) {
        let lines = self.lines;
        let (answer, first) = (&lines[position], self.ranges[position].start);
        if answer.is_small_talk() {
            self.pieces[first].dependencies.extend(request.map(|request| self.ranges[request].start));
        }
        let Some(before) = lines[..position].iter().rposition(|line| !line.pieces.is_empty()) else { return };
        let (offered, start) = (&lines[before].pieces, self.ranges[before].start);
        let cues = Cues::of(&answer.pieces[0].text);
        let is_short = answer.weighted_length() <= MAX_SHORT_ANSWER_LENGTH;
        let stands_alone = cues.rule_weight() > 0.0 && !cues.is_answer();
        let needs_context = is_short && !stands_alone || cues.is_answer() && answer.length() < 2 * MAX_SHORT_ANSWER_LENGTH;
        let question = question_in(offered);
        // The opening says what a draft or a proposal is about.
        let subject = offered.iter().position(|piece| !piece.is_lead_in() && !piece.announces_call);
        match &lines[before].speaker {
            Speaker::Person(_) if lines[before].speaker == answer.speaker => return,
            Speaker::Person(_) | Speaker::Quoted(_) => {
                let answered = question.or(offered.len().checked_sub(1)).filter(|_| needs_context);
                return self.pieces[first].dependencies.extend(answered.map(|at| start + at));
            }
            Speaker::Agent | Speaker::AgentUnprompted(_) => {}
            _ => return,
        }
        let mut chosen = chosen_options(&answer.pieces[0].text, offered);
        let is_choice = !chosen.is_empty();
        if let Some(question) = question.filter(|_| is_short && !is_choice) {
            // The options may come before or after the question.
            let options = Vec::from_iter((0..offered.len()).filter(|&at| is_option(&offered[at])));
            let has_options = options.len() <= MAX_OPTIONS && options.last().is_some_and(|&last| last + 2 >= question);
            chosen = options.into_iter().filter(|_| has_options && !cues.is_acknowledgement()).collect();
        }
        let weight = self.pieces[first].weight;
        for at in chosen.iter().copied().chain(question.filter(|_| needs_context && !is_choice)) {
            self.pieces[first].dependencies.push(start + at);
            let piece = &mut self.pieces[start + at];
            piece.dependencies.push(first);
            piece.weight = piece.weight.max(weight);
        }
        if is_choice {
            self.pieces[first].min_score = self.pieces[first].min_score.max(CHOICE_SCORE);
        } else if needs_context {
            self.pieces[first].dependencies.extend(subject.map(|at| start + at));
        }
        if cues.is_acknowledgement() && is_short && !is_choice {
            for (at, _) in offered.iter().enumerate().filter(|(_, piece)| piece.kind == PieceKind::ListItem) {
                self.pieces[start + at].weight *= 1.3;
            }
        }
    }

    /// Links a request to the opening of its reply. Alone, one that was refused or done would seem to be still open.
    fn link_outcome(&mut self, position: usize) {
        let (line, first) = (&self.lines[position], self.ranges[position].start);
        let mut turn = (position + 1..self.lines.len()).take_while(|&next| !self.lines[next].is_from_person());
        let Some(reply) = turn.find(|&next| self.lines[next].speaker == Speaker::Agent) else { return };
        let stands_alone = line.is_answered_at_length || self.ranges[position].clone().any(|it| self.pieces[it].min_score > 0.0);
        let opening = self.lines[reply].pieces.iter().position(|piece| !piece.is_lead_in()).filter(|_| !stands_alone);
        self.pieces[first].dependencies.extend(opening.map(|at| self.ranges[reply].start + at));
    }

    /// Makes a corrected or cancelled line depend on its correction, so that it is never shown alone.
    fn link_correction(&mut self, position: usize, request: Option<usize>) {
        let lines = self.lines;
        let first = self.ranges[position].start;
        let line = &lines[position];
        let corrects = line.corrects || line.is_from_previous_summary && Cues::of(&line.pieces[0].text).may_correct();
        if !corrects {
            return;
        }
        let nearby = position.saturating_sub(20)..position;
        for before in nearby.filter(|&before| lines[before].is_from_person()) {
            let is_changed = lines[before].pieces.iter().any(|piece| is_corrected(&piece.text));
            if let Some(piece) = self.ranges[before].clone().next().filter(|_| is_changed || Some(before) == request) {
                self.pieces[piece].dependencies.push(first);
                self.pieces[first].dependencies.extend(is_changed.then_some(piece));
            }
        }
    }
}

/// Returns the position of the question that a line ends in, with at most two sentences and a list after it.
fn question_in(pieces: &[Piece]) -> Option<usize> {
    let question = pieces.iter().rposition(|piece| piece.text.ends_with(['?', '？']))?;
    (pieces[question + 1..].iter().filter(|piece| !piece.is_listed()).count() <= 2).then_some(question)
}

fn is_option(piece: &Piece) -> bool {
    piece.kind == PieceKind::ListItem && !piece.text.starts_with('[')
}

/// Returns the positions of the options in `offered` that `answer` names by number, letter or ordinal.
fn chosen_options(answer: &str, offered: &[Piece]) -> Vec<usize> {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.take(8).map(str::to_lowercase).collect()
    };
    let line_starts = || offered.iter().enumerate().filter(|(_, piece)| piece.starts_line());
    let labelled = |label: &str| {
        let has_label = |piece: &Piece| {
            let text = head(&piece.text, 16).to_lowercase();
            let text = text.strip_prefix("option ").unwrap_or(&text);
            text.strip_prefix(label).is_some_and(|rest| rest.starts_with(['.', ')', ':']) || rest.starts_with(" ("))
        };
        line_starts().rfind(|(_, piece)| has_label(piece)).map(|(at, _)| at)
    };
    // A script without spaces joins a number to the words beside it, so those words are blanked out.
    let has_digit = answer.contains(|c: char| c.is_ascii_digit());
    let apart = |c: char| if is_unspaced(c) && has_digit { ' ' } else { c };
    let answer = words(&head(answer, 200).chars().map(apart).collect::<String>());
    let mut chosen = Vec::new();
for word in answer.iter().filter(|_| !answer.iter().take(4).any(|word| QUANTIFIERS.contains(&word.as_str()))) {
        let is_label = word.len() == 1 && (word.as_bytes()[0].is_ascii_digit() || answer.len() <= 4);
        let nth = |place: usize| {
            line_starts().filter(|(_, piece)| piece.kind == PieceKind::ListItem).nth(place - 1).map(|(at, _)| at)
        };
        chosen.extend(match cues::ordinal(word) {
            Some(place) => labelled(&place.to_string()).or_else(|| nth(place)),
            None => labelled(word).filter(|_| is_label),
        });
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;
    use crate::pieces::split_message;
    use crate::weights::weigh;

    #[test]
    fn an_answer_picks_options_by_number_letter_or_ordinal() {
        let (numbered, lettered, bulleted) =
            ("Pick:\n1. Oak\n2. Ash", "Pick:\nOption A: Oak.\nOption B: Ash.", "Pick:\n- Oak\n- Ash");
        let cases: [(&str, &str, &[usize]); 9] = [
            (numbered, "2", &[2]),
            (numbered, "1 and 2 please", &[1, 2]),
            (numbered, "the first one", &[1]),
            (numbered, "选2吧", &[2]),
            (numbered, "7", &[]),
            (lettered, "B", &[2]),
            (lettered, "I would like a different wood", &[]),
            (bulleted, "the second", &[2]),
            (bulleted, "the third", &[]),
        ];
        for (offer, answer, expected) in cases {
            assert_eq!(chosen_options(answer, &split_message(offer)), expected, "{answer}");
        }
    }

    #[test]
    fn a_piece_depends_on_the_lines_that_explain_it() {
        let request = || user("Build a table.");
        // Each case names the positions of a piece and of another, and whether the first depends on the second.
        let cases: [(&str, &[Fixture], usize, usize, bool); 7] = [
            ("reply on request", &[request(), agent("It is built.")], 1, 0, true),
            ("request on reply", &[request(), agent("It is built.")], 0, 1, false),
            ("answer on question", &[request(), agent("Shall I oil it?"), user("yes")], 2, 1, true),
            ("choice on option", &[request(), agent("1. Oak\n2. Ash"), user("2")], 3, 2, true),
            ("choice on other option", &[request(), agent("1. Oak\n2. Ash"), user("2")], 3, 1, false),
            ("request on cancellation", &[request(), user("Never mind.").cancelling()], 0, 1, true),
            ("value on correction", &[user("Cut it to 120."), user("No, 140.").retracting("120")], 0, 1, true),
        ];
        for (name, messages, piece, other, expected) in cases {
            assert_eq!(weigh(&dialogue(messages))[piece].dependencies.contains(&other), expected, "{name}");
        }
    }
}
