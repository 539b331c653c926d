//! A prepared summary on its way from the replica that wrote it to the one that commits it.
//!
//! Only the summary goes through the database. The request that needs it brings the messages again.

use std::time::Duration;

use recap_core::Result;
use recap_core::compaction::Span;
use recap_core::formats::fingerprint::{Digest, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ahead::Parts;
use super::prepare::{Draft, Prepared};
use super::{PrecutSpan, PreparedSummary, Request, plan, record};
use crate::engine::llm::ModelUsage;
use crate::os::blocking;
use crate::storage::archive::{self, Archive, PreparedRow};
use crate::storage::database::READ_TIMEOUT;

/// The key and the owner of a summary's row.
pub type Place = (Digest, Digest);

/// `Subject` says which messages it is a summary of.
pub struct SharedSummary<Subject> {
    pub place: Place,
    pub subject: Subject,
    /// The [`Request::task_digest`] that it was written for.
    pub task: Digest,
    /// It is `None` once the summary has been committed.
    pub written: Option<Written>,
}

#[derive(Deserialize)]
pub struct Written {
    draft: Draft,
    usage: ModelUsage,
    took: Duration,
}

impl Request {
    /// Returns a digest of the provider, its code, the models and the options, which a summary depends on.
    pub async fn task_digest(&self) -> Digest {
        let (options, id) = (&self.options, self.provider_id().unwrap_or_default());
        let loading = async { Ok(self.services.recap.registry().get(id, &self.config().plugins).await.ok()) };
        let plugin = if id.is_empty() { None } else { self.in_time(loading).await.ok().flatten() };
        let (rules, models) = (&options.rules, self.config().summary_models());
        digest([
            id,
            plugin.as_ref().map_or("", |plugin| &plugin.sha256),
            options.focus.as_deref().unwrap_or_default().trim(),
            &format!("{:?}", (options.max_chars, &rules.custom_instructions, &rules.identifier_policy, models)),
        ])
    }
}

impl<Subject: DeserializeOwned> SharedSummary<Subject> {
    /// Returns those with one of the `keys`, with the ones of `owner` first. A database that is down has none.
    pub async fn find(archive: &Archive, keys: Vec<Digest>, owner: Digest) -> Vec<Self> {
        let archive = archive.clone();
        let rows = blocking(move || archive.prepared_at(keys, owner, READ_TIMEOUT)).await;
        let rows = rows.inspect_err(|cause| tracing::debug!("no replica's summary could be read: {cause}"));
        // A row that another version of recap wrote may be unreadable, which costs only a new summary.
        let read = |PreparedRow { place, subject, summary }| {
            let (subject, task) = serde_json::from_str(&subject).ok()?;
            Some(Self { place, subject, task, written: summary.map(|it| serde_json::from_str(&it)).transpose().ok()? })
        };
        rows.into_iter().flatten().filter_map(read).collect()
    }
}

/// Takes a committed summary out of its row. The rest stays, so that a late request does not pay for it again.
pub async fn mark_as_used(archive: &Archive, place: Place) {
    let archive = archive.clone();
    if let Err(cause) = blocking(move || archive.use_prepared(place)).await {
        tracing::debug!("a committed summary still counts as prepared: {cause}");
    }
}

impl PreparedSummary {
    /// Stores the summary for the other replicas, unless its conversation was forgotten.
    pub async fn share(&mut self, archive: Archive, place: Place, subject: impl Serialize, task: Digest) {
        let Some(Parts { request, plan, prepared: Prepared { draft: Ok(draft), usage }, took, shared_at }) =
            &mut self.0
        else {
            return;
        };
        let Some(masked) = plan.work.as_ref().ok().and_then(|work| work.archiver.span.clone()) else { return };
        let written = json!({ "draft": draft, "usage": usage, "took": took });
        let row =
            PreparedRow { place, subject: json!((subject, task)).to_string(), summary: Some(written.to_string()) };
        let (identity, discarded) = (request.identity.clone(), record::line_if_discarded(request, usage, *took));
        let save = move || {
            let span = archive::Draft::new(&masked.span, &masked.previous);
            archive.save_prepared(&row, (&span, &identity), discarded.as_deref())
        };
        let saved = blocking(save).await;
        let saved = saved.inspect_err(|cause| tracing::warn!("only this replica has a summary: {cause}"));
        *shared_at = saved.unwrap_or(false).then_some(place);
    }

    pub fn shared_at(&self) -> Option<Place> {
        self.0.as_ref()?.shared_at
    }

    /// Joins what another replica has `written` to the `span` that it is a summary of.
    pub async fn taken_over(
        mut request: Request,
        span: Span,
        (place, Written { draft, usage, took }): (Place, Written),
    ) -> Result<Self> {
        let mut plan = plan::plan(&request, &mut PrecutSpan::new(span)).await?;
        (request.services.caller_model, request.services.lent_model) = (None, None);
        plan.keep_only_for_commit();
        Ok(Self(Some(Parts {
            request,
            plan,
            prepared: Prepared { draft: Ok(draft), usage },
            took,
            shared_at: Some(place),
        })))
    }
}
