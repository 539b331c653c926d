//! Compiles a component to machine code, within its plugin's limits.
//!
//! The `recap` command compiles in a child process, which has limits and can be killed. A program that embeds the
//! library has no such child to start, so there each compile gets threads of its own, and only a time limit.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use rustix::process::{Pid, Resource, Rlimit, setpriority_pgrp, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::CacheFile;
use super::engine::new_engine;
use super::{Code, Failure};
use crate::Limits;
use crate::threads::{blocking, lower_thread_priority};

/// The first argument of a compiler child process. The second is its memory limit.
pub const COMPILE_COMMAND: &str = "--compile-for-parent";
/// How long a compile runs before its priority drops below that of compactions. A Rust component is done by then.
const HEAD_START: Duration = Duration::from_millis(500);
const LOW_PRIORITY: i32 = 10;
/// A child's exit code for a component that is not valid.
const INVALID: u8 = 3;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Declares that this program handles [`COMPILE_COMMAND`], so that compiles can run in child processes.
pub fn compile_in_children() {
    // Linux's link still leads to this program after an upgrade has replaced its file.
    let program = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
    if let Some(program) = program.or_else(|| std::env::current_exe().ok()) {
        let _ = PROGRAM.set(program);
    }
}

/// Loads a component from the cache, or compiles it. Dropping the future kills the child process.
pub async fn component(engine: &'static Engine, id: &str, code: &Code, limits: Limits) -> Result<Component, Failure> {
    let (wasm, entry) = (code.bytes(), CacheFile::of(engine, code.sha256()));
    let cached = entry.clone();
    if let Some(component) = blocking(move || load(engine, &cached.read()?).ok()).await {
        return Ok(component);
    }
    tracing::debug!("compiling {id}");
    let compiling = async {
        match PROGRAM.get() {
            Some(program) => in_child(Command::new(program), id, wasm, limits).await,
            None => on_own_threads(engine, wasm.clone()).await,
        }
    };
    let code = tokio::time::timeout(limits.compile_time, compiling).await.map_err(|_| {
        Failure::load(format!(
            "compiling it took over {:?} (recap.plugins.{id}.limits.compileSeconds)",
            limits.compile_time
        ))
    })??;
    blocking(move || {
        entry.write(&code);
        load(engine, &code).map_err(|cause| Failure::load(format!("its machine code does not load: {cause:#}")))
    })
    .await
}

#[allow(unsafe_code)]
fn load(engine: &Engine, code: &[u8]) -> wasmtime::Result<Component> {
    // SAFETY: `code` is what wasmtime's compiler returned, here or in our child, or a copy whose checksum was verified.
    unsafe { Component::deserialize(engine, code) }
}

/// Says why the compiler refused `wasm`. If it is valid with every proposal, it uses one that the engine leaves out.
fn explain(wasm: &[u8], error: &wasmtime::Error) -> String {
    let cause = error.root_cause();
    match wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::all()).validate_all(wasm) {
        Ok(_) => format!("it uses a feature of WebAssembly that recap does not support ({cause}). Build it without"),
        Err(_) => format!("it is damaged or only partly written ({cause}). Build it again"),
    }
}

async fn on_own_threads(engine: &'static Engine, wasm: Bytes) -> Result<Vec<u8>, Failure> {
    let threads = rayon::ThreadPoolBuilder::new().start_handler(|_| lower_thread_priority()).panic_handler(drop);
    let threads = threads.build().map_err(not_started)?;
    let (done, outcome) = tokio::sync::oneshot::channel();
    threads.spawn(move || _ = done.send(engine.precompile_component(&wasm).map_err(|error| explain(&wasm, &error))));
    outcome.await.map_err(|_| Failure::load("the compiler crashed on it"))?.map_err(Failure::load)
}

/// The failure is transient, because the machine may only be short of processes or file descriptors for now.
fn not_started(cause: impl std::fmt::Display) -> Failure {
    Failure { is_transient: true, ..Failure::load(format!("the compiler did not start: {cause}")) }
}

async fn in_child(mut command: Command, id: &str, wasm: &[u8], limits: Limits) -> Result<Vec<u8>, Failure> {
    command.arg0("recap").args([COMPILE_COMMAND, &limits.compile_memory_bytes.to_string()]);
    command.env_clear().process_group(0).kill_on_drop(true);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(not_started)?;
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
    // The pipe stays open, because the child exits when it closes, assuming that this process has ended.
    let mut input = child.stdin.take().expect("it is piped");
    let feeding = async {
        let _ = input.write_u64(wasm.len() as u64).await.and(input.write_all(wasm).await);
        tokio::time::sleep(HEAD_START).await;
        let _ = group.map(|group| setpriority_pgrp(Some(group), LOW_PRIORITY));
        std::future::pending().await
    };
    let output = tokio::select! {
        output = child.wait_with_output() => output.map_err(not_started)?,
        never = feeding => never,
    };
    let stderr = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(code) if code == i32::from(INVALID) => Err(Failure::load(stderr.trim())),
        _ => Err(Failure::load(format!(
            "the compiler died ({}), most likely at its memory limit of {} (recap.plugins.{id}.limits.compileMemory)",
            output.status,
            indicatif::HumanBytes(limits.compile_memory_bytes),
        ))),
    }
}

/// Runs the child process: reads a component from stdin, and writes machine code to stdout.
pub fn compile_for_parent(max_bytes: Option<u64>) -> io::Result<ExitCode> {
    // Errors are ignored: a limit that is already lower stays, and macOS enforces none.
    let _ = setrlimit(Resource::Data, Rlimit { current: max_bytes, maximum: max_bytes });
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let (mut length, mut wasm) = ([0; 8], Vec::new());
    io::stdin().read_exact(&mut length)?;
    io::stdin().take(u64::from_be_bytes(length)).read_to_end(&mut wasm)?;
    std::thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        std::process::exit(1)
    });
    // Each thread holds one function in memory, so without a cap the memory needed would depend on the machine.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().map_err(io::Error::other)?;
    match new_engine().map_err(io::Error::other)?.precompile_component(&wasm) {
        Ok(code) => io::stdout().write_all(&code).and_then(|()| io::stdout().flush()).map(|()| ExitCode::SUCCESS),
        Err(cause) if cause.is::<wasmtime::OutOfMemory>() => Ok(ExitCode::FAILURE),
        Err(cause) => write!(io::stderr(), "{}", explain(&wasm, &cause)).map(|()| INVALID.into()),
    }
}
