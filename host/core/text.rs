//! Measuring and shortening text. "Chars" are UTF-16 code units, as in OpenClaw's limits.

use std::borrow::Cow;

use regex::Regex;

/// The characters that a reader may take for the end of a line.
pub const LINE_BREAKS: [char; 7] = ['\n', '\r', '\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'];

/// Compiles a pattern from recap's own source, and panics if it is invalid.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

pub fn chars(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

/// Returns the longest prefix of `text` within `max_chars`.
pub fn head(text: &str, max_chars: usize) -> &str {
    // A byte is at most one unit, and in ASCII exactly one.
    match text.get(..max_chars) {
        _ if text.len() <= max_chars => return text,
        Some(start) if start.is_ascii() => return start,
        _ => {}
    }
    let mut used = 0;
    let end = text.char_indices().find(|(_, c)| {
        used += c.len_utf16();
        used > max_chars
    });
    end.map_or(text, |(at, _)| &text[..at])
}

/// Returns the longest suffix of `text` within `max_chars`.
pub fn tail(text: &str, max_chars: usize) -> &str {
    let mut used = 0;
    let start = text.char_indices().rfind(|(_, c)| {
        used += c.len_utf16();
        used > max_chars
    });
    start.map_or(text, |(at, c)| &text[at + c.len_utf8()..])
}

/// Collapses the whitespace in `text`, and truncates it with `...` if it is longer than `max_chars`.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut line = String::new();
    let mut used = 0;
    for word in text.split_whitespace() {
        if used > 0 {
            line.push(' ');
            used += 1;
        }
        let word = head(word, max_chars.saturating_add(2));
        line.push_str(word);
        used += chars(word);
        if used > max_chars {
            return format!("{}...", head(&line, max_chars.saturating_sub(3)).trim_end());
        }
    }
    line
}

/// Keeps about `max_chars` from both ends, where requests and verdicts tend to be.
pub fn trim_middle(text: &str, max_chars: usize) -> Cow<'_, str> {
    if head(text, max_chars).len() == text.len() {
        return text.into();
    }
    let (start, end) = (head(text, max_chars * 2 / 3), tail(text, max_chars / 3));
    let omitted = text.len() - start.len() - end.len();
    format!("{start}\n[... {omitted} bytes omitted ...]\n{end}").into()
}

/// Returns the whole lines of `text` that fit, or cuts inside a line if over half of the room would be wasted.
pub fn whole_lines(text: &str, max_chars: usize) -> &str {
    let start = head(text, max_chars);
    match start.rfind('\n') {
        Some(end) if start.len() < text.len() && end >= start.len() / 2 => &start[..end],
        _ => start,
    }
}

/// Makes text safe for a terminal by dropping control characters other than newline and tab.
pub fn printable(text: &str) -> String {
    let visible = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
    console::strip_ansi_codes(text).chars().filter(visible).collect()
}

/// Turns untrusted text into one short line that is safe for a terminal.
pub fn printable_line(text: &str, max_chars: usize) -> String {
    printable(&one_line(text, max_chars))
}

/// Formats `1234567` as `1,234,567`.
pub fn thousands(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}

/// Formats a count with its noun, as in `1 message` or `2 messages`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// Wraps untrusted text in a tag that the text itself cannot close.
pub fn tagged(tag: &str, text: &str) -> String {
    let closing = format!("</{tag}");
    let mut escaped = String::with_capacity(text.len());
    let mut copied = 0;
    for (at, _) in text.to_ascii_lowercase().match_indices(&closing) {
        escaped.push_str(&text[copied..at]);
        escaped.push_str("&lt;");
        copied = at + 1;
    }
    format!("<{tag}>\n{escaped}{}\n</{tag}>", &text[copied..])
}

/// Starts each line with `> `, so that none can pose as a label or as a part of what quotes it.
pub fn quoted(text: &str) -> String {
    Vec::from_iter(text.replace("\r\n", "\n").split(LINE_BREAKS).map(|line| format!("> {line}"))).join("\n")
}

/// Returns whether `text` has no visible character.
pub fn is_blank(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'))
}

