//! Credentials that only their place gives away: after a name, in a URL or in a command.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{has_digit, is_made_of_words};
use crate::text::{head, name_parts, pattern};

/// Visible ASCII without quotes and the backslash, which would break the JSON that a secret stands in.
const WORD: &str = r"[!#-&(-\[\]-_a-~]";
const MAX_NAME_BYTES: usize = 60;
const MAX_VALUE_BYTES: usize = 4096;

/// A key or token of these kinds opens something.
const OPENING: &str = "api access private secret auth signing encryption master license licence account client app \
    subscription service admin bot refresh bearer webhook deploy gateway functions";
/// A key or token of these kinds only names something.
const NAMING: &str = "cache primary foreign sort partition idempotency public pub object row dedupe dedup lookup \
    translation issue project routing storage map index unique group page next continuation cursor sync max";
/// A name that ends in one of these is about a credential, and holds none.
const ABOUT: &str = "file path dir url uri id ids name type length len size count limit field header env ref prefix \
    format kind usage endpoint expiry ttl at in arn version budget";
/// What stands after `password:` in code and prose.
const NO_PASSWORDS: &str = "string boolean number required optional undefined missing invalid incorrect password \
    secret example redacted hidden masked provided unchanged changed updated unknown";

/// The end of a name, and what gives it a value, also inside escaped JSON. It is for text in lower case.
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    let name = "key|token|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|authorization|cookie";
    let block = r"(?:[|>]-?(?:\r?\n|\\n)[ \t]+)?";
    let assigns = format!(r"[ \t]*(?:: ?&?[a-z]+ =|:=|=>|[:=>])(?:\*\*)?[ \t]*{block}");
    // Kubernetes has the value on the next line, and a call or a table has it in the next place.
    let follows = r"(?:\r?\n|\\n)[ \t]+value: *|, ?| *\| *| is:? | +";
    let sign = format!(r#"(?:\\*["'`]\]?|\*\*)?(?:{assigns}|{follows})"#);
    pattern(&format!(r#"((?:{name})(?:[_-][a-z0-9]+){{0,2}})({sign})(\\*["'`])?"#))
});

static BEARER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:Bearer|Basic) +([A-Za-z0-9_+/=~.-]{12,})"));

/// Passwords in a URL or a command.
static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let command = r"(?: -u | --user )[A-Za-z][A-Za-z0-9_.@-]*:|(?:mysql|mariadb)[ -!#-\[\]-~]{0,80}? -p|sshpass -p ?|(?:docker login[ -~]{0,80}? -p|redis-cli[ -~]{0,80}? -a) ";
    let url = r"://[A-Za-z0-9_.%-]*:([A-Za-z0-9_.%!*+=~^&$@#-]+)@";
    pattern(&format!(r"{url}|(?:{command})'?([!#%-&(-\[\]-~]{WORD}{{2,}})"))
});

static SPOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?:[Pp]ass|[Kk]enn)wort|[Mm]ot de passe|[Cc]ontraseña|[Ss]enha|[Şş]ifre|[Пп]ароль|密码|密钥|パスワード|APIキー|비밀번호";
    pattern(&format!(
        r"(?:(?:{name})(?: ist| est| es| ?[:=]|：|是|は|는)|(?i-u:password|api[ _]?key)：) ?({WORD}{{6,}})"
    ))
});

pub static PATTERNS: [&LazyLock<Regex>; 4] = [&ASSIGNED, &BEARER, &ARGUMENT, &SPOKEN];

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    find_assigned(text, secrets);

    for value in BEARER.captures_iter(text).filter_map(|found| found.get(1)) {
        let secret = value.as_str().trim_end_matches('.');
        secrets.extend((!is_made_of_words(secret)).then(|| value.start()..value.start() + secret.len()));
    }

    for value in ARGUMENT.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2))) {
        secrets.extend((!value.as_str().starts_with(['$', '[', '<'])).then(|| value.range()));
    }

    for value in SPOKEN.captures_iter(text).filter_map(|found| found.get(1)) {
        let secret = value.as_str().trim_end_matches(['.', ',', ';', ')']);
        let is_secret = has_digit(secret) && !secret.contains('(');
        secrets.extend(is_secret.then(|| value.start()..value.start() + secret.len()));
    }
}

fn find_assigned(text: &str, secrets: &mut Vec<Range<usize>>) {
    // Searching a copy is faster than searching for every spelling of a name.
    let lower = text.to_ascii_lowercase();
    let mut at = 0;
    while let Some(found) = ASSIGNED.captures_at(&lower, at) {
        let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let whole = found.get_match();
        let before = text[..whole.start()].bytes().rev().take(MAX_NAME_BYTES).take_while(is_of_name).count();
        let before = before - usize::from(before > 0 && text[..whole.start() - before].ends_with('\\'));
        let name_end = whole.start() + found[1].len();
        let (name, sign) = (&text[whole.start() - before..name_end], &text[name_end..][..found[2].len()]);
        let secret = Assignment { name, sign, is_quoted: found.get(3).is_some() }.secret(&text[whole.end()..]);
        at = whole.end() + secret.as_ref().map_or(0, |secret| secret.end);
        secrets.extend(secret.map(|secret| whole.end() + secret.start..at));
    }
}

/// How surely a name holds a credential.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    /// People choose these, so they may be words.
    Password,
    Credential,
    Header,
    /// A bare `key` or `token`, after which names and ids are as common.
    Anything,
}

struct Assignment<'a> {
    name: &'a str,
    sign: &'a str,
    is_quoted: bool,
}

