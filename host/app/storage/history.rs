//! The record of past compactions. It holds figures, ids and folders, and none of a conversation's text.
//!
//! The file has one line of JSON for each. Past its limit, the older half is replaced by one line with its totals.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use recap_core::text::count;
use recap_core::{IoContext, Result};
use serde::{Deserialize, Serialize};

use crate::os::durable::{self, Access};

/// The file's size limit, which holds about 2,500 compactions.
const MAX_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The id under which the archive keeps its summary. Older records have none.
    pub id: Option<String>,
    pub time: String,
    pub agent: String,
    /// The agent's id for its session, if it sent one.
    pub conversation: Option<String>,
    /// The folder that the agent worked in, if it said.
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sub_agent: bool,
    pub trigger: String,
    pub outcome: Outcome,
    pub summarizer: Option<String>,
    /// The provider's failure, without its message, which may quote the conversation.
    pub fallback: Option<Fallback>,
    /// The kind of error, if it failed.
    pub error: Option<String>,
    pub elapsed_ms: u64,
    pub messages_summarized: u64,
    pub model_tokens: u64,
    pub tokens_saved: u64,
    /// The outcome of archiving, or `None` if the archive was not used.
    pub archive: Option<Archiving>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub results_stubbed: u64,
    /// The planner's part, if one chose the moment or the cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<Planned>,
}

impl Record {
    /// Returns an id that is short enough to type, and all but unique among a few thousand.
    pub fn new_id() -> String {
        format!("{:010x}", fastrand::u64(..1 << 40))
    }

    pub fn local_time(&self) -> Option<jiff::civil::DateTime> {
        Some(self.time.parse::<jiff::Timestamp>().ok()?.to_zoned_datetime(jiff::tz::TimeZone::system()).datetime())
    }

    /// Returns the time to the minute, on this machine's clock.
    pub fn time_text(&self) -> String {
        self.local_time().map_or_else(|| self.time.clone(), |time| time.strftime("%F %R").to_string())
    }

