//! Forwards an agent's requests to its model service, and folds those that outgrow the window.
//!
//! ```text
//! request ─ outline ─ the longest known fold ─ a planner ─ a new fold, if one is due ─ upstream ─ a refusal ─ another try
//!                     └ near the limit, a job prepares the next in the background
//! ```
//!
//! Whatever fails here, the request goes on without it.

mod activity;
mod call;
mod codex;
mod encoding;
mod fold;
mod folds;
mod job;
mod lessons;
mod limits;
pub mod memory;
mod messages;
mod notes;
mod ollama;
mod outcome;
mod outline;
mod planner;
mod refusal;
mod rewrites;
mod source;
mod span;
mod stored;
mod stubs;
mod window;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::response::Response;
use bytes::Bytes;
use futures_util::FutureExt;
use recap_core::formats::codex::compaction;
use recap_core::formats::request::Document;
use recap_core::formats::wire::{Api, Responses};
use recap_core::json::raw::JsonStats;
use recap_core::{ErrorKind, Result};
use recap_sandbox::memory::Pool;

use crate::engine::pipeline::States;

use activity::Activity;
pub use call::Call;
use folds::Folds;
use lessons::Lessons;
use memory::{Memory, MemoryShare};
use messages::MessageOutliner;
use ollama::OllamaWindows;
pub use outcome::{Action, ProxyOutcome};
use outline::Outliner;
use planner::FoldPlanner;
use refusal::Refusal;
use rewrites::Rewrites;
use stubs::KnownStubs;

/// The proxy's state between requests. It is only a cache: losing it costs a summary, or a refused request.
pub struct Proxy {
    folds: Arc<Folds>,
    lessons: Arc<Lessons>,
    rewrites: Rewrites,
    ollama: OllamaWindows,
    outliner: Outliner,
    messages: MessageOutliner,
    stubs: KnownStubs,
    activity: Activity,
    /// Only Codex needs these, since a fold holds its provider's state itself.
    states: Arc<States>,
    max_body_bytes: usize,
}

impl Proxy {
    /// Creates a proxy whose caches take up to a sixteenth of `pool`, and half as much again with a planner.
    pub fn new(pool: &Arc<Pool>, states: Arc<States>, max_body_bytes: usize) -> Self {
        let share = pool.capacity / 64;
        Self {
            folds: Folds::new(pool.reserve(), 3 * share).into(),
            lessons: Arc::default(),
            rewrites: Rewrites::default(),
            ollama: OllamaWindows::default(),
            outliner: Outliner::new(pool.reserve(), share),
            messages: MessageOutliner::new(pool.reserve(), share),
            stubs: KnownStubs::new(pool.reserve(), share),
            activity: Activity::default(),
            states,
            max_body_bytes,
        }
    }

    /// Throws away the summaries that no request has needed, so that the history counts their tokens.
    pub fn close(&self) {
        self.folds.clear();
    }

    /// Answers a request that holds a conversation for `api`. Fails only without an upstream, without memory, or if
    /// Ollama would cut the request.
    pub async fn exchange(&self, call: &Call, api: Api, body: Bytes, share: &mut dyn MemoryShare) -> Result<Response> {
        let (mut memory, mut sent) = (Memory::new(share, body.len()), UpstreamBody { body, is_rewritten: false });
        match AssertUnwindSafe(self.fold_and_send(call, api, &mut sent, &mut memory)).catch_unwind().await {
            Ok(response) => response,
            Err(_) => {
                tracing::error!("the proxy {} failed, and passes the request on as it came", call.name);
                sent.pass(call, Action::Failed).await
            }
        }
    }

    async fn fold_and_send(
        &self,
        call: &Call,
        api: Api,
        sent: &mut UpstreamBody,
        memory: &mut Memory<'_>,
    ) -> Result<Response> {
        let (json, stats) = match self.readable(call, api, sent, memory).await {
            Ok(readable) => readable,
            Err(cause) if cause.kind() == ErrorKind::Busy => return Err(cause),
            Err(cause) => {
                tracing::warn!("the proxy {} passes a request on unread: {cause}", call.name);
                memory.narrow_to_body();
                let (response, refusal) = refusal::look_for(sent.pass(call, Action::Failed).await?, true, |_| ()).await;
                // The model service's error would hide why nothing was folded.
                return if matches!(refusal, Some(Refusal::TooLarge { .. })) { Err(cause) } else { Ok(response) };
            }
        };
        // An invalid request is forwarded, so that the model service words the refusal itself.
        let Ok(document) = Document::parse_with_stats(&json, stats) else {
            memory.narrow_to_body();
            return sent.pass(call, Action::Passed).await;
        };
        memory.narrow_to_wait(&document, 0);
        let mut action = Action::Passed;
        if *api == Responses {
            match codex::answer(call, &document, memory, &self.states).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(cause) => {
                    tracing::warn!("Codex's own summarizer takes over: {cause}");
                    action = Action::Failed;
                }
            }
        }
        let Some(mut planner) = FoldPlanner::new(self, call, api, &document).await else {
            return sent.pass(call, action).await;
        };

