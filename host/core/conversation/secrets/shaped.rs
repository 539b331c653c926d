//! Finds credentials by their shape, with the rules of gitleaks and a few that it lacks.
//!
//! `scripts/update_secret_rules.py` refreshes gitleaks.json. Compiling all its rules would take longer than most
//! compactions, so a rule is compiled only when its keyword occurs near something that could be a key.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};

use super::is_made_of_words;

const MIN_KEY_BYTES: usize = 15;
/// A longer run is encoded data, and only its start is looked at.
const MAX_KEY_BYTES: usize = 4096;
/// No word of a language is this long.
const LONG_WORD_BYTES: usize = 30;
/// The greatest distance between a service's name and the key after it.
const NAME_BYTES: usize = 64;

/// Extra rules, each with its keywords and pattern. The first also matches truncated keys, which gitleaks misses.
#[rustfmt::skip]
const FURTHER_RULES: [(&str, &str); 7] = [
    (
        "sk- k_live_ k_test_ whsec_ xai- gsk_ glpat- github_pat_ ghp_ gho_ ghs_ ghu_ ghr_ xox xapp- aiza ya29. gocspx- tvly- nvapi- sbp_ tskey- rcp_",
        r"(?:^|[^A-Za-z0-9])((?:sk-|[sr]k_live_|[sr]k_test_|whsec_|xai-|gsk_|glpat-|github_pat_|gh[opsur]_|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-|tvly-|nvapi-|sbp_|tskey-|rcp_)[\w-]{16,})",
    ),
    ("hf_ npm_ r8_ akia asia", r"\b(?:(?:hf|npm|r8)_[A-Za-z0-9]{30,}|(?:AKIA|ASIA)[A-Z0-9]{16})"),
    ("eyj", r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"),
    // These two match the bot tokens of Telegram and Discord, which are often pasted with no name.
    (":", r"(?:\b|bot)([0-9]{8,12}:[\w-]{34,46})(?:[^\w-]|$)"),
    (".", r"\b([MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,})"),
    (
        "hook",
        r"(?:discord(?:app)?\.com/api/(?:v[0-9]+/)?webhooks|hooks\.slack\.com/[a-z]+|hooks\.zapier\.com/hooks/catch|\.office\.com/webhook(?:b2)?|/bot/v2/hook)/([\w@/-]{15,})",
    ),
    ("sig= signature=", r"(?i)[?&;](?:sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=-]{20,})"),
];

#[derive(serde::Deserialize)]
struct Rule {
    keywords: Vec<String>,
    pattern: String,
    /// The capture group that holds the key. The default is the first group, or else the whole match.
    group: Option<usize>,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

struct Rules {
    rules: Vec<Rule>,
    keywords: AhoCorasick,
    rule_of_keyword: Vec<usize>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let mut rules: Vec<Rule> = serde_json::from_str(include_str!("gitleaks.json")).expect("the rules are valid");
    for (keywords, pattern) in FURTHER_RULES {
        let keywords = keywords.split(' ').map(String::from).collect();
        rules.push(Rule { keywords, pattern: pattern.into(), group: None, compiled: OnceLock::new() });
    }
    let (mut keywords, mut rule_of_keyword) = (Vec::<&String>::new(), Vec::new());
    for (position, rule) in rules.iter().enumerate() {
        keywords.extend(&rule.keywords);
        rule_of_keyword.resize(keywords.len(), position);
    }
    let keywords = AhoCorasick::builder().ascii_case_insensitive(true).build(keywords).expect("there are few");
    Rules { rules, keywords, rule_of_keyword }
});

/// A key's lines may be indented, joined by spaces or escaped, and its end may have been cut off.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let label = "[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----";
    let gap = r"(?:[\s>#]|\\+[nrt])";
    let whole = format!(r"(?:[\w+/=:,.()-]|{gap}|\\+/)*?-----END {label}");
    let cut_off = format!(r"(?:{gap}*(?:[A-Za-z0-9+/=]{{16,}}|[\w-]+: [\w,-]+))*");
    compile(&format!("-----BEGIN {label}(?:{whole}|{cut_off})"))
});

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a test compiles every rule")
}

