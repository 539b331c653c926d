//! Helpers for sentences and words, in scripts with and without spaces. Every limit in "chars" counts UTF-16 units.

use std::hash::Hasher;

const STEM_LETTERS: usize = 6;

pub fn utf16_len(text: &str) -> usize {
    // Each byte that starts a character counts once, and twice if the character has four bytes.
    text.bytes().map(|byte| usize::from(byte & 0xc0 != 0x80) + usize::from(byte >= 0xf0)).sum()
}

/// Works like `str::find`, but skips its setup, which takes longer than searching a short text.
pub fn find(text: &str, wanted: &str) -> Option<usize> {
    let lead = wanted.len() - wanted.trim_start_matches(' ').len();
    let places = memchr::memchr_iter(wanted.as_bytes()[lead], text.as_bytes());
    places.filter_map(|at| at.checked_sub(lead)).find(|&at| text.as_bytes()[at..].starts_with(wanted.as_bytes()))
}

pub fn lowercase(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase() }
}

pub fn head(text: &str, max_chars: usize) -> &str {
    // A byte is at most one unit, and in ASCII exactly one.
    match text.get(..max_chars) {
        _ if text.len() <= max_chars => return text,
        Some(start) if start.is_ascii() => return start,
        _ => {}
    }
    let mut used = 0;
    let over = |&(_, c): &(usize, char)| {
        used += c.len_utf16();
        used > max_chars
    };
    text.char_indices().find(over).map_or(text, |(end, _)| &text[..end])
}

pub fn tail(text: &str, max_chars: usize) -> &str {
    let mut used = 0;
    let over = |&(_, c): &(usize, char)| {
        used += c.len_utf16();
        used > max_chars
    };
    text.char_indices().rfind(over).map_or(text, |(at, c)| &text[at + c.len_utf8()..])
}

/// Collapses whitespace, so that quoted text cannot pose as a heading.
pub fn collapse_whitespace(text: &str) -> String {
    let text = text.trim();
    // Unicode's other spaces all start with one of these bytes. With no early exit, many are checked at once.
    let may_be_gap = |byte: u8, next: u8| {
        (byte < b' ') | (byte == b' ') & (next == b' ') | (byte == 0xc2) | (0xe1..=0xe3).contains(&byte)
    };
    let pairs = text.bytes().zip(text.as_bytes().get(1..).unwrap_or_default());
    if !pairs.fold(false, |found, (byte, &next)| found | may_be_gap(byte, next)) {
        return text.into();
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns the text as one line within `max_chars`, cut between words so that no name is left half written.
pub fn clip(text: &str, max_chars: usize) -> String {
    let line = collapse_whitespace(head(text.trim_start(), max_chars.saturating_mul(4)));
    if utf16_len(&line) <= max_chars {
        return line;
    }
    let start = head(&line, max_chars.saturating_sub(1));
    format!("{}…", start.rfind(' ').filter(|&space| space > start.len() / 2).map_or(start, |space| &start[..space]))
}

/// Works like [`clip`] but also keeps the end, because a request often ends with its conditions.
pub fn clip_middle(text: &str, max_chars: usize) -> String {
    let whole = collapse_whitespace(head(text, max_chars.saturating_mul(4)));
    if utf16_len(&whole) <= max_chars && head(text, max_chars.saturating_mul(4)).len() == text.len() {
        return whole;
    }
    let end = collapse_whitespace(tail(text, max_chars / 3));
    let end = end.split_once(' ').filter(|(cut, _)| cut.len() < 40).map_or(end.as_str(), |(_, rest)| rest);
    format!("{} {end}", clip(text, (max_chars - max_chars / 3).saturating_sub(1)))
}

/// Removes a line's Markdown bullet, number or heading marks.
pub fn strip_line_marker(line: &str) -> &str {
    let line = line.trim();
    let marked = line.split_once(' ').filter(|(mark, _)| {
        let is_number = mark.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u8>().is_ok());
        is_number || mark.chars().all(|c| "#-*>•".contains(c))
    });
    marked.map_or(line, |(_, rest)| rest.trim_start())
}

/// Splits one line into sentences.
pub fn sentences(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (sentence, rest) = line.split_at(sentence_end(line));
        line = rest.trim_start();
        Some(sentence).filter(|sentence| !sentence.is_empty())
    })
}

