//! A stored message, or one part of a long one.

use jiff::Timestamp;
use recap_core::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::storage::database::{FromRow, Row};
pub use crate::storage::database::{MAX_NUMBER, NUMBER_BITS};

/// The table with all of its columns, for an insert.
pub const ENTRIES: &str =
    "entries (id, previous, run_start, digest, kind, part, parts, speaker, origin, sent, archived, text)";
pub const COLUMNS: &str = "id, kind, part, parts, speaker, origin, sent, archived, text";
/// How the first part of an agent's thinking starts.
pub const THINKING: &str = "(thinking) ";
/// An SQL condition that holds if the row of `entries` is part of an agent's thinking.
pub const IS_THINKING: &str = "(kind = 0 AND origin = 'agent' AND EXISTS (SELECT * FROM entries head \
                               WHERE head.id = entries.id - entries.part + 1 AND substr(head.text, 1, 11) = '(thinking) '))";

/// The kind of an entry, in the order that `schema.sql` numbers them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
pub enum EntryKind {
    Other,
    /// The agent's words between its tool calls.
    Remark,
    /// The agent's last words in a turn.
    Closing,
    Person,
}

impl EntryKind {
    pub fn is_dialogue(self) -> bool {
        self >= Self::Closing
    }
}

/// A quotation from the archive. A long message is several entries in a row.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveEntry {
    #[serde(skip)]
    pub id: i64,
    #[serde(skip)]
    pub kind: EntryKind,
    /// The entry's number in its conversation, to pass as `entry`.
    pub entry_id: String,
    pub speaker: String,
    /// Where the text came from: `person`, `agent`, `outside`, `runtime` or `summary`.
    pub origin: String,
    /// When it was sent, if the agent said.
    pub time: Option<String>,
    pub archived_at: String,
    /// Which of its message's `parts` it is, from 1.
    pub part: u32,
    pub parts: u32,
    pub text: String,
}

/// Reads an entry from a row of [`COLUMNS`].
impl FromRow for ArchiveEntry {
    fn from_row(row: &Row) -> Result<Self> {
        let id = row.get(0)?;
        Ok(Self {
            id,
            kind: EntryKind::from_repr(row.get::<u8>(1)?.into()).unwrap_or(EntryKind::Other),
            entry_id: (id & MAX_NUMBER).to_string(),
            part: row.get(2)?,
            parts: row.get(3)?,
            speaker: row.get(4)?,
            origin: row.get(5)?,
            time: row.get::<Option<i64>>(6)?.map(to_the_second),
            archived_at: to_the_second(row.get(7)?),
            text: row.get(8)?,
        })
    }
}

impl ArchiveEntry {
    /// The id of its message's first part.
    pub fn message_start(&self) -> i64 {
        self.id - i64::from(self.part - 1)
    }

    /// The name in a label such as `User (Ana)`.
    pub fn person_name(&self) -> Option<&str> {
        Some(self.speaker.split_once('(').filter(|_| self.kind == EntryKind::Person)?.1)
    }

    pub fn is_part_after(&self, other: &Self) -> bool {
        self.id == other.id + 1 && self.part > 1
    }
}

/// Returns the id that entry number 0 has in the same conversation as the entry `id`.
pub fn root_of(id: i64) -> i64 {
    id & !MAX_NUMBER
}

pub fn to_the_second(milliseconds: i64) -> String {
    Timestamp::from_second(milliseconds / 1000).unwrap_or_default().to_string()
}

/// An entry that was found or opened.
#[derive(Serialize, JsonSchema)]
pub struct Match {
    #[serde(flatten)]
    pub entry: ArchiveEntry,
    /// The entries before the match, in order. After a search, those between may be left out.
    pub before: Vec<ArchiveEntry>,
    pub after: Vec<ArchiveEntry>,
}

impl Match {
    pub(super) fn new(entry: ArchiveEntry, mut around: Vec<ArchiveEntry>) -> Self {
        around.sort_by_key(|other| other.id);
        let after = around.split_off(around.partition_point(|other| other.id < entry.id));
        Self { entry, before: around, after }
    }

    pub fn entries(&self) -> impl Iterator<Item = &ArchiveEntry> {
        self.before.iter().chain([&self.entry]).chain(&self.after)
    }
}
