//! Writing so that what was stored before stays whole, whenever the process dies.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use recap_core::{Error, ErrorKind, IoContext, Result};
use tempfile::NamedTempFile;

/// The permissions of a new file.
pub enum Access {
    Private,
    Public,
    /// The same users as the original file, so that a run under `sudo` locks no agent out.
    Like(Metadata),
}

/// Creates `path`. An existing file is never replaced.
pub fn create(path: &Path, access: Access, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    refuse_existing(path)?;
    fs::metadata(folder(path)).cannot("find the folder of", path)?;
    let created = stage(path, access, write).and_then(|staged| Ok(staged.persist_noclobber(path)?));
    created.and_then(|_| sync_folder(path)).cannot("write", path)
}

/// Puts `content` in the place of `path`, and makes its folder if need be.
pub fn replace(path: &Path, access: Access, content: &[u8]) -> Result<()> {
    let staged = fs::create_dir_all(folder(path)).and_then(|()| stage(path, access, |file| file.write_all(content)));
    staged.and_then(|staged| Ok(staged.persist(path)?)).and_then(|_| sync_folder(path)).cannot("write", path)
}

/// Appends `bytes`, and returns where they start. An error leaves none of them.
///
/// A kill can leave a part, since the kernel stops a write between two pages. Readers must expect a torn end.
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

/// Writes and syncs a temporary file beside `path`, ready to be renamed to it.
fn stage(
    path: &Path,
    access: Access,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let permissions = Permissions::from_mode(if matches!(access, Access::Public) { 0o644 } else { 0o600 });
    let staged = tempfile::Builder::new().prefix(".recap-").permissions(permissions).tempfile_in(folder(path))?;
    if let Access::Like(original) = access {
        share_like(staged.as_file(), &original);
    }
    let mut writer = io::BufWriter::new(staged.as_file());
    write(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    Ok(staged)
}

/// Copies owner and mode. Only root may chown, and some file systems have no owners; a failure only narrows access.
fn share_like(file: &File, original: &Metadata) {
    let mut mode = original.mode() & 0o666 | 0o600;
    if fchown(file, None, Some(original.gid())).is_err() {
        // The file stays in our own group, which gets no more access than everyone has.
        mode &= !0o060 | (mode << 3);
    }
    let _ = file.set_permissions(Permissions::from_mode(mode));
    let _ = fchown(file, Some(original.uid()), None);
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(folder(path))?.sync_all()
}
