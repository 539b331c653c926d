//! Errors, text, JSON and durable writes. Nothing here knows what a conversation is.

pub mod durable;
mod error;
mod fallback;
pub mod json;
pub mod memory;
pub mod raw;
pub mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use error::IoContext;
pub use error::{Error, ErrorKind, Result};
pub use fallback::{Fallback, FallbackKind};

/// An environment variable. An empty one counts as unset.
pub fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `text` as an address, if it starts with `http://` or `https://`.
pub fn http_url(text: &str) -> Option<url::Url> {
    url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn is_same_origin(address: &str, url: &url::Url) -> bool {
    http_url(address).is_some_and(|address| address.origin() == url.origin())
}

pub fn is_loopback(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// The one door for files, locks and long work, which must stay off the async threads.
///
/// `work` runs to its end even if the caller stops waiting.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|stopped| stopped.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_is_shutting_down)) => std::future::pending().await,
    }
}

/// Lets the process's other threads go first. Only Linux has a priority for each thread.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}

/// No lock here guards a state that a panic could leave half-changed.
pub trait Unpoisoned<T> {
    fn unpoisoned(&self) -> MutexGuard<'_, T>;
}

impl<T> Unpoisoned<T> for Mutex<T> {
    fn unpoisoned(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
