//! The process's one engine, and the threads that guests run on.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::Runtime;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine};

use super::Failure;
use super::bindings::Everything;
use super::bindings::interpreter::Interpreter;
use super::guest::Guest;
use crate::memory::{Pool, Reservation};

/// How long a guest runs before it must let others have its thread.
const TIME_SLICE: Duration = Duration::from_millis(5);
/// The stack is large enough for an interpreter to reach its own recursion limit first, and name the line.
const STACK_BYTES: usize = 1536 << 10;

pub struct Sandbox {
    pub engine: Engine,
    pub linker: Linker<Guest>,
    /// Guests have threads of their own, so that no number of spinning ones delays the caller's tasks.
    pub runtime: Runtime,
    pub pool: OnceLock<Arc<Pool>>,
    ticker: Thread,
    running: Arc<AtomicUsize>,
}

/// A guard that keeps the epoch ticking until it is dropped.
pub struct EpochGuard(&'static Sandbox);

impl Sandbox {
    pub fn get() -> Result<&'static Self, Failure> {
        static SANDBOX: LazyLock<wasmtime::Result<Sandbox>> = LazyLock::new(Sandbox::start);
        SANDBOX.as_ref().map_err(|cause| Failure::load(format!("the WebAssembly runtime did not start: {cause:#}")))
    }

    fn start() -> wasmtime::Result<Self> {
        let engine = new_engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Everything::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Interpreter::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        super::wasi_http::add_to_linker(&mut linker)?;

        let running = Arc::new(AtomicUsize::new(0));
        let tick = {
            let (engine, running) = (engine.clone(), running.clone());
            move || loop {
                thread::sleep(TIME_SLICE);

                engine.increment_epoch();
                if running.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
            }
        };
        let ticker = thread::Builder::new().name("recap-epoch".into()).spawn(tick)?.thread().clone();
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("recap-guest").enable_all().build()?;
        Ok(Self { engine, linker, runtime, pool: OnceLock::new(), ticker, running })
    }

    pub fn tick(&'static self) -> EpochGuard {
        self.running.fetch_add(1, Ordering::SeqCst);
        self.ticker.unpark();
        EpochGuard(self)
    }
}

impl Drop for EpochGuard {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Makes all guests of this process draw on `pool`.
pub fn share_memory(pool: Arc<Pool>) -> Result<(), Failure> {
    Sandbox::get().map(|sandbox| _ = sandbox.pool.set(pool))
}

/// Returns an empty reservation in the pool that guests draw on, if there is one.
pub fn reserve_shared_memory() -> Option<Reservation> {
    Sandbox::get().ok()?.pool.get().map(Pool::reserve)
}

/// Creates an engine. Machine code runs only on an engine with the settings that it was compiled for.
pub fn new_engine() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(STACK_BYTES);
    // Backtraces name only functions, and these tables would be loaded at each start.
    config.generate_address_map(false).native_unwind_info(false);
    Engine::new(&config)
}
