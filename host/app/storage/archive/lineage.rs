//! The entries that one handle opens. Every read goes through here, so none reaches another conversation or branch.

use std::ops::RangeInclusive;

use recap_core::Result;
use recap_core::compaction::recall::Handle;
use recap_core::search::words::Key;

use super::entry::{ArchiveEntry, COLUMNS, root_of};
use crate::storage::database::{Connection, values};

pub struct Lineage<'a> {
    pub database: &'a dyn Connection,
    pub key: Key,
    /// The ids of its entries, oldest first. There is one run, and one more for each fork on the way.
    pub runs: Vec<RangeInclusive<i64>>,
    /// Whether its oldest entries were deleted at the archive's limits.
    pub is_cut: bool,
}

/// Whose conversations may be opened.
#[derive(Clone, Copy)]
pub enum Owners<'a> {
    All,
    /// Only those that came with the operator's token, or with none.
    Operator,
    /// Only those that came with a token of this name.
    Caller(&'a str),
}

impl<'a> Owners<'a> {
    /// Returns those that the token of `caller` may read. The operator's has no name, and reads all.
    pub fn read_by(caller: Option<&'a str>) -> Self {
        caller.map_or(Self::All, Self::Caller)
    }

    pub fn include(self, caller: Option<&str>) -> bool {
        match self {
            Self::All => true,
            Self::Operator => caller.is_none(),
            Self::Caller(name) => caller == Some(name),
        }
    }
}

/// Which entries to walk over.
#[derive(Clone, Copy)]
pub enum Among {
    All,
    Dialogue,
}

impl<'a> Lineage<'a> {
    /// Returns `None` if the archive has no entry for `handle`, or if that belongs to none of the `owners`.
    pub fn of(database: &'a dyn Connection, handle: Handle, owners: Owners) -> Result<Option<Self>> {
        let span = "SELECT last_entry, key, caller FROM spans JOIN conversations ON conversations.id = last_entry >> 32 \
                    WHERE handle = $1";
        let span = database.first::<(i64, Key, Option<String>)>(span, values![handle])?;
        let Some((mut last, key, _)) = span.filter(|(.., caller)| owners.include(caller.as_deref())) else {
            return Ok(None);
        };
        let root = root_of(last);
        // The entries of spans that have left the archive are missing from a run.
        let run = "SELECT (SELECT min(id) FROM entries WHERE id >= tail.run_start), head.previous FROM entries tail \
                   LEFT JOIN entries head ON head.id = tail.run_start WHERE tail.id = $1";
        let mut runs = Vec::new();
        while let Some((start, previous)) = database.first::<(i64, Option<i64>)>(run, values![last])? {
            runs.push(start..=last);
            last = previous.filter(|&previous| previous < last).unwrap_or(-1);
        }
        runs.reverse();
        Ok((!runs.is_empty()).then_some(Self { database, key, runs, is_cut: last != root }))
    }

    /// Returns each conversation whole, with all of its branches, if its agent and its caller are `wanted`. No handle
    /// opens so much.
    pub fn all(database: &'a dyn Connection, wanted: impl Fn(&str, Option<&str>) -> bool) -> Result<Vec<Self>> {
        let all = "SELECT agent, caller, key, (SELECT min(id) FROM entries WHERE id > c.id << 32), \
                     (SELECT max(id) FROM entries WHERE id < (c.id + 1) << 32) \
                   FROM conversations c ORDER BY id";
        let lineage = |(agent, caller, key, first, last): (String, Option<String>, Key, i64, i64)| {
            wanted(&agent, caller.as_deref()).then(|| Self { database, key, runs: vec![first..=last], is_cut: false })
        };
        Ok(database.all(all, &[])?.into_iter().filter_map(lineage).collect())
    }

    pub fn first(&self) -> i64 {
        *self.runs[0].start()
    }

    pub fn last(&self) -> i64 {
        *self.runs[self.runs.len() - 1].end()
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
        self.database.first(&format!("SELECT {COLUMNS} FROM entries WHERE id = $1"), values![id])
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
            Among::Dialogue => "entries /*sqlite INDEXED BY dialogue*/ WHERE kind >= 2 AND",
        };
        let query = format!("SELECT {COLUMNS} FROM {rows} id BETWEEN $1 AND $2 ORDER BY id {order} LIMIT $3");
        let mut entries = Vec::new();
        for run in runs.filter(|run| !run.is_empty()) {
            if entries.len() < count {
                entries.extend(self.database.all(&query, values![run.start(), run.end(), count - entries.len()])?);
            }
        }
        Ok(entries)
    }
}
