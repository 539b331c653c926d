//! The position of an entry in its file's tree.

use super::loose::Loose;
use super::record::Record;
use crate::conversation::{Key, Message, Shape};

const NEWEST_VERSION: u32 = 4;

/// A line, read with no knowledge of the others so that lines can be read in parallel.
pub struct Link {
    pub id: Option<Key>,
    pub parent: Parent,
    pub kind: LinkKind,
    pub moves_leaf: bool,
    /// Whether the entry holds a message under a type that no agent reads messages from.
    pub is_mistyped: bool,
}

#[derive(Clone, Copy)]
pub enum Parent {
    Named(Option<Key>),
    CurrentLeaf,
    /// A `leaf` entry is placed in the tree as a child of its target.
    Target(Option<Key>),
}

pub enum LinkKind {
    Message(Shape),
    Compaction {
        first_kept: Option<Key>,
    },
    /// Starts the context anew, like a compaction without a summary.
    Reset {
        first_kept: Option<Key>,
    },
    Edit {
        target: Key,
    },
    Other,
}

impl Link {
    pub const HEADER: Self =
        Self { id: None, parent: Parent::Named(None), kind: LinkKind::Other, moves_leaf: false, is_mistyped: false };

    /// If `holds_message` is true, the entry's message is returned too.
    pub fn read(line: &[u8], version: u32, holds_message: bool) -> Result<(Self, Option<Message>), String> {
        Record::with(line, |record| parse(record, line, version, holds_message))
    }
}

/// Version 1 has no ids: an entry is known by its place among the lines that parsed.
pub fn position_key(position: usize) -> Key {
    Key::of(&position.to_string())
}

pub fn version(header: &[u8]) -> Result<u32, String> {
    let read =
        |record: Record| (record.r#type.text() == Some("session")).then(|| record.version.number().unwrap_or(1.0));
    match Record::with(header, read) {
        Ok(Some(version)) if version <= f64::from(NEWEST_VERSION) => Ok((version as u32).max(1)),
        Ok(Some(version)) => {
            Err(format!("it is version {version}, and this recap reads versions 1 to {NEWEST_VERSION}. Upgrade recap"))
        }
        _ if header.trim_ascii_start().starts_with(b"[") => {
            Err("its first line is not a header, but starts a list. For a message array, run `recap compact - < FILE`".into())
        }
        _ => Err(r#"its first line is not a header such as {"type":"session",...}. Pass a transcript of OpenClaw, pi, Claude Code or Codex: UTF-8, one JSON entry a line"#.into()),
    }
}

fn parse(record: Record, line: &[u8], version: u32, holds_message: bool) -> (Link, Option<Message>) {
    let key = |field: &Loose| field.text().filter(|id| !id.is_empty()).map(Key::of);
    let first_kept = || match version {
        1 => record.first_kept_entry_index.number().map(|position| position_key(position as usize)),
        _ => key(&record.first_kept_entry_id),
    };
    let entry_type = record.r#type.text().unwrap_or_default();
    let is_header = entry_type == "session";
    let id = key(&record.id).filter(|_| !is_header);
    let moves_leaf = !is_header && (version < 4 || record.append_mode.text() != Some("side"));
    let parent = match (version, entry_type, &record.parent_id) {
        (4.., "leaf", _) => Parent::Target(key(&record.target_id)),
        (1, ..) | (4.., _, Loose::Absent) => Parent::CurrentLeaf,
        (.., parent) => Parent::Named(key(parent)),
    };
    let is_mistyped = record.has_message() && entry_type != "message";
    let mut held = None;
    let kind = match entry_type {
        "compaction" => LinkKind::Compaction { first_kept: first_kept() },
        "reset" if version >= 4 => LinkKind::Reset { first_kept: first_kept() },
        "context_edit" => key(&record.target_id).map_or(LinkKind::Other, |target| LinkKind::Edit { target }),
        _ if holds_message => {
            held = record.into_dated_message(line);
            held.as_ref().map_or(LinkKind::Other, |message| LinkKind::Message(message.shape()))
        }
        _ => record.into_message(line).map_or(LinkKind::Other, |message| LinkKind::Message(message.shape())),
    };
    (Link { id, parent, kind, moves_leaf, is_mistyped }, held)
}
