//! Advisory locks, by which one replica writes a summary while the others wait.
//!
//! A summary may take minutes, so all locks of a process share one connection. PostgreSQL frees them as soon as that
//! closes, which it does when the process is killed.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use deadpool_postgres::{ClientWrapper, Object};
use parking_lot::Mutex;
use recap_core::Result;
use recap_core::formats::fingerprint::Digest;
use tokio::time::{sleep, timeout};
use tokio_postgres::types::Type;

use super::{Postgres, PostgresError, RUNTIME};

/// A request that could go on without its summary waits no longer than this for the database.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
/// A process that is frozen or cut off sends no heartbeat, and loses its locks after three.
const HEARTBEAT: Duration = Duration::from_secs(5);
const EXPIRY: &str = "SET idle_session_timeout = '15s'";

#[derive(Default)]
pub struct Locks(tokio::sync::Mutex<Option<Arc<Session>>>);

struct Session {
    client: ClientWrapper,
    /// PostgreSQL lets a session take its own lock again, so this keeps the tasks of one process apart.
    held: Mutex<HashSet<i64>>,
}

/// Dropping it frees the lock.
pub struct Lock {
    session: Arc<Session>,
    key: i64,
    may_be_held: bool,
}

impl Postgres {
    /// Returns `None` if somebody has the lock.
    pub async fn try_lock(&self, key: Digest) -> Result<Option<Lock>> {
        let key = i64::from_le_bytes(*key.first_chunk().expect("a digest has 32 bytes"));
        let locking = async {
            let session = self.session().await?;
            if !session.held.lock().insert(key) {
                return Ok(None);
            }
            // If the caller stops waiting, the statement may still take the lock.
            let mut lock = Lock { session, key, may_be_held: true };
            let taken =
                lock.session.client.query_typed("SELECT pg_try_advisory_lock($1)", &[(&key, Type::INT8)]).await?;
            lock.may_be_held = taken[0].get(0);
            Ok(Some(lock).filter(|lock| lock.may_be_held))
        };
        timeout(LOCK_TIMEOUT, locking).await.unwrap_or(Err(PostgresError::Slow)).map_err(|error| self.explained(error))
    }

    async fn session(&self) -> Result<Arc<Session>, PostgresError> {
        let mut current = self.locks.0.lock().await;
        if let Some(session) = current.as_ref().filter(|session| !session.client.is_closed()) {
            return Ok(session.clone());
        }
        let client = Object::take(self.client().await?);
        client.batch_execute(EXPIRY).await?;
        let session = Arc::new(Session { client, held: Mutex::default() });
        RUNTIME.spawn(keep_alive(Arc::downgrade(&session)));
        Ok(current.insert(session).clone())
    }
}

async fn keep_alive(session: Weak<Session>) -> Option<()> {
    loop {
        sleep(HEARTBEAT).await;
        session.upgrade()?.client.batch_execute("SELECT").await.ok()?;
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let (session, key) = (self.session.clone(), self.key);
        if !self.may_be_held {
            session.held.lock().remove(&key);
            return;
        }
        RUNTIME.spawn(async move {
            // If this fails, the connection is gone, and its locks with it.
            let _ = session.client.query_typed("SELECT pg_advisory_unlock($1)", &[(&key, Type::INT8)]).await;
            session.held.lock().remove(&key);
        });
    }
}
