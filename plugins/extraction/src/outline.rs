//! Finds what each piece of a message stands under. Without its heading, a piece would seem to stand under another.

use crate::cues::Cues;
use crate::pieces::{Piece, PieceKind};

/// A line stands under the nearest line before it that has a lower level. Markdown's headings have levels 1 to 6.
pub const LABEL: u8 = 100;
pub const PARAGRAPH: u8 = 110;
const LIST: u8 = 120;
/// A longer line that ends without a full stop is a sentence, not a heading.
const MAX_HEADING_LENGTH: usize = 80;
/// A line of at least this length that stops at a word was wrapped.
const MIN_WRAPPED_LENGTH: usize = 55;
/// A pronoun among this many first words refers to the sentence before.
const OPENING_WORDS: usize = 3;

/// Returns the level of a line of a list. A bullet after a numbered item belongs to that item.
pub fn list_level(indent: usize, is_numbered: bool) -> u8 {
    LIST + 2 * indent.min(60) as u8 + u8::from(!is_numbered)
}

pub fn is_numbered(text: &str) -> bool {
    let mark = text.split(' ').next().and_then(|mark| mark.strip_suffix(['.', ')']));
    mark.is_some_and(|number| number.parse::<u8>().is_ok())
}

/// Whether a line opens a part of its message, as `B) Rye`, `Option B: rye` and `Bug 2 — no salt` do.
pub fn is_labelled(text: &str) -> bool {
    let is_label = |word: &str| word.len() == 1 && word.starts_with(char::is_uppercase) || word.parse::<u8>().is_ok();
    let is_marked = |word: &str| word.strip_suffix([':', '.', ')']).is_some_and(is_label);
    let mut words = text.split(' ');
    match [words.next(), words.next(), words.next()].map(Option::unwrap_or_default) {
        [first, ..] if is_marked(first) => true,
        [first, second, third] => {
            first.starts_with(char::is_uppercase)
                && (is_marked(second) || is_label(second) && third.starts_with(['—', '–', '-', '(']))
        }
    }
}

/// Gives levels to the pieces of an earlier summary's line. Its depths are lost, so each heading needs all before it.
pub fn restore_levels(pieces: &mut [Piece]) {
    let mut headings = 0;
    for piece in pieces {
        let is_heading = piece.is_lead_in() && piece.text.len() <= MAX_HEADING_LENGTH;
        piece.level = if is_numbered(&piece.text) {
            LABEL + 1
        } else if is_heading || is_labelled(&piece.text) {
            headings = (headings + 1).min(LABEL);
            headings
        } else if piece.is_listed() {
            list_level(0, false)
        } else {
            PARAGRAPH
        };
    }
}

/// Returns the pairs of a piece's position and that of a piece which it needs.
pub fn needs(pieces: &[Piece], is_remarks: bool) -> Vec<(usize, usize)> {
    let has_long_items = has_paragraph_between_items(pieces);
    let mut needs = Vec::new();
    // This holds the level of each line that is still open, and the piece that stands for it.
    let mut open: Vec<(u8, usize)> = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        let is_in_item = has_long_items && open.iter().any(|&(_, start)| is_numbered(&pieces[start].text));
        let opens_list = pieces.get(at + 1).is_some_and(|next| next.text.starts_with("1. ")) && piece.is_lead_in();
        let level =
            if piece.level == PARAGRAPH && is_in_item && !opens_list { list_level(0, false) } else { piece.level };
        let starts = piece.starts_line() || open.last().is_none_or(|&(line, _)| level < line.min(PARAGRAPH));
        if starts {
            open.retain(|&(above, _)| above < level);
            open.push((level, at));
        }
        // A plain paragraph's sentences stand alone, but those of an item or a remark go on from its first.
        let stands_alone = starts || open.last().is_some_and(|&(line, _)| line == PARAGRAPH && !is_remarks);
        let above = open.iter().rev().skip(usize::from(stands_alone)).map(|&(_, start)| start);
        let says_something = |&it: &usize| !pieces[it].announces_call || pieces[it].is_lead_in();
        needs.extend(above.into_iter().find(says_something).map(|above| (at, above)));
        if let Some(line) = open.last_mut().filter(|line| piece.is_lead_in() || pieces[line.1].announces_call) {
            line.1 = at;
        }
        let Some(before) = at.checked_sub(1).filter(|_| !piece.follows_cut) else { continue };
        let stops_short = pieces[before].text.ends_with(char::is_alphanumeric);
        let is_wrapped = pieces[before].text.len() >= MIN_WRAPPED_LENGTH && piece.text.starts_with(char::is_lowercase);
        let continues = piece.kind == PieceKind::Clause || stops_short && is_wrapped;
        let follows_lead_in = pieces[before].is_lead_in() && !piece.is_lead_in();
        if continues || says_something(&before) && (follows_lead_in || refers_back(piece)) {
            needs.push((at, before));
        }
        needs.extend((continues && stops_short).then_some((before, at)));
    }
    needs
}

