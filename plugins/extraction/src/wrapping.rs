//! Tells a line that an editor or a terminal wrapped from one that its writer ended.

use std::borrow::Cow;

use crate::pieces::SENTENCE_ENDS;
use crate::text::strip_line_marker;

/// Prose is wrapped at about this many bytes.
const WIDTHS: std::ops::Range<usize> = 55..200;
/// A line of a stack trace or a log is as wide, but has fewer words.
const MIN_WORDS: usize = 6;
const MAX_LINES: usize = 20;
/// No sentence ends in one of these.
const CONNECTIVES: [&str; 12] = ["the", "a", "an", "and", "or", "of", "for", "its", "whose", "than", "because", "→"];

/// Joins `line` with those of the next `lines` that go on with its sentence.
pub fn unwrapped<'a>(line: &'a str, lines: &mut std::str::Lines<'a>) -> Cow<'a, str> {
    let is_unmarked = |line: &&str| {
        strip_line_marker(line) == *line
            && !line.is_empty()
            && !line.starts_with(['|', '#'])
            && !line.starts_with("```")
    };
    let is_full = |line: &str| WIDTHS.contains(&line.len()) && line.split(' ').count() >= MIN_WORDS;
    if !is_full(line) {
        return line.into();
    }
    let mut parts = vec![line];
    let mut ahead = lines.clone().map(str::trim);
    while !parts[parts.len() - 1].ends_with(SENTENCE_ENDS) && parts.len() < MAX_LINES {
        // Text that was wrapped twice has a short line after each full one.
        let may_go_on = match parts[..] {
            [.., before, last] => is_full(last) || is_full(before) && last.starts_with(char::is_lowercase),
            _ => true,
        };
        let Some(next) = ahead.next().filter(|next| may_go_on && is_unmarked(next)) else { break };
        parts.push(next);
    }
    // A list without marks ends in no full stop, and a heading is not part of the sentence below it.
    if line.starts_with('#') || !parts[parts.len() - 1].ends_with(SENTENCE_ENDS) {
        parts.truncate(1 + parts.iter().take_while(|part| is_unfinished(part)).count());
    }
    lines.by_ref().take(parts.len() - 1).for_each(drop);
    parts.join(" ").into()
}

fn is_unfinished(line: &str) -> bool {
    line.ends_with(',')
        || line.rfind('(') > line.rfind(')')
        || line.rsplit(' ').next().is_some_and(|word| CONNECTIVES.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_prose_is_joined_and_other_lines_are_not() {
        let full = "the loaf rests in the cold pantry until the oven is quite hot";
        let frame = "at bake (/home/baker/kitchen/src/oven/temperature.ts:148:9)";
        let cases = [
            (format!("{full}\nagain."), 0),
            (format!("{full}\nagain, but\n{full}\nonce more.\nEat it."), 1),
            (format!("{full} for the\nSecond batch"), 0),
            (format!("## {full} (for\nrye)\nIt takes an hour."), 1),
            (format!("## {full}\nIt takes an hour."), 1),
            (format!("{full}\nno nuts"), 1),
            (format!("{full}\n- Bake."), 1),
            (format!("{full}.\nBake."), 1),
            ("no nuts\nno dates.".into(), 1),
            (format!("{frame}\n{frame}\nWaiting..."), 2),
        ];
        for (text, left) in cases {
            let mut lines = text.lines();
            let joined = unwrapped(lines.next().unwrap(), &mut lines);
            assert!(text.replace('\n', " ").starts_with(&*joined), "{text}");
            assert_eq!(lines.count(), left, "{text}");
        }
    }
}
