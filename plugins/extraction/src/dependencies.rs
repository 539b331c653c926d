//! Links each piece to those that a reader needs to understand it: a list item to its lead-in, a reply to its request,
//! a short answer to its question, and a corrected line to its correction.

use std::ops::Range;

use crate::corrections::is_corrected;
use crate::cues::{self, Cues};
use crate::dialogue::{Speaker, SummaryLine};
use crate::outline;
use crate::pieces::{Piece, PieceKind};
use crate::render::STOPPED_MARK;
use crate::text::{head, is_unspaced};
use crate::weights::{LASTING_SCORE, OPEN_REQUEST_SCORE, WeightedPiece};

/// A message up to this length is kept whole, because cutting it saves little and can change its meaning.
pub const SHORT_MESSAGE: usize = 300;
/// An answer up to this length cannot be understood without its question.
const MAX_SHORT_ANSWER_LENGTH: usize = 60;
/// The same holds up to this length if it opens as an answer does.
const MAX_ANSWER_LENGTH: usize = 100;
/// Nothing this short is a request of its own, in any language.
const MAX_BARE_ANSWER_LENGTH: usize = 10;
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

/// Adds the dependencies to `pieces`. `ranges` holds the positions of each line's pieces.
pub fn link(lines: &[SummaryLine], ranges: &[Range<usize>], pieces: &mut [WeightedPiece]) {
    let mut linker = Linker { lines, ranges, pieces };
    let (mut asker, mut request, mut task) = (None, None, None);
    for (position, line) in lines.iter().enumerate() {
        let Some(first) = ranges[position].clone().next() else { continue };
        linker.link_within(position);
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
            Speaker::Quoted(source) if source == "parent agent" => task = Some(first),
            Speaker::AgentUnprompted(source) if source == "parent agent" => {
                ranges[position].clone().for_each(|piece| linker.pieces[piece].dependencies.extend(task));
            }
            _ => {}
        }
    }
    for piece in pieces {
        piece.dependencies.sort_unstable();
        piece.dependencies.dedup();
    }
}

