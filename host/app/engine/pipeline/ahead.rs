//! A summary that is written before it is needed. It changes nothing until it is committed.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::{SavedState, Span, Trigger};
use recap_core::conversation::Identity;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::plan::{self, Plan};
use super::prepare::{self, Draft, Prepared};
use super::shared_summary::Place;
use super::{PrecutSpan, Report, Request, commit, record};

/// If it is dropped instead of being committed, the history counts the tokens that it cost.
pub struct PreparedSummary(pub(super) Option<Parts>);

pub(super) struct Parts {
    pub request: Request,
    pub plan: Plan,
    pub prepared: Prepared,
    pub took: Duration,
    /// Where the replicas' database has it too. That then tells the history if it is never used.
    pub shared_at: Option<Place>,
}

impl PreparedSummary {
    /// Summarizes `span`. Returns `None` if there is nothing to gain.
    pub(crate) async fn new(mut request: Request, span: Span) -> Result<Option<Self>> {
        let mut plan = match plan::plan(&request, &mut PrecutSpan::new(span)).await {
            Ok(plan) => plan,
            Err(error) => return Err(record::failure(&request, error, &Default::default()).await),
        };
        let Prepared { draft, usage } = prepare::prepare(&request, &plan).await;
        let draft = match draft {
            Err(error) if !request.cancelled.is_cancelled() => {
                return Err(record::failure(&request, error, &usage).await);
            }
            draft => draft,
        };
        let has_summary = matches!(draft, Ok(Draft { summary: Ok(_), .. }));
        // The summary may wait for long, so it lets go of the caller's key and of all text that it no longer needs.
        (request.services.caller_model, request.services.lent_model) = (None, None);
        plan.keep_only_for_commit();
        let parts = Parts {
            took: request.started.elapsed(),
            request,
            plan,
            prepared: Prepared { draft, usage },
            shared_at: None,
        };
        Ok(Some(Self(Some(parts))).filter(|_| has_summary))
    }

    pub fn memory_bytes(&self) -> usize {
        let Some(Parts { plan, prepared, .. }) = &self.0 else { return 0 };
        let summary = prepared.draft.as_ref().ok().and_then(|draft| draft.summary.as_ref().ok());
        let state = summary.and_then(|summary| summary.state.as_ref());
        plan.memory_bytes() + summary.map_or(0, |it| it.text.len()) + state.map_or(0, SavedState::bytes)
    }

    /// Commits the summary for the caller with `identity`. Returns the report, and what to store beside the summary.
    pub async fn commit(mut self, identity: Identity, trigger: Option<Trigger>) -> Result<(Report, PrecutSpan)> {
        let Parts { request, plan, prepared, took, .. } =
            self.0.take().expect("only a commit or a drop takes the parts");
        // The time in which the summary lay ready does not count against the compaction's timeout.
        let mut request =
            Request { identity, started: Instant::now() - took, cancelled: CancellationToken::new(), ..request };
        request.options.trigger = trigger.unwrap_or(request.options.trigger);
        let mut precut = PrecutSpan::new(Span::default());
        Ok((commit::commit(&request, &mut precut, &plan, std::future::ready(prepared)).await?, precut))
    }
}

impl Drop for PreparedSummary {
    fn drop(&mut self) {
        if let Some(parts) = self.0.as_ref().filter(|parts| parts.prepared.usage.calls > 0 && parts.shared_at.is_none())
        {
            record::discarded(&parts.request, &parts.prepared.usage, parts.took);
        }
    }
}
