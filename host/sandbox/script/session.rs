//! The state of one call of a script.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::sources::Sources;
use crate::CapabilityError;
use crate::export::ScriptOutcome;

pub type Answer = Result<Value, CapabilityError>;

pub struct Session {
    pub(super) sources: Arc<Sources>,
    pub(super) task: Value,
    pub(super) under_way: BTreeMap<u32, AbortOnDropHandle<(Answer, Bytes)>>,
    /// The bodies behind the last answer, which are kept until the script has taken it.
    pub(super) answered: Vec<Bytes>,
    pub(super) ending: Option<ScriptOutcome>,
}

impl Session {
    pub(super) fn new(sources: Arc<Sources>, task: Value) -> Self {
        Self { sources, task, under_way: BTreeMap::new(), answered: Vec::new(), ending: None }
    }

    /// Waits for a host call to end. Returns its ticket and answer, or null if the time ran out first.
    pub(super) async fn wait(&mut self, seconds: Option<f64>) -> Value {
        let next = std::future::poll_fn(|context| {
            for (ticket, host_call) in &mut self.under_way {
                if let Poll::Ready(answer) = host_call.poll_unpin(context) {
                    return Poll::Ready((*ticket, answer));
                }
            }
            Poll::Pending
        });
        let timeout = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
        let Ok((ticket, answer)) = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), next).await else {
            return Value::Null;
        };
        self.under_way.remove(&ticket);
        let (answer, body) =
            answer.unwrap_or_else(|crash| (Err(CapabilityError::Other(crash.to_string())), Bytes::new()));
        self.answered.push(body);
        Value::Array(vec![ticket.into(), encode(answer)])
    }
}

pub fn encode(answer: Answer) -> Value {
    let (kind, message) = match answer {
        Ok(value) => return Value::Object([("value".into(), value)].into_iter().collect()),
        Err(CapabilityError::Denied(text)) => ("denied", text),
        Err(CapabilityError::LimitReached(text)) => ("limit-reached", text),
        Err(CapabilityError::TooLarge(text)) => ("too-large", text),
        Err(CapabilityError::Other(text)) => ("other", text),
    };
    json!({ "kind": kind, "message": message })
}
