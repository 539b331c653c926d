//! Inner providers: those that the selected provider calls, within its own limits and grants.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_util::future::BoxFuture;
use recap_core::FallbackKind;
use recap_core::compaction::SummaryRequest;
use recap_core::conversation::Message;
use recap_core::text::{is_blank, one_line};
use recap_sandbox::{
    CallConfig, Capabilities, Failure, InnerCall, InnerError, InnerRun, Limits, Plugin, Providers, State,
};

use super::Request;
use super::provider::refuse_error_text;
use super::remembered::{InnerResult, Remembered};
use crate::plugins::capabilities::InnerGrants;

/// Loading a provider counts as waiting, so without this a caller could outlast its time limit.
const MAX_CALLS: usize = 16;

/// Answers `providers.summarize` during one call of the selected provider.
pub struct InnerProviders<'a> {
    pub request: &'a Request,
    pub caller: &'a str,
    pub task: SummaryRequest<'a>,
    /// The task's messages, trimmed to fit a guest.
    pub messages: &'a [Message],
    /// The caller's own capabilities.
    pub capabilities: Capabilities<'a>,
    pub remembered: &'a Remembered,
    pub calls: AtomicUsize,
    /// Whether an inner provider failed because the server was short of memory.
    pub was_busy: AtomicBool,
}

impl Providers for InnerProviders<'_> {
    fn summarize(&self, call: InnerCall) -> BoxFuture<'_, InnerRun> {
        Box::pin(async move {
            match self.admit(&call.id).await {
                Ok((plugin, grants)) => self.run(&plugin, &grants, call).await,
                Err(refusal) => refusal.into(),
            }
        })
    }
}

impl InnerProviders<'_> {
    async fn admit(&self, id: &str) -> Result<(Arc<Plugin>, InnerGrants<'_>), InnerError> {
        let refuse = |why: &str| InnerError::Other(format!("it cannot call \"{}\": {why}", one_line(id, 80)));
        if id == self.caller {
            return Err(refuse("a provider cannot call itself"));
        }
        if self.calls.fetch_add(1, Ordering::Relaxed) >= MAX_CALLS {
            return Err(refuse(&format!("it has made {MAX_CALLS} calls of providers, which is the limit")));
        }
        let plugins = &self.request.config().plugins;
        // The registry's own message would tell the caller this machine's folders and their contents.
        let plugin =
            self.request.services.recap.registry().get(id, plugins).await.map_err(|failure| match failure.kind {
                FallbackKind::UnknownProvider => {
                    refuse("no plugin has that id. Install it with `recap plugin install`")
                }
                _ => refuse("it does not load. `recap plugin list` says why"),
            })?;
        let has_stub_model = self.request.services.check_run.as_ref().is_some_and(|run| run.stub_model.is_some());
        let grants = InnerGrants::new(&plugin, self.caller, plugins, self.capabilities, has_stub_model);
        Ok((plugin.clone(), grants.map_err(InnerError::Denied)?))
    }

    async fn run(&self, plugin: &Plugin, grants: &InnerGrants<'_>, call: InnerCall) -> InnerRun {
        let InnerCall { id, options, time, memory_bytes } = call;
        let InnerResult { state, text: earlier_text, .. } = self.remembered.before(&id);
        let state = State::new(state);
        let own_previous = self
            .task
            .previous
            .and_then(|previous| Some(previous.with_text(&id, previous.inner_text(&id).or(earlier_text.as_deref())?)));
        let task = SummaryRequest {
            previous: own_previous.as_ref().or(self.task.previous),
            focus: options.focus.as_deref().or(self.task.focus),
            ..self.task.for_inner(options.max_chars.unwrap_or(u32::MAX) as usize)
        };
        let config = self.request.config().plugins.get(&id).for_sandbox();
        let limits = Limits {
            time: time.min(config.limits.time),
            memory_bytes: memory_bytes.min(config.limits.memory_bytes),
            ..config.limits
        };
        let capabilities = Capabilities { llm: grants, http: grants, providers: &OneLevelDeep, state: Some(&state) };
        let run = plugin.summarize(task, self.messages, CallConfig { limits, ..config }, capabilities).await;
        let outcome = match run.outcome.and_then(refuse_error_text).map(|text| task.fit(text)) {
            Ok((text, _)) if is_blank(&text) => {
                Err(InnerError::Other(format!("it left no room for {id}, whose limit was {}", task.max_chars)))
            }
            Ok((text, trimmed_chars)) => {
                let result = InnerResult { state: state.load(), text: Some(text.clone()), trimmed_chars };
                self.remembered.note_call(id, result);
                Ok(text)
            }
            Err(failure) => Err(self.explain(&id, failure)),
        };
        InnerRun { outcome, time_used: run.time_used }
    }

    fn explain(&self, id: &str, failure: Failure) -> InnerError {
        self.was_busy.fetch_or(failure.is_busy, Ordering::Relaxed);
        let message = format!("{id}, which it called, failed: {failure}");
        match failure.kind {
            _ if failure.declined => InnerError::Unsupported(message),
            FallbackKind::Denied => InnerError::Denied(message),
            FallbackKind::Timeout | FallbackKind::Memory => {
                InnerError::Other(format!("{message}. It has only what is left of the limits of {}", self.caller))
            }
            _ => InnerError::Other(message),
        }
    }
}

struct OneLevelDeep;

impl Providers for OneLevelDeep {
    fn summarize(&self, _: InnerCall) -> BoxFuture<'_, InnerRun> {
        Box::pin(async { InnerError::Other("a provider that another one called cannot call a provider".into()).into() })
    }
}
