//! Finds the recorded conversations among the paths that `recap eval` is given.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use itertools::Itertools;

use crate::cli::{GlobalOptions, terminal};
use crate::eval::cases::{self, Case};
use crate::eval::replay::Recording;
use crate::storage::transcript::Transcript;

/// Replaces each folder with the transcripts in it, at any depth. A path that does not exist is a typing mistake.
pub fn files_in(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        ensure!(path.exists(), "there is no file or folder {}. Check the path", path.display());
        for entry in ignore::WalkBuilder::new(path).standard_filters(false).sort_by_file_name(Ord::cmp).build() {
            match entry {
                Ok(entry) if entry.path().is_dir() => {}
                Ok(entry) if entry.depth() > 0 && entry.path().extension().is_none_or(|it| it != "jsonl") => {}
                Ok(entry) => files.push(entry.into_path()),
                Err(error) => terminal::warning(&format!("skipped: {error}")),
            }
        }
    }
    Ok(files.into_iter().unique_by(|file| file.canonicalize().unwrap_or_else(|_| file.clone())).collect())
}

pub fn open(file: &Path, options: &GlobalOptions) -> Option<Transcript> {
    unless_unreadable(options.open(file))
}

fn unless_unreadable<T>(read: recap_core::Result<T>) -> Option<T> {
    read.inspect_err(|error| terminal::warning(&format!("skipped: {error}"))).ok()
}

/// Leaves out the conversations in which no request was answered.
pub fn replayable(files: &[PathBuf], options: &GlobalOptions) -> Vec<Recording> {
    let read = |file: &PathBuf| unless_unreadable(Recording::of(&open(file, options)?));
    files.iter().filter_map(read).filter(|recording| recording.requests() > 0).collect()
}

pub fn cases(files: &[PathBuf], options: &GlobalOptions) -> Vec<Case> {
    let (mut all, mut short) = (Vec::new(), Vec::new());
    for file in files {
        match open(file, options).and_then(|transcript| unless_unreadable(cases::of(&transcript))) {
            Some(cases) if cases.is_empty() => short.push(file.display()),
            cases => all.extend(cases.into_iter().flatten()),
        }
    }
    match &short[..] {
        [] => {}
        [file] => terminal::warning(&format!("{file} is too short to compact and go on from, so it is left out")),
        [file, others @ ..] => terminal::warning(&format!(
            "{file} and {} more are too short to compact and go on from, so they are left out",
            others.len()
        )),
    }
    all
}
