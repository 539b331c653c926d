//! Writing so that what was stored before stays whole, whenever the process dies.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use recap_core::{Error, ErrorKind, IoContext, Result};
use rustix::fs::{CWD, RenameFlags, renameat_with};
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

/// Replaces a file that keeps its owner and its mode, or creates a private one. Only one process may do so at a time.
///
/// If `path` is a link, as into a folder of dotfiles, it stays one.
pub fn rewrite(path: &Path, content: &[u8]) -> Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    discard_staged(path);
    let (staged, original) = (staged_for(path), fs::metadata(path));
    let write = || {
        fs::create_dir_all(folder(path))?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&staged)?;
        original.iter().for_each(|original| share_like(&file, original, original.mode() & 0o777));
        file.write_all(content)?;
        file.sync_all().and_then(|()| fs::rename(&staged, path)).and_then(|()| sync_folder(path))
    };
    write().inspect_err(|_| discard_staged(path)).cannot("write", path)
}

/// Removes `dir` with all that it holds. It leaves its place in one step.
pub fn remove_folder(dir: &Path) -> Result<()> {
    let dir = &dir.canonicalize().cannot("find", dir)?;
    fs::rename(dir, staged_for(dir)).and_then(|()| fs::remove_dir_all(staged_for(dir))).cannot("remove", dir)
}

/// Removes what [`rewrite`], [`replace_files`] or [`remove_folder`] left beside `path` when its process was killed.
pub fn discard_staged(path: &Path) {
    let staged = staged_for(&path.canonicalize().unwrap_or_else(|_| path.into()));
    let _ = fs::remove_file(&staged).or_else(|_| fs::remove_dir_all(&staged));
}

fn staged_for(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.recap-staged", path.file_name().unwrap_or_default().display()))
}

/// Puts the files that `write` makes into `dir` in one step, so that no reader finds old and new ones mixed.
pub fn replace_files(dir: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let dir = &dir.canonicalize().unwrap_or_else(|_| dir.into());
    discard_staged(dir);
    let staged = staged_for(dir);
    write(&staged)?;
    let swap = || {
        if !dir.exists() {
            return fs::rename(&staged, dir);
        }
        renameat_with(CWD, &staged, CWD, dir, RenameFlags::EXCHANGE)?;
        // What others have put into the folder stays.
        for old in fs::read_dir(&staged)?.collect::<io::Result<Vec<_>>>()? {
            if dir.join(old.file_name()).symlink_metadata().is_err() {
                fs::rename(old.path(), dir.join(old.file_name()))?;
            }
        }
        fs::remove_dir_all(&staged)
    };
    swap().and_then(|()| sync_folder(dir)).cannot("write", dir)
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
        share_like(staged.as_file(), &original, original.mode() & 0o666 | 0o600);
    }
    let mut writer = io::BufWriter::new(staged.as_file());
    write(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    Ok(staged)
}

/// Copies the owner, and sets `mode`. Only root may chown, and some file systems have no owners; a failure only narrows access.
fn share_like(file: &File, original: &Metadata, mut mode: u32) {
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
