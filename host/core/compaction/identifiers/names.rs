//! Finding exact names in text: paths, symbols, URLs, hashes, addresses and tickets.

use super::backslashes::{self, Meaning};

use crate::text::base_name;

/// Longer runs are encoded data.
pub const MAX_NAME_BYTES: usize = 200;
const MAX_SYMBOL_BYTES: usize = 64;

/// The sorted file extensions that distinguish `config.go` from `config.get`. After a slash, any extension counts.
#[rustfmt::skip]
const FILE_ENDINGS: &[&str] = &[
    "bash", "c", "cc", "cfg", "cjs", "conf", "cpp", "cs", "css", "csv", "dart", "db", "docx", "env",
    "ex", "exs", "go", "gradle", "gz", "h", "hpp", "hs", "html", "ini", "ipynb", "java", "jpg", "js",
    "json", "json5", "jsonl", "jsx", "kt", "lock", "lua", "md", "mdx", "mjs", "mod", "pdf", "php", "pl",
    "png", "proto", "py", "rb", "rs", "scala", "scss", "sh", "sql", "sqlite", "sum", "svelte", "svg", "swift",
    "tf", "toml", "ts", "tsv", "tsx", "txt", "vue", "wasm", "wit", "xlsx", "xml", "yaml", "yml", "zig",
    "zip",
];

/// The top-level domains that make a name count as a host even without a port.
const DOMAINS: [&str; 5] = ["com", "org", "net", "io", "internal"];

/// These flags record the character classes in a run. They are enough to skip most runs.
const LOWER: u8 = 1;
const UPPER: u8 = 2;
const DIGIT: u8 = 4;
const UNDERSCORE: u8 = 8;
const DOT: u8 = 16;
const SEPARATOR: u8 = 32;

/// The class flag of each byte, which is zero for a byte that ends a run.
static MAKEUP: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'a'..=b'z' => LOWER,
            b'A'..=b'Z' => UPPER,
            b'0'..=b'9' => DIGIT,
            b'_' => UNDERSCORE,
            b'.' => DOT,
            b'-' | b'/' | b':' | b'@' | b'~' | b'#' => SEPARATOR,
            _ => 0,
        };
        byte += 1_u8;
    }
    table
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    Path,
    Symbol,
    Url,
    Address,
    Hash,
    Reference,
}

/// The kind of text being scanned, which decides how a backslash is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Text {
    Plain,
    Json,
}

impl Text {
    /// Tools print JSON too.
    pub fn of_output(text: &str) -> Self {
        if text.starts_with("{\"") || text.starts_with("[{") || text.starts_with("{\n") {
            Self::Json
        } else {
            Self::Plain
        }
    }
}

/// Calls `found` for each name, in order. In JSON, a Windows path still has its backslashes doubled.
pub fn scan<'a>(text: &'a str, form: Text, found: &mut impl FnMut(&'a str, NameKind)) {
    let bytes = text.as_bytes();
    let mut at = 0;
    // Skip words that are all lowercase letters: most words are, and no name is.
    while let Some(plain) = bytes[at..].iter().position(|&byte| MAKEUP[usize::from(byte)] > LOWER) {
        let mut start = at + plain - count_back(&bytes[at..at + plain], u8::is_ascii_lowercase);
        let end = at + plain + bytes[at + plain..].iter().take_while(|&&byte| joins(byte)).count();
        if bytes[..start].ends_with(b"\\") || bytes[end..].starts_with(b"\\") {
            match backslashes::around(text, at, start, form) {
                Meaning::Path(place) => {
                    at = place.end;
                    found(&text[place], NameKind::Path);
                    continue;
                }
                Meaning::Unclear => {
                    at = end;
                    continue;
                }
                Meaning::Escape => start += 1,
                Meaning::None => {}
            }
        }
        if start == end {
            at = end;
            continue;
        }
        let mut makeup = 0;
        at = (at + plain).max(start + 1);
        while let Some(&byte) = bytes.get(at).filter(|&&byte| joins(byte)) {
            makeup |= MAKEUP[usize::from(byte)];
            at += 1;
        }
        if makeup & !LOWER == 0 {
            continue;
        }
        makeup |= MAKEUP[usize::from(bytes[start])];
        let rest = &text[start..];
        let is_url = makeup & SEPARATOR != 0 && (rest.starts_with("http://") || rest.starts_with("https://"));
        if is_url {
            at += bytes[at..].iter().take_while(|&&byte| joins(byte) || b"?=&%+".contains(&byte)).count();
        }
        // Non-ASCII letters continue an adjacent path, unless their script is written without spaces.
        while !is_url && bytes.get(at).is_some_and(|byte| (0xc3..=0xd5).contains(byte)) && text[start..at].contains('/')
        {
            at += 2;
            at += bytes[at..].iter().position(|&byte| !joins(byte)).unwrap_or(bytes.len() - at);
        }
        let run = without_closing_marks(&text[start..at]);
        if form == Text::Json && text[at..].starts_with("\":") {
            continue;
        }
        match run.len() {
            0..3 => {}
            _ if is_stock(run) => {}
            // This is only the end of a pattern or a template, as in `*_test.go` or `${root}/a.rs`.
            _ if text[..start].ends_with(['*', '}', '%', '…']) && !text[..start].ends_with("**") => {}
            _ if text[..start].ends_with('$') && run.contains(['/', '.']) || text[..start].ends_with('§') => {}
            // This is only the start of a name that a pattern or a narrow terminal cut.
            _ if text[at..].starts_with(['*', '…']) && !text[at..].starts_with("**") && !run.ends_with('/') => {}
            _ if is_in_heading(&text[..start], &text[at..]) => {}
            _ if run.starts_with('/') && text[..start].ends_with(['*', ')', ']', '>']) => {}
            ..=MAX_NAME_BYTES if is_url && run.len() > "https://a.b".len() && !text[at..].starts_with("[redacted") => {
                found(run, NameKind::Url)
            }

            ..=5 if is_number(run)
                && text[..start].ends_with(' ')
                && last_run(&text[..start]).eq_ignore_ascii_case("port") =>
            {
                let label = text[..start].trim_end();
                found(
                    if label.ends_with(last_run(label)) { &text[label.len() - 4..start + run.len()] } else { run },
                    NameKind::Address,
                );
            }
            3..=MAX_NAME_BYTES => classify(run, makeup, found),
            _ => {}
        }
    }
}

