//! Writing so that the result is there whole or not at all, whenever the process dies.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::IoContext;
use crate::{Error, ErrorKind, Result};

/// Creates `path`. An existing file is never replaced.
pub fn create(path: &Path, mode: u32, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    refuse_existing(path)?;
    let created = stage(path, mode, write).and_then(|staged| Ok(staged.persist_noclobber(path)?));
    created.and_then(|_| sync_folder(path)).cannot("write", path)
}

/// Puts `content` in the place of `path`, and makes its folder if need be.
pub fn replace(path: &Path, mode: u32, content: &[u8]) -> Result<()> {
    let staged = fs::create_dir_all(folder(path)).and_then(|()| stage(path, mode, |file| file.write_all(content)));
    staged.and_then(|staged| Ok(staged.persist(path)?)).and_then(|_| sync_folder(path)).cannot("write", path)
}

/// Appends all of `bytes` or none, and returns where they start.
pub fn append(file: &mut File, bytes: &[u8]) -> io::Result<u64> {
    // One `write`, unlike `write_all`, cannot let another process's line into the middle of ours.
    let written = file.write(bytes)?;
    let end = file.stream_position()?;
    let start = end - written as u64;
    let outcome = if written == bytes.len() { file.sync_data() } else { Err(io::ErrorKind::StorageFull.into()) };
    if outcome.is_err() && file.metadata()?.len() == end {
        // A torn line would swallow the next entry that the agent appends.
        file.set_len(start)?;
    }
    outcome.map(|()| start)
}

pub fn refuse_existing(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(_) => Err(Error::new(
            ErrorKind::Io,
            format!("{} already exists. Remove it or choose another name", path.display()),
        )),
        Err(_) => Ok(()),
    }
}

pub fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A synced temporary file beside `path`, ready to be renamed to it.
fn stage(path: &Path, mode: u32, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<NamedTempFile> {
    let permissions = Permissions::from_mode(mode);
    let staged = tempfile::Builder::new().prefix(".recap-").permissions(permissions).tempfile_in(folder(path))?;
    let mut writer = io::BufWriter::new(staged.as_file());
    write(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    Ok(staged)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(folder(path))?.sync_all()
}
