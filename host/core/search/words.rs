//! The terms that a text is found by. Archives store them, so a change here needs a migration of the archive.
//!
//! `src/userProfiles.ts` gives its words (`src`, `userprofil`, `ts`), the parts of a name (`user`, `profil`), and each
//! pair of words that are joined. Scripts that are written without spaces give their characters, alone and in pairs.

use std::borrow::Cow;
use std::hash::Hasher;

use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};
use siphasher::sip::SipHasher13;
use unicode_normalization::UnicodeNormalization;

use crate::text::name_parts;

const TOKEN_DIGITS: u32 = 7;
const MAX_REMEMBERED: usize = 20_000;
/// The length of a commit's short hash.
const SHORT_HASH: usize = 7;
/// The letters that Unicode does not decompose into a plain letter and an accent.
const UNACCENTED: [(char, &str); 6] = [('ł', "l"), ('ø', "o"), ('đ', "d"), ('ı', "i"), ('æ', "ae"), ('ß', "ss")];
/// The stop words, which are dropped only from a query, and only if it has other words.
const FILLERS: &str = "a about an and any are as at be been by can could did do does for from had has have how i if in \
                       is it its me my of on or our s said say should so tell than that the their them then there \
                       these they this to told was we were what when where which who why will with would you";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u64);

/// A conversation's own key to the index.
pub type Key = [u8; 16];

impl Term {
    /// This term is added to every entry of the dialogue between people and the agent.
    pub const DIALOGUE: Self = Self(0);

    fn of(text: &str) -> Self {
        Self(digest([text.as_bytes()]))
    }

    /// Plain words never reach the index, which keeps deleted data for a while.
    pub fn token(self, key: &Key) -> Token {
        let hash = SipHasher13::new_with_key(key).hash(&self.0.to_le_bytes());
        Token((hash % (1 << (5 * TOKEN_DIGITS))) as i64)
    }
}

/// A term's keyed hash. A search reads the entries that it finds, so a collision of its 35 bits causes no wrong result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(pub i64);

impl Token {
    /// Appends its digits in base 32, the lowest first, and a space.
    pub fn write(self, text: &mut String) {
        let digit = |place| b"0123456789abcdefghijklmnopqrstuv"[(self.0 >> (5 * place)) as usize & 31] as char;
        text.extend((0..TOKEN_DIGITS).map(digit));
        text.push(' ');
    }

    pub fn read(digits: &str) -> Option<Self> {
        digits.chars().rev().try_fold(0, |high, digit| Some(high << 5 | i64::from(digit.to_digit(32)?))).map(Self)
    }
}

/// Returns a hash that is the same on every machine and in every release.
pub fn digest<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = SipHasher13::new();
    for field in fields {
        hasher.write(field);
        hasher.write(&[0xff]);
    }
    hasher.finish()
}

/// A tokenizer that caches the terms of each run of letters, since most recur and stemming is slow.
#[derive(Default)]
pub struct Reader {
    known: HashMap<Box<str>, Box<[Term]>>,
}

impl Reader {
    /// Returns the terms of `text` in order, each as often as it occurs.
    pub fn terms(&mut self, text: &str) -> Vec<Term> {
        let mut terms = Vec::with_capacity(text.len() / 4);
        for run in runs(text) {
            if let Some(known) = self.known.get(run) {
                terms.extend_from_slice(known);
                continue;
            }
            let start = terms.len();
            read_run(run, &mut terms);
            if self.known.len() < MAX_REMEMBERED {
                self.known.insert(run.into(), terms[start..].into());
            }
        }
        terms
    }
}

/// Returns the significant words of `query`, each with its terms.
pub fn of_query(query: &str) -> Vec<(&str, Vec<Term>)> {
    let is_filler = |run: &str| FILLERS.split(' ').any(|filler| filler.eq_ignore_ascii_case(run.trim_matches('.')));
    let has_other_words = !runs(query).all(is_filler);
    let words = runs(query).filter(|run| !(has_other_words && is_filler(run)));
    words.map(|word| (word, Reader::default().terms(word))).filter(|(_, terms)| !terms.is_empty()).collect()
}

/// Splits `text` into runs of words and the punctuation that joins them, as in a path, an address or a version.
fn runs(text: &str) -> impl Iterator<Item = &str> {
    let ends_run = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !is_joiner(c) && c != '_';
    text.split(ends_run).filter(|run| !run.is_empty())
}

fn is_joiner(c: char) -> bool {
    matches!(c, '/' | '\\' | '.' | '-' | ':' | '@')
}

