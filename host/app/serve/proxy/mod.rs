//! Forwards an agent's requests to its model service, and folds those that outgrow the window.
//!
//! ```text
//! request ─ outline ─ the longest known fold ─ a new fold, if it is still too large ─ upstream
//!                                              └────────── an overflow, three times ─┘
//! ```
//!
//! If a summary fails, the request goes on without it.

mod call;
mod codex;
mod encoding;
mod folds;
mod outcome;
mod outline;
mod overflow;
mod planner;
mod span;

use std::sync::Arc;

use axum::response::Response;
use bytes::Bytes;
use recap_core::formats::codex::compaction;
use recap_core::formats::request::Document;
use recap_core::formats::wire::{Api, Responses};
use recap_core::json::raw::JsonStats;
use recap_core::{ErrorKind, Result};
use recap_sandbox::memory::Pool;

pub use call::Call;
use folds::Folds;
pub use outcome::{Action, ProxyOutcome};
use outline::Outliner;
use overflow::Size;
use planner::FoldPlanner;

const MAX_RETRIES: usize = 3;
/// The memory that each item still takes while the proxy waits for the upstream.
const BYTES_PER_ITEM: usize = 96;

/// The proxy's state between requests. It is only a cache: losing it costs a summary.
pub struct Proxy {
    folds: Folds,
    outliner: Outliner,
    max_body_bytes: usize,
}

/// A request's share of the server's memory.
pub trait MemoryShare: Send {
    /// Makes room for parsing and summarizing `json`.
    fn widen_for(&mut self, json: JsonStats) -> impl Future<Output = Result<()>> + Send;

    /// Gives back all but `bytes`, since a model may take minutes to answer.
    fn narrow_to(&mut self, bytes: usize);
}

impl Proxy {
    /// Creates a proxy whose caches take up to a sixteenth of `pool`.
    pub fn new(pool: &Arc<Pool>, max_body_bytes: usize) -> Self {
        let share = pool.capacity / 64;
        Self {
            folds: Folds::new(pool.reserve(), 3 * share),
            outliner: Outliner::new(pool.reserve(), share),
            max_body_bytes,
        }
    }

    /// Answers a request that holds a conversation for `api`. Fails only without an upstream, or without memory.
    pub async fn exchange(
        &self,
        call: &Call,
        api: Api,
        body: Bytes,
        memory: &mut impl MemoryShare,
    ) -> Result<Response> {
        let held = body.len();
        let mut sent = UpstreamBody { body, is_rewritten: false };
        let (json, stats) = match self.readable(call, api, &mut sent, memory).await {
            Ok(readable) => readable,
            Err(cause) if cause.kind() == ErrorKind::Busy => return Err(cause),
            Err(cause) => {
                tracing::warn!("the proxy {} passes a request on unread: {cause}", call.name);
                let response = sent.pass(call, memory, Action::Failed).await?;
                // The model service's error would hide why nothing was folded.
                let (response, overflow) = overflow::look_for(response, Size::UNREAD).await;
                return overflow.map_or(Ok(response), |_| Err(cause));
            }
        };
        // An invalid request is forwarded, so that the model service words the refusal itself.
        let Ok(document) = Document::parse_with_stats(&json, stats) else {
            return sent.pass(call, memory, Action::Passed).await;
        };
        let mut action = Action::Passed;
        if *api == Responses {
            match codex::answer(call, &document).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(cause) => {
                    tracing::warn!("Codex's own summarizer takes over: {cause}");
                    action = Action::Failed;
                }
            }
        }
        let Some(mut planner) = FoldPlanner::new(self, call, api, &document) else {
            return sent.pass(call, memory, action).await;
        };
        let decoded = if json.as_ptr() == sent.body.as_ptr() { 0 } else { json.len() };
        let held = held + decoded + document.items.len() * BYTES_PER_ITEM;

        planner.fit().await;
        let mut retries = 0;
        loop {
            let folded = planner.folded().map(|text| UpstreamBody { body: text.into(), is_rewritten: true });
            memory.narrow_to(held + folded.as_ref().map_or(0, |folded| folded.body.len()));
            let response = folded.as_ref().unwrap_or(&sent).send(call).await?;
            drop(folded);
            let outcome = ProxyOutcome { retries, ..planner.outcome(action) };
            let (response, overflow) = overflow::look_for(response, planner.size()).await;
            let Some(overflow) = overflow else { return Ok(outcome.attach_to(response)) };
            planner.forget_refused();
            if retries < MAX_RETRIES {
                memory.widen_for(stats).await?;
                if planner.shrink(overflow).await {
                    retries += 1;
                    continue;
                }
            }
            return Ok(outcome.attach_to(response));
        }
    }

    /// Decodes the request to JSON and reserves memory for it. Expanding recap's own items also rewrites `sent`.
    async fn readable(
        &self,
        call: &Call,
        api: Api,
        sent: &mut UpstreamBody,
        memory: &mut impl MemoryShare,
    ) -> Result<(Bytes, JsonStats)> {
        if let Some(bytes) = encoding::unpacked_size(&call.headers, &sent.body, self.max_body_bytes)? {
            memory.widen_for(JsonStats { bytes, ..JsonStats::default() }).await?;
        }
        let json = encoding::unpack(&call.headers, &sent.body, self.max_body_bytes)?;
        let stats = JsonStats::of(&json);
        memory.widen_for(stats).await?;
        let expanded = (*api == Responses).then(|| compaction::with_own_items_expanded(&json)).flatten();
        let Some(expanded) = expanded else { return Ok((json, stats)) };
        *sent = UpstreamBody { body: expanded.into(), is_rewritten: true };
        Ok((sent.body.clone(), stats))
    }
}

struct UpstreamBody {
    body: Bytes,
    is_rewritten: bool,
}

impl UpstreamBody {
    async fn send(&self, call: &Call) -> Result<Response> {
        match self.is_rewritten {
            true => call.send_instead(self.body.clone()).await,
            false => call.send(Some(self.body.clone().into())).await,
        }
    }

    async fn pass(&self, call: &Call, memory: &mut impl MemoryShare, action: Action) -> Result<Response> {
        memory.narrow_to(2 * self.body.len());
        Ok(ProxyOutcome::of(action).attach_to(self.send(call).await?))
    }
}
