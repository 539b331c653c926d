//! Transcripts on disk: OpenClaw's and pi's session files, OpenClaw's database, and those that are only read.
//!
//! A transcript only grows: nothing here changes a byte that was already written.

mod append;
mod context;
mod foreign;
mod index;
mod lineage;
mod lock;
mod parsed;
mod reading;
mod recall;
mod session_index;
mod shared;

mod source;
mod sqlite;
mod stubs;
mod successor;
mod warnings;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use recap_core::conversation::{Agents, Message, main_label};
use recap_core::formats::foreign::ForeignFormat;
use recap_core::formats::pi::link::LinkKind;
use recap_core::formats::pi::{self, Entry};
use recap_core::{Error, ErrorKind, IoContext, Result};
use serde_json::Value;

use crate::config::{self, Scope};
pub(crate) use context::{Context, Item};
use index::Index;
pub(crate) use lineage::Checkpoint;
use parsed::ParsedMessages;
pub(crate) use reading::Need;
use reading::USUAL_HEADER_BYTES;
pub(crate) use recall::Found;
pub(crate) use shared::SharedTranscript;
use source::Source;
pub(crate) use sqlite::session_keys;
pub(crate) use successor::new_path;
use warnings::Warnings;

/// How much of each end of the file is compared to tell a rewrite from an append.
const FINGERPRINT_BYTES: u64 = 4096;

/// A conversation on disk.
pub struct Transcript {
    path: PathBuf,
    source: Source,
    index: Index,
    parsed: ParsedMessages,
    /// The first and last bytes that were read.
    fingerprint: Vec<u8>,
    foreign: Option<foreign::Foreign>,
}

