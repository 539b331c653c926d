//! Getting a summary from a provider, in as many calls as the span needs.

use recap_core::FallbackKind;
use recap_core::compaction::{Previous, SummaryRequest, is_error_text, summary_tokens};
use recap_core::text::{count, one_line, thousands, whole_lines};
use recap_sandbox::{Capabilities, Completions, Failure};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::inner::InnerProviders;
use super::remembered::Remembered;
use super::{Event, Request, parts};
use crate::engine::llm::Chain;
use crate::plugins::capabilities::{HttpGrant, LlmGrant};

/// Headings alone can outweigh a span smaller than this, which is no fault of the provider.
pub const MIN_TOKENS_TO_SHRINK: usize = 500;

/// Loads the provider in the background, so that it is ready when the span is. Its own call reports any failure.
pub fn preload(request: &Request) -> Option<AbortOnDropHandle<()>> {
    let (recap, setup, id) =
        (request.services.recap.clone(), request.services.setup.clone(), request.provider_id()?.to_owned());
    Some(AbortOnDropHandle::new(tokio::spawn(
        async move { _ = recap.registry().get(&id, &setup.config.plugins).await },
    )))
}

pub async fn ask(
    request: &Request,
    id: &str,
    task: SummaryRequest<'_>,
    replaced_tokens: usize,
    chain: &Chain<'_>,
    remembered: &Remembered,
) -> Result<String, Failure> {
    // It is boxed because its size would otherwise count against the stack of every caller up the chain.
    let folding = Box::pin(fold(request, id, task, chain, remembered));
    // If the agent's model is too slow for the provider, it is too slow for the built-in summarizer too.
    let shares_lent_model = request.services.lent_model.is_some() && request.config().calls_model(id);
    let body = if request.options.may_fall_back && request.has_model() && !shares_lent_model {
        let share = request.deadline().saturating_duration_since(Instant::now()) / 2;
        let late = format!("it used up {share:.1?}, its half of agents.defaults.compaction.timeoutSeconds");
        timeout(share, folding).await.map_err(|_| Failure::new(FallbackKind::Timeout, late))??
    } else if !request.options.may_fall_back {
        let late = format!("it used up the compaction's {:?}", request.options.rules.timeout);
        timeout_at(request.deadline(), folding).await.map_err(|_| Failure::new(FallbackKind::Timeout, late))??
    } else {
        folding.await?
    };
    let tokens = summary_tokens(&body);
    if tokens >= replaced_tokens && replaced_tokens >= MIN_TOKENS_TO_SHRINK {
        let (tokens, replaced) = (thousands(tokens), thousands(replaced_tokens));
        return Err(Failure::new(
            FallbackKind::OutputTooLarge,
            format!("its summary of {tokens} tokens does not shrink the {replaced} that it replaces"),
        ));
    }
    Ok(body)
}

async fn fold(
    request: &Request,
    id: &str,
    task: SummaryRequest<'_>,
    chain: &Chain<'_>,
    remembered: &Remembered,
) -> Result<String, Failure> {
    let config = request.config().plugins.get(id);
    request.services.recap.emit(Event::Progress(format!("loading {id} (a new build is compiled once)")));
    let plugin = request.services.recap.registry().get(id, &request.config().plugins).await?;
    drop(request.services.before_hooks.lock().await);
    let granted = LlmGrant::new(id, config, chain, request.options.rules.concurrency);
    let stub_model = request.services.check_run.as_ref().and_then(|check_run| check_run.stub_model.as_ref());
    let llm = stub_model.map_or(&granted as &dyn Completions, |stub_model| stub_model);
    let http = HttpGrant::new(&plugin, config, &request.services.setup.models);
    let capabilities = Capabilities { llm, http: &http, state: Some(&remembered.state), ..Capabilities::NONE };

    let max_bytes = parts::max_bytes(config.limits);
    let ranges = parts::ranges(task.messages, max_bytes);
    let (tail, total) = (parts::fitting(task.tail, max_bytes), ranges.len());
    let mut summary = String::new();
    for (done, range) in ranges.into_iter().enumerate() {
        request.services.recap.emit(Event::Progress(format!("{id} has read {done} of {}", count(total, "part"))));
        let so_far = Previous::so_far(id, whole_lines(&summary, task.max_chars));
        let task = SummaryRequest {
            messages: &task.messages[range],
            previous: if done == 0 { task.previous } else { Some(&so_far) },
            tail: &tail,
            part: (done + 1, total),
            ..task
        };
        let messages = parts::fitting(task.messages, max_bytes);
        let (calls, was_busy) = Default::default();
        let inner = InnerProviders {
            request,
            caller: id,
            task,
            messages: &messages,
            capabilities,
            remembered,
            calls,
            was_busy,
        };
        let capabilities = Capabilities { providers: &inner, ..capabilities };
        let run = plugin.summarize(task, &messages, config.for_sandbox(), capabilities).await;
        let was_busy = http.lacked_memory() || inner.was_busy.into_inner();
        if let Some(check_run) = &request.services.check_run {
            check_run.runs.lock().push(run.clone());
        }
        let outcome = run.outcome.map_err(|failure| Failure { is_busy: failure.is_busy || was_busy, ..failure });
        let text = outcome.inspect_err(|failure| {
            failure.backtrace.iter().for_each(|frame| tracing::info!(target: "recap::guest", "[{id}]   at {frame}"));
        })?;
        let text = refuse_error_text(text)?;
        remembered.end_part(&text);
        summary = text;
    }
    Ok(summary)
}

pub fn refuse_error_text(text: String) -> Result<String, Failure> {
    if is_error_text(&text) {
        let message = format!("it returned an error as its summary: {}", one_line(&text, 300));
        return Err(Failure::new(FallbackKind::Error, message));
    }
    Ok(text)
}