fn sentence_end(text: &str) -> usize {
    const FULL_STOPS: [char; 4] = ['。', '！', '？', '।'];
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'.' | b'!' | b'?' if text[at + 1..].starts_with(' ') && !is_abbreviation(text, at) => return at + 1,
            // Each of `FULL_STOPS` has three bytes in UTF-8.
            0xe0..=0xef if text[at..].starts_with(FULL_STOPS) => return at + 3,
            _ => {}
        }
    }
    text.len()
}

/// Whether the mark at `at` belongs to its word, and ends no sentence.
fn is_abbreviation(text: &str, at: usize) -> bool {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"];
    let word = text[..at].rsplit(' ').next().unwrap_or_default();
    // German writes a day as `3. Mai`.
    let is_date = || MONTHS.iter().any(|month| text[at + 1..].trim_start().starts_with(month));
    // In "1. Mix the flour 2. Bake" the number opens the next item.
    let counts_on =
        |number: u8| text[..at].ends_with(": 1") || number > 1 && text[..at].contains(&format!("{}. ", number - 1));
    word.ends_with("..")
        || text[at..].starts_with('.')
            && (word.parse::<u8>().is_ok_and(|number| word.len() == at || is_date() || counts_on(number))
                || word.len() == 1 && word.starts_with(char::is_uppercase)
                || ["e.g", "i.e", "vs", "incl", "excl", "approx", "cf", "Dr", "Mr", "Mrs", "Ms", "z.B", "bzw", "ca"]
                    .contains(&word.trim_start_matches('(')))
}

/// Whether `c` is Thai, Lao, Chinese, Japanese or Korean, where spaces do not show the edges of words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Measures how much the first 400 characters say. A character of a script without spaces counts as three letters.
pub fn weighted_length(text: &str) -> usize {
    let start = head(text, 400);
    if start.is_ascii() { start.len() } else { start.chars().map(|c| if is_unspaced(c) { 3 } else { 1 }).sum() }
}

/// Returns sorted hashes of the text's word stems, and of character pairs in scripts without spaces.
pub fn keywords(text: &str) -> Vec<u32> {
    keywords_of_lowercase(&lowercase(text))
}

pub fn keywords_of_lowercase(lower: &str) -> Vec<u32> {
    let mut keywords = Vec::with_capacity(lower.len() / 6);
    for run in lower.as_bytes().split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()) {
        if run.is_ascii() {
            keywords.extend(stem(run));
            continue;
        }
        let letters: Vec<char> = String::from_utf8_lossy(run).chars().collect();
        let is_one_word =
            |&a: &char, &b: &char| a.is_alphanumeric() && b.is_alphanumeric() && is_unspaced(a) == is_unspaced(b);
        for word in letters.chunk_by(is_one_word) {
            match is_unspaced(word[0]) {
                true => keywords.extend(word.windows(2).map(hash)),
                false => keywords.extend(stem(word)),
            }
        }
    }
    keywords.sort_unstable();
    keywords.dedup();
    keywords
}

/// Hashes a word's stem. Returns `None` for a stop word or a very short word.
fn stem<Letter: Copy + Into<char>>(word: &[Letter]) -> Option<u32> {
    let (first, last): (char, char) = ((*word.first()?).into(), (*word.last()?).into());
    let is_keyword = first.is_ascii_digit() || word.len() >= 3 && !crate::cues::is_stop_word(word);
    let singular = word.len() - usize::from(last == 's' && word.len() > 3);
    is_keyword.then(|| hash(&word[..singular.min(STEM_LETTERS)]))
}

