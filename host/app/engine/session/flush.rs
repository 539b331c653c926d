//! The memory flush: a silent turn that saves durable notes before a compaction.

use std::time::Duration;

use recap_core::compaction::budget::Budget;
use recap_core::compaction::{Previous, Unframed};
use recap_core::conversation::{AgentKind, Agents, attribute, localize, secrets};
use recap_core::formats::model::ErrorClass;
use recap_core::text::tagged;
use recap_core::{Error, ErrorKind, Result};

use super::{Session, workspace};
use crate::engine::llm::Chain;
use crate::engine::pipeline::Event;
use crate::engine::summarizer::material::{self, Block};
use crate::engine::summarizer::prompts::paragraphs;
use crate::os::blocking;
use crate::storage::transcript::Transcript;

const SYSTEM: &str = include_str!("prompts/flush-system.md").trim_ascii();
const TASK: &str = include_str!("prompts/flush.md").trim_ascii();
const NOTHING: &str = "NO_REPLY";
const USUAL_SOFT_THRESHOLD: usize = 4000;
const MAX_NOTES_TOKENS: usize = 4096;
/// The flush's timeout, which is limited because a user is waiting and the compaction is still to come.
const TIMEOUT: Duration = Duration::from_secs(180);

impl Session {
    pub(super) async fn is_flush_due(&mut self, tokens: usize, budget: Budget) -> bool {
        let config = self.setup().config.clone();
        let flush = &config.live.flush;
        let soft = flush.soft_threshold_tokens.unwrap_or(USUAL_SOFT_THRESHOLD.min(budget.window / 16));
        let grown = self.transcript.with(|transcript| transcript.bytes() - transcript.bytes_at_last_compaction()).await;
        tokens + soft >= budget.threshold() || flush.force_at_bytes.is_some_and(|limit| grown >= limit)
    }

    /// Flushes at most once between two compactions, and never fails. A manual compaction may come to nothing, so its
    /// flush does not replace the flush for the turns that follow.
    pub(super) async fn flush(&mut self, is_manual: bool) {
        let config = self.setup().config.clone();
        if !config.live.flush.enabled
            || self.transcript.with(|transcript| transcript.has_flush_mark()).await.unwrap_or(true)
        {
            return;
        }
        self.recap.emit(Event::Progress("saving notes".into()));
        let timeout = TIMEOUT.min(config.compaction.timeout);
        let late = |_| Err(Error::new(ErrorKind::Timeout, format!("the model took over {timeout:?}")));
        let saved = tokio::time::timeout(timeout, self.save_notes()).await.unwrap_or_else(late);
        let mark = move |transcript: &mut Transcript| {
            transcript.refresh().and_then(|()| transcript.append_flush_mark(is_manual))
        };
        if let Err(error) = saved.and(self.transcript.with(mark).await) {
            tracing::warn!("the memory flush failed, and the conversation goes on without it: {error}");
        }
    }

    async fn save_notes(&mut self) -> Result<()> {
        let setup = self.setup();
        let flush = &setup.config.live.flush;
        let names = flush.model.as_ref().map_or(&setup.config.models.conversation[..], std::slice::from_ref);
        let chain = Chain::new(&setup.models, names);
        let read = |transcript: &mut Transcript| {
            let context = transcript.context()?;
            Result::<_>::Ok((transcript.messages(&context.conversation().collect::<Vec<_>>())?, context))
        };
        let (messages, context) = self.transcript.with(read).await?;
        let mut messages = attribute(messages, Agents::named(Some(AgentKind::Openclaw)));
        localize(&mut messages, &setup.config.live.zone());
        let previous = context.summary().map(|summary| Previous::read(summary, Unframed::Unverified));
        let system = flush.system_prompt.as_deref().unwrap_or(SYSTEM);

        let mut window = chain.model().await?.window();
        let answer = loop {
            let summary = previous.as_ref().map(Block::previous);
            let blocks = summary.into_iter().chain(material::conversation(&messages, window / 8)).collect();
            let config = setup.config.clone();
            let known = tagged("saved-notes", &blocking(move || workspace::recent_notes(&config.live, window)).await);
            let mut material = paragraphs(&[&known, &material::present(&material::within(blocks, window * 5 / 8))]);
            secrets::mask(&mut material);
            let user = paragraphs(&[&material, flush.prompt.as_deref().unwrap_or(TASK)]);
            match chain.complete(system, &user, MAX_NOTES_TOKENS.min(window / 8)).await {
                Err(error) if error.class == ErrorClass::Overflow && window > 512 => {
                    window = window.min(2 * recap_core::conversation::tokens::estimate_tokens(&user)) / 2
                }
                answer => break answer?,
            }
        };
        let is_silence = |line: &&str| line.trim_matches(|c: char| !c.is_alphanumeric()) == NOTHING;
        let mut notes = answer.lines().filter(|line| !is_silence(line)).collect::<Vec<_>>().join("\n");
        secrets::mask(&mut notes);
        if notes.trim().is_empty() {
            return Ok(());
        }
        let config = setup.config.clone();
        blocking(move || workspace::append_notes(&config.live, notes.trim())).await
    }
}
