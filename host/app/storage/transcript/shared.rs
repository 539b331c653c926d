//! A transcript for async code, which reaches the file only through [`blocking`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use recap_core::formats::pi::Entry;
use recap_core::{IoContext, Result};
use tokio::sync::Mutex;

use super::source::Source;
use super::{Need, Transcript, foreign, lock, open_file, sqlite, successor};
use crate::config::Scope;
use crate::os::blocking;
use crate::os::durable::{self, Access};

pub struct SharedTranscript {
    transcript: Arc<Mutex<Transcript>>,
    /// The file's path as of the last work that was awaited. Rotation changes it.
    path: PathBuf,
    pub scope: Scope,
}

impl From<Transcript> for SharedTranscript {
    fn from(transcript: Transcript) -> Self {
        Self { path: transcript.path.clone(), scope: transcript.scope(), transcript: Arc::new(transcript.into()) }
    }
}

impl SharedTranscript {
    /// Opens any transcript for reading.
    pub async fn open(path: &Path, session: Option<&str>, need: Need) -> Result<Self> {
        let (path, session) = (path.to_owned(), session.map(String::from));
        blocking(move || Transcript::open_any(&path, session.as_deref(), need)).await.map(Self::from)
    }

    /// Opens a session file for appending, once no other process holds it.
    pub async fn lock(path: &Path, timeout: Duration, need: Need) -> Result<Self> {
        let owned = path.to_owned();
        let file = blocking(move || {
            let file = open_file(&owned, false)?;
            match foreign::detect(&file, &owned)? {
                Some(agent) => Err(foreign::refuse_writing(agent, &owned)),
                None if sqlite::is_database(&file) => Err(sqlite::refuse_writing(&owned)),
                None => open_file(&owned, true),
            }
        });
        let file = file.await?;
        lock::exclude_recap(&file, path, timeout).await?;
        lock::wait_for_openclaw(path, timeout).await?;
        let path = path.to_owned();
        blocking(move || {
            let transcript = Transcript::read(&path, Source::File(file), need)?;
            if let Err(error) = transcript.finish_rotation(timeout) {
                tracing::warn!("an earlier rotation could not be finished: {error}");
            }
            transcript.refuse_rotated()?;
            Ok(transcript.into())
        })
        .await
    }

    /// Like [`Self::lock`], and starts a conversation at `path` if there is none.
    pub async fn lock_or_start(path: &Path, timeout: Duration) -> Result<Self> {
        let new = path.to_owned();
        let start = move || {
            if new.exists() {
                return Ok(());
            }
            std::fs::create_dir_all(durable::folder(&new)).cannot("create the folder of", &new)?;
            let cwd = std::env::current_dir().unwrap_or_default();
            let header = Entry::header(3, &successor::session_id(&new), cwd.to_string_lossy().into());
            durable::create(&new, Access::Private, |file| writeln!(file, "{header}"))
        };
        blocking(start).await?;
        Self::lock(path, timeout, Need::WHOLE_FILE).await
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `work` on the transcript. Once begun, it finishes even if its caller is cancelled, and later work waits.
    pub async fn with<T: Send + 'static>(&mut self, work: impl FnOnce(&mut Transcript) -> T + Send + 'static) -> T {
        let mut transcript = self.transcript.clone().lock_owned().await;
        let outcome;
        (outcome, self.path) = blocking(move || (work(&mut transcript), transcript.path.clone())).await;
        outcome
    }

    pub async fn log_warnings(&mut self) {
        for warning in self.with(|transcript| transcript.warnings()).await {
            tracing::warn!("{}: {warning}", self.path.display());
        }
    }

    pub async fn wait_for_openclaw(&self, timeout: Duration) -> Result<()> {
        lock::wait_for_openclaw(&self.path, timeout).await
    }
}
