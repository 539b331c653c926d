//! What the archive has, for its operator.

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::text::printable_line;
use serde::Serialize;

use super::entry::to_the_second;
use super::{Archive, TIMEOUT};

/// A conversation in the archive.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    /// The handle of its latest span.
    pub handle: String,
    pub agent: String,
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
        // With `max`, SQLite takes the bare columns from the row that has it.
        let all = "SELECT handle, agent, archived, count(*), \
                     (SELECT text FROM entries INDEXED BY dialogue \
                      WHERE kind >= 2 AND origin = 'person' AND text NOT LIKE '/%' \
                        AND id BETWEEN c.id << 32 AND last_entry ORDER BY id), \
                     (SELECT id FROM sessions WHERE conversation = c.id), max(spans.id) \
                   FROM spans JOIN conversations c ON c.id = last_entry >> 32 GROUP BY c.id ORDER BY 3 DESC";
        let read = |row: &rusqlite::Row| {
            Ok(Listed {
                handle: Handle(row.get(0)?).to_string(),
                agent: row.get(1)?,
                conversation: row.get(5)?,
                archived_at: to_the_second(row.get(2)?),
                spans: row.get(3)?,
                opening: printable_line(&row.get::<_, Option<String>>(4)?.unwrap_or_default(), 60),
            })
        };
        let listed =
            self.with(TIMEOUT, |database| Ok(database.prepare(all)?.query_map([], read)?.collect::<Result<_, _>>()?));
        Ok(listed?.unwrap_or_default())
    }
}
