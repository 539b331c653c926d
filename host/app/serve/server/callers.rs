//! Whose token a request has. The named tokens are read each second, so a revoked one soon stops on every replica.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use recap_core::formats::fingerprint::Digest;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::ApiError;
use crate::engine::pipeline::Recap;
use crate::os::blocking;
use crate::storage::database::Database;
use crate::storage::tokens::{self, Tokens};

const READ_EVERY: Duration = Duration::from_secs(1);
const READ_TIMEOUT: Duration = Duration::from_secs(2);

/// The holder of a valid token.
#[derive(Clone)]
pub enum Holder {
    Operator,
    Caller(String),
}

pub struct Callers {
    recap: Recap,
    operator: SecretString,
    /// The names by the tokens' hashes. While the store cannot be read, the last ones hold, so that no turn fails.
    names: Mutex<HashMap<Digest, String>>,
    /// When the last read began, and whether it succeeded. It is locked during a read.
    last_read: tokio::sync::Mutex<Option<(Instant, bool)>>,
    /// A server on SQLite leaves the file alone until it has seen a named token.
    has_seen_one: AtomicBool,
}

impl Holder {
    pub fn into_name(self) -> Option<String> {
        match self {
            Self::Operator => None,
            Self::Caller(name) => Some(name),
        }
    }
}

impl Callers {
    pub fn new(recap: Recap, operator: SecretString) -> Arc<Self> {
        Arc::new(Self { recap, operator, names: Mutex::default(), last_read: None.into(), has_seen_one: false.into() })
    }

    /// Returns `None` for a token that is not valid. Fails if that cannot be told now.
    pub async fn holder_of(&self, token: &[u8]) -> Result<Option<Holder>, ApiError> {
        let token = token.trim_ascii();
        if self.is_operators(token) {
            return Ok(Some(Holder::Operator));
        } else if !tokens::has_shape(token) {
            return Ok(None);
        }
        self.has_seen_one.store(true, Relaxed);
        let known = || self.names.lock().get(&tokens::hash(token)).cloned().map(Holder::Caller);
        // The token may have been made a moment ago.
        if known().is_none() && !self.read().await {
            return Err(ApiError::busy("this server does not know the token, and cannot read the tokens now".into()));
        }
        Ok(known())
    }

    /// Whether `text` is, or may be, a token of recap's, which no upstream may see.
    pub fn may_be_token(&self, text: &[u8]) -> bool {
        self.is_operators(text.trim_ascii()) || tokens::has_shape(text.trim_ascii())
    }

    fn is_operators(&self, token: &[u8]) -> bool {
        token.ct_eq(self.operator.expose_secret().as_bytes()).into()
    }

    /// This also migrates a new database, and finds out when one is down or back.
    pub async fn keep_reading(self: Arc<Self>) {
        loop {
            if self.has_seen_one.load(Relaxed) || self.recap.setup().config.archive.url.is_some() {
                self.read().await;
            }
            tokio::time::sleep(READ_EVERY).await;
        }
    }

    /// Returns whether the tokens could be read. Requests that wait together share one read.
    async fn read(&self) -> bool {
        let (asked, mut last) = (Instant::now(), self.last_read.lock().await);
        if let Some((_, has_succeeded)) = last.filter(|(began, _)| *began >= asked) {
            return has_succeeded;
        }
        let (began, database) = (Instant::now(), Database::of(&self.recap.setup().config.archive));
        let read = {
            let database = database.clone();
            blocking(move || Tokens(database?).valid(READ_TIMEOUT)).await
        };
        if let Ok(Database::Postgres(server)) = database {
            server.set_down(read.is_err());
        }
        let has_succeeded = read.is_ok();
        match (read, last.replace((began, has_succeeded)).map(|(_, had_succeeded)| had_succeeded)) {
            (Ok(names), before) => {
                *self.names.lock() = names;
                before.filter(|it| !it).inspect(|_| tracing::info!("the archive's database answers again"));
            }
            (Err(cause), None | Some(true)) => tracing::warn!("requests go on without the database: {cause}"),
            (Err(_), Some(false)) => {}
        }
        has_succeeded
    }
}
