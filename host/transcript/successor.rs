//! Rotation: a small new file that carries on from a compacted one, which stays as its archive.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::index::Kind;
use super::source::Source;
use super::{Context, Transcript, append, open_file, store};
use crate::Result;
use crate::durable::{self, folder};
use crate::error::IoContext;
use crate::message::Role;

/// A long message that comes again this soon is a client's retry.
const RETRY_WINDOW_MS: i64 = 60_000;
const MIN_REPEATED_CHARS: usize = 24;
/// Entries of which only the newest has any effect.
const SETTINGS: [&str; 3] = ["model_change", "thinking_level_change", "session_info"];

/// A path in `dir` for a new conversation, named as OpenClaw and pi name theirs.
pub fn new_path(dir: &Path) -> PathBuf {
    dir.join(format!("{}_{}.jsonl", append::now().replace([':', '.'], "-"), uuid::Uuid::new_v4()))
}

/// The first line of a new conversation at `path`. It takes its id from the file's name if that has one.
pub fn new_header(path: &Path, version: u32, cwd: Value) -> Value {
    let named = path.file_stem().and_then(|stem| stem.to_str()?.rsplit('_').next()?.parse().ok());
    let id = named.unwrap_or_else(uuid::Uuid::new_v4).to_string();
    json!({ "type": "session", "version": version, "id": id, "timestamp": append::now(), "cwd": cwd })
}

impl Transcript {
    /// Moves on to a successor of this transcript, which must end in a compaction.
    ///
    /// Nothing in here waits, so a cancelled caller is never left holding the archive.
    pub(crate) fn rotate(&mut self) -> Result<()> {
        let context = self.context()?;
        if context.boundary != context.leaf {
            return Err(self.changed());
        }
        let old_path = fs::canonicalize(&self.path).cannot("find", &self.path)?;
        let old_header = self.entry(0)?;
        let path = new_path(folder(&old_path));
        let mut header = new_header(&path, self.version().max(3), old_header["cwd"].clone());
        header["parentSession"] = old_path.to_string_lossy().into();
        let entries = self.surviving_entries(&context)?;
        durable::create(&path, self.access()?, |file| {
            [&header].into_iter().chain(&entries).try_for_each(|entry| writeln!(file, "{entry}"))
        })?;

        let successor = self.open_successor(&path).inspect_err(|_| _ = fs::remove_file(&path))?;
        if let Err(error) = store::repoint(&old_path, &old_header["id"], &path, &header["id"]) {
            // An agent that went by the index would write to the archive.
            let _ = fs::remove_file(&path);
            return Err(error);
        }
        *self = successor;
        Ok(())
    }

    fn open_successor(&self, path: &Path) -> Result<Self> {
        let file = open_file(path, true)?;
        file.try_lock().map_err(std::io::Error::from).cannot("lock", path)?;
        let successor = Self::read(path, Source::File(file))?;
        let has_grown = self.source.len().cannot("read", &self.path)? > self.bytes();
        if has_grown { Err(self.changed()) } else { Ok(successor) }
    }

    /// The agent's state, the tail and the compaction, as one branch with their ids.
    fn surviving_entries(&self, context: &Context) -> Result<Vec<Value>> {
        let first_kept = context.items.first().map_or(usize::MAX, |item| item.entry);
        let repeated = self.repeated_requests(context)?;
        let mut in_tail = first_kept != usize::MAX;
        let mut settings = HashSet::new();
        let mut entries = Vec::new();
        for position in self.branch() {
            let may_stay = match self.index.entries[position].kind {
                Kind::Message(_) => in_tail && !repeated.contains(&position),
                Kind::Compaction { .. } | Kind::Reset { .. } => Some(position) == context.boundary,
                Kind::Edit { .. } | Kind::Other => true,
            };
            in_tail &= position != first_kept;
            if !may_stay {
                continue;
            }
            let mut entry = self.entry(position)?;
            let stays = match entry["type"].as_str().unwrap_or_default() {
                "leaf" => false,
                "custom" => entry["customType"] != append::FLUSH_MARK,
                other => {
                    SETTINGS.iter().find(|setting| **setting == other).is_none_or(|setting| settings.insert(setting))
                }
            };
            if stays {
                entry["id"] = self.id(position)?.into();
                entries.push(entry);
            }
        }
        entries.reverse();

        let ids: HashSet<_> = entries.iter().map(|entry| entry["id"].clone()).collect();
        let is_about_another = |entry: &Value| entry["type"] == "label" || entry["type"] == "context_edit";
        entries.retain(|entry| !is_about_another(entry) || ids.contains(&entry["targetId"]));
        let mut parent = Value::Null;
        for entry in &mut entries {
            entry["parentId"] = std::mem::replace(&mut parent, entry["id"].clone());
            if self.version() < 3 && entry["message"]["role"] == "hookMessage" {
                entry["message"]["role"] = "custom".into();
            }
        }
        if let Some(Value::Object(compaction)) = entries.last_mut() {
            let first_kept = context.items.first().map(|item| self.id(item.entry)).transpose()?;
            compaction.shift_remove("firstKeptEntryIndex");
            compaction.insert("firstKeptEntryId".into(), first_kept.map_or(parent, Value::from));
        }
        Ok(entries)
    }

    /// The last message is never among them: it may be waiting for its reply.
    fn repeated_requests(&self, context: &Context) -> Result<HashSet<usize>> {
        let mut last_sent = HashMap::new();
        let mut repeated = HashSet::new();
        let earlier = context.items.split_last().map_or(&[][..], |(_, earlier)| earlier);
        for item in earlier.iter().filter(|item| item.shape.role == Role::User) {
            let (message, sent) = (self.message(item)?, self.message_json(item)?["timestamp"].as_i64());
            let is_long = crate::text::chars(message.text.trim()) >= MIN_REPEATED_CHARS && message.images.is_empty();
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