        planner.fit(memory).await?;
        planner.share_lessons().await;
        let (mut retries, mut earlier) = (0, None);
        loop {
            let changed = planner.request().map(|text| UpstreamBody { body: text.into(), is_rewritten: true });
            memory.narrow_to_wait(&document, changed.as_ref().map_or(0, |changed| changed.body.len()));
            let sent_at = tokio::time::Instant::now();
            let response = changed.as_ref().unwrap_or(sent).send(call).await?;
            drop(changed);
            let outcome = ProxyOutcome { retries, ..planner.outcome(action) };
            let (response, refusal) =
                refusal::look_for(response, planner.watches_success(), planner.on_late_refusal()).await;
            match refusal {
                None if response.status().is_success() => {
                    planner.note_accepted();
                    planner.share_lessons().await;
                    return Ok(outcome.attach_to(planner.note_activity(sent_at, response)));
                }
                Some(refusal) if planner.recover(refusal, memory).await? => {
                    (retries, earlier) = (retries + 1, Some(response));
                    continue;
                }
                _ => {}
            }
            return Ok(outcome.attach_to(earlier.filter(|_| planner.is_of_vain_try(refusal)).unwrap_or(response)));
        }
    }

    /// Decodes the request to JSON and reserves memory for it. Expanding recap's own items also rewrites `sent`.
    async fn readable(
        &self,
        call: &Call,
        api: Api,
        sent: &mut UpstreamBody,
        memory: &mut Memory<'_>,
    ) -> Result<(Bytes, JsonStats)> {
        if let Some(bytes) = encoding::unpacked_size(&call.headers, &sent.body, self.max_body_bytes)? {
            memory.widen_to_copy(bytes).await?;
        }
        let json = encoding::unpack(&call.headers, &sent.body, self.max_body_bytes)?;
        let stats = JsonStats::of(&json);
        memory.widen_to_parse(stats).await?;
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

    async fn pass(&self, call: &Call, action: Action) -> Result<Response> {
        Ok(ProxyOutcome::of(action).attach_to(self.send(call).await?))
    }
}

/// Returns what the history and the archive call the agents behind the proxy with `name`.
fn at_proxy(name: &str) -> String {
    format!("proxy {name}")
}

/// Returns whether a person who types `name` means `agent`, which may be a proxy.
pub fn is_named(agent: &str, name: &str) -> bool {
    agent == name || agent == at_proxy(name)
}

#[cfg(test)]
mod tests {
    use futures_util::future::BoxFuture;
    use http_body_util::BodyExt;
    use recap_core::formats::wire::Chat;
    use recap_sandbox::memory::Reservation;

    use super::*;
    use crate::config::ConfigSource;
    use crate::engine::pipeline::Recap;

    struct Panicking;

    impl MemoryShare for Panicking {
        fn widen_to(&mut self, _: usize) -> BoxFuture<'_, Result<()>> {
            panic!("a fault in the proxy")
        }

        fn narrow_to(&mut self, _: usize) {}

        fn reserve(&self, _: usize, _: bool) -> BoxFuture<'_, Result<Reservation>> {
            unreachable!()
        }
    }

    #[tokio::test]
    async fn after_a_panic_the_request_goes_on_as_it_came() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async |body: Bytes| body)).into_future());
        let folder = tempfile::tempdir().unwrap();
        let config = serde_json::json!({ "recap": { "proxies": { "up": { "url": url } } } });
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let recap = Recap::new(ConfigSource::file(folder.path().join("config.json"))).unwrap();

        let (head, ()) = axum::http::Request::post("/proxy/up/chat/completions").body(()).unwrap().into_parts();
        let (call, body) = (Call::new(&recap, head, None).unwrap(), Bytes::from(r#"{ "messages": [] }"#));
        let pool = Pool::new(1 << 20);
        let proxy = Proxy::new(&pool, States::new(pool.reserve(), 0).into(), 1 << 20);
        let response = proxy.exchange(&call, &Chat, body.clone(), &mut Panicking).await;
        let (head, echoed) = response.unwrap().into_parts();
        assert_eq!(head.headers["x-recap-action"], "failed");
        assert_eq!(echoed.collect().await.unwrap().to_bytes(), body);
    }
}
