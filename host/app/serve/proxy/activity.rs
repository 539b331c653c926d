//! Each conversation's last request: when it was, how long it stays in the prompt cache, and what the service counted.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::response::Response;
use futures_util::TryStreamExt;
use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::formats::fingerprint::Digest;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::notes::Note;
use crate::config::Config;
use crate::engine::pipeline::{Occasion, ReportedUsage};

const MAX_CONVERSATIONS: usize = 4096;

pub struct Activity(Mutex<LruCache<Digest, LastRequest>>);

#[derive(Clone)]
pub struct LastRequest {
    pub sent: Instant,
    pub cache_lifetime: Duration,
    estimate: usize,
    counts: Arc<Mutex<Counts>>,
}

/// The figures of the prompt in an answer's usage.
#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct Counts {
    input: u32,
    cached: u32,
    /// Anthropic counts what it read from the cache and wrote to it apart from the input.
    read_apart: u32,
    written_apart: u32,
}

/// Follows an answer. When that ends, the history gets the cost of any change that was planned for its request.
struct Watcher {
    request: LastRequest,
    planned: Option<(Occasion, Arc<Config>)>,
    note: Option<Note>,
}

/// A request as replicas pass it on.
#[derive(Serialize, Deserialize)]
struct Noted {
    sent: SystemTime,
    cache_lifetime: Duration,
    estimate: usize,
    counts: Counts,
}

impl Default for Activity {
    fn default() -> Self {
        Self(LruCache::new(MAX_CONVERSATIONS).into())
    }
}

impl Activity {
    /// The last request may have gone through another replica, and this one would take a warm cache for a cold one.
    pub async fn last(&self, key: &Digest, note: Option<Note>) -> Option<LastRequest> {
        let own = self.0.lock().get(key).cloned();
        let Some(note) = note else { return own };
        let elsewhere = note.read().await.and_then(|Noted { sent, cache_lifetime, estimate, counts }| {
            let sent = Instant::now().checked_sub(sent.elapsed().unwrap_or_default())?;
            Some(LastRequest { sent, cache_lifetime, estimate, counts: Arc::new(counts.into()) })
        });
        own.into_iter().chain(elsewhere).max_by_key(|request| request.sent)
    }

    /// Notes a request that the service took, and reads the usage in its `response` as that passes.
    pub fn note(
        &self,
        (key, request, note): (Digest, LastRequest, Option<Note>),
        planned: Option<(Occasion, Arc<Config>)>,
        response: Response,
    ) -> Response {
        let watcher = Watcher { request: request.clone(), planned, note };
        watcher.tell_replicas();
        self.0.lock().insert(key, request);
        response.map(|body| Body::from_stream(body.into_data_stream().inspect_ok(move |chunk| watcher.read(chunk))))
    }
}

impl LastRequest {
    pub fn new(sent: Instant, cache_lifetime: Duration, estimate: usize) -> Self {
        Self { sent, cache_lifetime, estimate, counts: Arc::default() }
    }

    /// Corrects the `estimate` of the next request by what the service counted in this one.
    pub fn corrected(&self, estimate: usize) -> Option<usize> {
        let reported = self.counts.lock().usage().input_tokens as usize;
        // Some servers leave the cached part of a prompt out of their count.
        (reported > self.estimate / 2).then(|| (estimate + reported).saturating_sub(self.estimate))
    }
}

impl Watcher {
    fn read(&self, chunk: &[u8]) {
        self.request.counts.lock().read(chunk);
    }

    fn tell_replicas(&self) {
        let Some(note) = self.note.clone() else { return };
        let LastRequest { sent, cache_lifetime, estimate, ref counts } = self.request;
        drop(note.write(&Noted {
            sent: SystemTime::now() - sent.elapsed(),
            cache_lifetime,
            estimate,
            counts: *counts.lock(),
        }));
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.tell_replicas();
        let usage = self.request.counts.lock().usage();
        if let Some(((occasion, config), runtime)) = self.planned.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(async move { occasion.measure(&config, usage).await });
        }
    }
}

impl Counts {
    /// Parsing every event would slow each answer down. A figure that is compressed, or split over two chunks, is missed.
    fn read(&mut self, chunk: &[u8]) {
        static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
            let inputs = "input_tokens|prompt_tokens|promptTokenCount|prompt_eval_count";
            let cached = "cached_tokens|cachedContentTokenCount|cache_read_input_tokens|cache_creation_input_tokens";
            Regex::new(&format!(r#""({inputs}|{cached})": ?([0-9]{{1,9}})[^0-9]"#)).expect("the pattern is valid")
        });
        let mut is_whole_prompt = false;
        for found in FIGURE.captures_iter(chunk) {
            let field = match &found[1] {
                b"cached_tokens" | b"cachedContentTokenCount" => &mut self.cached,
                b"cache_read_input_tokens" => &mut self.read_apart,
                b"cache_creation_input_tokens" => &mut self.written_apart,
                _ => &mut self.input,
            };
            *field = String::from_utf8_lossy(&found[2]).parse().unwrap_or(0);
            is_whole_prompt |= &found[1] == b"prompt_tokens";
        }
        // LiteLLM repeats Anthropic's figures beside a count that includes them.
        if is_whole_prompt {
            (self.cached, self.read_apart, self.written_apart) = (self.cached.max(self.read_apart), 0, 0);
        }
    }

    fn usage(&self) -> ReportedUsage {
        ReportedUsage {
            input_tokens: self.input + self.read_apart + self.written_apart,
            cached_tokens: self.cached + self.read_apart,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_services_usage_is_read_and_a_reply_that_quotes_one_is_not() {
        let cases = [
            (r#"{"input_tokens":5,"cache_creation_input_tokens":20,"cache_read_input_tokens":100}"#, (125, 100)),
            (r#"{"input_tokens": 125, "input_tokens_details": {"cached_tokens": 100}}"#, (125, 100)),
            (r#"{"prompt_tokens":125,"prompt_tokens_details":{"cached_tokens":100}}"#, (125, 100)),
            (r#"{"prompt_tokens":125,"cache_creation_input_tokens":20,"cache_read_input_tokens":100}"#, (125, 100)),
            (r#"{"promptTokenCount": 125, "cachedContentTokenCount": 100}"#, (125, 100)),
            (r#"{"text":"{\"input_tokens\":125}"}"#, (0, 0)),
            (r#"{"input_tokens":12"#, (0, 0)),
        ];
        for (chunk, expected) in cases {
            let mut counts = Counts::default();
            counts.read(chunk.as_bytes());
            assert_eq!((counts.usage().input_tokens, counts.usage().cached_tokens), expected, "{chunk}");
        }
    }
}