    /// Says in a sentence or two what happened.
    pub fn description(&self) -> String {
        let failure = self.fallback.as_ref().map(|it| format!("{} failed ({}). ", it.provider, it.kind));
        let saved = count(self.tokens_saved as usize, "token");
        let outcome = match self.outcome {
            Outcome::Compacted => format!(
                "{} summarized {} in {:.2} s, which took {saved} out of the context.",
                self.summarizer.as_deref().unwrap_or_default(),
                count(self.messages_summarized as usize, "message"),
                self.elapsed_ms as f64 / 1000.0,
            ),
            Outcome::Stubbed => {
                format!("{} took {saved} out of the context.", count(self.results_stubbed as usize, "stub"))
            }
            Outcome::Discarded => "A summary was prepared, and then not needed.".into(),
            Outcome::NothingToGain => "There was nothing to gain.".into(),
            Outcome::Failed => format!("recap gave no summary ({}).", self.error.as_deref().unwrap_or_default()),
        };
        format!("{}: {}{outcome}", self.time_text(), failure.unwrap_or_default())
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    /// The id by which a later line may correct `net_cost`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    pub planner: String,
    pub is_cache_warm: bool,
    /// The tokens that had to be written to the cache again.
    pub cache_tokens_lost: u64,
    /// How much dearer the change made the next request, in the price of an input token. A saving is negative.
    pub net_cost: i64,
    /// Whether `net_cost` comes from the model service's own figures.
    pub is_measured: bool,
}

/// A line that follows a record, since the service reports its usage only after the change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    /// The id in the record.
    pub measured: u32,
    pub net_cost: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Compacted,
    NothingToGain,
    Failed,
    /// A model wrote a summary ahead of time, and no request came to need it.
    Discarded,
    /// Tool results became stubs.
    Stubbed,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Archiving {
    Stored,
    /// The span was stored, but the archive no longer had the spans before it.
    EarlierLost,
    /// The span was left out on purpose, since its conversation had been erased.
    Forgotten,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Fallback {
    pub provider: String,
    pub kind: String,
}

/// The totals since the file was started, which never decrease.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    pub compactions: u64,
    pub failures: u64,
    pub fallbacks: u64,
    pub archive_failures: u64,
    pub elapsed_ms: u64,
    pub model_tokens: u64,
    pub tokens_saved: u64,
}

impl Totals {
    fn add(&mut self, record: &Record) {
        self.compactions += u64::from(record.outcome == Outcome::Compacted);
        self.failures += u64::from(record.outcome == Outcome::Failed);
        self.fallbacks += u64::from(record.fallback.is_some());
        self.archive_failures += u64::from(matches!(record.archive, Some(Archiving::EarlierLost | Archiving::Failed)));
        self.elapsed_ms = self.elapsed_ms.saturating_add(record.elapsed_ms);
        self.model_tokens = self.model_tokens.saturating_add(record.model_tokens);
        self.tokens_saved = self.tokens_saved.saturating_add(record.tokens_saved);
    }
}

#[derive(Serialize, Deserialize)]
struct Dropped {
    earlier: Totals,
}

#[derive(Default)]
pub struct History {
    /// The records, the oldest first.
    pub records: Vec<Record>,
    /// The totals of the records that were dropped.
    earlier: Totals,
}

impl History {
    /// Reads the history, skipping any line that a killed process left incomplete.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = match fs::read(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.cannot("read", path)?,
        };
        let mut history = Self::default();
        for line in bytes.split(|&byte| byte == b'\n') {
            if let Ok(record) = serde_json::from_slice(line) {
                history.records.push(record);
            } else if let Ok(Dropped { earlier }) = serde_json::from_slice(line) {
                history.earlier = earlier;
            } else if let Ok(Measured { measured, net_cost }) = serde_json::from_slice(line) {
                let mut planned = history.records.iter_mut().rev().filter_map(|record| record.planned.as_mut());
                if let Some(planned) = planned.find(|planned| planned.id == Some(measured)) {
                    (planned.net_cost, planned.is_measured) = (net_cost, true);
                }
            }
        }
        Ok(history)
    }

    pub fn totals(&self) -> Totals {
        let mut totals = self.earlier.clone();
        self.records.iter().for_each(|record| totals.add(record));
        totals
    }

    /// Keeps the records that are `wanted`, and counts only those.
    pub fn filtered(mut self, wanted: impl Fn(&Record) -> bool) -> Self {
        self.records.retain(wanted);
        Self { earlier: Totals::default(), ..self }
    }

    fn replace(&self, path: &Path) -> Result<()> {
        let text = line(&Dropped { earlier: self.earlier.clone() }) + &String::from_iter(self.records.iter().map(line));
        durable::replace(path, Access::Private, text.as_bytes())
    }
}

/// Appends a record without syncing it to disk, so a power cut may cost the last lines.
pub fn append(path: &Path, record: &impl Serialize) -> Result<()> {
    let _lock = lock_beside(path).cannot("lock", path)?;
    let mut file = open(path).cannot("open", path)?;
    let (bytes, mut last) = (file.metadata().cannot("inspect", path)?.len(), [b'\n']);
    file.read_at(&mut last, bytes.saturating_sub(1)).cannot("read", path)?;
    let line_break = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{line_break}{}", line(record)).as_bytes()).cannot("write", path)?;
    if bytes > MAX_BYTES { drop_older_half(path) } else { Ok(()) }
}

/// Takes the ids and folders of forgotten `sessions`, each given with its agent, out of the records. The figures stay.
pub fn forget(path: &Path, sessions: &[(String, String)]) -> Result<()> {
    if sessions.is_empty() || !path.exists() {
        return Ok(());
    }
    let _lock = lock_beside(path).cannot("lock", path)?;
    let mut history = History::read(path)?;
    for Record { agent, conversation, project, .. } in &mut history.records {
        let id = conversation.take_if(|id| sessions.iter().any(|session| (&session.0, &session.1) == (agent, id)));
        project.take_if(|_| id.is_some());
    }
    history.replace(path)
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

fn drop_older_half(path: &Path) -> Result<()> {
    let mut history = History::read(path)?;
    let kept = history.records.split_off(history.records.len() / 2);
    History { earlier: history.totals(), records: kept }.replace(path)
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only text and numbers") + "\n"
}
