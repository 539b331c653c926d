//! The one path from a span to a stored summary, for every caller.
//!
//! ```text
//! span ─ provider ──ok──────────┐
//!           └ built-in summarizer ┴ safeguard ─ the caller stores it
//! ```

mod file;
mod grant;
mod hooks;
mod provider;
pub mod remote;
mod report;

use std::sync::Arc;

use rayon::prelude::*;
use tokio::time::{Instant, timeout_at};

pub(crate) use file::planned_cut;
pub(crate) use grant::LlmGrant;
pub use report::{CompactOptions, Fallback, Report, Trigger};

use crate::compaction::budget::Budget;
use crate::compaction::files::FileLists;
use crate::compaction::safeguard::{Safeguard, Suffix};
use crate::compaction::{Span, summary_tokens};
use crate::config::CompactionConfig;
use crate::handle::Setup;
use crate::llm::Chain;
use crate::message::Message;
use crate::registry::BUILTIN;
use crate::sandbox::{Hook, SummaryRequest};
use crate::summarizer::{self, prompts};
use crate::text::thousands;
use crate::{Error, ErrorKind, Event, Mode, ModelUsage, Recap, Result, secrets};

/// One compaction, from its start to its report.
pub(crate) struct Job<'a> {
    recap: &'a Recap,
    pub setup: Arc<Setup>,
    /// `None` is the built-in summarizer.
    provider: Option<String>,
    focus: Option<String>,
    pub may_fall_back: bool,
    /// Whether even a hard checkpoint keeps what the model has yet to answer.
    pub keeps_unanswered: bool,
    pub suffix: Suffix,
    /// The config's rules, which a remote caller may override.
    pub rules: CompactionConfig,
    /// A summary smaller than this is accepted even if it saves nothing.
    pub tolerated_tokens: usize,
    started: Instant,
    pub report: Report,
}

/// A summary that is fit to store.
pub(crate) struct Summary {
    pub text: String,
    pub files: FileLists,
}

impl<'a> Job<'a> {
    pub fn new(recap: &'a Recap, trigger: Trigger, options: &CompactOptions) -> Self {
        let setup = recap.setup();
        let config = &setup.config;
        let chosen = config.provider(options.provider.as_deref());
        let mut focus = options.focus.as_deref().map(str::trim).filter(|focus| !focus.is_empty()).map(String::from);
        focus.iter_mut().for_each(secrets::mask);
        let report = Report {
            compacted: false,
            reason: None,
            dry_run: options.dry_run,
            trigger,
            mode: if chosen.is_some() { Mode::Safeguard } else { config.compaction.mode },
            summarizer: None,
            fallback: None,
            summary: None,
            trimmed_chars: 0,
            tokens_before: 0,
            tokens_after: 0,
            messages_summarized: 0,
            messages_kept: 0,
            usage: ModelUsage::default(),
            elapsed_ms: 0,
            transcript: None,
        };
        Self {
            recap,
            provider: chosen.filter(|id| *id != BUILTIN).map(String::from),
            focus,
            may_fall_back: true,
            keeps_unanswered: false,
            suffix: Suffix::All,
            rules: config.compaction.clone(),
            tolerated_tokens: 0,
            started: Instant::now(),
            report,
            setup,
        }
    }

    fn deadline(&self) -> Instant {
        self.started + self.rules.timeout
    }