impl Transcript {
    /// Opens a transcript of OpenClaw, pi, Claude Code or Codex for reading. Damaged lines are skipped and listed by [`Self::warnings`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_any(path.as_ref(), None, Need::WHOLE_FILE)
    }

    /// Reads the session that has `key` in OpenClaw's SQLite database. The gateway may be running.
    pub fn open_session(database: impl AsRef<Path>, key: &str) -> Result<Self> {
        Self::open_any(database.as_ref(), Some(key), Need::WHOLE_FILE)
    }

    pub(crate) fn open_any(path: &Path, session: Option<&str>, need: Need) -> Result<Self> {
        let file = open_file(path, false)?;
        match (sqlite::is_database(&file), session) {
            (true, _) => {
                // Closing any handle of a file drops the locks that SQLite holds on it.
                drop(file);
                Self::in_memory(path, sqlite::export(path, session)?)
            }
            (false, None) => match foreign::detect(&file, path)? {
                Some(agent) => Self::import(path, file, agent),
                None => Self::read(path, Source::File(file), need),
            },
            (false, Some(_)) => {
                Err(Error::input(format!("{} is no database, so it takes no session key", path.display())))
            }
        }
    }

    /// The messages that the model sees next, shaped like pi's `buildSessionContext().messages`.
    pub fn context_messages(&self) -> Result<Vec<Value>> {
        let context = self.context()?;
        let rest = context.items.iter().map(|item| self.message_json(item));
        context.leading_messages().into_iter().map(Ok).chain(rest).collect()
    }

    /// Lists what is wrong with the file, by line.
    pub fn warnings(&self) -> Vec<String> {
        self.context().map_or_else(|error| vec![error.to_string()], |context| self.warnings_in(&context))
    }

    /// Opens a transcript that is held in memory. `name` is what error messages call it.
    pub(crate) fn in_memory(name: &Path, jsonl: Vec<u8>) -> Result<Self> {
        Self::read(name, Source::Memory(jsonl), Need::WHOLE_FILE)
    }

    fn read(path: &Path, source: Source, need: Need) -> Result<Self> {
        let (index, parsed) = (Index::default(), ParsedMessages::default());
        let mut transcript =
            Self { path: path.to_owned(), source, index, parsed, fingerprint: Vec::new(), foreign: None };
        transcript.read_first(need)?;
        transcript.fingerprint = transcript.read_fingerprint().cannot("read", path)?;
        Ok(transcript)
    }

    /// Reads what other processes appended. Fails if they did anything else to the file.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        if let Source::File(file) = &self.source {
            let replaced = !is_same_file(file, fs::metadata(&self.path));
            if replaced || self.read_fingerprint().ok().as_ref() != Some(&self.fingerprint) {
                return Err(self.changed());
            }
        }
        self.read_appended()?;
        self.fingerprint = self.read_fingerprint().cannot("read", &self.path)?;
        Ok(())
    }

    fn read_fingerprint(&self) -> std::io::Result<Vec<u8>> {
        let len = FINGERPRINT_BYTES.min(self.index.end);
        Ok([self.source.read(0, len as usize)?, self.source.read(self.index.end - len, len as usize)?].concat())
    }

    fn ends_mid_line(&self) -> bool {
        self.fingerprint.last() != Some(&b'\n')
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn version(&self) -> u32 {
        self.index.version
    }

    /// Returns the agent that wrote the transcript, or `None` for OpenClaw and pi.
    pub(crate) fn agent(&self) -> Option<ForeignFormat> {
        self.foreign.as_ref().map(|foreign| foreign.agent)
    }

    /// Returns the scope of the agent that the transcript belongs to, which selects its settings.
    pub(crate) fn scope(&self) -> Scope {
        scope_by(self.agent(), &self.path, self.entry(0).ok())
    }

    /// Returns the folder that its agent worked in, if the file names one.
    pub(crate) fn project(&self) -> Option<String> {
        Some(self.entry(0).ok()?.cwd().to_owned()).filter(|folder| !folder.is_empty())
    }

    /// Returns the label of whoever speaks in one of its messages.
    pub(crate) fn label(&self, message: &Message) -> String {
        main_label(message, Agents::named(self.scope().kind()))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.foreign.as_ref().map_or(self.index.end, |foreign| foreign.bytes)
    }

    /// The file's size just after the compaction that the context starts from.
    pub(crate) fn bytes_at_last_compaction(&self) -> u64 {
        let compaction = self.branch().find(|&position| self.is_compaction(position));
        compaction.map(|position| &self.index.entries[position]).map_or(0, |entry| entry.offset + u64::from(entry.len))
    }

    /// Whether some of its lines could not be used.
    pub(crate) fn is_damaged(&self) -> bool {
        !self.index.damage.is_empty()
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.source, Source::File(_))
    }

    pub(crate) fn leaf(&self) -> Option<usize> {
        self.index.leaf
    }

    /// The positions of the active branch, newest first.
    pub(crate) fn branch(&self) -> impl Iterator<Item = usize> {
        self.index.ancestors(self.index.leaf)
    }

    pub(crate) fn is_compaction(&self, position: usize) -> bool {
        matches!(self.index.entries[position].kind, LinkKind::Compaction { .. })
    }

    pub(crate) fn is_message(&self, position: usize) -> bool {
        matches!(self.index.entries[position].kind, LinkKind::Message(_))
    }

    /// The newest entry that starts before `offset`.
    pub(crate) fn entry_before(&self, offset: u64) -> usize {
        self.index.entries.partition_point(|entry| entry.offset < offset).saturating_sub(1)
    }

    pub(crate) fn compactions(&self, context: &Context) -> Compactions {
        let mut uncounted = 0;
        for position in self.index.ancestors(context.boundary).filter(|&position| self.is_compaction(position)) {
            match self.entry(position).ok().and_then(|entry| entry.recorded("count").as_u64()) {
                Some(count) => {
                    return Compactions { count: uncounted + count.min(u32::MAX.into()) as usize, is_exact: true };
                }
                None => uncounted += 1,
            }
        }
        Compactions { count: uncounted, is_exact: self.index.is_whole() }
    }

    /// The bytes after the header that the context did not need.
    pub(crate) fn unread_bytes(&self) -> u64 {
        self.index.start.saturating_sub(self.index.header_end())
    }

    pub(crate) fn warnings_in(&self, context: &Context) -> Vec<String> {
        let mut stray = Warnings::default();
        if let Some(newest) = self.index.newest_compaction.filter(|&newest| !self.branch().any(|it| it == newest)) {
            stray.add(
                self.index.entries[newest].line(),
                "the newest compaction is off the active branch, so it has no effect. \
                 An agent that has the file open causes this: stop it and compact again, or use a bridge",
            );
        }
        let listed = |warnings: &Warnings| {
            warnings.list(&self.source).cannot("read", &self.path).unwrap_or_else(|error| vec![error.to_string()])
        };
        let all = [&self.index.warnings(), &context.warnings, &stray];
        all.into_iter().flat_map(listed).chain(self.rotation_notice()).collect()
    }

    fn line(&self, position: usize) -> Result<Vec<u8>> {
        let entry = &self.index.entries[position];
        self.source.read(entry.offset, entry.len as usize).cannot("read", &self.path)
    }

    pub(crate) fn entry(&self, position: usize) -> Result<Entry> {
        let offset = self.index.entries[position].offset;
        match Entry::parse(&self.line(position)?) {
            Ok(entry) => entry.ok_or_else(|| self.changed()),
            Err(cause) => {
                Err(self.unusable_line(offset, format_args!("cannot be loaded, or nests over 128 deep ({cause})")))
            }
        }
    }

    /// An entry's id. Version 1 has none, so its entries go by position.
    pub(crate) fn id(&self, position: usize) -> Result<String> {
        if self.index.version == 1 {
            return Ok(position.to_string());
        }
        pi::entry_id(&self.line(position)?).ok_or_else(|| self.changed())
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(format!("cannot use {} as a transcript: {cause}", self.path.display()))
    }

    fn unusable_line(&self, offset: u64, problem: impl std::fmt::Display) -> Error {
        match self.source.line_numbers(vec![offset]).cannot("read", &self.path) {
            Ok(numbers) => self.unusable(format_args!("line {} {problem}", numbers[&offset])),
            Err(error) => error,
        }
    }

    pub(crate) fn changed(&self) -> Error {
        let problem = format!("another process rewrote or compacted {} meanwhile", self.path.display());
        Error::new(ErrorKind::Busy, format!("{problem}. Run the command again"))
    }
}

