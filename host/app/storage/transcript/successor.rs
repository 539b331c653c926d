//! Rotation: a small new file carries on from a compacted one, which stays as the rotated transcript.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use recap_core::conversation::{Key, Role};
use recap_core::formats::pi::entry::{self, Survival};
use recap_core::formats::pi::link::LinkKind;
use recap_core::formats::pi::relink::{Links, relink};
use recap_core::{IoContext, Result};

use super::session_index::{self, SessionIndex};
use super::source::Source;
use super::{Context, Need, Transcript, open_file};
use crate::os::durable::{self, folder};

/// A long message that comes again this soon is a client's retry.
const RETRY_WINDOW_MS: i64 = 60_000;
const MIN_REPEATED_CHARS: usize = 24;

/// A path in `dir` for a new conversation, named as OpenClaw and pi name theirs.
pub fn new_path(dir: &Path) -> PathBuf {
    dir.join(format!("{}_{}.jsonl", entry::now().replace([':', '.'], "-"), uuid::Uuid::new_v4()))
}

/// The id of a new conversation at `path`: the one in the file's name, if that has one.
pub fn session_id(path: &Path) -> String {
    let named = path.file_stem().and_then(|stem| stem.to_str()?.rsplit('_').next()?.parse().ok());
    named.unwrap_or_else(uuid::Uuid::new_v4).to_string()
}

impl Transcript {
    /// Moves on to a successor of this transcript, which must have been read whole and end in a compaction.
    pub(crate) fn rotate(&mut self, timeout: Duration) -> Result<()> {
        assert!(self.index.is_whole(), "a successor carries settings over from anywhere in the file");
        let context = self.context()?;
        if context.boundary != context.leaf {
            return Err(self.changed());
        }
        let old_path = fs::canonicalize(&self.path).cannot("find", &self.path)?;
        let session_index = SessionIndex::lock(&old_path, timeout)?;
        let old_header = self.entry(0)?;
        let path = new_path(folder(&old_path));
        let header =
            old_header.successor_header(self.version().max(3), &session_id(&path), &old_path.to_string_lossy());
        let lines = self.relinked(&self.survivors(&context)?, &context)?;
        durable::create(&path, self.access()?, |file| {
            writeln!(file, "{header}")?;
            file.write_all(&lines)
        })?;

        let successor = self.open_successor(&path).inspect_err(|_| _ = fs::remove_file(&path))?;
        if let Some(Err(error)) =
            session_index.map(|session_index| session_index.repoint(&old_path, old_header.id(), &path, header.id()))
        {
            // The successor is removed, since an agent that follows the index would write to the rotated transcript.
            let _ = fs::remove_file(&path);
            return Err(error);
        }
        *self = successor;
        Ok(())
    }

    /// Completes a rotation into or out of this file that was killed before it had moved the index.
    pub(super) fn finish_rotation(&self, timeout: Duration) -> Result<()> {
        let earlier =
            self.predecessor()?.filter(|path| session_index::names(path)).and_then(|path| Self::open(path).ok());
        for rotated in earlier.iter().chain([self]).filter(|rotated| session_index::names(&rotated.path)) {
            let Some(newest) = rotated.newest_successor() else { continue };
            let Some(session_index) = SessionIndex::lock(&newest.path, timeout)? else { continue };
            session_index.repoint(&rotated.path, rotated.entry(0)?.id(), &newest.path, newest.entry(0)?.id())?;
        }
        Ok(())
    }

    fn open_successor(&self, path: &Path) -> Result<Self> {
        let file = open_file(path, true)?;
        file.try_lock().map_err(std::io::Error::from).cannot("lock", path)?;
        let successor = Self::read(path, Source::File(file), Need::WHOLE_FILE)?;
        let has_grown = self.source.len().cannot("read", &self.path)? > self.bytes();
        if has_grown { Err(self.changed()) } else { Ok(successor) }
    }

    /// The positions of the agent's state, the tail and the compaction, oldest first.
    fn survivors(&self, context: &Context) -> Result<Vec<usize>> {
        let first_kept = context.items.first().map(|item| item.entry);
        let repeated = self.repeated_requests(context)?;
        let mut in_tail = first_kept.is_some();
        let mut settings = HashSet::new();
        let mut targets = HashMap::new();
        let mut survivors = Vec::new();
        for position in self.branch() {
            let stays = match self.index.entries[position].kind {
                LinkKind::Message(_) => in_tail && !repeated.contains(&position),
                LinkKind::Compaction { .. } | LinkKind::Reset { .. } => Some(position) == context.boundary,
                LinkKind::Edit { .. } | LinkKind::Other => match self.entry(position)?.survival() {
                    Survival::Never => false,
                    Survival::IfNewest(setting) => settings.insert(setting),
                    Survival::WithTarget(id) => {
                        targets.insert(position, Key::of(&id));
                        true
                    }
                    Survival::Always => true,
                },
            };
            in_tail &= Some(position) != first_kept;
            survivors.extend(stays.then_some(position));
        }
        survivors.reverse();
        let ids: HashSet<_> = survivors.iter().filter_map(|&position| self.index.entries[position].id).collect();
        survivors.retain(|position| targets.get(position).is_none_or(|target| ids.contains(target)));
        Ok(survivors)
    }

    /// Returns the lines at `positions`, relinked as one branch with their ids unchanged.
    fn relinked(&self, positions: &[usize], context: &Context) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        let mut parent = None;
        for &position in positions {
            let id = self.id(position)?;
            let first_kept = context.items.first().map_or(position, |item| item.entry);
            let first_kept = (Some(position) == context.boundary).then(|| self.id(first_kept)).transpose()?;
            let links = Links { id: &id, parent: parent.as_deref(), first_kept: first_kept.as_deref() };
            lines.extend(relink(&self.line(position)?, self.version(), links).ok_or_else(|| self.changed())?);
            lines.push(b'\n');
            parent = Some(id);
        }
        Ok(lines)
    }

    /// Finds the requests that are a client's retries. The last message never counts: it may be waiting for its reply.
    fn repeated_requests(&self, context: &Context) -> Result<HashSet<usize>> {
        let mut last_sent = HashMap::new();
        let mut repeated = HashSet::new();
        let earlier = context.items.split_last().map_or(&[][..], |(_, earlier)| earlier);
        for item in earlier.iter().filter(|item| item.shape.role == Role::User) {
            let (message, sent) = (self.message(item)?, self.message_json(item)?["timestamp"].as_i64());
            let is_long =
                recap_core::text::chars(message.text.trim()) >= MIN_REPEATED_CHARS && message.images.is_empty();
            if let Some(sent) = sent.filter(|_| is_long)
                && let Some(before) = last_sent.insert(message.text, sent)
                && (0..=RETRY_WINDOW_MS).contains(&sent.saturating_sub(before))
            {
                repeated.insert(item.entry);
            }
        }
        Ok(repeated)
    }
}
