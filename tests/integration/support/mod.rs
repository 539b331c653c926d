//! What the tests share: a home folder each, transcripts, guests and a mock model.

mod claude;
mod client;
mod conversation;
mod exchange;
pub mod gateway;
mod home;
mod manager;
pub mod model;
mod opencode;
mod pi;
pub mod postgres;
pub mod rules;
mod running;
mod scripts;
pub mod server;
pub mod service;
mod summary;
pub mod upstream;
mod witness;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use claude::*;
pub use client::*;
pub use conversation::*;
pub use exchange::Exchange;
pub use gateway::Gateway;
pub use home::*;
pub use manager::Manager;
pub use model::{Answer, MockModel};
pub use opencode::Opencode;
pub use pi::*;
pub use postgres::Postgres;
pub use running::Running;
pub use scripts::COUNTER;
pub use serde_json::{Value, json};
pub use server::Server;
pub use service::{Hit, MockService, meeting_of};
pub use summary::*;
pub use upstream::Upstream;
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
    actor_named(&format!("{number:04}"))
}

/// `build` has four letters. With `spin`, the actor never returns from `info`.
pub fn actor_named(build: &str) -> Vec<u8> {
    let mut component = guest("actor");
    let at = memchr::memmem::find(&component, b"build-0000").unwrap();
    component[at + 6..at + 10].copy_from_slice(build.as_bytes());
    component
}

/// So many modules take minutes to compile, which no test waits for.
pub const ENDLESS: usize = 900;

/// A build of the actor with unused modules, each of which takes about a second to compile.
pub fn slow_to_compile(build: usize, modules: usize) -> Vec<u8> {
    const LOCALS: usize = 500;
    let step =
        |local| format!("(loop (local.set {local} (i32.load (local.get {}))) (br_if 0 (local.get 0)))", local - 1);
    let (locals, steps) = (" i32".repeat(LOCALS), String::from_iter((1..LOCALS).map(step)));
    let functions = format!("(func (param i32) (local{locals}) {steps})").repeat(8);
    let wrapped = wat::parse_str(format!("(component (core module (memory 1) {functions}))")).unwrap();
    // Sections may follow each other in any number, after a preamble of eight bytes.
    [actor_build(build), wrapped[8..].repeat(modules)].concat()
}

/// Runs a program that must succeed, and returns its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    Finished::from(command.output().unwrap()).ok().stdout
}

/// This allows for a cold build, or for a real agent on a busy machine.
pub const LONG_WAIT: Duration = Duration::from_secs(600);

/// The limit only keeps a broken test from hanging. `tests/run` sets the variable for the tests against real peers.
pub fn usual_wait() -> Duration {
    if std::env::var_os("RECAP_PEERS").is_some() { LONG_WAIT } else { Duration::from_secs(60) }
}

#[track_caller]
pub fn wait_until(what: &str, happened: impl FnMut() -> bool) {
    wait_up_to(usual_wait(), what, happened);
}

#[track_caller]
pub fn wait_up_to(limit: Duration, what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < limit, "gave up waiting until {what}");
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

/// Python with the model makers' clients, which all have `url` as their base URL.
pub fn official_clients(url: &str) -> Command {
    let mut python = Command::new(format!("{}/python-sdks/bin/python", from_runner("RECAP_PEERS")));
    python.env_clear().envs(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|name| (name, "none")));
    python
        .env("OPENAI_BASE_URL", format!("{url}/v1"))
        .env("ANTHROPIC_BASE_URL", url)
        .env("GOOGLE_GEMINI_BASE_URL", url);
    python
}
