//! Finding the agents' histories.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;
use serde::de::IgnoredAny;

use crate::config::{OpenclawPaths, claude_folder, codex_folder, codex_session_folders, moved_pi_sessions, pi_folder};
use crate::storage::transcript::session_keys;

/// Beside a session, OpenClaw keeps copies of it and a trace of its runs.
const NO_SESSIONS: [&str; 2] = [".checkpoint.", ".trajectory."];
const OPENCLAW_DATABASE: &str = "openclaw-agent.sqlite";
/// A file is told from its start.
const START_BYTES: u64 = 64 << 10;

/// Where one conversation is stored.
pub struct Source {
    pub path: PathBuf,
    /// Its key, if the file is OpenClaw's database.
    pub session: Option<String>,
    /// Its share of the file's size.
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Skipped {
    pub file: String,
    pub kind: SkipKind,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SkipKind {
    Empty,
    Damaged,
    #[strum(to_string = "of another kind")]
    Foreign,
    Unreadable,
}

/// Returns the folders in which Claude Code, Codex, pi and OpenClaw keep their conversations.
pub fn usual_folders(openclaw: &OpenclawPaths) -> Vec<PathBuf> {
    let agents = openclaw.state.iter().flat_map(|state| std::fs::read_dir(state.join("agents"))).flatten().flatten();
    let of_openclaw =
        agents.flat_map(|it| [it.path().join("sessions"), it.path().join("agent").join(OPENCLAW_DATABASE)]);
    let folders = [claude_folder().join("projects"), pi_folder().join("sessions")].into_iter();
    let folders = folders
        .chain(codex_session_folders(&codex_folder()))
        .chain(moved_pi_sessions(Path::new(".")))
        .chain(of_openclaw);
    folders.filter(|folder| folder.exists()).collect()
}

/// Returns the conversations in `paths` at any depth, the latest first, and what could not be looked at.
pub fn find(paths: &[PathBuf]) -> (Vec<Source>, Vec<Skipped>) {
    let (mut files, mut skipped) = (Vec::new(), Vec::new());
    for path in paths {
        for entry in ignore::WalkBuilder::new(path).standard_filters(false).sort_by_file_name(Ord::cmp).build() {
            match entry {
                Ok(entry) if entry.path().is_dir() || entry.depth() > 0 && !may_be_session(entry.path()) => {}
                Ok(entry) => files.push(entry.into_path()),
                Err(error) => skipped.push(Skipped::new(path, SkipKind::Unreadable, error)),
            }
        }
    }
    let mut files =
        files.into_iter().unique_by(|file| file.canonicalize().unwrap_or_else(|_| file.clone())).collect_vec();
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.metadata().and_then(|it| it.modified()).ok()));
    let mut sources = Vec::new();
    for path in files {
        let bytes = path.metadata().map_or(0, |file| file.len());
        match session_keys(&path) {
            Ok(None) => sources.push(Source { path, session: None, bytes }),
            Ok(Some(keys)) => {
                let bytes = bytes / keys.len().max(1) as u64;
                sources.extend(keys.into_iter().map(|key| Source { path: path.clone(), session: Some(key), bytes }));
            }
            Err(error) => skipped.push(Skipped::unusable(&path, error)),
        }
    }
    (sources, skipped)
}

/// OpenClaw renames a session that was reset, and Codex compresses an old one, so the name may go on after `.jsonl`.
fn may_be_session(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_transcript =
        [".jsonl", ".jsonl.zst"].iter().any(|ending| name.ends_with(ending)) || name.contains(".jsonl.reset.");
    is_transcript && !NO_SESSIONS.iter().any(|mark| name.contains(mark)) || name == OPENCLAW_DATABASE
}

impl Skipped {
    pub fn new(path: &Path, kind: SkipKind, reason: impl ToString) -> Self {
        Self { file: path.display().to_string(), kind, reason: reason.to_string() }
    }

    /// Describes a file that does not open as a transcript.
    pub fn unusable(path: &Path, reason: impl ToString) -> Self {
        let mut start = Vec::new();
        let read = path.is_file().then(|| File::open(path)?.take(START_BYTES).read_to_end(&mut start));
        let kind =
            if matches!(read, Some(Ok(_))) { kind_of(&String::from_utf8_lossy(&start)) } else { SkipKind::Unreadable };
        Self::new(path, kind, reason)
    }
}

fn kind_of(start: &str) -> SkipKind {
    let first_line = start.trim_start_matches('\u{feff}').trim().lines().next().unwrap_or_default();
    let is_cut_here = start.len() as u64 >= START_BYTES;
    let is_json = serde_json::from_str::<IgnoredAny>(first_line).map_or_else(|it| it.is_eof() && is_cut_here, |_| true);
    match first_line.chars().next() {
        None => SkipKind::Empty,
        Some('{' | '\0') if !is_json => SkipKind::Damaged,
        Some(_) => SkipKind::Foreign,
    }
}
