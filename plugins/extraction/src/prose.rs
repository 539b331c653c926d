//! Sentences and words, in scripts with and without spaces. "Chars" are UTF-16 units.

use std::hash::Hasher;

const STEM_LETTERS: usize = 6;

pub fn chars(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

pub fn head(text: &str, max_chars: usize) -> &str {
    // Bytes are never fewer than UTF-16 units.
    if text.len() <= max_chars {
        return text;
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
pub fn flat(text: &str) -> String {
    let is_flat = text.is_ascii() && !text.bytes().any(|byte| byte < b' ') && !text.contains("  ");
    if is_flat { text.trim().into() } else { text.split_whitespace().collect::<Vec<_>>().join(" ") }
}

/// One line within `max_chars`, cut between words so that no name is left half written.
pub fn clip(text: &str, max_chars: usize) -> String {
    let line = flat(head(text.trim_start(), max_chars.saturating_mul(4)));
    if chars(&line) <= max_chars {
        return line;
    }
    let start = head(&line, max_chars.saturating_sub(1));
    format!("{}…", start.rfind(' ').filter(|&space| space > start.len() / 2).map_or(start, |space| &start[..space]))
}

/// Like `clip`, but keeps the end too, where a request has its conditions.
pub fn quote(text: &str, max_chars: usize) -> String {
    let whole = flat(head(text, max_chars.saturating_mul(4)));
    if chars(&whole) <= max_chars && head(text, max_chars.saturating_mul(4)).len() == text.len() {
        return whole;
    }
    let end = flat(tail(text, max_chars / 3));
    let end = end.split_once(' ').filter(|(cut, _)| cut.len() < 40).map_or(end.as_str(), |(_, rest)| rest);
    format!("{} {end}", clip(text, (max_chars - max_chars / 3).saturating_sub(1)))
}

/// A line without its Markdown bullet, number or heading marks.
pub fn unmarked(line: &str) -> &str {
    let line = line.trim();
    let marked = line.split_once(' ').filter(|(mark, _)| {
        let is_number = mark.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u8>().is_ok());
        is_number || mark.chars().all(|c| "#-*>•".contains(c))
    });
    marked.map_or(line, |(_, rest)| rest.trim_start())
}

/// The sentences of one line.
pub fn split(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let rest = line;
        let ends = |&(at, c): &(usize, char)| match c {
            '。' | '！' | '？' | '।' => true,
            '.' | '!' | '?' => {
                let word = rest[..at].rsplit(' ').next().unwrap_or_default();
                let is_number = word.parse::<u8>().is_ok();
                // German writes a day as `3. Mai`.
                let is_date = || {
                    ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]
                        .iter()
                        .any(|month| rest[at + 1..].trim_start().starts_with(month))
                };
                let is_abbreviation = c == '.'
                    && (is_number && (word.len() == at || is_date())
                        || word.len() == 1 && word.starts_with(char::is_uppercase)
                        || ["e.g", "i.e", "vs", "Dr", "Mr", "Ms", "z.B"].contains(&word));
                rest[at + 1..].starts_with(' ') && !is_abbreviation && !word.ends_with("..")
            }
            _ => false,
        };
        let end = rest.char_indices().find(ends).map_or(rest.len(), |(at, c)| at + c.len_utf8());
        line = rest[end..].trim_start();
        Some(&rest[..end]).filter(|sentence| !sentence.is_empty())
    })
}

/// Thai, Chinese, Japanese and Korean, where a word's edges cannot be told from spaces.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Length as a reader feels it: a Chinese character says as much as three letters.
pub fn substance(text: &str) -> usize {
    let start = head(text, 400);
    if start.is_ascii() { start.len() } else { start.chars().map(|c| if is_unspaced(c) { 3 } else { 1 }).sum() }
}

/// What a text is about, as hashes: the stems of its words, and pairs of characters where there are no spaces.
pub fn topics(text: &str) -> Vec<u32> {
    let hash = |letters: &[char]| {
        let mut hasher = rustc_hash::FxHasher::default();
        letters.iter().for_each(|&letter| hasher.write_u32(letter.into()));
        hasher.finish() as u32
    };
    let letters: Vec<char> = text.to_lowercase().chars().collect();
    let is_one_word =
        |&a: &char, &b: &char| a.is_alphanumeric() && b.is_alphanumeric() && is_unspaced(a) == is_unspaced(b);
    let mut topics = Vec::new();
    for word in letters.chunk_by(is_one_word) {
        if is_unspaced(word[0]) {
            topics.extend(word.windows(2).map(hash));
        } else if word[0].is_ascii_digit() || word.len() >= 3 && !crate::cues::is_filler(word) {
            let singular = word.strip_suffix(&['s']).filter(|_| word.len() > 3).unwrap_or(word);
            topics.push(hash(&singular[..singular.len().min(STEM_LETTERS)]));
        }
    }
    topics.sort_unstable();
    topics.dedup();
    topics
}