/// Whether the numbered items have paragraphs of their own.
fn has_paragraph_between_items(pieces: &[Piece]) -> bool {
    let (mut is_after_item, mut is_after_paragraph) = (false, false);
    pieces.iter().filter(|piece| piece.starts_line()).any(|piece| {
        let is_item = is_numbered(&piece.text);
        let goes_on = is_item && is_after_paragraph && !piece.text.starts_with('1');
        is_after_paragraph = !is_item && (is_after_paragraph || is_after_item && piece.level == PARAGRAPH);
        is_after_item |= is_item;
        goes_on
    })
}

fn refers_back(piece: &Piece) -> bool {
    let words = if piece.text.ends_with('?') { usize::MAX } else { OPENING_WORDS };
    let is_prose = piece.kind == PieceKind::Sentence || piece.level == PARAGRAPH || piece.text.ends_with('?');
    is_prose && Cues::of(&String::from_iter(piece.text.split_inclusive(' ').take(words))).goes_on()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pieces::{split_message, split_summary_line};

    /// Returns the last piece with all that it needs, in their order.
    fn last_with_needs(pieces: &[Piece]) -> String {
        let (needs, mut kept) = (needs(pieces, false), vec![pieces.len() - 1]);
        while let Some(&(_, needed)) = needs.iter().find(|(piece, it)| kept.contains(piece) && !kept.contains(it)) {
            kept.push(needed);
        }
        kept.sort_unstable();
        Vec::from_iter(kept.iter().map(|&at| pieces[at].text.as_str())).join(" ")
    }

    #[test]
    fn a_piece_needs_what_it_stands_under_and_what_it_refers_to() {
        let cases = [
            ("## Fixed\n- Gate\n## Open\n### Shed\nIts roof leaks.", "Open: Shed: Its roof leaks."),
            ("**A) Oak**, which lasts.\n- Dear\n\nB) Ash, which bends.\n- Cheap", "B) Ash, which bends. Cheap"),
            ("Bug 1 — no salt.\n\nAdd some.\n\nBug 2 — no yeast.\n\nBuy more.", "Bug 2 — no yeast. Buy more."),
            ("1. Gate\n\nOil the hinge.\n\n2. Shed\n\nMend the roof.", "2. Shed Mend the roof."),
            ("1. Gate\n\nOil it.\n\n2. Shed\n\nShall I:\n1. Oil\n2. Mend\n3. Both", "Shall I: 3. Both"),
            ("1. Gate\n2. Shed\n\nMore will follow.", "More will follow."),
            ("   - Gate\n     - Oiled\n   - Shed\n     - Mended", "Shed Mended"),
            ("1. Gate\n- Oiled\n2. Shed\n- Mended", "2. Shed Mended"),
            (
                "Sow ten seeds on paper. With four, lend the packet. Below that, throw it out.",
                "With four, lend the packet. Below that, throw it out.",
            ),
            (
                "Now:\n- Dry soil\n\nBetter:\n- Mulch it\n\nThis way it stays moist.",
                "Better: Mulch it This way it stays moist.",
            ),
            ("The beans are up already. The peas need another week.", "The peas need another week."),
        ];
        for (message, expected) in cases {
            assert_eq!(last_with_needs(&split_message(message)), expected, "{message}");
        }
        let carried = split_summary_line("Fixed: • Gate … Open: • 1. Shed • 2. Pond • Dig it out");
        assert_eq!(last_with_needs(&carried), "Fixed: Open: 2. Pond Dig it out");
    }
}
