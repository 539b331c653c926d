//! Summaries for agents that store them themselves: written now, or prepared ahead and committed later.

use std::sync::Arc;

use recap_core::compaction::files::FileLists;
use recap_core::conversation::Identity;
use recap_core::formats::request::Document;
use recap_core::{Error, ErrorKind, Fallback, Result};
use recap_sandbox::memory::{Pool, Reservation};
use schemars::JsonSchema;
use serde::Serialize;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::prepared::{Job, Jobs};
use super::shared_jobs::{self, Turn};
use super::span_request::SpanRequest;
use crate::config::BUILTIN;
use crate::engine::llm::Channels;
use crate::engine::pipeline::{Archived, PrecutSpan, PreparedSummary, Recap, Report, Request, States, run};
use crate::storage::archive::Archive;

/// What the server keeps for such agents between their requests.
pub struct SpanService {
    pub(super) recap: Recap,
    pub channels: Arc<Channels>,
    jobs: Jobs,
    states: Arc<States>,
}

/// A summary, and what to store with it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summarized {
    summary: String,
    /// A provider's id, or `builtin`.
    summarizer: String,
    fallback: Option<Fallback>,
    archive: Option<Archived>,
    read_files: Vec<String>,
    modified_files: Vec<String>,
    /// How many of the caller's last items it must keep. It is 0 unless `tail` is `cut`, or the summary was prepared.
    messages_kept: usize,
}

/// What came of a request to prepare a summary.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case", tag = "outcome")]
pub enum Preparation {
    /// A summary of the start of these messages is ready for `/v1/commit`.
    Prepared,
    /// The summarizer is quick, so the compaction will not have to wait for it.
    NotNeeded,
    /// There is too little to summarize as yet.
    TooEarly,
    /// Preparing gave no summary. It is not tried again until the conversation is compacted or edited.
    Failed,
}

impl SpanService {
    pub fn new(recap: Recap, pool: &Arc<Pool>, states: Arc<States>, stop: CancellationToken) -> Self {
        Self { recap, channels: Arc::default(), jobs: Jobs::new(pool.capacity / 8, stop), states }
    }

    /// Writes a summary now. The inner error says why there is nothing to gain.
    pub async fn summarize(&self, document: &Document<'_>, sender: &Identity) -> Result<Result<Summarized, String>> {
        let read = SpanRequest::read(&self.recap, &self.channels, document, sender).await?;
        let cut = read.cut();
        let (addendum, kept) = (read.addendum(), read.items_kept(cut));
        let (request, mut span, _channel) = read.into_span(cut);
        if !span.has_content() && span.previous_summary.is_none() {
            return Err(Error::input("there is nothing to summarize. Send messages, or a previousSummary"));
        }
        if !request.options.dry_run {
            self.jobs.forget(&request.identity);
            shared_jobs::discard(&request).await;
        }
        span.state = self.states.load(&request, span.previous_summary.as_deref()).await;
        let mut precut = PrecutSpan::new(span);
        let report = run(&request, &mut precut).await?;
        Ok(self.conclude(&request, (report, precut), &addendum, kept).await)
    }

    /// Has a summary written for a later commit, unless there is one already, and waits for it.
    pub async fn prepare(
        &self,
        document: &Document<'_>,
        sender: &Identity,
        memory: Reservation,
    ) -> Result<Preparation> {
        let read = self.read_for_job(document, sender).await?;
        if read.request.is_summary_free() {
            return Ok(Preparation::NotNeeded);
        }
        let (cut, author) = (read.cut(), Job::author(&read.request).await);
        if read.decoded.messages[..cut].iter().all(|message| message.is_empty()) {
            return Ok(Preparation::TooEarly);
        }
        if Archive::if_shared(&read.request.config().archive).is_some() {
            self.jobs.forget_if_stale(&read, &author);
        }
        let mut turn = Turn::wait(&read.request, author.task).await?;
        if let Some(turn) = &turn
            && let Some(found) = turn.find(&read).await
        {
            return Ok(if found.written.is_some() { Preparation::Prepared } else { Preparation::Failed });
        }
        let (job, claim) = self.jobs.find_or_claim(&read, author, cut);
        let (request, mut span, _channel) = read.into_span(cut);
        // A summary outlives a caller that hangs up, unless it is that caller's model that writes it.
        let mut hang_up = None;
        if let Some(claim) = claim {
            let is_lent = request.services.lent_model.is_some()
                && request.config().calls_model(request.provider_id().unwrap_or(BUILTIN));
            hang_up = is_lent.then(|| job.cancel_on_drop());
            span.state = self.states.load(&request, span.previous_summary.as_deref()).await;
            claim.start(request, span, memory, turn.take());
        }
        drop(turn);
        let has_summary = job.has_summary().await;
        hang_up.map(DropGuard::disarm);
        Ok(if has_summary { Preparation::Prepared } else { Preparation::Failed })
    }

    /// Commits the summary that was prepared for the start of these messages. If it is still being written, this waits.
    pub async fn commit(&self, document: &Document<'_>, sender: &Identity) -> Result<Result<Summarized, String>> {
        let read = self.read_for_job(document, sender).await?;
        let task = read.request.task_digest().await;
        let turn =
            if shared_jobs::is_stale(&read, task).await { None } else { Turn::wait(&read.request, task).await? };
        let shared = match turn {
            Some(turn) => turn.take(&read).await,
            None => None,
        };
        let (addendum, request) = (read.addendum(), read.request.alike());
        let unused = |reason| {
            tracing::debug!("no prepared summary is used, because {reason}");
            Error::new(ErrorKind::NotFound, format!("{reason}. Ask /v1/summarize for a new summary"))
        };
        let (summary, kept) = match shared {
            Some(taken) => {
                self.jobs.forget(&request.identity);
                let (written, cut) = taken.map_err(unused)?;
                let (kept, (request, span, _channel)) = (read.items_kept(cut), read.into_span(cut));
                (PreparedSummary::taken_over(request, span, written).await?, kept)
            }
            None => {
                self.jobs.take(&read).await?.map(|(summary, cut)| (summary, read.items_kept(cut))).map_err(unused)?
            }
        };
        tracing::debug!("a prepared summary is committed for {}", request.identity.agent);
        let committed = summary.commit(request.identity.clone(), Some(request.options.trigger)).await?;
        Ok(self.conclude(&request, committed, &addendum, kept).await)
    }

    /// Drops the prepared summaries, which records what they cost.
    pub fn close(&self) {
        self.jobs.clear();
    }

    async fn read_for_job(&self, document: &Document<'_>, sender: &Identity) -> Result<SpanRequest> {
        let read = SpanRequest::read(&self.recap, &self.channels, document, sender).await?;
        match read.request.identity.conversation.is_some() && !read.request.options.dry_run {
            true => Ok(read),
            false => Err(Error::input("a prepared summary belongs to a conversation. Send its id, and no dryRun")),
        }
    }

    async fn conclude(
        &self,
        request: &Request,
        (report, precut): (Report, PrecutSpan),
        addendum: &str,
        messages_kept: usize,
    ) -> Result<Summarized, String> {
        self.states.save(request, &report, precut.state).await;
        let Report { summary, summarizer, reason, fallback, archive, .. } = report;
        let (summary, summarizer) = summary.zip(summarizer).ok_or(reason.unwrap_or_default())?;
        let FileLists { read: read_files, modified: modified_files } = precut.files;
        let summary = summary + addendum;
        Ok(Summarized { summary, summarizer, fallback, archive, read_files, modified_files, messages_kept })
    }
}