impl Rule {
    fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| compile(&self.pattern))
    }
}

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    let bytes = text.as_bytes();
    if memchr::memmem::find(bytes, b"PRIVATE KEY").is_some() {
        // Stop each search at the next key, or else many truncated keys would each scan all the remaining text.
        let mut end = bytes.len();
        for (start, _) in text.rmatch_indices("-----BEGIN ") {
            secrets.extend(PRIVATE_KEY.find_at(&bytes[..end], start).map(|found| found.range()));
            end = start;
        }
    }
    let mut at = 0;
    while let Some(run) = next_long_run(bytes, at) {
        at = run.end;
        let start = run.start + usize::from(run.start > 0 && bytes[run.start - 1] == b'\\');
        let run = start..run.end.min(start + MAX_KEY_BYTES);
        if could_hold_key(&bytes[run.clone()]) {
            find_in_run(text, run, secrets);
        }
    }
}

static IS_OF_KEY: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte < 128 {
        let is_sign = matches!(byte, b'_' | b'-' | b'+' | b'/' | b'=' | b'.' | b':' | b'~' | b'%' | b'|' | b'@');
        table[byte as usize] = byte.is_ascii_alphanumeric() || is_sign;
        byte += 1;
    }
    table
};

/// Returns the first run of key characters from `at` on that is long enough to be a key.
///
/// This sees every byte of a conversation, so it takes 64 at a time as bits, with no branch for each word.
fn next_long_run(bytes: &[u8], mut at: usize) -> Option<Range<usize>> {
    let is_of_key = |byte: &u8| IS_OF_KEY[usize::from(*byte)];
    let bits_of = |block: &[u8]| block.iter().rev().fold(0, |bits, byte| bits << 1 | u64::from(is_of_key(byte)));
    while at + MIN_KEY_BYTES <= bytes.len() {
        let bits = match bytes[at..].first_chunk::<64>() {
            Some(block) => (0..8).fold(0, |bits, eighth| bits | bits_of(&block[8 * eighth..][..8]) << (8 * eighth)),
            None => bits_of(&bytes[at..]),
        };
        let starts = (1..MIN_KEY_BYTES).fold(bits, |starts, ahead| starts & bits >> ahead);
        if starts != 0 {
            let start = at + starts.trailing_zeros() as usize;
            let known = start + MIN_KEY_BYTES;
            return Some(start..known + bytes[known..].iter().take_while(|byte| is_of_key(byte)).count());
        }
        at += 64 - MIN_KEY_BYTES + 1;
    }
    None
}

fn could_hold_key(run: &[u8]) -> bool {
    let has_long_word = || run.split(|byte| !byte.is_ascii_alphabetic()).any(|word| word.len() >= LONG_WORD_BYTES);
    run.iter().any(u8::is_ascii_digit)
        || run.iter().filter(|byte| byte.is_ascii_uppercase()).nth(7).is_some()
        || run.len() >= LONG_WORD_BYTES && has_long_word()
}

fn find_in_run(text: &str, run: Range<usize>, secrets: &mut Vec<Range<usize>>) {
    let start = run.start.saturating_sub(NAME_BYTES);
    let mut window = text.as_bytes()[start..run.end].to_vec();
    // The rules are for plain text, so JSON's escapes become spaces.
    for at in 0..window.len() - 1 {
        if window[at] == b'\\' {
            let length = if b"nrt".contains(&window[at + 1]) { 2 } else { 1 };
            window[at..at + length].fill(b' ');
        }
    }
    let Rules { rules, keywords, rule_of_keyword } = &*RULES;
    let mut named: Vec<_> = keywords.find_overlapping_iter(&window).map(|it| rule_of_keyword[it.pattern()]).collect();
    named.sort_unstable();
    named.dedup();
    for rule in named.into_iter().map(|position| &rules[position]) {
        for found in rule.regex().captures_iter(&window) {
            let key = found.get(rule.group.unwrap_or(1)).unwrap_or(found.get_match());
            let key = (start + key.start()).max(run.start)..start + key.end();
            if !key.is_empty() && !is_made_of_words(&text[key.clone()]) {
                secrets.push(key);
            }
        }
    }
}

#[test]
fn every_rule_compiles() {
    assert!(RULES.rules.len() > 200 && RULES.rules.iter().all(|rule| !rule.regex().is_match(b"plain words")));
}