impl Linker<'_> {
    /// Links the pieces of one line to each other.
    fn link_within(&mut self, position: usize) {
        let (line, first) = (&self.lines[position], self.ranges[position].start);
        let is_remark = line.speaker == Speaker::AgentWorking;

        // A longer message may open with a pasted path, which explains nothing.
        let opening = || line.pieces.iter().position(|piece| !piece.looks_like_code()).unwrap_or(0);
        let kept_together = match line.speaker {
            Speaker::Person(_) if line.length() <= SHORT_MESSAGE => 0..line.pieces.len(),
            // The opening says what the rest is about.
            Speaker::Person(_) | Speaker::Quoted(_) => opening()..opening() + 1,
            _ => 0..0,
        };
        let together = (0..line.pieces.len()).flat_map(|at| kept_together.clone().map(move |other| (at, other)));
        for (at, needed) in outline::needs(&line.pieces, is_remark).into_iter().chain(together) {
            self.pieces[first + at].dependencies.extend((needed != at).then_some(first + needed));
        }
        if is_remark && !line.is_from_previous_summary {
            self.link_sequels(position);
        }
    }

    /// Links a remark to the next one if that is on the same subject, since it often takes the first back.
    fn link_sequels(&mut self, position: usize) {
        let (remarks, first) = (&self.lines[position].pieces, self.ranges[position].start);
        let mut sequel: Option<usize> = None;
        for (at, piece) in remarks.iter().enumerate().rev().filter(|(_, piece)| !piece.announces_call) {
            let own = &self.pieces[first + at].keywords;
            let is_related = |&next: &usize| self.pieces[next].keywords.iter().any(|keyword| own.contains(keyword));
            let related = sequel.filter(is_related);
            self.pieces[first + at].dependencies.extend(related);
            // A remark opens at level zero, or after the announcement that does.
            let opens_remark = piece.level == 0 || remarks[..at].last().is_some_and(|before| before.announces_call);
            sequel = if opens_remark { Some(first + at) } else { sequel };
        }
    }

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
        let question = question_in(offered);
        let follows_on = question.is_some() || lines[before].is_answered_at_length || cues.refers_back();
        let needs_context = match cues.is_answer() {
            true => answer.length() <= if cues.is_verdict() { SHORT_MESSAGE } else { MAX_ANSWER_LENGTH },
            false if cues.rule_weight() > 0.0 => is_short && question.is_some(),
            false => is_short && follows_on || answer.weighted_length() <= MAX_BARE_ANSWER_LENGTH,
        };
        // The opening says what a draft or a proposal is about.
        let subject = offered.iter().position(|piece| !piece.is_lead_in() && !piece.announces_call);
        match &lines[before].speaker {
            Speaker::Person(_) if lines[before].speaker == answer.speaker => {
                // A short message that follows an unanswered one adds to it.
                let adds =
                    answer.length() <= MAX_ANSWER_LENGTH && !answer.is_from_previous_summary && !answer.is_lasting;
                if adds && cues.rule_weight() == 0.0 {
                    self.add_context(first, start);
                }
                return;
            }
            Speaker::Person(_) | Speaker::Quoted(_) | Speaker::AgentWorking => {
                let last = offered.iter().rposition(|piece| !piece.announces_call && !piece.text.is_empty());
                let stopped = last.filter(|&last| offered[last].text.starts_with(STOPPED_MARK));
                let answered = stopped.or(question.or(last).filter(|_| needs_context));
                return answered.into_iter().for_each(|at| self.add_context(first, start + at));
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
            self.add_context(first, start + at);
            let piece = &mut self.pieces[start + at];
            piece.dependencies.push(first);
            piece.weight = piece.weight.max(weight);
        }
        if is_choice {
            self.pieces[first].min_score = self.pieces[first].min_score.max(CHOICE_SCORE);
        } else if needs_context {
            // An ordinal may pick from options that stand in one sentence.
            let has_ordinal = answer.pieces[0].text.to_lowercase().split(' ').any(|word| cues::ordinal(word).is_some());
            let options = offered.iter().position(|piece| has_ordinal && piece.text.contains(" or "));
            subject.into_iter().chain(options).for_each(|at| self.add_context(first, start + at));
        }

        if cues.is_acknowledgement() && is_short && !is_choice {
            for (at, _) in offered.iter().enumerate().filter(|(_, piece)| piece.kind == PieceKind::ListItem) {
                self.pieces[start + at].weight *= 1.3;
            }
        }
    }

    /// The open request must fit the smallest limit alone, so its context only ranks right after it.
    fn add_context(&mut self, answer: usize, context: usize) {
        match self.pieces[answer].min_score >= OPEN_REQUEST_SCORE {
            true => self.pieces[context].min_score = self.pieces[context].min_score.max(OPEN_REQUEST_SCORE / 2.0),
            false => self.pieces[answer].dependencies.push(context),
        }
    }

    /// Links a request to the opening of its reply. Alone, one that was refused or done would seem to be still open.
    fn link_outcome(&mut self, position: usize) {
        let (line, first) = (&self.lines[position], self.ranges[position].start);
        let mut turn = (position + 1..self.lines.len()).take_while(|&next| !self.lines[next].is_from_person());
        let Some(reply) = turn.find(|&next| self.lines[next].speaker == Speaker::Agent) else { return };
        let stands_alone = line.is_answered_at_length
            || self.ranges[position].clone().any(|it| self.pieces[it].min_score >= LASTING_SCORE);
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
        words.take(8).map(String::from).collect()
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
    let is_vague = answer.iter().take(4).any(|word| QUANTIFIERS.contains(&word.to_lowercase().as_str()));
    for word in answer.iter().filter(|_| !is_vague) {
        // In a sentence, a lone small letter is a word.
        let is_label = word.len() == 1 && (!word.as_bytes()[0].is_ascii_lowercase() || answer.len() <= 4);
        let word = &word.to_lowercase();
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
        let cases: [(&str, &str, &[usize]); 11] = [
            (numbered, "2", &[2]),
            (numbered, "1 and 2 please", &[1, 2]),
            (numbered, "the first one", &[1]),
            (numbered, "选2吧", &[2]),
            (numbered, "7", &[]),
            (lettered, "B", &[2]),
            (lettered, "I think B, since it is lighter than that", &[2]),
            (numbered, "all but the first", &[]),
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
        let done = || agent("Done.");
        // Each case names the positions of a piece and of another, and whether the first depends on the second.
        let cases: [(&str, &[Fixture], usize, usize, bool); 14] = [
            ("afterthought on request", &[request(), user("needs six legs as well"), done()], 1, 0, true),
            (
                "ordinal on options in prose",
                &[
                    request(),
                    agent("The elm is sold out until May. They have oak or ash in stock."),
                    user("first one then"),
                    done(),
                ],
                3,
                2,
                true,
            ),
            ("reply on request", &[request(), agent("It is built.")], 1, 0, true),
            ("request on reply", &[request(), agent("It is built.")], 0, 1, false),
            ("answer on question", &[request(), agent("Shall I oil it?"), user("yes"), done()], 2, 1, true),
            (
                "verdict on draft",
                &[request(), agent("Here is a sketch."), user("looks fine, go on"), done()],
                2,
                1,
                true,
            ),
            ("new request on reply", &[request(), agent("It is built."), user("Paint the door."), done()], 2, 1, false),
            ("answer on a person", &[named("Ines", "Oak or ash?"), named("Omar", "oak"), done()], 1, 0, true),
            ("choice on option", &[request(), agent("1. Oak\n2. Ash"), user("2"), done()], 3, 2, true),
            ("choice on other option", &[request(), agent("1. Oak\n2. Ash"), user("2"), done()], 3, 1, false),
            (
                "vague choice",
                &[request(), agent("Which?\n1. Oak\n2. Ash"), user("all but the first"), done()],
                4,
                3,
                true,
            ),
            ("item on lead-in", &[agent("To buy:\n- Oak")], 1, 0, true),
            ("request on cancellation", &[request(), user("Never mind.").cancelling()], 0, 1, true),
            ("value on correction", &[user("Cut it to 120."), user("No, 140.").retracting("120")], 0, 1, true),
        ];
        for (name, messages, piece, other, expected) in cases {
            assert_eq!(weigh(&dialogue(messages))[piece].dependencies.contains(&other), expected, "{name}");
        }
    }
}
