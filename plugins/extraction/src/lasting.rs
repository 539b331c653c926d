//! Finds the messages in which a person lays something down, whatever its wording.
//!
//! The agent's reply shows it in any language: a statement is acknowledged or echoed, and a question is answered at
//! length in other words.

use crate::cues::Cues;
use crate::dialogue::{Speaker, SummaryLine};
use crate::text::{keywords, sentences};

/// A reply echoes a message if this share of its opening's keywords are the message's.
const MIN_ECHO: f32 = 0.34;
const MIN_ECHOED_WORDS: usize = 2;
const MIN_STATEMENT_LENGTH: usize = 20;
/// A message in this range of lengths that gets a shorter reply is a briefing. A longer one is mostly pasted.
const BRIEFING_LENGTHS: std::ops::Range<usize> = 350..2500;
/// A message that announces rules is kept whole up to this length.
const MAX_RULE_LIST_LENGTH: usize = 6000;

/// Whether the line is a list of rules, all of which must stay although few are worded as one.
pub fn lists_rules(line: &SummaryLine) -> bool {
    let cues = || line.pieces.iter().map(|piece| Cues::of(&piece.text));
    let rules = || cues().filter(|cues| cues.rule_weight() > 0.0).count();
    let length = line.length();
    length <= MAX_RULE_LIST_LENGTH && cues().take(2).any(|cues| cues.announces_rules())
        || length < BRIEFING_LENGTHS.end && rules() >= (line.pieces.len() / 4).max(2)
}

/// Whether the agent's reply to the person's line at `position` treats it as something to remember.
pub fn is_taken_note_of(lines: &[SummaryLine], position: usize) -> bool {
    let line = &lines[position];
    let Some(reply) = reply_to(lines, position).map(|reply| &lines[reply]) else { return false };
    let asks_only = line.pieces.iter().all(|piece| piece.text.ends_with(['?', '？']));
    if asks_only || line.weighted_length() < MIN_STATEMENT_LENGTH || line.length() >= BRIEFING_LENGTHS.end {
        return false;
    }
    let opening = reply.pieces.iter().take(if reply.is_answered_at_length { 1 } else { 3 });
    let mut edges = opening.clone().chain(reply.pieces.last()).flat_map(|piece| sentences(&piece.text));
    if edges.any(|sentence| Cues::of(sentence).takes_note()) {
        return true;
    }
    let stated = Vec::from_iter(line.pieces.iter().flat_map(|piece| keywords(&piece.text)));
    let replied = Vec::from_iter(opening.flat_map(|piece| keywords(&piece.text)));
    let echoed = replied.iter().filter(|word| stated.contains(word)).count();
    let is_echoed = echoed >= MIN_ECHOED_WORDS && echoed as f32 >= MIN_ECHO * replied.len() as f32;
    let is_briefing = BRIEFING_LENGTHS.contains(&line.length()) && reply.length() < line.length();
    // An order that was carried out is echoed too, but nothing is left of it to remember.
    let is_done = reply.pieces.first().is_some_and(|piece| piece.text.starts_with("Done"));
    is_briefing || is_echoed && !is_done && !reply.is_answered_at_length
}

/// Returns the position of the reply that directly follows a line. A reply after long work is a report, not an echo.
pub fn reply_to(lines: &[SummaryLine], position: usize) -> Option<usize> {
    let is_aside = |line: &SummaryLine| {
        matches!(line.speaker, Speaker::AgentWrote(_))
            || line.speaker == Speaker::AgentWorking && line.pieces.len() <= 2
    };
    let next = (position + 1..lines.len()).take(3).find(|&next| !is_aside(&lines[next]))?;
    (lines[next].speaker == Speaker::Agent && !lines[next].follows_work).then_some(next)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_reply_shows_whether_a_message_lasts() {
        let briefing =
            "The hall is ours on Tuesdays. Tea comes out of the tin. Guests sign the book at the door. ".repeat(5);
        let cases = [
            ("Bikes go in the shed.", "Noted.", true),
            ("Pyörät menevät vajaan iltaisin.", "Pyörät vajaan iltaisin, selvä.", true),
            (&briefing, "Thank you.", true),
            ("We ate it with spoons.", "A fine way to do it.", false),
            ("Do the bikes go in the shed?", "The bikes go in the shed.", false),
            ("thanks", "Will do.", false),
            ("Delete the spare bike list.", "Done! The spare bike list is deleted.", false),
        ];
        for (said, reply, expected) in cases {
            assert_eq!(is_taken_note_of(&dialogue(&[user(said), agent(reply)]).lines, 0), expected, "{said}");
        }
    }

    #[test]
    fn a_list_of_rules_is_announced_or_has_several() {
        let cases = [
            ("Some ground rules for the shed. Bikes go on the left side. The key hangs by the door.", true),
            ("Never lock the shed at night. Bikes go on the left side. Do not lend out the ladder.", true),
            ("Never lock the shed at night. The weather is fine today.", false),
            ("What are the rules of croquet?", false),
        ];
        for (said, expected) in cases {
            assert_eq!(lists_rules(&dialogue(&[user(said)]).lines[0]), expected, "{said}");
        }
    }
}
