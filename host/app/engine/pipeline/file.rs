//! A conversation in a transcript, where the summary is stored beside other writers.

use std::path::{Path, PathBuf};

use recap_core::compaction::cut::{self, Tail};
use recap_core::compaction::files::FileLists;
use recap_core::compaction::{Mode, SavedState, Span, Unframed, summary_tokens};
use recap_core::formats::pi::entry::{Compaction, Entry};
use recap_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{CompactOptions, Conversation, Cut, Event, Recap, Report, Request, RunOptions, Summary, provider, run};
use crate::os::{blocking, durable};
use crate::storage::transcript::{Context, Item, Need, SharedTranscript, Transcript, scope_of};

/// The most attempts to append the entry. It is written again if another process's line gets in just before it.
const MAX_APPENDS: usize = 20;

impl Recap {
    /// Compacts the transcript at `path`, which no agent may have open.
    ///
    /// A transcript of Claude Code or Codex is only read, so it needs `dry_run` or `output`.
    /// `openclaw.json` applies only to a transcript of OpenClaw.
    ///
    /// The file gains one compaction entry, and with `truncateAfterCompaction` a successor. After an error, or if there is
    /// nothing to gain, it is unchanged.
    pub async fn compact(&self, path: impl AsRef<Path>, options: &CompactOptions) -> Result<Report> {
        self.compact_until(path.as_ref(), options, CancellationToken::new()).await
    }

    pub(crate) async fn compact_until(
        &self,
        path: &Path,
        options: &CompactOptions,
        cancelled: CancellationToken,
    ) -> Result<Report> {
        let CompactOptions { provider, focus, dry_run, output, session } = options.clone();
        let file = path.to_owned();
        let scope = blocking(move || scope_of(&file)).await;
        let mut request = Request { cancelled, ..Request::new(self, &scope) };
        request.options = RunOptions { provider, focus, dry_run, ..request.options };
        self.emit(Event::Progress(format!("reading {}", path.display())));
        let _preloading = provider::preload(&request);

        tokio::task::spawn_blocking(recap_core::conversation::precompile);
        let appends = !dry_run && output.is_none();
        let need = Need { whole_file: appends && request.options.rules.rotates, messages: true };
        let mut transcript = match appends {
            true => request.in_time(SharedTranscript::lock(path, request.config().lock_timeout, need)).await?,
            false => request.in_time(SharedTranscript::open(path, session.as_deref(), need)).await?,
        };
        transcript.log_warnings().await;
        request.identity.project = transcript.with(|transcript| transcript.project()).await;
        let output = output.filter(|_| !dry_run);
        run(&request, &mut InFile { output, ..InFile::new(&mut transcript) }).await
    }
}

pub struct InFile<'a> {
    transcript: &'a mut SharedTranscript,
    /// The new file that gets a compacted copy.
    output: Option<PathBuf>,
    planned: Option<Planned>,
}

struct Planned {
    context: Context,
    cut: usize,
}

impl<'a> InFile<'a> {
    pub fn new(transcript: &'a mut SharedTranscript) -> Self {
        Self { transcript, output: None, planned: None }
    }
}

impl Conversation for InFile<'_> {
    async fn transcript(&mut self) -> Option<PathBuf> {
        let own = self.transcript.with(|transcript| transcript.path().to_owned()).await;
        Some(self.output.clone().unwrap_or(own))
    }

    async fn cut(&mut self, tail: Tail) -> Result<Cut> {
        let output = self.output.clone();
        let read = move |transcript: &mut Transcript| {
            output.as_deref().map(durable::refuse_existing).transpose()?;
            let context = transcript.context()?;
            let planned = Planned { cut: tail.start(&context.shapes()), context };
            Result::<_>::Ok((planned.read(transcript)?, planned))
        };
        let (cut, planned) = self.transcript.with(read).await?;
        self.planned = Some(planned);
        Ok(cut)
    }

    async fn store(&mut self, request: &Request, summary: Option<Summary>, mut report: Report) -> Result<Report> {
        let planned = self.planned.take().expect("a compaction is planned before it is stored");
        let (output, rotates) = (self.output.clone(), request.options.rules.rotates);
        let appends = !request.options.dry_run && output.is_none();
        if appends && summary.is_some() {
            request.in_time(self.transcript.wait_for_openclaw(request.config().lock_timeout)).await?;
        }
        let left = request.deadline().saturating_duration_since(tokio::time::Instant::now());
        let timeout = request.config().lock_timeout.min(left);
        let write = move |transcript: &mut Transcript| {
            let entry = match &summary {
                None => None,
                Some(summary) if appends => planned.append(transcript, summary, &mut report)?,
                Some(summary) => planned.entry(transcript, summary, transcript.leaf(), &mut report)?,
            };
            if let Some(output) = &output {
                transcript.write_copy(output, entry.as_ref())?;
            }
            let rotated = (entry.is_some() && appends && rotates).then(|| transcript.rotate(timeout));
            report.transcript = output.or_else(|| Some(transcript.path().into()));
            Result::<_>::Ok((report, rotated))
        };
        let (report, rotated) = self.transcript.with(write).await?;
        if let Some(Err(error)) = rotated {
            tracing::warn!("the compaction is stored, but the conversation stays in its file: {error}");
        }
        Ok(report)
    }
}