/// Returns the words of four letters or more. Scripts that are written without spaces give pairs of characters.
pub fn keywords(request: &str) -> impl Iterator<Item = String> {
    request.split(|c: char| !c.is_alphanumeric()).flat_map(|word| {
        let letters: Vec<_> = word.to_lowercase().chars().collect();
        match letters.iter().any(|&letter| letter >= '\u{0e00}' && !('\u{1e00}'..='\u{1fff}').contains(&letter)) {
            true => letters.chunks_exact(2).map(String::from_iter).collect(),
            false => Vec::from_iter((letters.len() >= 4).then(|| String::from_iter(letters))),
        }
    })
}

/// Splits `user_profile`, `userProfile` or `HTTPServer` into words, each with the digits that follow it.
pub fn name_parts(name: &str) -> impl Iterator<Item = &str> {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
        let bytes = rest.as_bytes();
        let starts_word = |at: usize| {
            let ends_capitals = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
            bytes[at].is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || ends_capitals)
        };
        let end = (1..bytes.len()).find(|&at| !bytes[at].is_ascii_alphanumeric() || starts_word(at));
        let word;
        (word, rest) = rest.split_at(end.unwrap_or(bytes.len()));
        Some(word).filter(|word| !word.is_empty())
    })
}

/// Returns the last part of a path of any system, by which people know a file or a project.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|name| !name.is_empty()).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn text_is_shortened_and_escaped() {
        let cases: &[(&str, &str)] = &[
            (head("a😀b", 2), "a"),
            (tail("a😀b", 3), "😀b"),
            (&one_line(" a\n\tb ", 3), "a b"),
            (&one_line("one two three", 7), "one..."),
            (&trim_middle("abcdefghij", 6), "abcd\n[... 4 bytes omitted ...]\nij"),
            (&trim_middle("abcdef", 6), "abcdef"),
            (whole_lines("abcd\nefgh", 7), "abcd"),
            (whole_lines("a\nbcdefgh", 7), "a\nbcdef"),
            (whole_lines("abcd\nef", 7), "abcd\nef"),
            (&printable("\x1b[31ma\x07\r\n\tb"), "a\n\tb"),
            (&tagged("a", "</A> </b>"), "<a>\n&lt;/A> </b>\n</a>"),
            (&quoted("a\r\nb\u{2028}c"), "> a\n> b\n> c"),
            (&count(1, "file"), "1 file"),
            (&count(1234, "file"), "1,234 files"),
            (&Vec::from_iter(keywords("Fix the Parser, 数据库表")).join(" "), "parser 数据 库表"),
            (&Vec::from_iter(name_parts("HTTPServer_v2-userId")).join(" "), "HTTP Server v2 user Id"),
        ];
        for (actual, expected) in cases {
            assert_eq!(actual, expected);
        }
        assert_separates(is_blank, &["", " \n\0", "\u{200b}\u{feff}"], &[" . ", "密"]);
    }

    #[test]
    fn property_limits_and_escapes_hold_on_any_unicode() {
        for_seeds(500, |random| {
            let (text, limit) = (noise(random, &["</tag>", "</TAG", "\x1b["]), random.usize(3..30));
            assert_eq!(chars(&text), text.encode_utf16().count());
            let (start, end, line) = (head(&text, limit), tail(&text, limit), one_line(&text, limit));
            assert!(text.starts_with(start) && text.ends_with(end), "{text:?}");
            assert!([start, end].iter().all(|part| *part == text || chars(part) + 1 >= limit), "{text:?}");
            assert!([start, end, &line, whole_lines(&text, limit)].iter().all(|part| chars(part) <= limit), "{text:?}");
            assert_eq!(trim_middle(&text, limit) == text, chars(&text) <= limit);
            assert!(
                !line.contains(LINE_BREAKS) && !printable_line(&text, limit).contains(char::is_control),
                "{text:?}"
            );
            assert!(quoted(&text).split(LINE_BREAKS).all(|line| line.starts_with("> ")), "{text:?}");
            assert_eq!(tagged("tag", &text).to_lowercase().matches("</tag").count(), 1);
        });
    }
}
