//! One call into a fresh instance, held to its limits.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use recap_core::FallbackKind;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::InstancePre;
use wasmtime::{Store, Trap, WasmBacktrace};

use super::channel::{ConversationView, GuestRequest, HostChannel, MAX_UNDER_WAY, Served};
use super::engine::Sandbox;
use super::guest::{Guest, MemoryBudget, OutOfMemory};
use super::log::GuestLog;
use super::{Capabilities, Code, CodeKind, Failure, compiler};
use crate::Limits;
use crate::memory::Pool;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub sandbox: &'static Sandbox,
    pub id: &'a str,
    pub limits: Limits,
    pub capabilities: Capabilities<'a>,
    pub conversation: Option<&'a ConversationView<'a>>,
}

impl<'a> Call<'a> {
    pub fn bare(sandbox: &'static Sandbox, id: &'a str, limits: Limits) -> Self {
        Self { sandbox, id, limits, capabilities: Capabilities::NONE, conversation: None }
    }

    /// Compiles and links an interpreter or the validator, within this plugin's limits.
    pub async fn link(self, bytes: impl AsRef<[u8]> + Send + 'static) -> Result<InstancePre<Guest>, Failure> {
        let code = Code::new(CodeKind::Component, bytes).await;
        let component = compiler::component(&self.sandbox.engine, self.id, &code, self.limits).await?;
        self.sandbox.linker.instantiate_pre(&component).map_err(Failure::load)
    }
}

/// The record of a call, whether or not it succeeded.
#[derive(Clone)]
pub struct Run<T> {
    pub outcome: Result<T, Failure>,
    pub log: Vec<String>,
    pub peak_memory: usize,
    pub elapsed: Duration,
    /// The part of `elapsed` that counts against the time limit.
    pub time_used: Duration,
}

/// Records a call that was refused before it began.
impl<T> From<Failure> for Run<T> {
    fn from(failure: Failure) -> Self {
        Self {
            outcome: Err(failure),
            log: Vec::new(),
            peak_memory: 0,
            elapsed: Duration::ZERO,
            time_used: Duration::ZERO,
        }
    }
}

/// Runs `body` in a new store. Dropping the future stops the guest.
pub async fn run<T, F>(call: Call<'_>, body: impl FnOnce(Store<Guest>) -> F) -> Run<T>
where
    T: Send + 'static,
    F: Future<Output = wasmtime::Result<Result<T, Failure>>> + Send + 'static,
{
    let Call { sandbox, id, limits, capabilities, conversation } = call;
    let started = Instant::now();
    let (log, used, busy) = (GuestLog::default(), Arc::new(AtomicUsize::new(0)), Stopwatch::default());
    let (ask, mut guest_requests) = mpsc::channel(1);
    let memory =
        MemoryBudget { limit: limits.memory_bytes, used: used.clone(), shared: sandbox.pool.get().map(Pool::reserve) };
    let store = Guest::store(&sandbox.engine, memory, log.clone(), HostChannel(ask), capabilities.state.cloned());
    let (body, ticking) = (busy.clone().time(body(store)), sandbox.tick());
    let mut guest = AbortOnDropHandle::new(sandbox.runtime.spawn(async move {
        // The task holds the guard, because only a tick lets an abort reach a spinning guest.
        let _ticking = ticking;
        body.await
    }));

    let mut deadline = started + limits.time;
    let (mut host_calls, mut denial) = (FuturesUnordered::new(), None);
    let outcome = loop {
        let (is_waiting, since) = (!host_calls.is_empty(), Instant::now());
        let mut inner_time = Duration::ZERO;
        busy.take();
        tokio::select! {
            biased;
            ended = &mut guest => break match ended {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(error)) => Err(explain(&error, id, limits, &log)),
                Err(_) => Err(Failure::new(FallbackKind::Trap, "the WebAssembly runtime panicked")),
            },
            Some(Served { denial: denied, time_used }) = host_calls.next() => (denial, inner_time) = (denied.or(denial), time_used),
            () = sleep_until(deadline) => {}
            Some(guest_request) = guest_requests.recv(), if host_calls.len() < MAX_UNDER_WAY => match (guest_request, conversation) {
                (GuestRequest::HostCall(host_call), _) => {
                    host_calls.push(host_call(capabilities, deadline.saturating_duration_since(Instant::now())));
                }
                (GuestRequest::Context(query), Some(view)) => busy.count(|| query(id, view)),
                (GuestRequest::Context(_), None) => {}
            },
        }
        // Only time spent waiting extends the deadline, so a guest cannot spin behind a slow request.
        if is_waiting {
            deadline += since.elapsed().saturating_sub(busy.take());
        }
        deadline -= inner_time;
        if deadline < Instant::now() {
            break Err(Failure::new(
                FallbackKind::Timeout,
                format!("it ran past its time limit of {:?} (recap.plugins.{id}.limits.timeoutSeconds)", limits.time),
            ));
        }
    };
    let outcome = match (outcome, denial.map(|text| Failure::new(FallbackKind::Denied, text))) {
        // The script's own failure is preferred, because it also names the line.
        (Err(own), Some(denial)) if own.kind == FallbackKind::Denied && own.message.contains(&denial.message) => {
            Err(own)
        }
        (Err(_), Some(denial)) => Err(denial),
        (Ok(value), Some(denial)) => {
            tracing::warn!("{id} carried on after a refusal: {denial}");
            Ok(value)
        }
        (outcome, None) => outcome,
    };
    let time_used = limits.time.saturating_sub(deadline.saturating_duration_since(Instant::now()));
    Run {
        outcome,
        log: log.flush(id),
        peak_memory: used.load(Ordering::Relaxed),
        elapsed: started.elapsed(),
        time_used,
    }
}