/// Like [`Transcript::scope`], but reads only the start of the file. An unreadable file belongs to no agent.
pub(crate) fn scope_of(path: &Path) -> Scope {
    let scope = open_file(path, false).and_then(|file| {
        if sqlite::is_database(&file) {
            return Ok(scope_by(None, path, None));
        }
        Ok(scope_by(foreign::detect(&file, path)?, path, header_of(file)))
    });
    scope.unwrap_or(Scope::Api)
}

fn header_of(file: File) -> Option<Entry> {
    let source = Source::File(file);
    let end = source.len().ok().filter(|&end| end > 0)?;
    let lines = source.lines(0..end.min(USUAL_HEADER_BYTES), end).ok()?;
    Entry::parse(lines.iter().next()?.1).ok()?
}

fn scope_by(format: Option<ForeignFormat>, path: &Path, header: Option<Entry>) -> Scope {
    let project = Path::new(header.as_ref().map_or("", Entry::cwd));
    Scope::Agent(match format {
        Some(ForeignFormat::ClaudeCode) => config::Agent::ClaudeCode,
        Some(ForeignFormat::Codex) => config::Agent::Codex,
        None if config::is_in_pis_folder(path, project) => config::Agent::Pi,
        None => config::Agent::Openclaw,
    })
}

fn is_same_file(file: &File, other: std::io::Result<fs::Metadata>) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    file.metadata().map(identity).ok() == other.map(identity).ok()
}

/// How often a conversation was compacted, in its file and the ones that it succeeds.
pub(crate) struct Compactions {
    pub count: usize,
    /// Whether `count` is exact. If not, there may be more in the part of the file that was not read.
    pub is_exact: bool,
}

fn open_file(path: &Path, for_appending: bool) -> Result<File> {
    // The file's type is checked first, because opening a pipe would block.
    if !fs::metadata(path).cannot("open", path)?.is_file() {
        return Err(Error::input(format!(
            "{} is not a file. Pass a transcript of OpenClaw, pi, Claude Code or Codex",
            path.display()
        )));
    }
    let action = if for_appending { "open for writing" } else { "open" };
    File::options().read(true).append(for_appending).open(path).cannot(action, path)
}
