//! Moving an entry into a successor. Only its links change; every other byte stays.

use serde_json::Value;

use crate::json::raw::{Raw, splice};

pub struct Links<'a> {
    pub id: &'a str,
    pub parent: Option<&'a str>,
    /// The id of the first kept entry, which only a compaction entry has.
    pub first_kept: Option<&'a str>,
}

/// Rewrites `line`, from a file of `version`, as an entry of version 3 or later. Returns `None` if it is no entry.
pub fn relink(line: &[u8], version: u32, links: Links) -> Option<Vec<u8>> {
    let line = line.trim_ascii();
    // Each invalid byte becomes one `?`, so that offsets in the text are also offsets in the line.
    let mut text = String::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    let entry = Raw::parse(&text).ok().filter(|entry| entry.is_object())?.fields();

    let mut wanted = vec![("id", Value::from(links.id)), ("parentId", links.parent.into())];
    wanted.extend(links.first_kept.map(|id| ("firstKeptEntryId", id.into())));
    let mut edits = Vec::new();
    for (name, value) in wanted {
        match entry.has(name) {
            true => edits.push((entry.get(name).place_in(&text), value.to_string())),
            false => edits.push((text.len() - 1..text.len() - 1, format!(",\"{name}\":{value}"))),
        }
    }
    let role = entry.get("message").get("role");
    if version < 3 && role.json() == r#""hookMessage""# {
        edits.push((role.place_in(&text), r#""custom""#.into()));
    }
    Some(splice(line, edits))
}