impl Planned {
    fn read(&self, transcript: &mut Transcript) -> Result<Cut> {
        let Self { context, cut } = self;
        let items: Vec<&Item> = context.conversation().collect();
        let compaction = context.compaction.as_ref();
        let is_by_recap = compaction.is_some_and(|entry| entry.recorded("summarizer").is_string());
        let mut messages = transcript.take_messages(&items)?;

        let shapes = context.shapes();
        let span = Span {
            tail: messages.split_off(*cut),
            messages,
            previous_summary: context.summary().filter(|summary| !summary.is_empty()).map(String::from),
            split_turn: cut::split_turn(&shapes, *cut),
            unframed: if is_by_recap { Unframed::EndsInLists } else { Unframed::Unverified },
            files: compaction
                .map(Entry::files)
                .map(|[read, modified]| FileLists { read, modified })
                .unwrap_or_default(),
            system_prompt: transcript.system_prompt(context)?,
            state: compaction.and_then(|entry| SavedState::deserialize(entry.recorded("state")).ok()),
        };
        let message_tokens = cut::tokens(&shapes[..*cut]);
        Ok(Cut { span, message_tokens, tokens: context.tokens(), messages_kept: items.len() - cut })
    }

    /// Appends the entry. OpenClaw ignores our lock, so the file is read again before the write and checked after it.
    fn append(&self, transcript: &mut Transcript, summary: &Summary, report: &mut Report) -> Result<Option<Entry>> {
        transcript.refresh()?;
        let mut leaf = transcript.leaf();
        for _ in 0..MAX_APPENDS {
            let Some(entry) = self.entry(transcript, summary, leaf, report)? else { return Ok(None) };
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
            // Our entry has put the line before it on a side branch. A new entry after that line brings it back.
            leaf = Some(overtaken_by);
        }
        Err(Error::new(
            ErrorKind::Busy,
            format!("another process keeps writing to {}. Stop it and compact again", transcript.path().display()),
        ))
    }

    /// Builds the compaction entry that follows `leaf`. Messages that arrived since the plan join the tail.
    fn entry(
        &self,
        transcript: &Transcript,
        summary: &Summary,
        leaf: Option<usize>,
        report: &mut Report,
    ) -> Result<Option<Entry>> {
        let fresh = (leaf != self.context.leaf).then(|| transcript.context_at(leaf)).transpose()?;
        let context = fresh.as_ref().unwrap_or(&self.context);
        let entries = |context: &Context| context.conversation().map(|item| item.entry).collect::<Vec<_>>();
        let (positions, shapes) = (entries(context), context.shapes());
        if context.boundary != self.context.boundary || !positions.starts_with(&entries(&self.context)) {
            return Err(transcript.changed());
        }
        let cut = cut::back_to_legal(&shapes, self.cut);

        let replaced = context.summary_tokens() + cut::tokens(&shapes[..cut]);
        report.tokens_before = context.tokens();
        report.tokens_after = context.tokens() - replaced + summary_tokens(&summary.text);
        report.messages_summarized = cut;
        report.messages_kept = positions.len() - cut;
        if report.tokens_after >= report.tokens_before {
            report.reason =
                Some("messages that arrived meanwhile keep too much of the summarized part in the context".into());
            return Ok(None);
        }

        let first_kept = positions.get(cut).copied();
        let mut compaction = Compaction {
            summary: &summary.text,
            tokens_before: report.tokens_before,
            tokens_after: report.tokens_after,
            read_files: &summary.files.read,
            modified_files: &summary.files.modified,
            record: json!({
                "summarizer": summary.summarizer,
                "model": report.usage.model,
                "fallback": report.fallback,
                "trigger": report.trigger,
            }),
            is_safeguarded: report.mode == Mode::Safeguard,
            first_kept: first_kept.map(|position| transcript.id(position)).transpose()?,
            first_kept_position: first_kept.unwrap_or(transcript.entry_count()),
            system_message: transcript.system_message(context)?,
        };
        let earlier = transcript.compactions(context);
        if earlier.is_exact {
            compaction.record["count"] = json!(earlier.count + 1);
        }
        if let Some(state) = &summary.state {
            compaction.record["state"] = json!(state);
        }
        Ok(Some(Entry::compaction(&transcript.place_after(leaf)?, compaction)))
    }
}
