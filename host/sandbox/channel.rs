//! The channel from a guest to the task that called it, which holds the keys and the conversation.

use futures_util::future::BoxFuture;
use recap_core::compaction::Previous;
use recap_core::conversation::Message;
use tokio::sync::{mpsc, oneshot};

use super::capabilities::{Capabilities, CapabilityError, HttpRequest, HttpResponse, Prompt};

/// How many completions and requests a guest may have under way. The rest wait their turn.
pub const MAX_UNDER_WAY: usize = 4;
/// A batch is limited because each answer, even a refusal, takes the host's memory.
const MAX_BATCH: usize = 1024;

/// A closure that takes the plugin's id and the conversation, and sends its answer to the guest.
type ContextQuery = Box<dyn FnOnce(&str, &ConversationView) + Send>;
/// A request that needs a grant and takes time. It replies to the guest, and returns the text of any denial.
type HostCall = Box<dyn FnOnce(Capabilities<'_>) -> BoxFuture<'_, Option<String>> + Send>;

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

    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(Capabilities<'_>) -> BoxFuture<'_, Result<T, CapabilityError>> + Send + 'static,
    ) -> Result<T, CapabilityError> {
        let (reply, answered) = oneshot::channel();
        let host_call: HostCall = Box::new(|capabilities| Box::pin(answer(reply, work(capabilities))));
        let _ = self.0.send(GuestRequest::HostCall(host_call)).await;
        answered.await.unwrap_or_else(|_| Err(CapabilityError::Other("the compaction has ended".into())))
    }
}

/// Starts all of `host_calls` at once, which is safe because the caller limits how many are under way.
pub async fn in_batch<F: Future>(host_calls: impl ExactSizeIterator<Item = F>) -> wasmtime::Result<Vec<F::Output>> {
    wasmtime::ensure!(host_calls.len() <= MAX_BATCH, "a batch may have {MAX_BATCH} prompts, not {}", host_calls.len());
    Ok(futures_util::future::join_all(host_calls).await)
}

async fn answer<T>(mut reply: Reply<T>, work: impl Future<Output = Result<T, CapabilityError>>) -> Option<String> {
    let outcome = tokio::select! {
        biased;
        () = reply.closed() => return None,
        outcome = work => outcome,
    };
    let denial = match &outcome {
        Err(CapabilityError::Denied(text)) => Some(text.clone()),
        _ => None,
    };
    let _ = reply.send(outcome);
    denial
}