/// A count of the nanoseconds that a guest spends running or being answered, rather than waiting.
#[derive(Clone, Default)]
struct Stopwatch(Arc<AtomicU64>);

impl Stopwatch {
    async fn time<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        std::future::poll_fn(|context| self.count(|| work.as_mut().poll(context))).await
    }

    fn count<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = work();
        self.0.fetch_add(started.elapsed().as_nanos() as u64, Ordering::Relaxed);
        outcome
    }

    fn take(&self) -> Duration {
        Duration::from_nanos(self.0.swap(0, Ordering::Relaxed))
    }
}

fn explain(error: &wasmtime::Error, id: &str, limits: Limits, log: &GuestLog) -> Failure {
    if let Some(lack) = error.downcast_ref::<OutOfMemory>() {
        let limit = indicatif::HumanBytes(limits.memory_bytes as u64);
        let message = match lack {
            OutOfMemory::OwnLimit => {
                format!("it ran past its memory limit of {limit} (recap.plugins.{id}.limits.memory)")
            }
            OutOfMemory::OwnShare => {
                "it took over a quarter of the server's memory, and no more is free (--max-memory)".into()
            }
            OutOfMemory::Busy => "other requests have the server's memory (--max-memory). Try again".into(),
        };
        return Failure { is_busy: matches!(lack, OutOfMemory::Busy), ..Failure::new(FallbackKind::Memory, message) };
    }
    let cause = error.root_cause().to_string();
    // wasmtime keeps this error's type private. The test of a 100 MB summary pins its wording.
    if cause.contains("fuel allocated for hostcalls") {
        return Failure::new(
            FallbackKind::OutputTooLarge,
            "it passed recap over 8 MiB at once; a summary may take 1 MiB",
        );
    }
    let what = match (error.downcast_ref::<wasmtime_wasi::I32Exit>(), error.downcast_ref::<Trap>()) {
        (Some(exit), _) => format!("it exited with status {} instead of returning", exit.0),
        (_, Some(Trap::StackOverflow)) => "it overflowed its stack".into(),
        (_, Some(Trap::UnreachableCodeReached)) => "it panicked".into(),
        _ => format!("it crashed ({cause})"),
    };
    let last_output = log.last_output();
    let message = if last_output.is_empty() { what } else { format!("{what}: {last_output}") };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let name = |frame: &wasmtime::FrameInfo| match frame.func_name() {
        Some(name) => recap_core::text::printable_line(&format!("{:#}", rustc_demangle::demangle(name)), 200),
        None => format!("function {}", frame.func_index()),
    };
    Failure { backtrace: frames.iter().map(name).collect(), ..Failure::new(FallbackKind::Trap, message) }
}
