//! The store as a PostgreSQL database, in the schema `recap`.

mod connection;
mod locks;
mod pool;
mod schema;
mod words;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use deadpool_postgres::{HookError, Object, Pool, PoolError};
use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::formats::fingerprint::Digest;
use recap_core::{Error, ErrorKind, Result};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_postgres::error::SqlState;

use super::{Isolation, TIMEOUT};
use crate::config::PostgresUrl;
pub use connection::PostgresConnection;
pub use locks::Lock;
use locks::Locks;

/// Exclusive work takes this lock, whose first key spells "RCAP". Locks with two keys never collide with a [`Lock`].
const WRITE_LOCK: &str = "SELECT pg_advisory_xact_lock(x'52434150'::integer, 0)";
/// A process keeps the pools of this many addresses, since a config may be reloaded with another password.
const MAX_POOLS: usize = 4;
/// Writers that wait for the lock must leave connections for readers, above all for that of the tokens.
const MAX_WRITERS: usize = 3;
/// This is enough to find that a database which was down is back.
const CONNECT_TIME_IF_DOWN: Duration = Duration::from_millis(250);

/// The connections live on a thread of their own, so they work for every runtime and for callers that block.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(1).thread_name("recap-postgres").enable_all().build().expect("a thread can be started")
});

pub struct Postgres {
    /// The address without its password.
    pub address: String,
    pool: Pool,
    locks: Locks,
    writers: Semaphore,
    is_down: AtomicBool,
}

#[derive(Debug, thiserror::Error)]
enum PostgresError {
    #[error(transparent)]
    Driver(#[from] tokio_postgres::Error),
    #[error("{0}")]
    Unusable(&'static str),
    /// A failure that has its fix already.
    #[error("{0}")]
    Explained(String),
    #[error("it does not answer in time")]
    Slow,
}

impl Postgres {
    /// Returns this process's pool for `url`. It connects when it is first used.
    pub fn at(url: &PostgresUrl) -> Result<Arc<Self>> {
        static POOLS: LazyLock<Mutex<LruCache<Digest, Arc<Postgres>>>> =
            LazyLock::new(|| LruCache::new(MAX_POOLS).into());
        let mut pools = POOLS.lock();
        if let Some(known) = pools.get(&url.digest) {
            return Ok(known.clone());
        }
        let new = Arc::new(Self {
            address: url.to_string(),
            pool: pool::new(url)?,
            locks: Locks::default(),
            writers: Semaphore::new(MAX_WRITERS),
            is_down: false.into(),
        });
        pools.insert(url.digest, new.clone());
        Ok(new)
    }

    pub fn with<T>(
        &self,
        isolation: Isolation,
        timeout: Duration,
        work: impl FnOnce(&PostgresConnection) -> Result<T>,
    ) -> Result<T> {
        let connecting = async {
            let turn = if isolation == Isolation::Exclusive { self.writers.acquire().await.ok() } else { None };
            Ok((turn, self.client().await?))
        };
        let connect_time = if self.is_down() { timeout.min(CONNECT_TIME_IF_DOWN) } else { timeout };
        let (_turn, client) = wait(connect_time, connecting).map_err(|error| self.explained(error))?;
        // A write that has its lock is worth finishing, however little time was left to wait for that.
        let timeout_of_statement = if isolation == Isolation::Exclusive { timeout + TIMEOUT } else { timeout };
        let connection = PostgresConnection::new(self, client, timeout_of_statement);
        let begin = match isolation {
            Isolation::None => return work(&connection).inspect(|_| connection.release()),
            Isolation::Snapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into(),
            // Each statement must see what the lock's last holder has written, whatever the database's default is.
            Isolation::Exclusive => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {}; {WRITE_LOCK}",
                timeout.as_millis().max(1)
            ),
        };
        connection.batch(&begin)?;
        let done = work(&connection);
        if done.is_ok() {
            connection.batch("COMMIT")?;
        } else if connection.has_failed() || connection.batch("ROLLBACK").is_err() {
            return done;
        }
        connection.release();
        done
    }

    /// Whether a server's last regular question went unanswered. A request then goes on without asking.
    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
    }

    /// Connecting goes on if the caller stops waiting, so that the next caller finds the connection.
    async fn client(&self) -> Result<Object, PostgresError> {
        let pool = self.pool.clone();
        match RUNTIME.spawn(async move { pool.get().await }).await {
            Ok(Ok(client)) => Ok(client),
            Ok(Err(PoolError::Backend(cause))) => Err(cause.into()),
            Ok(Err(PoolError::PostCreateHook(HookError::Message(cause)))) => {
                Err(PostgresError::Explained(cause.into()))
            }
            _ => Err(PostgresError::Slow),
        }
    }

    fn explained(&self, error: PostgresError) -> Error {
        let is_locked =
            matches!(&error, PostgresError::Driver(cause) if cause.code() == Some(&SqlState::LOCK_NOT_AVAILABLE));
        let cause = if is_locked { "it is locked by a long write. Try again".into() } else { error.with_fix() };
        // A server answers this kind with 503, so that callers try again.
        Error::new(ErrorKind::Busy, format!("cannot use the archive {}: {cause}", self.address))
    }
}

impl PostgresError {
    fn with_fix(self) -> String {
        const CHECK: &str = "Check that PostgreSQL is running, and recap.archive.url";
        let cause = match self {
            Self::Driver(cause) => cause,
            Self::Slow => return format!("{self}. {CHECK}"),
            _ => return self.to_string(),
        };
        // The server's details are left out, since they may quote a row.
        let Some(refusal) = cause.as_db_error() else {
            let cause = format!("{:#}", anyhow::Error::from(cause));
            let tls = "Name its authority's certificate with sslrootcert=FILE, or go without TLS with sslmode=disable";
            return format!("{cause}. {}", if cause.contains("TLS") { tls } else { CHECK });
        };
        let fix = match *refusal.code() {
            SqlState::INVALID_PASSWORD => "Check the user and the password in recap.archive.url",
            SqlState::INVALID_CATALOG_NAME => "Create that database, or change recap.archive.url",
            SqlState::INSUFFICIENT_PRIVILEGE => "Make this user the owner of the database, or of its schema recap",
            SqlState::UNDEFINED_OBJECT => "recap needs PostgreSQL 14 or later",
            SqlState::DISK_FULL => "Give its disk more room, or lower recap.archive.maxSize",
            _ => CHECK,
        };
        format!("{}. {fix}", refusal.message())
    }
}

/// Blocks until `work` is done. Unlike tokio's `block_on`, this also works on a runtime's own thread.
fn wait<T>(timeout: Duration, work: impl Future<Output = Result<T, PostgresError>>) -> Result<T, PostgresError> {
    let _timers = RUNTIME.enter();
    // A task that has used up its budget would wait for a scheduler that cannot run meanwhile.
    let work = tokio::task::unconstrained(tokio::time::timeout(timeout, work));
    futures_executor::block_on(work).unwrap_or(Err(PostgresError::Slow))
}
