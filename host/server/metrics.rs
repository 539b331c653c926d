//! Prometheus metrics. No label holds text that a caller chose.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::pipeline::{Event, Recap};
use crate::proxy::Account;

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
        let messages_folded = counters("proxy_messages_folded", "Messages that a summary stood for, in each request");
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

    pub fn proxied(&self, name: String, account: &Account) {
        let proxy = vec![("proxy", name)];
        self.proxied.get_or_create(&[proxy.clone(), vec![("action", account.action.name().into())]].concat()).inc();
        self.messages_folded.get_or_create(&proxy).inc_by(account.messages_folded as u64);
        self.tokens_saved.get_or_create(&proxy).inc_by(account.tokens_saved as u64);
        self.retries.get_or_create(&proxy).inc_by(account.retries as u64);
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
