//! One call into a fresh instance, held to its limits.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::{Store, Trap, WasmBacktrace};

use super::Failure;
use super::engine::Sandbox;
use super::guest::{Guest, LlmCall, MemoryBudget, OutOfMemory, Question};
use super::log::GuestLog;
use crate::base::FallbackKind;
use crate::base::memory::Pool;
use crate::compaction::SummaryRequest;
use crate::config::Limits;

/// The record of a call, whether or not it succeeded.
pub struct Run<T> {
    pub outcome: Result<T, Failure>,
    pub log: Vec<String>,
    pub peak_memory: usize,
    pub elapsed: Duration,
}

pub struct Prompt {
    pub system: String,
    pub user: String,
    pub max_tokens: usize,
}

#[derive(Clone)]
pub enum LlmRefusal {
    Denied(String),
    LimitReached(String),
    TooLarge(String),
    Other(String),
}

/// Answers a guest's `llm` calls.
pub trait Completions: Send + Sync {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, LlmRefusal>>;
    fn complete(&self, prompt: Prompt) -> BoxFuture<'_, Result<String, LlmRefusal>>;
}

/// A refusal is the answer to everything.
impl Completions for LlmRefusal {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, LlmRefusal>> {
        Box::pin(std::future::ready(Err(self.clone())))
    }

    fn complete(&self, _: Prompt) -> BoxFuture<'_, Result<String, LlmRefusal>> {
        Box::pin(std::future::ready(Err(self.clone())))
    }
}

/// Runs `body` in a new store. Dropping the future stops the guest.
pub async fn run<T, F>(
    sandbox: &'static Sandbox,
    id: &str,
    limits: Limits,
    llm: &dyn Completions,
    request: Option<SummaryRequest<'_>>,
    body: impl FnOnce(Store<Guest>) -> F,
) -> Run<T>
where
    T: Send + 'static,
    F: Future<Output = wasmtime::Result<Result<T, Failure>>> + Send + 'static,
{
    let started = Instant::now();
    let (log, used) = (GuestLog::default(), Arc::new(AtomicUsize::new(0)));
    let (ask, mut questions) = mpsc::channel(1);
    let memory =
        MemoryBudget { limit: limits.memory_bytes, used: used.clone(), shared: sandbox.pool.get().map(Pool::hold) };
    let (body, ticking) = (body(Guest::store(&sandbox.engine, memory, log.clone(), ask)), sandbox.tick());
    let mut guest = start(sandbox, async move {
        // Held by the task, because only a tick lets an abort reach a spinning guest.
        let _ticking = ticking;
        body.await
    });

    let mut deadline = started + limits.time;
    let mut denial = None;
    let outcome = loop {
        tokio::select! {
            biased;
            ended = &mut guest => break match ended {
                Some(Ok(outcome)) => outcome,
                Some(Err(error)) => Err(explain(&error, id, limits, &log)),
                None => Err(Failure::new(FallbackKind::Trap, "the WebAssembly runtime panicked")),
            },
            () = sleep_until(deadline) => break Err(Failure::new(
                FallbackKind::Timeout,
                format!("it ran past its time limit of {:?} (recap.plugins.{id}.limits.timeoutSeconds)", limits.time),
            )),
            Some(question) = questions.recv() => {
                let question = match (question, request) {
                    (Question::Llm(question), _) => question,
                    (Question::Context(inquiry), Some(request)) => {
                        inquiry(id, request);
                        continue;
                    }
                    (Question::Context(_), None) => continue,
                };
                let asked = Instant::now();
                match answer(question, llm).await {
                    // Refusals cost the guest its own time, or a loop of them would never end.
                    Some(LlmRefusal::Denied(text)) => denial = Some(text),
                    Some(LlmRefusal::LimitReached(_)) => {}
                    _ => deadline += asked.elapsed(),
                }
            }
        }
    };
    let outcome = match (outcome, denial) {
        (Err(_), Some(denial)) => Err(Failure::new(FallbackKind::Denied, denial)),
        (Ok(value), Some(denial)) => {
            tracing::warn!("{id} carried on without the model: {denial}");
            Ok(value)
        }
        (outcome, None) => outcome,
    };
    Run { outcome, log: log.flush(id), peak_memory: used.load(Ordering::Relaxed), elapsed: started.elapsed() }
}

/// Runs the first time slice here, since changing threads costs as much as a short call, and the rest on the
/// guests' threads. `None` stands for a panic.
fn start<T: Send + 'static>(
    sandbox: &'static Sandbox,
    call: impl Future<Output = T> + Send + 'static,
) -> BoxFuture<'static, Option<T>> {
    let mut call = AssertUnwindSafe(call).catch_unwind().map(Result::ok).boxed();
    let _timers = sandbox.runtime.enter();
    match (&mut call).now_or_never() {
        Some(ended) => std::future::ready(ended).boxed(),
        None => AbortOnDropHandle::new(sandbox.runtime.spawn(call)).map(|ended| ended.ok().flatten()).boxed(),
    }
}

/// Replies to the guest, and returns the refusal if the reply was one.
async fn answer(question: LlmCall, llm: &dyn Completions) -> Option<LlmRefusal> {
    fn send<T>(
        reply: tokio::sync::oneshot::Sender<Result<T, LlmRefusal>>,
        answer: Result<T, LlmRefusal>,
    ) -> Option<LlmRefusal> {
        let refusal = answer.as_ref().err().cloned();
        let _ = reply.send(answer);
        refusal
    }
    match question {
        LlmCall::MaxPromptTokens(reply) => send(reply, llm.max_prompt_tokens().await),
        LlmCall::Complete(prompt, reply) => send(reply, llm.complete(prompt).await),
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
    let last_words = log.last_words();
    let message = if last_words.is_empty() { what } else { format!("{what}: {last_words}") };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let name = |frame: &wasmtime::FrameInfo| match frame.func_name() {
        Some(name) => crate::base::text::printable(&crate::base::text::one_line(
            &format!("{:#}", rustc_demangle::demangle(name)),
            200,
        )),
        None => format!("function {}", frame.func_index()),
    };
    Failure { backtrace: frames.iter().map(name).collect(), ..Failure::new(FallbackKind::Trap, message) }
}
