//! Compacting a transcript: planning the cut, and storing the summary beside other writers.

use std::path::Path;

use serde_json::{Value, json};

use super::{Job, Summary};
use crate::compaction::budget::Budget;
use crate::compaction::files::FileLists;
use crate::compaction::{Span, cut, summary_tokens};
use crate::config::CompactionConfig;
use crate::message::Shape;
use crate::text::{chars, thousands};
use crate::transcript::{Context, Item};
use crate::{CompactOptions, Error, ErrorKind, Event, Mode, Recap, Report, Result, Transcript, Trigger};

/// How often the entry is written again because another process's line got in just before it.
const MAX_APPENDS: usize = 20;

impl Recap {
    /// Compacts the transcript at `path`, which no agent may have open.
    ///
    /// The file gains one compaction entry, and with `truncateAfterCompaction` a successor. After an error, or if there is
    /// nothing to gain, it is unchanged.
    pub async fn compact(&self, path: impl AsRef<Path>, options: &CompactOptions) -> Result<Report> {
        let (path, session) = (path.as_ref().to_owned(), options.session.clone());
        let job = Job::new(self, Trigger::Manual, options);
        self.emit(Event::Progress(format!("reading {}", path.display())));
        let opening = async {
            match options.dry_run || options.output.is_some() {
                true => crate::blocking(move || Transcript::open_any(&path, session.as_deref())).await,
                false => Transcript::lock(&path, job.setup.config.lock_patience).await,
            }
        };
        let _preloading = job.preload();
        let mut transcript = job.in_time(opening).await?;
        transcript.warnings().iter().for_each(|warning| tracing::warn!("{}: {warning}", transcript.path().display()));
        let budget = job.budget().await?;
        job.compact(&mut transcript, budget, options.output.as_deref()).await
    }
}

/// How many of the conversation's messages a compaction would summarize.
pub(crate) fn planned_cut(context: &Context, config: &CompactionConfig, budget: Budget, trigger: Trigger) -> usize {
    let shapes = shapes(context);
    match trigger {
        Trigger::Manual => manual_cut(&shapes, config, budget),
        _ => cut::keeping(&shapes, budget.tail, budget.max_tail).min(cut::unanswered(&shapes)),
    }
}

/// Without `keepRecentTokens` it is a hard checkpoint.
pub(super) fn manual_cut(shapes: &[&Shape], config: &CompactionConfig, budget: Budget) -> usize {
    config.keep_recent_tokens.map_or(shapes.len(), |_| cut::keeping(shapes, budget.tail, budget.max_tail))
}

pub(super) fn nothing_to_summarize(config: &CompactionConfig, budget: Budget) -> String {
    match config.keep_recent_tokens {
        Some(_) => {
            format!("the messages all fit the kept tail of {} tokens (keepRecentTokens)", thousands(budget.tail))
        }
        None => "there are no new messages to summarize".into(),
    }
}

fn shapes(context: &Context) -> Vec<&Shape> {
    context.conversation().map(|item| &item.shape).collect()
}

