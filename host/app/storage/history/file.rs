//! The history in `history.jsonl`.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use recap_core::{IoContext, Result};

use super::{Forgotten, History, line};
use crate::os::durable::{self, Access};

/// The file's size limit, which holds about 2,500 compactions.
const MAX_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(1);

pub fn read(path: &Path) -> Result<History> {
    let bytes = match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.cannot("read", path)?,
    };
    Ok(History::parse(bytes.split(|&byte| byte == b'\n')))
}

/// Appends a line without syncing it to disk, so a power cut may cost the last lines.
pub fn append(path: &Path, line: &str) -> Result<()> {
    let _lock = lock_beside(path).cannot("lock", path)?;
    let mut file = open(path).cannot("open", path)?;
    let (bytes, mut last) = (file.metadata().cannot("inspect", path)?.len(), [b'\n']);
    file.read_at(&mut last, bytes.saturating_sub(1)).cannot("read", path)?;
    let line_break = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{line_break}{line}\n").as_bytes()).cannot("write", path)?;
    if bytes > MAX_BYTES { rewrite(path, read(path)?, |records| records / 2) } else { Ok(()) }
}

pub fn forget(path: &Path, forgotten: &Forgotten) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let _lock = lock_beside(path).cannot("lock", path)?;
    let mut history = read(path)?;
    history.records.iter_mut().for_each(|record| _ = forgotten.apply(record));
    rewrite(path, history, |_| 0)
}

/// Replaces the file. `dropped` says how many of so many records stay only in the totals.
fn rewrite(path: &Path, mut history: History, dropped: fn(usize) -> usize) -> Result<()> {
    let kept = history.records.split_off(dropped(history.records.len()));
    let lines = [history.dropped_line()].into_iter().chain(kept.iter().map(line));
    durable::replace(path, Access::Private, String::from_iter(lines.map(|line| line + "\n")).as_bytes())
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Locks with a timeout, so that a suspended process that holds the lock cannot block compactions or their threads.
fn lock_beside(path: &Path) -> std::io::Result<File> {
    fs::create_dir_all(durable::folder(path))?;
    let (file, started) = (open(&path.with_extension("lock"))?, Instant::now());
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < TIMEOUT => {
                std::thread::sleep(Duration::from_millis(1))
            }
            outcome => return Ok(outcome.map(|()| file)?),
        }
    }
}
