//! Tells the agent's findings between tool calls from the sentences that only announce its next call.

use crate::cues::Cues;
use crate::pieces::{Piece, PieceKind};
use crate::text::{lowercase, sentences, weighted_length};

/// These words may come before any remark, and do not change what it is.
const FILLERS: &str =
    "now next first then finally also ok okay good great perfect excellent alright actually wait so but and hmm";
const ANNOUNCEMENTS: &str = "let me|let's|i'll|i will|i need to check|i need to look|i need to read|i need to see|i want to|i'm going to|i am going to|\
    lass mich|ich werde|je vais|voy a|déjame|vou |давайте|让我|现在让我|我来|接下来";
/// These say that the agent has understood something, and not what.
const READINESS: &str = "i have a|i have all|i have every|i have enough|i have the|i now have|i understand|i see|i can see the|\
    i found the|found the|found it|i've got|you're right|you're absolutely right|good catch|good point";
const MAX_READINESS_LENGTH: usize = 70;
/// After "now" or "first", one of these is an order to oneself.
const VERBS: &str = "add build change check commit create delete do find fix implement look make move push read remove rename \
    replace run test try update use verify wire write";
/// With one of these, a sentence of readiness names nothing.
const GENERALITIES: [&str; 9] =
    ["issue", "problem", "bug", "picture", "understanding", "context", "need", "structure", "it"];
/// These follow the verb in a bare step, such as "Running the tests".
const OBJECTS: &str = "the it a for at all that this up";
const MAX_STEP_LENGTH: usize = 35;
/// An announcement with one of these also gives a reason.
const REASONS: [&str; 2] = [" because ", " since "];
const MIN_REMARK_LENGTH: usize = 12;

/// Gives each announcement a piece of its own, and flags it.
pub fn flag_announcements(pieces: Vec<Piece>) -> Vec<Piece> {
    let mut flagged: Vec<Piece> = Vec::with_capacity(pieces.len());
    for piece in pieces {
        if matches!(piece.kind, PieceKind::Code | PieceKind::Clause) || !sentences(&piece.text).any(is_announcement) {
            let continues = piece.kind == PieceKind::Clause && flagged.last().is_some_and(|last| last.announces_call);
            flagged.push(Piece { announces_call: continues, ..piece });
            continue;
        }
        let mut start = Some((piece.kind, piece.follows_cut));
        flagged.extend(sentences(&piece.text).map(|sentence| {
            let (kind, follows_cut) = start.take().unwrap_or((PieceKind::Sentence, false));
            let announces_call = is_announcement(sentence) || weighted_length(sentence) < MIN_REMARK_LENGTH;
            Piece { text: sentence.into(), kind, level: piece.level, follows_cut, announces_call }
        }));
    }
    flagged
}

fn is_announcement(sentence: &str) -> bool {
    let lower = lowercase(sentence).replace('’', "'");
    let is_among =
        |list: &str, word: &str| list.split(' ').any(|known| known == word.trim_end_matches([',', '.', '!']));
    let mut rest = lower.as_str();
    while let Some((_, after)) = rest.split_once(' ').filter(|(word, _)| is_among(FILLERS, word)) {
        rest = after.trim_start_matches(['-', '—', ' ']);
    }
    let opens_with = |list: &str| list.split('|').any(|opening| rest.starts_with(opening));
    let mut words = rest.split(' ');
    let (first, second) = (words.next().unwrap_or_default(), words.find(|&word| word != "now").unwrap_or_default());
    let says_now =
        lower[..lower.len() - rest.len()].split([' ', ',']).any(|word| ["now", "next", "first"].contains(&word));
    let is_order = says_now && (is_among(VERBS, first) || rest.ends_with(':'));
    let is_under_way = first == "i'm" && second.ends_with("ing") && !["seeing", "getting"].contains(&second);
    let is_bare_step = first.ends_with("ing")
        && !first.ends_with("thing")
        && is_among(OBJECTS, second)
        && !rest.contains([',', ';', '—']);
    let is_general =
        rest.split(' ').count() <= 3 || rest.split([' ', '.', '!']).any(|word| GENERALITIES.contains(&word));
    let is_ready =
        opens_with(READINESS) && is_general && rest.len() <= MAX_READINESS_LENGTH && !rest.contains([':', '`', '—']);
    let says_more = || REASONS.iter().any(|reason| rest.contains(reason)) || Cues::of(sentence).is_decision();
    (opens_with(ANNOUNCEMENTS)
        || is_order
        || is_under_way
        || is_bare_step && rest.len() <= MAX_STEP_LENGTH
        || is_ready
        || is_among(FILLERS, rest))
        && !says_more()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pieces::split_message;

    #[test]
    fn only_what_says_nothing_but_the_next_step_is_an_announcement() {
        let announcements = [
            "Now let me check the valve.",
            "Good, I'll read the log next:",
            "Now update the tests.",
            "I’m now checking the timer.",
            "Now I have a clear picture.",
            "Running the tests.",
            "让我看看日志。",
        ];
        let findings = [
            "Now all 14 tests pass.",
            "The valve sticks when it is cold.",
            "I'll use a queue.",
            "Let me drop the cache, because it hides the fault.",
            "I see the issue: the timer fires twice.",
            "I'm seeing two timers.",
            "Building fails on ARM.",
            "Now 3 tests fail in billing.",
            "First request takes 9 s.",
            "I see a race between two writers.",
        ];
        for (sentences, expected) in [(&announcements[..], true), (&findings, false)] {
            sentences.iter().for_each(|sentence| assert_eq!(is_announcement(sentence), expected, "{sentence}"));
        }
    }

    #[test]
    fn a_short_finding_is_parted_from_the_announcement_after_it() {
        let pieces = flag_announcements(split_message("The lint passes. Now let me run the tests."));
        let found = Vec::from_iter(pieces.iter().map(|piece| (piece.text.as_str(), piece.announces_call)));
        assert_eq!(found, [("The lint passes.", false), ("Now let me run the tests.", true)]);
    }
}
