//! Waiting for other writers.
//!
//! recap processes exclude each other with `flock`, which the kernel releases
//! however a process ends. OpenClaw's lock file is respected but never created,
//! since OpenClaw removes one that names any other program.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use recap_core::{Error, ErrorKind, IoContext, Result};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use crate::os::blocking;

const POLL: Duration = Duration::from_millis(50);
/// OpenClaw's own rules for when a lock file no longer counts.
const STALE_AFTER: jiff::SignedDuration = jiff::SignedDuration::from_mins(30);
const UNREADABLE_STALE_AFTER: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenClawLock {
    pid: i32,
    created_at: String,
    starttime: Option<u64>,
}

/// Takes recap's lock on `file`. It lasts until the file is closed.
pub async fn exclude_recap(file: &File, path: &Path, timeout: Duration) -> Result<()> {
    // `try_lock` never blocks, so it needs no thread of its own.
    wait(path, timeout, || std::future::ready(try_lock(file, path))).await
}

/// Takes recap's lock on `file` once OpenClaw has none on `path`. It blocks its thread meanwhile.
pub fn exclude_all(file: &File, path: &Path, timeout: Duration) -> Result<()> {
    let started = Instant::now();
    while let Some(holder) = try_lock(file, path)?.or_else(|| holder(&path.with_added_extension("lock"))) {
        if started.elapsed() >= timeout {
            return Err(Error::new(ErrorKind::Busy, format!("{} is locked by {holder}", path.display())));
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// Tries to take the lock. Returns who holds it if that fails.
fn try_lock(file: &File, path: &Path) -> Result<Option<String>> {
    match file.try_lock() {
        Ok(()) => Ok(None),
        Err(TryLockError::WouldBlock) => Ok(Some("another recap process".into())),
        Err(TryLockError::Error(cause)) => Err(cause).cannot("lock", path),
    }
}

pub async fn wait_for_openclaw(path: &Path, timeout: Duration) -> Result<()> {
    let look = |path: PathBuf| {
        let lock = fs::canonicalize(&path).cannot("find", &path)?.with_added_extension("lock");
        Ok(holder(&lock).map(|holder| format!("{holder} (see {})", lock.display())))
    };
    wait(path, timeout, || {
        let path = path.to_owned();
        blocking(move || look(path))
    })
    .await
}

async fn wait<F>(path: &Path, timeout: Duration, holder: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<Option<String>>>,
{
    let started = Instant::now();
    let mut announced = false;
    while let Some(holder) = holder().await? {
        let locked = format!("{} is locked by {holder}", path.display());
        if started.elapsed() >= timeout {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("{locked}. Nothing was written; try again when it is done"),
            ));
        }
        if !std::mem::replace(&mut announced, true) {
            tracing::warn!("{locked}; waiting up to {timeout:?}");
        }
        sleep(POLL).await;
    }
    Ok(())
}

fn holder(lock: &Path) -> Option<String> {
    let age = fs::metadata(lock).ok()?.modified().ok()?.elapsed().unwrap_or_default();
    let owner = fs::read(lock).ok().and_then(|json| serde_json::from_slice::<OpenClawLock>(&json).ok());
    let Some((created, owner)) = owner.and_then(|owner| Some((owner.created_at.parse().ok()?, owner))) else {
        return (age < UNREADABLE_STALE_AFTER).then(|| "a process that is just taking the lock".into());
    };
    let alive = test_kill_process(Pid::from_raw(owner.pid.max(0))?) != Err(Errno::SRCH);
    let pid_was_reused = owner.starttime.zip(start_time(owner.pid)).is_some_and(|(then, now)| then != now);
    let fresh = jiff::Timestamp::now().duration_since(created) < STALE_AFTER;
    (alive && fresh && !pid_was_reused).then(|| format!("process {}", owner.pid))
}

/// Field 22 of the process's `stat`, counted from after its name, which may hold spaces.
fn start_time(pid: i32) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
}
