//! A plugin's file as bytes, not yet parsed or validated.

use std::path::Path;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::threads::blocking;

/// A Python component with dependencies takes 20 to 40 MB.
pub const MAX_CODE_BYTES: usize = 128 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CodeKind {
    Component,
    Script(ScriptLanguage),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScriptLanguage {
    JavaScript,
    Python,
}

impl CodeKind {
    pub const ALL: [Self; 3] =
        [Self::Component, Self::Script(ScriptLanguage::JavaScript), Self::Script(ScriptLanguage::Python)];

    pub fn of(path: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| path.extension().is_some_and(|ending| ending == kind.extension()))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Component => "wasm",
            Self::Script(ScriptLanguage::JavaScript) => "js",
            Self::Script(ScriptLanguage::Python) => "py",
        }
    }
}

/// A plugin's bytes and their hash, which both the pin and the compile cache use.
#[derive(Clone)]
pub struct Code {
    kind: CodeKind,
    bytes: Bytes,
    sha256: String,
}

impl Code {
    pub async fn new(kind: CodeKind, bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        blocking(move || Self { kind, sha256: sha256(bytes.as_ref()), bytes: Bytes::from_owner(bytes) }).await
    }

    pub fn kind(&self) -> CodeKind {
        self.kind
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
