//! Copying an SQLite archive into PostgreSQL. Handles and entry numbers stay, and conversations get new ids.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use indicatif::HumanBytes;
use itertools::Itertools;
use recap_core::compaction::recall::Handle;
use recap_core::conversation::Identity;
use recap_core::formats::fingerprint::Digest;
use recap_core::search::words::Key;
use recap_core::{Error, ErrorKind, Result};
use serde::Serialize;

use super::entry::{ENTRIES, MAX_NUMBER, NUMBER_BITS, root_of};
use super::sessions::{self, Session};
use super::store::{ENTRIES_AT_ONCE, NEW_CONVERSATION};
use super::{Archive, forget, retention};
use crate::storage::database::{Connection, Isolation, Row, Sqlite, Value, values};
use crate::storage::tokens;

const COPY_TIMEOUT: Duration = Duration::from_secs(120);
const POSTINGS_AT_ONCE: usize = 1 << 20;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Copied {
    pub conversations: usize,
    /// The conversations of which PostgreSQL had every span.
    pub already_there: usize,
    /// The conversations that were forgotten in PostgreSQL.
    pub forgotten: usize,
    /// The conversations that went on in both places after an earlier copy. PostgreSQL keeps its own.
    pub diverged: usize,
    pub tokens: usize,
}

/// Whose archive the file is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin<'a> {
    /// A caller's name means the same in the file as in PostgreSQL.
    ThisServer,
    /// A caller's name may be somebody else's in PostgreSQL.
    OtherServer,
    /// All of it comes to belong to this caller.
    Caller(&'a str),
}

struct Copier<'a> {
    origin: Origin<'a>,
    source: &'a dyn Connection,
    target: &'a dyn Connection,
    /// What is added to the id of each entry, by the id that its conversation has in the source.
    shifts: BTreeMap<i64, i64>,
    copied: Copied,
}

impl Archive {
    /// Copies the archive in `file`, all or nothing.
    pub fn copy_from(&self, file: &Path, origin: Origin) -> Result<Copied> {
        let server = self.database.shared()?;
        let copied = Sqlite::at(file).with(Isolation::Snapshot, COPY_TIMEOUT, |source| {
            server.with(Isolation::Exclusive, COPY_TIMEOUT, |target| {
                target.execute("SET LOCAL idle_in_transaction_session_timeout = 0", &[])?;
                let mut copier = Copier { origin, source, target, shifts: BTreeMap::new(), copied: Copied::default() };
                copier.copy_rows()?;
                // The file's index cannot be made anew from its entries, which do not say whether they were indexed.
                let mut postings = Vec::new();
                source.each_token(|token, ids| {
                    postings.extend(ids.iter().filter_map(|&id| Some((token, copier.moved(id)?))));
                    let is_full = postings.len() >= POSTINGS_AT_ONCE;
                    if is_full { target.add_words(std::mem::take(&mut postings)) } else { Ok(()) }
                })?;
                target.add_words(postings)?;
                self.check_size(target.used_bytes()?).map(|()| copier.copied)
            })
        });
        let missing = format!("there is no archive at {}. Name its file", file.display());
        copied?.ok_or_else(|| Error::new(ErrorKind::NotFound, missing))
    }

    /// The next write would delete the oldest spans of an archive that is too large.
    fn check_size(&self, bytes: u64) -> Result<()> {
        let problem = format!("nothing was copied, since the archive would have {} of text", HumanBytes(bytes));
        let refusal = Error::new(ErrorKind::TooLarge, format!("{problem}. Raise recap.archive.maxSize"));
        if bytes > self.config.max_bytes { Err(refusal) } else { Ok(()) }
    }
}