fn read_run(run: &str, terms: &mut Vec<Term>) {
    let run = plain(run);
    let (mut rest, mut before): (&str, Option<Term>) = (&run, None);
    while let Some(start) = rest.find(|c: char| c.is_alphanumeric()) {
        let (gap, from_word) = rest.split_at(start);
        let is_dense = from_word.starts_with(is_unspaced);
        let is_of_word = |c: char| (c.is_alphanumeric() || c == '_' && !is_dense) && is_unspaced(c) == is_dense;
        let word;
        (word, rest) = from_word.split_at(from_word.find(|c| !is_of_word(c)).unwrap_or(from_word.len()));
        if is_dense {
            read_characters(word, terms);
            before = None;
            continue;
        }
        let term = read_word(word, terms);
        // In JSON, a line may start with `\n`.
        if let Some(unescaped) = word.strip_prefix(['n', 't']).filter(|it| gap.ends_with('\\') && !it.is_empty()) {
            read_word(unescaped, terms);
        }
        if let Some(before) = before.replace(term).filter(|_| gap.contains(is_joiner)) {
            terms.push(Term(digest([&before.0.to_le_bytes()[..], &term.0.to_le_bytes()])));
        }
    }
}

/// Returns the term of the whole word.
fn read_word(word: &str, terms: &mut Vec<Term>) -> Term {
    let whole = stem(word.trim_end_matches('_'));
    terms.push(whole);
    let is_hash = word.bytes().all(|byte| byte.is_ascii_hexdigit()) && word.contains(char::is_alphabetic);
    if word.len() > SHORT_HASH && is_hash {
        terms.push(stem(&word[..SHORT_HASH]));
    } else if word.is_ascii() && !word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
        || word.starts_with(char::is_numeric)
    {
        let pieces =
            name_parts(word).flat_map(|part| part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
        terms.extend(pieces.flat_map(str::from_utf8).map(stem).filter(|piece| *piece != whole));
    }
    whole
}

fn read_characters(text: &str, terms: &mut Vec<Term>) {
    let mut before = None;
    for (at, c) in text.char_indices() {
        let end = at + c.len_utf8();
        terms.extend(before.replace(at).into_iter().chain([at]).map(|start| Term::of(&text[start..end])));
    }
}

fn stem(word: &str) -> Term {
    let mut lower = word.to_lowercase();
    if !lower.is_ascii() {
        lower = UNACCENTED.iter().fold(lower, |word, (letter, plain)| word.replace(*letter, plain));
    }
    match lower.len() <= 40 && lower.bytes().all(|byte| byte.is_ascii_lowercase()) {
        true => Term::of(&Stemmer::create(Algorithm::English).stem(&lower)),
        false => Term::of(&lower),
    }
}

/// Removes accents, and normalizes letters that have a wide, a narrow or a decomposed form.
fn plain(text: &str) -> Cow<'_, str> {
    match text.is_ascii() {
        true => text.into(),
        false => text.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).nfc().collect(),
    }
}

/// Matches Thai, Lao, Burmese, Khmer, Chinese and Japanese, and also Korean, whose words take suffixes.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{11ff}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7ff}' | '\u{20000}'..='\u{3ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    fn finds(query: &str, text: &str) -> bool {
        let terms = Reader::default().terms(text);
        of_query(query).iter().flat_map(|(_, wanted)| wanted).all(|term| terms.contains(term))
    }

    #[test]
    fn a_text_is_found_by_its_words_in_any_form() {
        let text = r"Retried src/userProfiles.ts in Łódź, café ＡＢＣ 数据库连接 utf8\nnext";
        assert_separates(
            |query| finds(query, text),
            &[
                "retries",
                "profile",
                "src/userProfiles",
                "lodz",
                "CAFE",
                "abc",
                "数据库",
                "utf",
                "next",
                "what is the user",
            ],
            &["try", "file", "ts/src", "库数", "what is the"],
        );
    }

    #[test]
    fn a_long_hash_also_has_the_term_of_its_short_form() {
        let terms = Reader::default().terms("9c41e7b04be5");
        assert_separates(|query| terms.contains(&of_query(query)[0].1[0]), &["9c41e7b", "9C41E7B04BE5"], &["9c41e7"]);
    }

    #[test]
    fn the_index_gets_only_a_hash_that_depends_on_its_key() {
        let [first, same, other] = [1, 1, 2].map(|key| {
            let mut tokens = String::new();
            Term::of("word").token(&[key; 16]).write(&mut tokens);
            tokens
        });
        assert!(first == same && first != other && !first.contains("word"), "{first} {other}");
    }

    #[test]
    fn property_any_text_is_found_by_itself_and_the_cache_changes_nothing() {
        for_seeds(200, |random| {
            let (text, mut reader) = (noise(random, &["userId", "9c41e7b04", "\\n", "٣a"]), Reader::default());
            assert!(finds(&text, &text) && reader.terms(&text) == reader.terms(&text), "{text:?}");
        });
    }
}
