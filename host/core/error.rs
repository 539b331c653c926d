//! The library's error type.

use std::fmt::Display;
use std::path::Path;

use crate::Fallback;

/// A result whose error is recap's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text names the cause and, where there is one, the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    fallback: Option<Box<Fallback>>,
}

/// What kind of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The configuration is invalid or incomplete.
    Config,
    /// The input is not a conversation that recap can use.
    Input,
    /// A file could not be read or written.
    Io,
    /// Another process holds the transcript, or changed it meanwhile.
    Busy,
    /// A plugin could not be loaded, or failed with no fallback allowed.
    Plugin,
    /// A model gave no usable answer.
    Model,
    /// `timeoutSeconds` ran out.
    Timeout,
    /// A turn does not fit the model's window, even after compaction.
    TooLarge,
    /// The archive is off, or has nothing for a handle or an entry.
    NotFound,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), fallback: None }
    }

    #[doc(hidden)]
    pub fn config(message: impl Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    #[doc(hidden)]
    pub fn input(message: impl Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    #[doc(hidden)]
    pub fn with_fallback(mut self, fallback: Fallback) -> Self {
        self.fallback = Some(Box::new(fallback));
        self
    }

    #[doc(hidden)]
    pub fn cannot(action: &str, path: &Path, cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The provider's failure, if one led to this error.
    pub fn fallback(&self) -> Option<&Fallback> {
        self.fallback.as_deref()
    }
}

/// Names the action and the file in an I/O error.
pub trait IoContext<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for std::io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::cannot(action, path, cause))
    }
}
