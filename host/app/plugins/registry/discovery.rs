//! Which files the plugin folders hold. Nothing here opens one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use recap_core::FallbackKind;
use recap_sandbox::{CodeKind, Failure};

use crate::config::nearest;

/// The endings of the declaration files that `plugin new` puts beside a script, for editors.
const DECLARATIONS: [&str; 2] = [".d.ts", ".pyi"];

/// Every file in the folders that is neither hidden nor a declaration, a folder at a time and then by name.
pub fn files(dirs: &[PathBuf]) -> Vec<PathBuf> {
    let is_visible = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.starts_with('.') && !DECLARATIONS.iter().any(|ending| name.ends_with(ending))
    };
    let files_in = |dir| {
        let visible = fs::read_dir(dir).into_iter().flatten().flatten().filter(is_visible);
        visible.map(|entry| entry.path()).filter(|path| !path.is_dir()).sorted()
    };
    dirs.iter().unique_by(|dir| fs::canonicalize(dir).ok()).flat_map(files_in).collect()
}

pub fn id_of(path: &Path) -> Option<&str> {
    CodeKind::of(path).and(path.file_stem()?.to_str())
}

/// Returns the `files` that have `id`. If a component is among them, scripts are left out.
pub fn candidates<'a>(id: &str, files: &'a [PathBuf]) -> Vec<&'a PathBuf> {
    let named = files.iter().filter(|file| id_of(file) == Some(id));
    let (components, scripts): (Vec<_>, _) = named.partition(|file| CodeKind::of(file) == Some(CodeKind::Component));
    if components.is_empty() { scripts } else { components }
}

/// Finds the one file for `id`. `other_ids` are the ids that need no file.
pub fn locate(id: &str, dirs: &[PathBuf], other_ids: &[String]) -> Result<PathBuf, Failure> {
    let files = files(dirs);
    match candidates(id, &files).as_slice() {
        [file] => Ok(file.to_path_buf()),
        [first, second, ..] => Err(Failure::load(format!(
            "both {} and {} have this id. Remove or rename one",
            first.display(),
            second.display()
        ))),
        [] if id.contains('/') || CodeKind::of(Path::new(id)).is_some() => Err(Failure::new(
            FallbackKind::UnknownProvider,
            "that names a file, and a plugin goes by its id. The id of ./mine.js is `mine`: pass that with \
             `--plugins .`, or install the file with `recap plugin install`",
        )),
        [] => {
            let ids: Vec<_> =
                other_ids.iter().map(String::as_str).chain(files.iter().filter_map(|file| id_of(file))).collect();
            let folders: Vec<_> = dirs.iter().map(|dir| dir.display().to_string()).collect();
            let folders = if folders.is_empty() { "any plugin folder".into() } else { folders.join(", ") };
            let hint = nearest(id, ids.iter().copied()).map_or(String::new(), |id| format!(" (did you mean {id}?)"));
            let message =
                format!("there is no {id}.wasm, {id}.js or {id}.py in {folders}. Ids found: {}{hint}", ids.join(", "));
            Err(Failure::new(FallbackKind::UnknownProvider, message))
        }
    }
}

/// A file's metadata, which changes whenever the content behind its path may have changed, through any link.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stamp {
    pub path: PathBuf,
    state: Option<(u64, u64, i64, i64)>,
}

impl Stamp {
    pub fn of(path: PathBuf) -> Self {
        let state = fs::metadata(&path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        Self { path, state }
    }
}
