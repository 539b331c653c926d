//! The Python interpreter, which is too large for the binary and is built once on the user's machine.

use std::path::PathBuf;

use super::{Interpreter, link};
use crate::call::Call;
use crate::engine::Sandbox;
use crate::threads::blocking;
use crate::{Failure, Limits};

/// What componentize-py builds it from.
pub const SOURCES: [(&str, &str); 2] = [
    ("interpreter.py", include_str!("python/interpreter.py")),
    ("interpreters.wit", include_str!("../bundled/interpreters.wit")),
];
const SET_UP: &str = "Run `recap plugin setup python`";

/// The file is named by its sources, so a recap whose interpreter differs never runs an older build.
pub fn path() -> Option<PathBuf> {
    let sources = crate::sha256(SOURCES.map(|(_, text)| text).concat().as_bytes());
    Some(std::env::home_dir()?.join(format!(".recap/interpreters/python-{}.wasm", &sources[..12])))
}

pub fn find() -> Option<PathBuf> {
    path().filter(|path| path.exists())
}

/// Proves that `bytes` are an interpreter, which also fills the compile cache.
pub async fn compile(bytes: Vec<u8>, limits: Limits) -> Result<(), Failure> {
    link(Call::bare(blocking(Sandbox::get).await?, "python", limits), bytes).await.map(drop)
}

pub(super) async fn installed(call: Call<'_>) -> Result<Interpreter, Failure> {
    // These failures are transient, so that a running server notices the set-up with no change to the script.
    let transient = |message: String| Failure { is_transient: true, ..Failure::load(message) };
    let path = find().ok_or_else(|| {
        transient(format!(
            "Python scripts need an interpreter, which is not built for this version of recap yet. {SET_UP}"
        ))
    })?;
    let unusable =
        |cause: &dyn std::fmt::Display| transient(format!("{} is unusable: {cause}. {SET_UP}", path.display()));
    let file = path.clone();
    let bytes = blocking(move || std::fs::read(file)).await.map_err(|cause| unusable(&cause))?;
    link(call, bytes).await.map_err(|cause| unusable(&cause))
}
