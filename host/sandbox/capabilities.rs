//! The capabilities that a caller gives a plugin for one call. Keys and allowances stay on the caller's side.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use http::header::HeaderMap;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use recap_core::formats::model::{ErrorClass, LlmError};

/// Why the model or an HTTP API gave no answer, in words for the operator.
pub use crate::bindings::llm::LlmError as CapabilityError;
pub use crate::bindings::providers::{Options as InnerOptions, SummarizeError as InnerError};

const MAX_STATE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Capabilities<'a> {
    pub llm: &'a dyn Completions,
    pub http: &'a dyn Requests,
    pub providers: &'a dyn Providers,
    pub state: Option<&'a State>,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prompt {
    pub system: String,
    pub user: String,
    pub max_tokens: u32,
}

pub struct HttpRequest {
    pub method: Method,
    /// The URL as the guest wrote it.
    pub url: String,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, Result<Bytes, CapabilityError>>,
}

pub struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Answers a guest's `llm` calls.
pub trait Completions: Send + Sync {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, CapabilityError>>;
    fn complete(&self, prompt: Prompt) -> BoxFuture<'_, Result<String, CapabilityError>>;
}

/// Makes a guest's HTTP requests.
pub trait Requests: Send + Sync {
    fn send(&self, request: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, CapabilityError>>;
}

/// Runs the providers that a guest builds on.
pub trait Providers: Send + Sync {
    fn summarize(&self, call: InnerCall) -> BoxFuture<'_, InnerRun>;
}

/// A guest's call of another provider.
pub struct InnerCall {
    pub id: String,
    pub options: InnerOptions,
    /// What is left of the caller's limits.
    pub time: Duration,
    pub memory_bytes: usize,
}

pub struct InnerRun {
    pub outcome: Result<String, InnerError>,
    /// How much of the caller's time it used.
    pub time_used: Duration,
}

impl From<InnerError> for InnerRun {
    fn from(error: InnerError) -> Self {
        Self { outcome: Err(error), time_used: Duration::ZERO }
    }
}

/// The state that a provider keeps between compactions. Clones share it.
#[derive(Clone, Default)]
pub struct State(Arc<Mutex<Option<String>>>);

impl State {
    pub fn new(text: Option<String>) -> Self {
        Self(Arc::new(text.into()))
    }

    pub fn load(&self) -> Option<String> {
        self.0.lock().clone()
    }

    pub(super) fn save(&self, text: String) -> Result<(), String> {
        if text.len() > MAX_STATE_BYTES {
            return Err(format!("a state of {} bytes is over the limit of {} KiB", text.len(), MAX_STATE_BYTES >> 10));
        }
        *self.0.lock() = Some(text);
        Ok(())
    }
}

impl Capabilities<'static> {
    /// The empty capabilities that every call but `summarize` gets.
    pub const NONE: Self =
        Self { llm: &NotSummarizing, http: &NotSummarizing, providers: &NotSummarizing, state: None };
}

struct NotSummarizing;

impl NotSummarizing {
    fn refuse<T: Send + 'static>(what: &str) -> BoxFuture<'static, Result<T, CapabilityError>> {
        Box::pin(std::future::ready(Err(CapabilityError::Denied(format!("{what} only from `summarize`")))))
    }
}

impl Completions for NotSummarizing {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, CapabilityError>> {
        Self::refuse("the model can be called")
    }

    fn complete(&self, _: Prompt) -> BoxFuture<'_, Result<String, CapabilityError>> {
        Self::refuse("the model can be called")
    }
}

impl Requests for NotSummarizing {
    fn send(&self, _: HttpRequest) -> BoxFuture<'_, Result<HttpResponse, CapabilityError>> {
        Self::refuse("a request can be made")
    }
}

impl Providers for NotSummarizing {
    fn summarize(&self, _: InnerCall) -> BoxFuture<'_, InnerRun> {
        Box::pin(async { InnerError::Denied("a provider can be called only from `summarize`".into()).into() })
    }
}

impl From<LlmError> for CapabilityError {
    fn from(error: LlmError) -> Self {
        if error.class == ErrorClass::Overflow { Self::TooLarge(error.message) } else { Self::Other(error.message) }
    }
}
