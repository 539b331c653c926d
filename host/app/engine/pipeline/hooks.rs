//! Telling subscribers and plugins' hooks about a compaction. Nothing they do can fail it.

use std::collections::BTreeSet;

use recap_sandbox::{Failure, Hook};
use tokio::time::timeout_at;

use super::{Event, Report, Request};

pub async fn before(request: &Request, messages: usize, tokens: usize) {
    let trigger = request.options.trigger;
    let event = Event::BeforeCompaction { trigger, messages, tokens };
    announce(request, event, Hook::Before { trigger, messages, tokens }, request.provider_id()).await;
}

pub async fn after(request: &Request, report: &Report) {
    let hook = Hook::After {
        trigger: report.trigger,
        messages: report.messages_summarized,
        tokens_before: report.tokens_before,
        tokens_after: report.tokens_after,
        summary: report.summary.as_deref().unwrap_or_default(),
        summarizer: report.summarizer.as_deref().unwrap_or_default(),
    };
    // A provider that has just failed is not given more of the user's time.
    let provider = request.provider_id().filter(|_| report.fallback.is_none());
    announce(request, Event::AfterCompaction(Box::new(report.clone())), hook, provider).await;
}

async fn announce(request: &Request, event: Event, hook: Hook<'_>, provider: Option<&str>) {
    if request.options.dry_run {
        return;
    }
    request.services.recap.emit(event);
    let ids: BTreeSet<_> = request.config().plugins.hooks.iter().map(String::as_str).chain(provider).collect();
    let mut calls = Vec::new();
    for id in ids {
        calls.push(async move {
            match request.in_time(async { Ok(call(request, id, hook).await) }).await {
                Ok(Ok(())) => {}
                Ok(Err(failure)) => tracing::warn!("the hook of \"{id}\" failed ({}): {failure}", failure.kind),
                Err(error) => tracing::info!("the hook of \"{id}\" was stopped, because {error}"),
            }
        });
    }
    futures_util::future::join_all(calls).await;
}

async fn call(request: &Request, id: &str, hook: Hook<'_>) -> Result<(), Failure> {
    let plugins = &request.config().plugins;
    let loading = request.services.recap.registry().get(id, plugins);
    let plugin = match plugins.hooks.iter().any(|listed| listed == id) {
        true => loading.await?,
        // The provider's own call reports why it does not load, so this wait must leave time for that call.
        false => match timeout_at(request.started + request.options.rules.timeout / 2, loading).await {
            Ok(Ok(plugin)) if plugin.has_hooks => plugin,
            _ => return Ok(()),
        },
    };
    plugin.notify(hook, plugins.get(id).for_sandbox()).await.outcome
}
