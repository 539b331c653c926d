//! Prometheus metrics. No label holds text that a caller chose.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::engine::pipeline::{Event, Recap};
use crate::serve::proxy::ProxyOutcome;
use crate::storage::history::Totals;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    latency: Family<Labels, Histogram>,
    proxied: Family<Labels, Counter>,
    messages_folded: Family<Labels, Counter>,
    tokens_saved: Family<Labels, Counter>,
    retries: Family<Labels, Counter>,
}

impl Metrics {
    pub fn watching(recap: &Recap) -> Self {
        let mut registry = Registry::with_prefix("recap");
        let mut counters = |name: &str, help: &str| {
            let family = Family::<Labels, Counter>::default();
            registry.register(name, help, family.clone());
            family
        };
        let requests = counters("requests", "Requests answered");
        let summaries = counters("summaries", "Summaries returned");
        let fallbacks = counters("fallbacks", "Providers' failures");
        let reloads = counters("reloads", "Changes of plugins and the config");
        let proxied = counters("proxy_requests", "Conversations sent through a proxy");
        let messages_folded = counters("proxy_messages_folded", "Messages that a summary replaced, in each request");
        let tokens_saved = counters("proxy_tokens_saved", "Estimated tokens that were not sent upstream");
        let retries = counters("proxy_retries", "Requests sent again after an overflow");
        let latency: Family<Labels, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 3.0, 13)));
        registry.register("request_duration_seconds", "Time to answer", latency.clone());

        recap.subscribe(move |event| {
            let (family, label, value) = match event {
                Event::AfterCompaction(report) => {
                    (&summaries, "summarizer", report.summarizer.clone().unwrap_or_default())
                }
                Event::ProviderFailed(failure) => (&fallbacks, "reason", failure.kind.to_string()),
                Event::PluginReloaded { .. } => (&reloads, "outcome", "plugin".into()),
                Event::PluginRemoved { .. } => (&reloads, "outcome", "removed".into()),
                Event::ConfigReloaded => (&reloads, "outcome", "config".into()),
                Event::ReloadFailed { .. } => (&reloads, "outcome", "failed".into()),
                _ => return,
            };
            family.get_or_create(&vec![(label, value)]).inc();
        });
        Self { registry, requests, latency, proxied, messages_folded, tokens_saved, retries }
    }

    pub fn answered(&self, route: String, status: StatusCode, elapsed: Duration) {
        self.requests.get_or_create(&vec![("route", route.clone()), ("status", status.as_str().into())]).inc();
        self.latency.get_or_create(&vec![("route", route)]).observe(elapsed.as_secs_f64());
    }

    pub fn proxied(&self, name: String, outcome: &ProxyOutcome) {
        let proxy = vec![("proxy", name)];
        self.proxied.get_or_create(&[proxy.clone(), vec![("action", outcome.action.to_string())]].concat()).inc();
        self.messages_folded.get_or_create(&proxy).inc_by(outcome.messages_folded as u64);
        self.tokens_saved.get_or_create(&proxy).inc_by(outcome.tokens_saved as u64);
        self.retries.get_or_create(&proxy).inc_by(outcome.retries as u64);
    }

    pub fn text(&self, totals: Option<Totals>) -> String {
        let (mut text, history) = (String::new(), totals.map(of_history).unwrap_or_default());
        encode_registry(&mut text, &self.registry)
            .and_then(|()| encode_registry(&mut text, &history))
            .and_then(|()| encode_eof(&mut text))
            .expect("a string takes any text");
        text
    }
}

/// The totals of `recap history`. Unlike the other metrics they outlast the process.
fn of_history(totals: Totals) -> Registry {
    let mut registry = Registry::with_prefix("recap_history");
    let counts = [
        ("compactions", "Compactions that gave a summary", totals.compactions),
        ("failures", "Compactions that failed", totals.failures),
        ("fallbacks", "Compactions in which the provider failed", totals.fallbacks),
        ("archive_failures", "Compactions at which the archive lacked or lost a span", totals.archive_failures),
        ("model_tokens", "Tokens spent on models", totals.model_tokens),
        ("tokens_saved", "Estimated tokens taken out of contexts", totals.tokens_saved),
    ];
    counts.into_iter().for_each(|(name, help, count)| registry.register(name, help, ConstCounter::new(count)));
    registry.register("seconds", "Time spent", ConstCounter::new(totals.elapsed_ms as f64 / 1000.0));
    registry
}
