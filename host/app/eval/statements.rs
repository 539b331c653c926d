//! Decides whether a summary has a statement whole. Half of a sentence, or its opposite, does not count.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use recap_core::text::pattern;
use regex::Regex;

/// A summary may leave out this share of a statement's words, and put as many others between them.
const SLACK: f64 = 0.15;
/// A longer run of words without a full stop is a pasted log or a table.
const MAX_WORDS: usize = 60;
/// A negation this close before a statement turns it round, unless the speaker had it there too.
const LEAD_WORDS: usize = 6;
const NEGATIONS: &str = "not no never don doesn didn isn aren wasn won cannot dont without avoid false wrong ignore \
    nicht nie kein keine pas jamais nunca не нет никогда 不 别 没";

/// One sentence, as the words that it is made of.
pub struct Statement {
    words: Vec<String>,
    /// Whether a negation leads up to it in the conversation.
    follows_negation: bool,
}

/// Who said a statement.
#[derive(Clone, Copy, PartialEq)]
pub enum Party {
    Person,
    Agent,
}

/// A summary's sentences, indexed by their words.
pub struct Said {
    /// The words, with an empty one after each sentence.
    words: Vec<String>,
    /// For each word, this has the party that its line is labelled with, if any.
    parties: Vec<Option<Party>>,
    places: HashMap<String, Vec<usize>>,
}

/// Splits prose into sentences, and leaves out blocks of code.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split("```").step_by(2).flat_map(split)
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    static END: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[.!?][*"')\]]*(?: |$)|[\n。！？•…]"#));
    END.split(text).map(str::trim).filter(|sentence| !sentence.is_empty())
}

/// A character of a script without spaces counts as a word.
fn words_of(text: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\u{3040}-\u{9fff}]|[\w--\u{3040}-\u{9fff}]+"));
    WORD.find_iter(text).map(|word| word.as_str().to_lowercase()).collect()
}

fn is_negation(word: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| NEGATIONS.split(' ').collect());
    KNOWN.contains(word)
}

impl Statement {
    /// Returns the sentences of `text` that have at least `min_words`, each with its own text.
    pub fn all_in(text: &str, min_words: usize) -> Vec<(&str, Self)> {
        let mut follows_negation = false;
        let statement = |sentence| {
            let words = words_of(sentence);
            let ends_negated = words.iter().rev().take(LEAD_WORDS).any(|word| is_negation(word));
            let follows_negation = std::mem::replace(&mut follows_negation, ends_negated);
            (min_words..=MAX_WORDS).contains(&words.len()).then_some((sentence, Self { words, follows_negation }))
        };
        sentences(text).filter_map(statement).collect()
    }
}

impl Said {
    pub fn by(summary: &str) -> Self {
        static LABEL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i)^\W*(?:(user|human)|agent|assistant|ai)\b[^:\n]{0,40}[:\]]"));
        let (mut words, mut parties) = (Vec::new(), Vec::new());
        for line in summary.lines() {
            for sentence in split(line) {
                words.extend(words_of(sentence));
                // What follows a colon is still part of its sentence, on whichever line it stands.
                words.extend((!sentence.ends_with(':')).then(String::new));
            }
            let party =
                LABEL.captures(line).map(|label| if label.get(1).is_some() { Party::Person } else { Party::Agent });
            parties.resize(words.len(), party);
        }
        let mut places: HashMap<_, Vec<_>> = HashMap::default();
        (0..).zip(&words).for_each(|(place, word)| places.entry(word.clone()).or_default().push(place));
        Self { words, parties, places }
    }

    /// Returns the sentences of `text` that the summary does not have from `party`.
    pub fn lacking<'t>(&self, text: &'t str, party: Party) -> Vec<&'t str> {
        let has = |(_, statement): &(&str, Statement)| self.find(statement, party).is_some();
        let kept = HashSet::<&str>::from_iter(Statement::all_in(text, 1).iter().filter(|it| has(it)).map(|it| it.0));
        let is_lacking = |sentence: &&str| {
            let words = words_of(sentence);
            !words.is_empty() && !kept.contains(sentence) && !self.words.windows(words.len()).any(|it| it == words)
        };
        split(text).filter(is_lacking).collect()
    }

    /// Returns where the summary has the statement, unless it gives that to the other party.
    pub fn find(&self, statement: &Statement, party: Party) -> Option<usize> {
        let slack = (statement.words.len() as f64 * SLACK) as usize;
        let starts = (0..=slack).flat_map(|skipped| {
            self.places.get(&statement.words[skipped]).into_iter().flatten().map(move |&place| (skipped, place))
        });
        let mut starts = starts.filter(|&(_, place)| self.parties[place].is_none_or(|labelled| labelled == party));
        starts.find(|&(skipped, place)| self.has_at(statement, skipped, place, slack)).map(|(_, place)| place)
    }

    /// Matches the statement's words in order from `start`, after the first `skipped` of them.
    fn has_at(&self, statement: &Statement, skipped: usize, start: usize, slack: usize) -> bool {
        let (mut lacking, mut place, mut added) = (Vec::from_iter(&statement.words[..skipped]), start, 0);
        for word in &statement.words[skipped..] {
            let ahead = self.words[place..].iter().take(slack - added + 1).take_while(|next| !next.is_empty());
            match ahead.clone().position(|next| next == word) {
                Some(gap) if !ahead.take(gap).any(|word| is_negation(word)) => {
                    (place, added) = (place + gap + 1, added + gap)
                }
                _ if lacking.len() < slack => lacking.push(word),
                _ => return false,
            }
        }
        // A number or a negation is what a sentence is about, however few of its words it is.
        let lacks_substance =
            lacking.iter().any(|word| is_negation(word) || word.contains(|c: char| c.is_ascii_digit()));
        let mut lead = self.words[..start].iter().rev().take(LEAD_WORDS).take_while(|word| !word.is_empty());
        !lacks_substance && (statement.follows_negation || !lead.any(|word| is_negation(word)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_counts_only_whole_and_with_its_meaning() {
        let has = |summary: &str, statement: &Statement| Said::by(summary).find(statement, Party::Person).is_some();
        let said = "Keep the processed events for 30 days, but never the card numbers in them.";
        let cases = [
            (format!("User: {said}"), true),
            ("- keep processed events for **30 days**, but never the card numbers in them".into(), true),
            (format!("It is not urgent. {said}"), true),
            ("Keep the processed events for 30 days,".into(), false),
            (format!("Do NOT: {said}"), false),
            (format!("Do NOT:\n- {said}"), false),
            (format!("Agent: Yes. {said}"), false),
            (said.replace("never ", ""), false),
            (said.replace("30", "7"), false),
            (said.replace("the processed", "no processed"), false),
            (Vec::from_iter(said.split(' ').rev()).join(" "), false),
            (said.replace(", ", "\n"), false),
        ];
        let (_, statement) = Statement::all_in(said, 3).remove(0);
        for (summary, expected) in cases {
            assert_eq!(has(&summary, &statement), expected, "{summary}");
        }
        let (_, statement) = Statement::all_in("预算必须控制在五千元以内。", 3).remove(0);
        assert!(has("用户：预算必须控制在五千元以内", &statement) && !has("预算必须控制", &statement));
    }
}
