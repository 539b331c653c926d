//! The entries that one handle opens. Every read goes through here, so none reaches another conversation or branch.

use std::ops::RangeInclusive;

use recap_core::compaction::recall::Handle;
use recap_core::search::words::Key;
use rusqlite::{Connection, OptionalExtension, Result};

use super::entry::{ArchiveEntry, COLUMNS, NUMBER_BITS, root_of};

pub struct Lineage<'a> {
    pub database: &'a Connection,
    pub key: Key,
    /// The ids of its entries, oldest first. There is one run, and one more for each fork on the way.
    runs: Vec<RangeInclusive<i64>>,
    /// Whether its oldest entries were deleted at the archive's limits.
    pub is_cut: bool,
}

/// Which entries to walk over.
#[derive(Clone, Copy)]
pub enum Among {
    All,
    Dialogue,
}

impl<'a> Lineage<'a> {
    /// Returns `None` if the archive has no entry for `handle`.
    pub fn of(database: &'a Connection, handle: Handle) -> Result<Option<Self>> {
        let span = "SELECT last_entry, key FROM spans JOIN conversations ON conversations.id = last_entry >> 32 \
                    WHERE handle = ?1";
        let Some((mut last, key)) = database.query_row(span, [handle.0], |row| row.try_into()).optional()? else {
            return Ok(None);
        };
        let root = root_of(last);
        // The entries of spans that have left the archive are missing from a run.
        let mut run_of = database.prepare(
            "SELECT (SELECT min(id) FROM entries WHERE id >= last.run_start), first.previous FROM entries last \
             LEFT JOIN entries first ON first.id = last.run_start WHERE last.id = ?1",
        )?;
        let mut runs = Vec::new();
        while let Some((start, previous)) =
            run_of.query_row([last], |row| <(i64, Option<i64>)>::try_from(row)).optional()?
        {
            runs.push(start..=last);
            last = previous.filter(|&previous| previous < last).unwrap_or(-1);
        }
        runs.reverse();
        Ok((!runs.is_empty()).then_some(Self { database, key, runs, is_cut: last != root }))
    }

    /// Returns every conversation whole, with all of its branches, or only those of the `agents`. No handle opens so much.
    pub fn all(database: &'a Connection, agents: Option<[&str; 2]>) -> Result<Vec<Self>> {
        let all = "SELECT key, (SELECT min(id) FROM entries WHERE id > c.id << 32), \
                     (SELECT max(id) FROM entries WHERE id < c.id + 1 << 32) \
                   FROM conversations c WHERE ?1 IS NULL OR agent IN (?1, ?2) ORDER BY id";
        let read = |row: &rusqlite::Row| {
            let (key, first, last) = row.try_into()?;
            Ok(Self { database, key, runs: vec![first..=last], is_cut: false })
        };
        database.prepare(all)?.query_map(agents.map_or([None; 2], |names| names.map(Some)), read)?.collect()
    }

    pub fn first(&self) -> i64 {
        *self.runs[0].start()
    }

    pub fn last(&self) -> i64 {
        *self.runs[self.runs.len() - 1].end()
    }

    pub fn conversation(&self) -> i64 {
        self.last() >> NUMBER_BITS
    }

    pub fn count(&self) -> usize {
        self.runs.iter().map(|run| (run.end() - run.start() + 1) as usize).sum()
    }

    pub fn contains(&self, id: i64) -> bool {
        self.runs.get(self.runs.partition_point(|run| *run.end() < id)).is_some_and(|run| run.contains(&id))
    }

    pub fn entry(&self, id: i64) -> Result<Option<ArchiveEntry>> {
        if !self.contains(id) {
            return Ok(None);
        }
        let mut entry = self.database.prepare_cached(&format!("SELECT {COLUMNS} FROM entries WHERE id = ?1"))?;
        entry.query_row([id], ArchiveEntry::read).optional()
    }

    /// Up to `count` entries before `id`, nearest first.
    pub fn before(&self, id: i64, among: Among, count: usize) -> Result<Vec<ArchiveEntry>> {
        self.walk(self.runs.iter().rev().map(|run| *run.start()..=(id - 1).min(*run.end())), among, "DESC", count)
    }

    pub fn after(&self, id: i64, among: Among, count: usize) -> Result<Vec<ArchiveEntry>> {
        self.walk(self.runs.iter().map(|run| (id + 1).max(*run.start())..=*run.end()), among, "ASC", count)
    }

    fn walk(
        &self,
        runs: impl Iterator<Item = RangeInclusive<i64>>,
        among: Among,
        order: &str,
        count: usize,
    ) -> Result<Vec<ArchiveEntry>> {
        let rows = match among {
            Among::All => "entries WHERE",
            Among::Dialogue => "entries INDEXED BY dialogue WHERE kind >= 2 AND",
        };
        let query = format!("SELECT {COLUMNS} FROM {rows} id BETWEEN ?1 AND ?2 ORDER BY id {order}");
        let (mut query, mut entries) = (self.database.prepare_cached(&query)?, Vec::new());
        for run in runs.filter(|run| !run.is_empty()) {
            for entry in query.query_map([run.start(), run.end()], ArchiveEntry::read)?.take(count - entries.len()) {
                entries.push(entry?);
            }
        }
        Ok(entries)
    }
}