impl Assignment<'_> {
    fn holds(&self) -> Option<Holds> {
        let name: Vec<_> = name_parts(self.name).map(str::to_ascii_lowercase).collect();
        if is_among(ABOUT, name.last()?) {
            return None;
        }
        let mut holds = None;
        for (position, word) in name.iter().enumerate() {
            let kind = |noun: &str| match word.strip_suffix(noun)? {
                "" => Some(position.checked_sub(1).map_or("", |before| name[before].as_str())),
                joined => Some(joined),
            };
            holds = match kind("key").or_else(|| kind("token")) {
                Some(kind) if is_among(NAMING, kind) => None,
                Some(kind) if is_among(OPENING, kind) => Some(Holds::Credential),
                Some(_) => Some(Holds::Anything),
                None if ["password", "passwd", "passphrase"].iter().any(|noun| word.ends_with(noun)) => {
                    Some(Holds::Password)
                }
                None if is_among("pass pwd", word) && (position > 0 || self.sign == "=") => Some(Holds::Password),
                None if is_among("secret credential credentials", word) => Some(Holds::Credential),
                None if is_among("authorization cookie", word) => Some(Holds::Header),
                None => holds,
            };
        }
        holds
    }

    /// Where the secret is in `rest`, the text after the sign.
    fn secret(&self, rest: &str) -> Option<Range<usize>> {
        let holds = self.holds()?;
        let opening = head(rest, "bearer ".len());
        let scheme =
            opening.split_once(' ').filter(|(scheme, _)| is_among("bearer basic token bot apikey key", scheme));
        let start = scheme.filter(|_| holds == Holds::Header).map_or(0, |(scheme, _)| scheme.len() + 1);
        let value = self.value(&rest[start..], holds);
        let after = &rest[start + value.len()..];
        let is_reference = value.starts_with(['$', '<', '{', '[', '*', '%', '~'])
            || value.starts_with('/') && is_made_of_words(value)
            || value.contains("env.")
            || value.contains("://")
            || !self.is_quoted && after.starts_with(['(', '[', '{']);
        let is_json_number = !self.is_quoted && self.sign.contains('"') && value.parse::<f64>().is_ok();
        let is_secret = match holds {
            Holds::Password => self.is_password(value, after),
            Holds::Credential if has_digit(value) && (self.is_quoted || self.is_variable()) => value.len() >= 8,
            Holds::Credential => value.len() >= 8 && is_random(value),
            Holds::Header => value.len() >= 12 && is_random(value),
            Holds::Anything => value.len() >= 12 && is_random(value) && (self.is_variable() || !is_id(value)),
        };
        // Any word can follow in a list or a sentence, so only one that looks random counts there.
        let only_follows = self.sign.contains([',', '|']) && !self.sign.contains(':') || self.sign.trim().is_empty();
        let is_doubtful = only_follows && !self.name.starts_with("--");
        let is_beyond_doubt = || {
            let letters = value.bytes().filter(u8::is_ascii_alphabetic).count();
            holds != Holds::Anything && letters >= 8 && has_digit(value) && is_random(value)
        };
        (is_secret && !is_reference && !is_json_number && (!is_doubtful || is_beyond_doubt()))
            .then(|| start..start + value.len())
    }

    fn value<'t>(&self, text: &'t str, holds: Holds) -> &'t str {
        let belongs = |byte: &u8| match byte {
            b'"' | b'\'' | b'`' | b'\\' => false,
            b' ' => self.is_quoted && holds == Holds::Password,
            b'&' => self.is_quoted || holds == Holds::Password && self.sign != "=",
            b',' | b';' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' => self.is_quoted,
            _ => byte.is_ascii_graphic(),
        };
        let value = &text[..text.bytes().take(MAX_VALUE_BYTES).take_while(belongs).count()];
        if self.is_quoted { value } else { value.trim_end_matches(['.', ':']) }
    }

    /// As in a shell or an `.env` file, where a bare word is no name of something else.
    fn is_variable(&self) -> bool {
        self.sign == "=" && !self.name.contains(|c: char| c.is_ascii_lowercase())
    }

    fn is_password(&self, value: &str, after: &str) -> bool {
        let names_one = value.to_ascii_lowercase().contains("password") && is_made_of_words(value) && !has_digit(value);
        let is_member = value.contains('.') && is_made_of_words(value);
        if value.len() < 4 || is_among(NO_PASSWORDS, value) || names_one {
            return false;
        }
        let ends_line = after.is_empty() || after.starts_with(['\n', '\r', '\\']);
        let is_setting = self.sign == "=" && after.starts_with(';') || self.sign.starts_with(':') && ends_line;
        let is_plain_word = value.starts_with(char::is_lowercase) || self.sign == "=";
        self.is_quoted
            || self.is_variable()
            || value.len() >= 6
                && !is_member
                && (has_digit(value) || is_setting && is_plain_word || !is_made_of_words(value))
    }
}

fn is_random(value: &str) -> bool {
    let has_both_cases = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
    (has_digit(value) || has_both_cases) && value.contains(char::is_alphabetic) && !is_made_of_words(value)
}

/// It ends in a UUID, or stands in a namespace, as in `agent:main:7f3a`.
fn is_id(value: &str) -> bool {
    let is_namespaced = value
        .split_once(':')
        .is_some_and(|(space, rest)| is_made_of_words(space) && (rest.contains(':') || name_parts(space).count() > 2));
    is_namespaced || value.len() >= 36 && uuid::Uuid::try_parse(&value[value.len() - 36..]).is_ok()
}
