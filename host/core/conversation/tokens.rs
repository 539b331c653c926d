//! A token estimate that needs no vocabulary and costs one table look-up a byte.
//!
//! Tokenizers start a token at each word, number and run of punctuation, so
//! the cost of a byte depends on its class and on that of the byte before it.

/// The tokens that a chat format spends on a message's role and delimiters.
pub const PER_MESSAGE: usize = 3;
/// OpenClaw's figure for an image: 4,800 characters at four a token.
pub const PER_IMAGE: usize = 1200;

#[derive(Clone, Copy)]
enum Class {
    Lower,
    Upper,
    Digit,
    Space,
    Newline,
    Punctuation,
    /// Accented Latin letters, which usually split a word.
    Accented,
    /// Greek, Cyrillic, Hebrew and Arabic.
    Alphabet,
    /// The scripts of India and South-East Asia.
    Abugida,
    Symbol,
    Kana,
    Han,
    Hangul,
    Emoji,
    Continuation,
}

const fn class(byte: u8) -> Class {
    match byte {
        b'a'..=b'z' => Class::Lower,
        b'A'..=b'Z' => Class::Upper,
        b'0'..=b'9' => Class::Digit,
        b' ' | b'\t' => Class::Space,
        b'\n' | b'\r' => Class::Newline,
        0x00..=0x7f => Class::Punctuation,
        0x80..=0xbf => Class::Continuation,
        0xc0..=0xcd => Class::Accented,
        0xce..=0xdf => Class::Alphabet,
        0xe0..=0xe1 => Class::Abugida,
        0xe2 | 0xee..=0xef => Class::Symbol,
        0xe3 => Class::Kana,
        0xe4..=0xe9 => Class::Han,
        0xea..=0xed => Class::Hangul,
        0xf0..=0xff => Class::Emoji,
    }
}

/// Returns the cost of a byte in hundredths of a token.
const fn cost(before: Class, class: Class) -> u8 {
    use Class::*;
    match (before, class) {
        (_, Continuation) => 0,
        (Lower | Upper, Lower) => 3,
        (Upper, Upper) => 25,
        (Continuation, Lower) => 30,
        (Punctuation, Lower | Upper) => 55,
        (_, Lower) => 95,
        (_, Upper) => 110,
        (Digit, Digit) => 25,
        (Space, Digit) => 200,
        (_, Digit) => 110,
        (Space, Space) => 12,
        (Newline, Space) => 35,
        (_, Space) => 0,
        (Punctuation | Newline, Newline) => 10,
        (_, Newline) => 90,
        (Punctuation, Punctuation) => 20,
        (_, Punctuation) => 85,
        (_, Accented) => 60,
        (_, Alphabet) => 33,
        (_, Abugida) => 45,
        (_, Symbol) => 80,
        (_, Kana) => 72,
        (_, Han) => 87,
        (_, Hangul) => 78,
        (_, Emoji) => 180,
    }
}

/// The cost of each pair of bytes, indexed by the pair as a little-endian number.
static COSTS: [u8; 1 << 16] = {
    let mut table = [0; 1 << 16];
    let mut pair = 0;
    while pair < table.len() {
        table[pair] = cost(class(pair as u8), class((pair >> 8) as u8));
        pair += 1;
    }
    table
};

fn cost_of(pair: [u8; 2]) -> usize {
    COSTS[usize::from(u16::from_le_bytes(pair))].into()
}

/// Returns the cost of the first byte, as if it began a line, and of each later byte, in hundredths of a token.
fn costs(text: &str) -> (usize, impl Iterator<Item = usize>) {
    let first = text.bytes().next().map_or(0, |byte| cost_of([b'\n', byte]));
    (first, text.as_bytes().array_windows().copied().map(cost_of))
}

/// Estimates how many tokens a model needs for `text`, in any language.
pub fn estimate_tokens(text: &str) -> usize {
    let (first, rest) = costs(text);
    (first + rest.sum::<usize>()).div_ceil(100)
}

/// Returns the longest prefix of `text` that is estimated at `max_tokens` or less.
pub fn head(text: &str, max_tokens: usize) -> &str {
    let ((first, rest), mut hundredths) = (costs(text), 0);
    let end = [first].into_iter().chain(rest).position(|cost| {
        hundredths += cost;
        hundredths > max_tokens.saturating_mul(100)
    });
    &text[..text.floor_char_boundary(end.unwrap_or(text.len()))]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn property_a_head_is_the_longest_prefix_within_its_tokens() {
        for_seeds(300, |random| {
            let (text, limit) = (noise(random, &["word ", "12345"]), random.usize(..20));
            let start = head(&text, limit);
            assert!(text.starts_with(start) && estimate_tokens(start) <= limit, "{text:?}");
            let longer = &text[..text.ceil_char_boundary(start.len() + 1)];
            assert!(start == text || estimate_tokens(longer) > limit, "{text:?}");
        });
    }
}
