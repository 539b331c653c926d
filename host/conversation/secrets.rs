//! Keeps credentials out of prompts, summaries and errors.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::text::pattern;

const MASK: &str = "[redacted]";

/// Credentials that announce themselves by their prefix.
static PREFIXED: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"(?:sk-|[sr]k_live_|[sr]k_test_|whsec_|xai-|gsk_|glpat-|github_pat_|gh[opsur]_|xox[abprs]-|AIza|ya29\.)[A-Za-z0-9_-]{16,}",
        r"(?:hf_|npm_)[A-Za-z0-9]{30,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\r\n]|\\[nr])*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    ];
    pattern(&kinds.join("|"))
});

/// Values that are credentials because of the name before them, also inside escaped JSON.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?i:key|token|secret|passw(?:or)?d|passphrase|credentials?)";
    let assigned = format!(r#"{name}(?:\\*["'])?(?: ?[:=] ?| is )(?:\\*["'`])?"#);
    let value = "[A-Za-z0-9_+/=~!@#%^*.-]{8,}";
    pattern(&format!(r"(?-u)(?:{assigned}|--(?:api-key|token|password) |Bearer |Basic )({value})"))
});

/// `DB_PASS=...` and `SECRET_KEY_BASE = '...'`, whose values may hold any character.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(PASSWORD|PASSWD|_PASS|_PWD|SECRET|_KEY|_TOKEN)((?:_[A-Z]+)*)";
    pattern(&format!(r#"{name} ?= ?(?:\\*["']([ !#-&(-\[\]-~]{{4,}})|([!#-&*+\x2d-:<-\[\]-~]{{4,}}))"#))
});

/// Passwords in a URL or a command.
static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let command = r"(?: -u | --user )[A-Za-z][A-Za-z0-9_.@-]*:|(?:mysql|mariadb)[ -!#-\[\]-~]{0,80}? -p|sshpass -p ?";
    pattern(&format!(r"://[A-Za-z0-9_.%-]*:([A-Za-z0-9_.%!*+=~-]+)@|(?:{command})'?([!#%-&(-\[\]-~]{WORD}{{2,}})"))
});

static SPOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[Pp]asswor[dt]|[Mm]ot de passe|[Cc]ontraseña|[Пп]ароль|密码|パスワード|비밀번호";
    pattern(&format!(r"(?:{name})(?: is:?| ist| est| es| ?:|：|是|は|는) ?({WORD}{{6,}})"))
});

/// Visible ASCII without quotes and the backslash, which would break the JSON that a secret stands in.
const WORD: &str = r"[!#-&(-\[\]-~]";

/// Masks whatever looks like a credential. JSON stays valid JSON.
pub fn mask(text: &mut String) {
    replace(text, &PREFIXED, |text, found| {
        // `task-runner-for-the-nightly-build` is no key. `\n` is a break inside JSON text.
        let before = &text[..found.get_match().start()];
        let inside_word = before.ends_with(|c: char| c.is_ascii_alphanumeric()) && !before.ends_with("\\n");
        let is_prose = !found[0].contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
        (!inside_word && !is_prose).then(|| found.get_match().range())
    });
    replace(text, &VARIABLE, |text, found| {
        let value = found.get(3).or(found.get(4))?;
        let is_about_one =
            ["FILE", "PATH", "DIR", "URL", "ID", "NAME", "TYPE", "LENGTH"].iter().any(|word| found[2].ends_with(word));
        let is_code = value.as_str().starts_with(['$', '<', '{', '['])
            || value.as_str().contains("env.")
            || text[value.end()..].starts_with('(');
        let likely = found[1].contains('P')
            || value.len() >= 8 && has_digit(value.as_str()) && value.as_str().parse::<f64>().is_err();
        (likely && !is_about_one && !is_code).then(|| value.range())
    });
    replace(text, &NAMED, |text, found| {
        let value = found.get(1)?;
        let label = text[found.get_match().start()..value.start()].to_ascii_lowercase();
        let is_code = text[value.end()..].starts_with(['(', '[', '<', '$', '&']);
        let is_json_number = label.trim_end().ends_with("\":") && value.as_str().parse::<f64>().is_ok();
        let secret = value.as_str().trim_end_matches('.');
        let is_password = label.contains("pass");
        let has_digit = has_digit(secret);
        let likely = match is_password {
            true => has_digit || label.ends_with(['"', '\'']),
            false => has_digit && secret.len() >= 12,
        };
        (likely && !is_code && !is_json_number).then(|| value.start()..value.start() + secret.len())
    });
    replace(text, &ARGUMENT, |_, found| Some(found.get(1).or(found.get(2))?.range()));
    replace(text, &SPOKEN, |_, found| {
        let (value, secret) = (found.get(1)?, found[1].trim_end_matches(['.', ',', ';', ')']));
        (has_digit(secret) && !secret.contains('(')).then(|| value.start()..value.start() + secret.len())
    });
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

fn replace(text: &mut String, pattern: &Regex, secret: impl Fn(&str, &Captures) -> Option<std::ops::Range<usize>>) {
    let secrets: Vec<_> = pattern.captures_iter(text).filter_map(|found| secret(text, &found)).collect();
    if secrets.is_empty() {
        return;
    }
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for range in secrets {
        masked.push_str(&text[copied..range.start]);
        masked.push_str(MASK);
        copied = range.end;
    }
    masked.push_str(&text[copied..]);
    *text = masked;
}

/// Masks one known secret. Placeholders such as `none` or `ollama` would garble ordinary words.
pub fn mask_exact<'a>(text: &'a str, secret: &str) -> Cow<'a, str> {
    if secret.len() >= 8 && text.contains(secret) { text.replace(secret, MASK).into() } else { text.into() }
}
