//! Telling subscribers and plugins' hooks about a compaction. Nothing they do can fail it.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::timeout_at;

use super::Job;
use crate::Event;
use crate::config::Limits;
use crate::sandbox::{Failure, Hook};

/// A user is waiting, and a hook has nothing slow to do.
const HOOK_TIME: Duration = Duration::from_secs(2);

impl Job<'_> {
    pub(super) async fn announce(&self, hook: Hook<'_>) {
        if self.report.dry_run {
            return;
        }
        self.recap.emit(match hook {
            Hook::Before { trigger, messages, tokens } => Event::BeforeCompaction { trigger, messages, tokens },
            Hook::After(report) => Event::AfterCompaction(Box::new(report.clone())),
        });
        // A provider that has just failed is not given more of the user's time.
        let provider = self.provider.iter().filter(|_| self.report.fallback.is_none());
        let ids: BTreeSet<_> = self.setup.config.plugins.hooks.iter().chain(provider).collect();
        let calls = ids.into_iter().map(async |id| match timeout_at(self.deadline(), self.call_hook(id, hook)).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => tracing::warn!("the hook of \"{id}\" failed ({}): {failure}", failure.kind),
            Err(_) => tracing::info!("the hook of \"{id}\" was stopped, because the compaction's time is up"),
        });
        futures_util::future::join_all(calls).await;
    }

    async fn call_hook(&self, id: &String, hook: Hook<'_>) -> Result<(), Failure> {
        let plugins = &self.setup.config.plugins;
        let loading = self.recap.registry().get(id, plugins);
        let plugin = match plugins.hooks.contains(id) {
            true => loading.await?,
            // The provider's own call reports why it does not load, and must not be outwaited.
            false => match timeout_at(self.started + self.rules.timeout / 2, loading).await {
                Ok(Ok(plugin)) if plugin.has_hooks() => plugin,
                _ => return Ok(()),
            },
        };
        let config = plugins.get(id);
        let limits = Limits { time: config.limits.time.min(HOOK_TIME), ..config.limits };
        plugin.notify(hook, config.settings.clone().map_err(Failure::load)?, limits).await.outcome
    }
}