fn hash<Letter: Copy + Into<char>>(letters: &[Letter]) -> u32 {
    let mut hasher = rustc_hash::FxHasher::default();
    letters.iter().for_each(|&letter| hasher.write_u32(letter.into().into()));
    hasher.finish() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn length_is_counted_in_utf16_units() {
        for (text, units) in [("", 0), ("abc", 3), ("é", 1), ("日本", 2), ("🦀", 2), ("a🦀é", 4)] {
            assert_eq!(utf16_len(text), units, "{text}");
        }
    }

    #[test]
    fn head_and_tail_never_split_a_character() {
        let cases = [
            ("abcdef", 2, "ab", "ef"),
            ("abc", 9, "abc", "abc"),
            ("abc", 0, "", ""),
            ("日本語", 2, "日本", "本語"),
            ("🦀a🦀", 1, "", ""),
            ("🦀a🦀", 3, "🦀a", "a🦀"),
        ];
        for (text, limit, start, end) in cases {
            assert_eq!((head(text, limit), tail(text, limit)), (start, end), "{text} within {limit}");
        }
    }

    #[test]
    fn find_agrees_with_the_standard_search() {
        for (text, wanted) in [
            ("make | head", " | head"),
            ("| head", " | head"),
            ("a && b && c", "&&"),
            ("é•", "•"),
            ("", "x"),
            ("ab", "abc"),
        ] {
            assert_eq!(find(text, wanted), text.find(wanted), "{wanted} in {text}");
        }
    }

    #[test]
    fn every_kind_of_whitespace_collapses_to_one_space() {
        for gap in [" ", "  ", "\n", "\r\n", "\t", "\u{85}", "\u{a0}", "\u{1680}", "\u{2028}", "\u{3000}"] {
            assert_eq!(collapse_whitespace(&format!("{gap}a{gap}b{gap}")), "a b", "{gap:?}");
        }
    }

    #[test]
    fn clip_cuts_between_words_and_marks_the_cut() {
        let cases = [
            ("fits exactly", 12, "fits exactly"),
            ("two\nlines", 20, "two lines"),
            ("open the garden_gate now", 16, "open the…"),
            ("unbreakable", 6, "unbre…"),
            ("一二三四五六", 4, "一二三…"),
        ];
        for (text, limit, expected) in cases {
            assert_eq!(clip(text, limit), expected);
        }
    }

    #[test]
    fn clip_middle_keeps_both_ends() {
        let text = "Paint the fence and the shed and the gate and the bench but not the door";
        assert_eq!(clip_middle(text, 42), "Paint the fence and the… not the door");
        assert_eq!(clip_middle(text, 100), text);
    }

    #[test]
    fn only_markdown_markers_are_stripped() {
        for line in ["- item", "  * item", "12. item", "3) item", "## item", "> item", "item"] {
            assert_eq!(strip_line_marker(line), "item");
        }
        for line in ["-5 degrees", "2031. A good year", "#12 is fixed"] {
            assert_eq!(strip_line_marker(line), line);
        }
    }

    #[test]
    fn a_line_splits_at_the_end_of_each_sentence() {
        let cases: [(&str, &[&str]); 5] = [
            ("", &[]),
            ("It works. Does it? Yes!", &["It works.", "Does it?", "Yes!"]),
            ("We need 3. Then we stop.", &["We need 3.", "Then we stop."]),
            ("好的。可以吗？行", &["好的。", "可以吗？", "行"]),
            ("ठीक है। चलो", &["ठीक है।", "चलो"]),
        ];
        for (line, expected) in cases {
            assert_eq!(Vec::from_iter(sentences(line)), expected);
        }
    }

    #[test]
    fn a_full_stop_inside_a_sentence_does_not_split_it() {
        for line in [
            "Open main.rs in v1.2 now.",
            "Use a tag, e.g. beta.",
            "Ask Dr. Okafor.",
            "Ask J. Okafor.",
            "1. Buy flour.",
            "1. Buy flour 2. Bake.",
            "Wir fahren am 3. Mai los.",
            "Well... maybe.",
        ] {
            assert_eq!(Vec::from_iter(sentences(line)), [line]);
        }
    }

    #[test]
    fn weighted_length_triples_unspaced_scripts_and_is_capped() {
        for (text, length) in [("abc", 3), ("да", 2), ("预算 ok", 9), (&"x".repeat(900), 400)] {
            assert_eq!(weighted_length(text), length, "{text}");
        }
    }

    #[test]
    fn keywords_ignore_case_order_endings_and_stop_words() {
        for (a, b) in [
            ("Logs", "log"),
            ("deploying", "deployment"),
            ("the cache and the queue", "queue, cache"),
            ("Сервер", "сервера"),
        ] {
            assert!(!keywords(a).is_empty(), "{a}");
            assert_eq!(keywords(a), keywords(b), "{a} and {b}");
        }
        assert_ne!(keywords("port 80"), keywords("port 81"));
        for (text, count) in [("it is the", 0), ("7", 1), ("数据库", 2), ("用redis缓存", 2)] {
            assert_eq!(keywords(text).len(), count, "{text}");
        }
    }
}
