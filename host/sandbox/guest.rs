//! One instance's state: what it may use, and how much.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use wasmtime::component::ResourceTable;
use wasmtime::{Engine, ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::WasiHttpCtx;

use super::capabilities::State;
use super::channel::HostChannel;
use super::log::GuestLog;
use super::script::Session;
use crate::memory::Reservation;

/// The most that one call may copy out of the guest. It fits a prompt for a window of a million tokens.
const MAX_COPIED_BYTES: usize = 8 << 20;
/// Python and JavaScript runtimes hold a few dozen streams and timers.
const MAX_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
/// A Python component links about forty core modules.
const MAX_INSTANCES: usize = 256;
/// Each memory reserves 4 GiB of address space, however small it is.
const MAX_MEMORIES: usize = 8;
/// A guest may hold a thousand unsent requests, and their parts are kept in the host's memory.
pub const MAX_HTTP_PART_BYTES: usize = 16 << 10;
/// An estimate of the stack and the wasmtime tables that a typical guest touches.
const INSTANCE_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
#[error("out of memory")]
pub enum OutOfMemory {
    OwnLimit,
    /// The server has no memory left, and this guest has taken more than its share.
    OwnShare,
    /// The server has no memory left, because of other requests.
    Busy,
}

pub struct Guest {
    wasi: WasiCtx,
    memory: MemoryBudget,
    pub handles: ResourceTable,
    pub http: WasiHttpCtx,
    pub log: GuestLog,
    pub channel: HostChannel,
    pub state: Option<State>,
    /// The script's session, if this guest is an interpreter.
    pub script: Option<Session>,
}

/// One limit for all of a guest's memories and tables together. wasmtime's `StoreLimits` caps each on its own.
pub struct MemoryBudget {
    pub limit: usize,
    /// The bytes in use. Memories never shrink, so this is also the peak.
    pub used: Arc<AtomicUsize>,
    /// The guest's reservation in the server's memory pool.
    pub shared: Option<Reservation>,
}

impl Guest {
    pub fn store(
        engine: &Engine,
        memory: MemoryBudget,
        log: GuestLog,
        channel: HostChannel,
        state: Option<State>,
    ) -> Store<Self> {
        let mut wasi = WasiCtx::builder();
        wasi.stdout(log.clone()).stderr(log.clone()).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);

        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HTTP_PART_BYTES);
        let wasi = wasi.build();
        let mut store = Store::new(engine, Self { wasi, memory, handles, http, log, channel, state, script: None });
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(MAX_COPIED_BYTES);
        store.set_epoch_deadline(1);
        // Unlike a plain wake-up, tokio's yield lets timers and newly arrived guests go first.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        store
    }

    pub fn memory_left(&self) -> usize {
        self.memory.limit - self.memory.used.load(Ordering::Relaxed)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl MemoryBudget {
    /// Traps rather than refusing, so that the cause is known whatever the guest's allocator would do.
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let growth = desired.saturating_sub(current).saturating_mul(unit);
        let total = self.used.load(Ordering::Relaxed).saturating_add(growth);
        if total > self.limit {
            return Err(OutOfMemory::OwnLimit.into());
        }
        if let Some(shared) = &mut self.shared
            && !shared.try_resize(total + INSTANCE_BYTES, shared.capacity())
        {
            return Err(if total > shared.capacity() / 4 { OutOfMemory::OwnShare } else { OutOfMemory::Busy }.into());
        }
        self.used.store(total, Ordering::Relaxed);
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_INSTANCES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