fn count_back(bytes: &[u8], is_counted: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().rev().take_while(|byte| is_counted(byte)).count()
}

/// Skips the letter of an escape such as `\n`.
fn after_escape(bytes: &[u8], start: usize) -> usize {
    let is_escape = start > 0 && matches!(bytes[start - 1..], [b'\\', b'n' | b't' | b'r' | b'u', ..]);
    start + usize::from(is_escape)
}

fn without_closing_marks(run: &str) -> &str {
    &run[..run.len() - count_back(run.as_bytes(), |byte| matches!(byte, b'.' | b':' | b'-' | b'?' | b'#'))]
}

fn last_run(text: &str) -> &str {
    let bytes = text.as_bytes();
    let end = bytes.len() - count_back(bytes, |&byte| !joins(byte));
    let start = after_escape(bytes, end - count_back(&bytes[..end], |&byte| joins(byte)));
    without_closing_marks(&text[start.min(end)..end])
}

/// Whether a run is Codex's number for a piece of output, or ends the heading of a diff's hunk, which git cuts short.
fn is_in_heading(before: &str, after: &str) -> bool {
    let line = || before.as_bytes().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    after.starts_with('\n') && (before.ends_with("Chunk ID: ") || line().starts_with(b"@@ "))
}

/// Returns whether `run` is a placeholder or a name that is the same on every machine.
fn is_stock(run: &str) -> bool {
    let is_colour = run.len() == 7 && run.starts_with('#');
    is_colour
        || matches!(
            run,
            "/dev/null"
                | "/bin/sh"
                | "/bin/bash"
                | "/usr/bin/env"
                | "Node.js"
                | "SHA256"
                | "SHA-256"
                | "100644"
                | "100755"
        )
}

fn joins(byte: u8) -> bool {
    MAKEUP[usize::from(byte)] != 0
}

fn classify<'a>(run: &'a str, makeup: u8, found: &mut impl FnMut(&'a str, NameKind)) {
    // This is the fast path for most code: a word, or words joined by dots.
    if makeup & (SEPARATOR | DIGIT) == 0 {
        let last = run.bytes().rposition(|byte| byte == b'.').map(|dot| &run[dot + 1..]);
        if !last.is_some_and(|last| is_file_ending(last) || DOMAINS.contains(&last)) {
            if makeup & (UPPER | UNDERSCORE) != 0 {
                symbols(run, found);
            }
            return;
        }
    }
    // Short bare numbers, such as the line numbers of a listing, are not names.
    if makeup == DIGIT && run.len() < 6 {
        return;
    }
    if makeup & (DOT | SEPARATOR) != 0 && is_address(run) {
        return found(run, NameKind::Address);
    }
    if makeup & (LOWER | UNDERSCORE) == 0 && is_reference(run) {
        return found(run, NameKind::Reference);
    }
    // Compilers and grep write `path:line:text`.
    for part in run.split([':', '#']).map(|part| part.trim_start_matches(['-', '@']).trim_end_matches('.')) {
        // A drive's letter stays with its path.
        let has_drive =
            matches!(run.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b':', b'/', ..]) && run[2..].starts_with(part);
        let part = if has_drive && !part.is_empty() { &run[..2 + part.len()] } else { part };
        let part = without_line_number(part);
        if is_path(part) {
            found(part.trim_end_matches('/'), NameKind::Path);
        } else if is_hash(part) {
            found(part, NameKind::Hash);
        } else {
            symbols(part, found);
        }
    }
}