impl Copier<'_> {
    fn moved(&self, entry: i64) -> Option<i64> {
        Some(entry + self.shifts.get(&(entry >> NUMBER_BITS))?)
    }

    fn copy_rows(&mut self) -> Result<()> {
        self.erase_forgotten()?;
        if !matches!(self.origin, Origin::Caller(_)) {
            self.copied.tokens = tokens::copy(self.source, self.target, self.origin == Origin::ThisServer)?;
        }
        let (mut sessions, mut callers) =
            (sessions::all(self.source)?.into_iter().into_group_map_by(|it| it.conversation), BTreeMap::new());
        let all = "SELECT id, key, agent, opening, opening_length, owner, caller FROM conversations ORDER BY id";
        for row in self.source.rows(all, &[])? {
            let (id, key, mut caller): (i64, Key, Option<String>) = (row.get(0)?, row.get(1)?, row.get(6)?);
            if let Origin::Caller(name) = self.origin {
                caller = Some(name.into());
            }
            if self.is_forgotten(id, sessions.remove(&id).unwrap_or_default(), &caller)? {
                self.copied.forgotten += 1;
            } else if self.make_way_for(id, key, &mut caller)? {
                let (agent, opening, length): (String, i64, i64) = (row.get(2)?, row.get(3)?, row.get(4)?);
                let owner: Option<Digest> = row.get(5)?;
                let (new,): (i64,) =
                    self.target.one(NEW_CONVERSATION, values![key, agent, opening, length, owner, caller])?;
                self.shifts.insert(id, (new - id) << NUMBER_BITS);
                self.copy_entries(id << NUMBER_BITS)?;
                callers.insert(id, caller);
            }
        }
        self.copied.conversations = self.shifts.len();
        self.copy_table("spans", "last_entry, handle, archived, thread", "id", |row| {
            Ok(vec![row.blob(1)?, row.integer(2)?, row.blob(3)?])
        })?;
        self.copy_table("folds", "last_entry, prefix, owner, fold", "rowid", |row| {
            Ok(vec![row.blob(1)?, row.blob(2)?, row.text(3)?])
        })?;
        self.copy_table("states", "last_entry, key, last_line, text", "rowid", |row| {
            Ok(vec![row.blob(1)?, row.text(2)?, row.text(3)?])
        })?;
        for (id, after, last, text) in self.source.all::<(String, i64, i64, String)>("SELECT * FROM summaries", &[])? {
            let Some(moved) = self.moved(last) else { continue };
            let after = if root_of(after) == root_of(last) { after + moved - last } else { 0 };
            let insert = "INSERT INTO summaries VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            self.target.execute(insert, values![id, after, moved, text])?;
        }
        for (key, id, agent, session) in
            self.source.all::<(Digest, i64, String, String)>("SELECT * FROM sessions", &[])?
        {
            let Some(root) = self.moved(id << NUMBER_BITS) else { continue };
            let before = Identity { conversation: Some(session.clone()), ..Identity::of_agent(&agent) };
            // A session's key covers its caller. That of a proxy's also covers the keys, which are not known here.
            let after = Identity { caller: callers[&id].clone(), ..before.clone() };
            let key = if key == sessions::owner(&before) { sessions::owner(&after) } else { key };
            let insert = "INSERT INTO sessions VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            self.target.execute(insert, values![key, root >> NUMBER_BITS, agent, session])?;
        }
        let marks = self.source.all("SELECT mark FROM forgotten", &[])?;
        marks.into_iter().try_for_each(|(mark,)| forget::remember(self.target, mark))
    }

    /// Erases the earlier copies of what has been forgotten in the file since.
    fn erase_forgotten(&self) -> Result<()> {
        let spans = self.target.all("SELECT handle, last_entry >> 32 FROM spans", &[])?.into_iter();
        let by_mark =
            BTreeMap::from_iter(spans.map(|(handle, id): (_, i64)| (forget::mark_of_handle(Handle(handle)), id)));
        let forgotten = forget::known_marks(self.source, by_mark.keys().copied().collect())?;
        for id in forgotten.iter().map(|mark| by_mark[mark]).unique() {
            forget::erase(self.target, id, &forget::owners_of(self.target, id)?)?;
        }
        Ok(())
    }

    /// Whether PostgreSQL has forgotten the conversation by a handle, or by one of its `sessions`.
    fn is_forgotten(&self, id: i64, sessions: Vec<Session>, caller: &Option<String>) -> Result<bool> {
        let mut marks = Vec::from_iter(handles(self.source, id)?);
        for session in sessions {
            marks.push(session.mark);
            marks.extend(sessions::mark(&Identity { caller: caller.clone(), ..session.into_identity() }));
        }
        Ok(!forget::known_marks(self.target, marks)?.is_empty())
    }

    /// Returns whether the conversation is to be copied. An earlier copy that has only fallen behind is deleted, and
    /// passes on its `caller`.
    fn make_way_for(&mut self, id: i64, key: Key, caller: &mut Option<String>) -> Result<bool> {
        let earlier = "SELECT id, caller FROM conversations WHERE key = $1";
        let Some((earlier, its_caller)) = self.target.first::<(i64, Option<String>)>(earlier, values![key])? else {
            return Ok(true);
        };
        if let Some(other) = its_caller.as_ref().filter(|other| caller.as_ref().is_some_and(|it| it != *other)) {
            return Err(Error::input(format!(
                "nothing was copied, since an earlier copy gave this archive to {other}. Name that caller"
            )));
        }
        let has_new_caller = its_caller.is_none() && caller.is_some();
        *caller = caller.take().or(its_caller);
        let (ours, theirs) = (handles(self.source, id)?, handles(self.target, earlier)?);
        if theirs.is_subset(&ours) && (has_new_caller || ours != theirs) {
            let root = earlier << NUMBER_BITS;
            return retention::delete(self.target, root..=root + MAX_NUMBER).map(|_| true);
        }
        self.target.execute("UPDATE conversations SET caller = $2 WHERE id = $1", values![earlier, *caller])?;
        *if ours.is_subset(&theirs) { &mut self.copied.already_there } else { &mut self.copied.diverged } += 1;
        Ok(false)
    }

    fn copy_entries(&self, root: i64) -> Result<()> {
        let (page, mut after) = ("SELECT * FROM entries WHERE id > $1 AND id <= $2 ORDER BY id LIMIT $3", root);
        loop {
            let rows = self.source.rows(page, values![after, root + MAX_NUMBER, ENTRIES_AT_ONCE])?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.get(0)?;
            let moved = rows.iter().map(|row| {
                let column = |column| match column {
                    0..=2 => Ok(Value::Integer(self.moved(row.get(column)?))),
                    7 | 8 | 11 => row.text(column),
                    _ => row.integer(column),
                };
                (0..12).map(column).collect()
            });
            self.target.insert(ENTRIES, &moved.collect::<Result<Vec<_>>>()?)?;
        }
    }

    /// The first of the four `columns` is the id of an entry, and `others` reads the rest.
    fn copy_table(
        &self,
        table: &str,
        columns: &str,
        order: &str,
        others: fn(&Row) -> Result<Vec<Value>>,
    ) -> Result<()> {
        let page = format!("SELECT {columns}, {order} FROM {table} WHERE {order} > $1 ORDER BY {order} LIMIT $2");
        let insert = format!("INSERT INTO {table} ({columns}) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
        let mut after = 0;
        loop {
            let rows = self.source.rows(&page, values![after, ENTRIES_AT_ONCE])?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.get::<i64>(4)?;
            for row in &rows {
                let Some(entry) = self.moved(row.get(0)?) else { continue };
                self.target.execute(&insert, &[vec![Value::Integer(Some(entry))], others(row)?].concat())?;
            }
        }
    }
}

/// Returns the marks of a conversation's handles.
fn handles(database: &dyn Connection, conversation: i64) -> Result<HashSet<Digest>> {
    Ok(forget::handles_of(database, conversation)?.into_iter().map(forget::mark_of_handle).collect())
}