impl Job<'_> {
    pub async fn compact(
        mut self,
        transcript: &mut Transcript,
        budget: Budget,
        output: Option<&Path>,
    ) -> Result<Report> {
        let output = output.filter(|_| !self.report.dry_run);
        output.map(crate::durable::refuse_existing).transpose()?;
        let context = transcript.context()?;
        let mut cut = planned_cut(&context, &self.rules, budget, self.report.trigger);
        if self.keeps_unanswered {
            cut = cut.min(cut::unanswered(&shapes(&context)));
        }
        let items: Vec<&Item> = context.conversation().collect();
        self.report.tokens_before = context.tokens();
        self.report.messages_kept = items.len();
        self.report.transcript = Some(output.unwrap_or(transcript.path()).into());

        let span = Span {
            messages: transcript.messages(&items[..cut])?,
            previous_summary: context.summary().filter(|summary| !summary.is_empty()).map(String::from),
            split_turn: cut::split_turn(&shapes(&context), cut),
            files: context
                .compaction
                .as_ref()
                .map(|entry| FileLists::from_details(&entry["details"]))
                .unwrap_or_default(),
        };
        let max_chars = budget.summary_chars(self.setup.config.max_summary_chars, &span);
        // A summary written for a larger window can be all that is too large for this one.
        let summary_must_shrink =
            self.report.trigger != Trigger::Manual && context.summary().is_some_and(|it| chars(it) > max_chars);
        let summary = if span.has_content() || summary_must_shrink {
            self.summarize(span, max_chars).await?
        } else {
            self.report.reason = Some(nothing_to_summarize(&self.rules, budget));
            None
        };
        self.report.messages_kept = items.len() - self.report.messages_summarized;

        let plan = Plan { context: &context, cut };
        let entry = match &summary {
            None => None,
            Some(summary) if self.report.dry_run || output.is_some() => {
                self.entry(transcript, &plan, summary, transcript.leaf())?
            }
            Some(summary) => self.append(transcript, &plan, summary).await?,
        };
        if let Some(output) = output {
            transcript.write_copy(output, entry.as_slice())?;
        }
        if entry.is_some() && output.is_none() && !self.report.dry_run && self.rules.rotates {
            match transcript.rotate() {
                Ok(()) => self.report.transcript = Some(transcript.path().into()),
                Err(error) => {
                    tracing::warn!("the compaction is stored, but the conversation stays in its file: {error}")
                }
            }
        }
        Ok(self.finish(entry.and(summary).map(|summary| summary.text)).await)
    }

    /// OpenClaw does not respect our lock, so the file is read again before the write and checked after it.
    async fn append(
        &mut self,
        transcript: &mut Transcript,
        plan: &Plan<'_>,
        summary: &Summary,
    ) -> Result<Option<Value>> {
        self.in_time(transcript.wait_for_openclaw(self.setup.config.lock_patience)).await?;
        transcript.refresh()?;
        let mut leaf = transcript.leaf();
        for _ in 0..MAX_APPENDS {
            let Some(entry) = self.entry(transcript, plan, summary, leaf)? else { return Ok(None) };
            let known_end = transcript.bytes();
            let landed_at = transcript.append(std::slice::from_ref(&entry))?;
            let overtaken_by = transcript.entry_before(landed_at);
            let is_last = transcript.leaf() == Some(overtaken_by + 1);
            if landed_at == known_end || !is_last {
                if !is_last {
                    tracing::warn!(
                        "{} is still being written to. If its agent is running, it will ignore this compaction",
                        transcript.path().display()
                    );
                }
                return Ok(Some(entry));
            }
            // Our entry has put the line before it on a side branch. One that follows that line brings it back.
            leaf = Some(overtaken_by);
        }
        Err(Error::new(
            ErrorKind::Busy,
            format!("another process keeps writing to {}. Stop it and compact again", transcript.path().display()),
        ))
    }

    /// The compaction entry that follows `leaf`. Messages that arrived since the plan join the tail.
    fn entry(
        &mut self,
        transcript: &Transcript,
        plan: &Plan,
        summary: &Summary,
        leaf: Option<usize>,
    ) -> Result<Option<Value>> {
        let fresh = (leaf != plan.context.leaf).then(|| transcript.context_at(leaf)).transpose()?;
        let context = fresh.as_ref().unwrap_or(plan.context);
        let items: Vec<&Item> = context.conversation().collect();
        let planned: Vec<_> = plan.context.conversation().map(|item| item.entry).collect();
        if context.boundary != plan.context.boundary
            || !items.iter().map(|item| item.entry).take(planned.len()).eq(planned.iter().copied())
        {
            return Err(transcript.changed());
        }
        let cut = cut::back_to_legal(&shapes(context), plan.cut);

        let replaced =
            context.summary_tokens() + items[..cut].iter().map(|item| item.shape.tokens as usize).sum::<usize>();
        self.report.tokens_before = context.tokens();
        self.report.tokens_after = context.tokens() - replaced + summary_tokens(&summary.text);
        self.report.messages_summarized = cut;
        self.report.messages_kept = items.len() - cut;
        if self.report.tokens_after >= self.report.tokens_before {
            self.report.reason =
                Some("messages that arrived meanwhile keep too much of the summarized part in the context".into());
            return Ok(None);
        }

        let report = &self.report;
        let fields = json!({
            "summary": summary.text,
            "tokensBefore": report.tokens_before,
            "details": {
                "readFiles": summary.files.read,
                "modifiedFiles": summary.files.modified,
                "recap": {
                    "summarizer": report.summarizer,
                    "model": report.usage.model,
                    "fallback": report.fallback,
                    "trigger": report.trigger,
                    "count": transcript.compactions(context) + 1,
                },
            },
            "fromHook": report.mode == Mode::Safeguard,
        });
        let mut entry = transcript.new_entry("compaction", leaf, fields)?;
        transcript.set_first_kept(&mut entry, items.get(cut).map(|item| item.entry))?;
        if transcript.version() >= 4 {
            entry["tokensAfter"] = report.tokens_after.into();
        }
        if let Some(mut system) = transcript.system_message(context)? {
            system["timestamp"] = crate::transcript::milliseconds(&entry["timestamp"]);
            entry["systemMessage"] = system;
        }
        Ok(Some(entry))
    }
}

struct Plan<'a> {
    context: &'a Context,
    cut: usize,
}
