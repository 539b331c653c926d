//! What the archive has, for its operator.

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::text::printable_line;
use serde::Serialize;

use super::Archive;
use super::entry::to_the_second;
use crate::storage::database::{FromRow, Row};

/// A conversation in the archive.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    /// The handle of its latest span.
    pub handle: String,
    pub agent: String,
    /// The name of the token that it came with. The operator's has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// The agent's id for its session, if it sent one.
    pub conversation: Option<String>,
    pub archived_at: String,
    pub spans: u32,
    /// The start of the first message from a person that is still stored and is not a command.
    pub opening: String,
}

impl Archive {
    /// Lists the conversations, the latest first.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let all = "SELECT handle, agent, archived, total, \
                     (SELECT text FROM entries /*sqlite INDEXED BY dialogue*/ \
                      WHERE kind >= 2 AND origin = 'person' AND text NOT LIKE '/%' \
                        AND id BETWEEN c.id << 32 AND last_entry ORDER BY id LIMIT 1), \
                     (SELECT id FROM sessions WHERE conversation = c.id ORDER BY key LIMIT 1), caller \
                   FROM (SELECT max(id) AS latest, count(*) AS total FROM spans GROUP BY last_entry >> 32) AS counted \
                   JOIN spans ON spans.id = latest JOIN conversations c ON c.id = last_entry >> 32 \
                   ORDER BY archived DESC, c.id";
        Ok(self.read(|database| database.all(all, &[]))?.unwrap_or_default())
    }
}

impl FromRow for Listed {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            handle: Handle(row.get(0)?).to_string(),
            agent: row.get(1)?,
            caller: row.get(6)?,
            conversation: row.get(5)?,
            archived_at: to_the_second(row.get(2)?),
            spans: row.get(3)?,
            opening: printable_line(&row.get::<Option<String>>(4)?.unwrap_or_default(), 60),
        })
    }
}
