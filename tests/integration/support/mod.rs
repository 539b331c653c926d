//! What the tests share: a home folder each, transcripts, guests and a mock model.

mod conversation;
mod home;
pub mod model;
mod running;
pub mod server;
mod summary;
mod witness;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use conversation::*;
pub use home::*;
pub use model::{Answer, MockModel};
pub use running::Running;
pub use serde_json::{Value, json};
pub use server::Server;
pub use summary::*;
pub use witness::Witnessed;

pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Outlives a test run, so that compiled things are reused.
pub fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A component from tests/guests, built from source.
pub fn guest(name: &str) -> Vec<u8> {
    static BUILT: OnceLock<()> = OnceLock::new();
    BUILT.get_or_init(|| {
        let mut cargo = Command::new(repo("scripts/with-wasm-target"));
        cargo.args(["cargo", "build", "--quiet", "--release", "--target", "wasm32-wasip2", "--target-dir"]);
        succeed(cargo.arg(scratch("guests")).current_dir(repo("tests/guests")));
    });
    std::fs::read(scratch("guests").join(format!("wasm32-wasip2/release/{name}.wasm"))).unwrap()
}

/// The actor, as if rebuilt to answer `summary by build-000N`.
pub fn actor_build(number: usize) -> Vec<u8> {
    let mut component = guest("actor");
    let at = memchr::memmem::find(&component, b"build-0000").unwrap();
    component[at..at + 10].copy_from_slice(format!("build-{number:04}").as_bytes());
    component
}

/// Runs a program that must succeed, and returns its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    Finished::from(command.output().unwrap()).ok().stdout
}

/// Waits for an event. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(600), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} should not be in:\n{text}");
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number")) as usize
}

/// A variable that `tests/run --all` sets.
pub fn from_runner(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run tests/run --all"))
}
