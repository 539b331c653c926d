//! The channel from a guest to the task that called it, which holds the keys and the conversation.

use std::time::Duration;

use futures_util::future::BoxFuture;
use recap_core::compaction::Previous;
use recap_core::conversation::Message;
use tokio::sync::{mpsc, oneshot};

use super::capabilities::{
    Capabilities, CapabilityError, HttpRequest, HttpResponse, InnerCall, InnerError, InnerOptions, InnerRun, Prompt,
};

/// How many completions and requests a guest may have under way. The rest wait their turn.
pub const MAX_UNDER_WAY: usize = 4;
/// A batch is limited because each answer, even a refusal, takes the host's memory.
const MAX_BATCH: usize = 1024;

/// A closure that takes the plugin's id and the conversation, and sends its answer to the guest.
type ContextQuery = Box<dyn FnOnce(&str, &ConversationView) + Send>;
/// A request that needs a grant and takes time. It replies to the guest, and is told how much time the guest has left.
type HostCall = Box<dyn FnOnce(Capabilities<'_>, Duration) -> BoxFuture<'_, Served> + Send>;

/// What a host call means for the guest's own call.
#[derive(Default)]
pub struct Served {
    pub denial: Option<String>,
    /// The time that another provider ran for, which counts as the guest's.
    pub time_used: Duration,
}

/// The conversation that a call is about. The `context` import answers from it.
pub struct ConversationView<'a> {
    pub messages: &'a [Message],
    pub tail: &'a [Message],
    pub has_several_people: bool,
    pub system_prompt: Option<&'a str>,
    pub previous: Option<&'a Previous>,
    /// It returns how long the plugin's result may be, given what that says so far.
    pub room_for: &'a (dyn Fn(&str) -> usize + Sync),
}

pub enum GuestRequest {
    Context(ContextQuery),
    HostCall(HostCall),
}

type Reply<T> = oneshot::Sender<Result<T, CapabilityError>>;

/// The guest's end of the channel. If the caller has gone, the reply is dropped, which ends the guest's wait.
#[derive(Clone)]
pub struct HostChannel(pub mpsc::Sender<GuestRequest>);

impl HostChannel {
    pub async fn query<T: Default + Send + 'static>(
        &self,
        answer: impl FnOnce(&str, &ConversationView) -> T + Send + 'static,
    ) -> T {
        let (reply, answered) = oneshot::channel();
        let _ = self.0.send(GuestRequest::Context(Box::new(move |id, view| _ = reply.send(answer(id, view))))).await;
        answered.await.unwrap_or_default()
    }

    pub async fn max_prompt_tokens(&self) -> Result<usize, CapabilityError> {
        self.ask(|capabilities| capabilities.llm.max_prompt_tokens()).await
    }

    pub async fn complete(&self, prompt: Prompt) -> Result<String, CapabilityError> {
        self.ask(|capabilities| capabilities.llm.complete(prompt)).await
    }

    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse, CapabilityError> {
        self.ask(|capabilities| capabilities.http.send(request)).await
    }

    /// The guest is suspended meanwhile, so `memory_bytes` stays free for the other provider.
    pub async fn summarize(
        &self,
        id: String,
        options: InnerOptions,
        memory_bytes: usize,
    ) -> Result<String, InnerError> {
        let (reply, answered) = oneshot::channel();
        let host_call: HostCall = Box::new(move |capabilities, time| {
            Box::pin(async move {
                let InnerRun { outcome, time_used } =
                    capabilities.providers.summarize(InnerCall { id, options, time, memory_bytes }).await;
                let denial = if let Err(InnerError::Denied(text)) = &outcome { Some(text.clone()) } else { None };
                let _ = reply.send(outcome);
                Served { denial, time_used }
            })
        });
        let _ = self.0.send(GuestRequest::HostCall(host_call)).await;
        answered.await.unwrap_or_else(|_| Err(InnerError::Other("the compaction has ended".into())))
    }

    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(Capabilities<'_>) -> BoxFuture<'_, Result<T, CapabilityError>> + Send + 'static,
    ) -> Result<T, CapabilityError> {
        let (reply, answered) = oneshot::channel();
        let host_call: HostCall = Box::new(|capabilities, _| Box::pin(answer(reply, work(capabilities))));
        let _ = self.0.send(GuestRequest::HostCall(host_call)).await;
        answered.await.unwrap_or_else(|_| Err(CapabilityError::Other("the compaction has ended".into())))
    }
}

/// Starts all of `host_calls` at once, which is safe because the caller limits how many are under way.
pub async fn in_batch<F: Future>(host_calls: impl ExactSizeIterator<Item = F>) -> wasmtime::Result<Vec<F::Output>> {
    wasmtime::ensure!(host_calls.len() <= MAX_BATCH, "a batch may have {MAX_BATCH} prompts, not {}", host_calls.len());
    Ok(futures_util::future::join_all(host_calls).await)
}

async fn answer<T>(mut reply: Reply<T>, work: impl Future<Output = Result<T, CapabilityError>>) -> Served {
    let outcome = tokio::select! {
        biased;
        () = reply.closed() => return Served::default(),
        outcome = work => outcome,
    };
    let denial = match &outcome {
        Err(CapabilityError::Denied(text)) => Some(text.clone()),
        _ => None,
    };
    let _ = reply.send(outcome);
    Served { denial, ..Served::default() }
}