    /// Fails `work` when the whole compaction's time is up.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout_at(self.deadline(), work).await.unwrap_or_else(|_| {
            let limit = self.rules.timeout;
            Err(Error::new(
                ErrorKind::Timeout,
                format!("the compaction ran out of its {limit:?} (agents.defaults.compaction.timeoutSeconds)"),
            ))
        })
    }

    pub async fn budget(&self) -> Result<Budget> {
        let window = self.in_time(async { Ok(self.setup.models.conversation_window().await) }).await?;
        Ok(Budget::new(&self.rules, window.tokens))
    }

    /// Summarizes `span` within `max_chars`. `None` means that there is nothing to gain, and the report says why.
    pub async fn summarize(&mut self, span: Span, max_chars: usize) -> Result<Option<Summary>> {
        let replaced_tokens = span.tokens();
        let max_tokens = replaced_tokens.max(self.tolerated_tokens);
        let (trigger, messages, tokens) = (self.report.trigger, span.messages.len(), self.report.tokens_before);
        let span = crate::blocking(move || without_secrets(span)).await;
        let config = &self.setup.config;
        let safeguard = Safeguard::new(&span, &self.rules, self.report.mode, self.suffix, max_chars);
        let request = SummaryRequest {
            messages: &span.messages,
            previous_summary: span.previous_summary.as_deref(),
            instructions: &prompts::instructions(&self.rules, self.report.mode),
            identifier_policy: &self.rules.identifier_policy,
            focus: self.focus.as_deref(),
            trigger,
            max_chars: safeguard.body_chars(),
            part: (1, 1),
        };
        let chain = Chain::new(&self.setup.models, config.summary_models());
        let hooks = self.announce(Hook::Before { trigger, messages, tokens });
        let ((), written) = tokio::join!(hooks, self.write_body(request, replaced_tokens, &chain));
        let (mut body, summarizer, fallback) = written?;
        secrets::mask(&mut body);
        let assembled = safeguard.assemble(&body, max_tokens);

        self.report.usage = chain.usage();
        self.report.fallback = fallback;
        let new_tokens = summary_tokens(&assembled.text);
        if new_tokens >= max_tokens {
            let (new, replaced) = (thousands(new_tokens), thousands(replaced_tokens));
            self.report.reason = Some(format!("a summary of {new} tokens would replace only {replaced}"));
            return Ok(None);
        }
        if assembled.trimmed_chars > 0 {
            let (over, budget) = (thousands(assembled.trimmed_chars), thousands(request.max_chars));
            tracing::warn!("{summarizer} was given {budget} characters, and {over} more were trimmed from its summary");
        }
        self.report.summarizer = Some(summarizer);
        self.report.trimmed_chars = assembled.trimmed_chars;
        self.report.messages_summarized = messages;
        Ok(Some(Summary { text: assembled.text, files: safeguard.files }))
    }

    /// The summarizer's own text, who wrote it, and who failed to.
    async fn write_body(
        &self,
        request: SummaryRequest<'_>,
        replaced_tokens: usize,
        chain: &Chain<'_>,
    ) -> Result<(String, String, Option<Fallback>)> {
        let progress = |step| self.recap.emit(Event::Progress(step));
        let builtin = || {
            self.in_time(async {
                Ok(summarizer::summarize(chain, &self.rules, self.report.mode, request, &progress).await?)
            })
        };
        let Some(id) = &self.provider else { return Ok((builtin().await?, BUILTIN.into(), None)) };

        let failure =
            match self.in_time(async { Ok(self.ask_provider(id, request, replaced_tokens, chain).await) }).await? {
                Ok(body) => return Ok((body, id.clone(), None)),
                Err(failure) => failure,
            };
        let fallback = Fallback { provider: crate::text::printable(id), kind: failure.kind, message: failure.message };
        self.recap.emit(Event::ProviderFailed(fallback.clone()));
        if !self.may_fall_back {
            return Err(Error::new(ErrorKind::Plugin, &fallback).with_fallback(fallback));
        }
        chain.forgive();
        match builtin().await {
            Ok(body) => Ok((body, BUILTIN.into(), Some(fallback))),
            Err(error) => {
                let both = format!("{fallback}\nThe built-in summarizer could not take over: {error}");
                Err(Error::new(error.kind(), both).with_fallback(fallback))
            }
        }
    }

    /// Ends a compaction whose `summary`, if it has one, has been stored.
    pub async fn finish(mut self, summary: Option<String>) -> Report {
        self.report.compacted = summary.is_some();
        self.report.summary = summary;
        self.report.elapsed_ms = self.started.elapsed().as_millis() as u64;
        if self.report.compacted {
            self.announce(Hook::After(&self.report)).await;
        } else {
            self.report.summarizer = None;
            self.report.tokens_after = self.report.tokens_before;
            self.report.messages_kept += std::mem::take(&mut self.report.messages_summarized);
        }
        self.report
    }
}

/// The span as a summarizer may see it: no credentials, and nothing that the user hid from models.
fn without_secrets(mut span: Span) -> Span {
    let shown_before = |end: usize| span.messages[..end].iter().filter(|message| !message.hidden).count();
    span.split_turn = span.split_turn.map(shown_before);
    span.messages.retain(|message| !message.hidden);
    span.messages.par_iter_mut().with_min_len(64).for_each(Message::mask_secrets);
    span.previous_summary.iter_mut().for_each(secrets::mask);
    span
}