/// grep writes `path-12-text` for the lines around a match.
fn without_line_number(part: &str) -> &str {
    let is_after_file = |&at: &usize| {
        part[at + 1..].starts_with(|c: char| c.is_ascii_digit())
            && part[..at].rsplit_once('.').is_some_and(|(_, ending)| is_file_ending(ending))
    };
    part.match_indices('-').map(|(at, _)| at).find(is_after_file).map_or(part, |end| &part[..end])
}

fn symbols<'a>(run: &'a str, found: &mut impl FnMut(&'a str, NameKind)) {
    let mut start = 0;
    for word in run.as_bytes().split(|&byte| MAKEUP[usize::from(byte)] & (DOT | SEPARATOR) != 0) {
        let word = &run[start..start + word.len()];
        start += word.len() + 1;
        if is_symbol(word) {
            found(word, NameKind::Symbol);
        }
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_address(run: &str) -> bool {
    let is_ip = |host: &str| host.parse::<std::net::Ipv4Addr>().is_ok();
    let is_host = |host: &str| {
        let ending = host.rsplit_once('.').map_or("", |(_, ending)| ending);
        let is_domain =
            ending.len() >= 2 && ending.bytes().all(|byte| byte.is_ascii_lowercase()) && !is_file_ending(ending);
        is_domain && !host.contains(['/', ':', '@'])
    };
    match (run.split_once('@'), run.split_once(':')) {
        (Some((user, host)), _) => !user.is_empty() && !user.contains(['/', ':']) && (is_host(host) || is_ip(host)),
        (_, Some((host, port))) => {
            is_number(port) && (2..=5).contains(&port.len()) && (host == "localhost" || is_ip(host) || is_host(host))
        }
        _ => is_ip(run) || run.rsplit_once('.').is_some_and(|(_, ending)| DOMAINS.contains(&ending)) && is_host(run),
    }
}

/// Returns whether `run` is like `#412`, `PAY-1187`, `CVE-2026-1234`, a booking code or a long number.
fn is_reference(run: &str) -> bool {
    let is_code = run.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'-');
    let letters = run.bytes().filter(u8::is_ascii_uppercase).count();
    let digits = run.bytes().filter(u8::is_ascii_digit).count();
    match run.strip_prefix('#') {
        Some(number) => is_number(number) && number.len() <= 5,
        None if is_number(run) => (6..=12).contains(&run.len()) && !run.ends_with("000"),
        None => is_code && (5..=24).contains(&run.len()) && letters >= 2 && digits >= 2,
    }
}

pub fn is_file_ending(ending: &str) -> bool {
    ending.len() <= 6 && FILE_ENDINGS.binary_search(&ending).is_ok()
}

fn is_path(part: &str) -> bool {
    let (stem, ending) = base_name(part).rsplit_once('.').unwrap_or_default();
    let has_word = part.bytes().filter(u8::is_ascii_alphabetic).count() >= 3;
    if !has_word || part.starts_with("//") {
        return false;
    }
    if !part.contains('/') {
        return stem.len() >= 2 && is_file_ending(ending);
    }
    let has_ending =
        ending.starts_with(|c: char| c.is_ascii_lowercase()) && ending.len() <= 5 || is_file_ending(ending);
    let is_rooted = part.starts_with(['/', '~', '.']) && part.trim_end_matches('/').matches('/').count() >= 2;
    has_ending || is_rooted && !looks_random(part)
}

fn is_hash(part: &str) -> bool {
    let has = |test: fn(&u8) -> bool| part.as_bytes().iter().any(test);
    let is_hex = part.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-' && part.len() == 36);
    is_hex && (7..=64).contains(&part.len()) && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
}

/// Returns whether `word` is in camelCase, in snake_case, or in PascalCase with two words or more.
fn is_symbol(word: &str) -> bool {
    let is_joint = |three: &[u8]| match three {
        [a, b, _] if a.is_ascii_lowercase() && b.is_ascii_uppercase() => true,
        [_, b, c] if b.is_ascii_lowercase() && c.is_ascii_uppercase() => true,
        [a, b'_', c] => a.is_ascii_alphanumeric() && c.is_ascii_alphanumeric(),
        _ => false,
    };
    (5..=MAX_SYMBOL_BYTES).contains(&word.len())
        && word.as_bytes().windows(3).any(is_joint)
        && !word.starts_with(|c: char| c.is_ascii_digit())
        && !looks_random(word)
}

/// Keys and base64 switch between cases and digits at every other character, unlike names made of words.
fn looks_random(word: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = word.as_bytes().windows(2).filter(|pair| class(&pair[0]) != class(&pair[1]));
    word.len() >= 16 && changes.count() * 2 >= word.len()
}
