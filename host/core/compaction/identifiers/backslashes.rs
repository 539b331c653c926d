//! Tells the backslashes of a Windows path from those of escapes. `\rain_log.csv` holds no carriage return.

use std::ops::Range;

use super::names::{MAX_NAME_BYTES, Text, is_file_ending};

/// What the backslashes beside a run of name characters mean.
pub enum Meaning {
    /// The run is part of the Windows path in this range.
    Path(Range<usize>),
    /// The run's first letter belongs to an escape such as `\n`.
    Escape,
    /// The first letter may belong to an escape or to the name, so neither reading can be trusted.
    Unclear,
    None,
}

/// Judges the run that starts at `start`. A path does not reach back before `floor`.
pub fn around(text: &str, floor: usize, start: usize, form: Text) -> Meaning {
    let bytes = text.as_bytes();
    // JSON writes a backslash twice, so an odd one is always an escape.
    let width = if form == Text::Json { 2 } else { 1 };
    let backslashes_before = |at: usize| bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
    let before = backslashes_before(start);
    let is_escape_letter = matches!(bytes[start], b'n' | b't' | b'r' | b'u');
    if before % width != 0 {
        // A path may follow the escape's letter.
        let next = bytes.get(start + 1).filter(|next| next.is_ascii_alphanumeric() || b"._".contains(next));
        let path = next.map(|_| around(text, start + 1, start + 1, form));
        return path.filter(|it| matches!(it, Meaning::Path(_))).unwrap_or(Meaning::Escape);
    }
    let belongs =
        |c: char| c.is_ascii_alphanumeric() || "_.-~:\\%+[]".contains(c) || c.is_alphabetic() && c < '\u{590}';
    let length = |chars: &mut dyn Iterator<Item = char>| {
        chars.take(MAX_NAME_BYTES).take_while(|&c| belongs(c)).map(char::len_utf8).sum::<usize>()
    };
    let (mut left, mut right) = (start - length(&mut text[floor..start].chars().rev()), start);
    right += length(&mut text[start..].chars());
    // The scan has passed the name of a variable such as `%TEMP%` before it meets the backslash.
    if text[left..].starts_with("%\\")
        && let Some(before) = text[..left].trim_end_matches(|c: char| c.is_ascii_alphabetic()).strip_suffix('%')
    {
        left = before.len();
    }
    // A folder such as `Program Files` has a space in its name.
    while text[left..right].contains(":\\")
        && let Some(rest) = text[right..].strip_prefix(' ')
    {
        let next = &rest[..length(&mut rest.chars())];
        if !next.starts_with(char::is_uppercase)
            || !next.contains('\\')
            || next.contains(':')
            || right - left > MAX_NAME_BYTES
        {
            break;
        }
        right += 1 + next.len();
    }
    if form == Text::Json {
        let is_escape = |&at: &usize| bytes[at] != b'\\' && backslashes_before(at) % 2 == 1;
        left = (left..start).rfind(is_escape).map_or(left, |letter| text.ceil_char_boundary(letter + 1));
        right = (start..right).find(is_escape).map_or(right, |letter| letter - 1);
    }
    left += usize::from(text[left..].starts_with('[') && left < start);
    // A compiler adds a line number after a colon, and a drive has one as its second character.
    let path = &text[left..right];
    let end = path.match_indices(':').map(|(at, _)| at).find(|&at| at != 1).unwrap_or(path.len());
    let path = path[..end].trim_end_matches(['.', '\\', '-', ']']);
    match () {
        () if left + path.len() > start && is_path(path) => Meaning::Path(left..left + path.len()),
        () if before == 0 || !bytes[start].is_ascii_lowercase() => Meaning::None,
        () if is_escape_letter && text[..start - before].ends_with([':', ';', ',', '.', '"', '\'', ' ', '{']) => {
            Meaning::Escape
        }
        () => Meaning::Unclear,
    }
}

fn is_path(path: &str) -> bool {
    let Some((folder, name)) = path.rsplit_once('\\') else { return false };
    let has_drive = matches!(path.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b':', b'\\', ..]);
    let is_file = name.rsplit_once('.').is_some_and(|(stem, ending)| !stem.is_empty() && is_file_ending(ending));
    // In `"%s:\n\tdone"` a single letter stands before the colon too.
    let is_rooted = has_drive && (path.starts_with(char::is_uppercase) || is_file) || path.starts_with(".\\");
    is_rooted && name.len() > 1 || is_file && folder.split('\\').any(|part| part.len() > 1 || part == ".")
}
