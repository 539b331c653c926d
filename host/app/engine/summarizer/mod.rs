//! The built-in summarizer: a model, asked in as many stages as its window needs.
//!
//! What does not fit one request is cut into chunks, each chunk becomes notes,
//! and the notes take its place, until one request can write the summary.

mod audit;
pub mod material;
mod note_cache;
pub mod prompts;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use recap_core::compaction::{CompactionConfig, Mode, SummaryRequest};
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::formats::model::{ErrorClass, LlmError};
use recap_core::text::{count, printable, tagged, whole_lines};

use crate::engine::llm::Chain;
use audit::Audit;
use material::{Block, BlockKind};
pub use note_cache::NoteCache;
use prompts::paragraphs;

/// Other tokenizers need up to a quarter more than the estimate.
const ESTIMATE_MARGIN: f64 = 1.25;
/// Room for the lines on length, corrections and the message framing.
const PROMPT_SLACK_TOKENS: usize = 96;
/// Below this, a chunk holds too little for notes on it to be any shorter.
const MIN_CHUNK_TOKENS: usize = 64;
/// The limit of a reply, which leaves room for a full summary after a reasoning model's thoughts.
const MAX_REPLY_TOKENS: usize = 16_384;
const MAX_NOTES_CHARS: usize = 6000;
/// Every round must shrink the material, so this is reached only by a model that barely does.
const MAX_ROUNDS: usize = 12;

pub async fn summarize(
    chain: &Chain<'_>,
    note_cache: &NoteCache,
    compaction: &CompactionConfig,
    mode: Mode,
    request: SummaryRequest<'_>,
    progress: &(dyn Fn(String) + Sync),
) -> Result<String, LlmError> {
    let retries = compaction.audit_retries.filter(|_| mode == Mode::Safeguard);
    let audit = retries.map(|_| Audit::new(request.messages, compaction.recent_turns > 0));
    let focus = prompts::focus(request.focus);
    let stages = Stages {
        chain,
        note_cache,
        keys: Mutex::default(),
        compaction,
        progress,
        notes_task: paragraphs(&[prompts::NOTES, &prompts::guidance(compaction), &focus]),
        refused_at: AtomicUsize::new(usize::MAX),
    };
    let task = paragraphs(&[prompts::SUMMARY, request.instructions, &focus]);

    let previous = request.previous.map(Block::previous);
    let chunk_tokens = stages.budget(&stages.notes_task).await?.material_tokens;
    let conversation = material::conversation(request.messages, chunk_tokens);
    let mut blocks: Vec<_> = previous.into_iter().chain(conversation).collect();

    let mut problems = Vec::new();
    let attempts = 1 + retries.unwrap_or(0);
    for _ in 0..attempts {
        let task = match problems.is_empty() {
            true => task.clone(),
            false => paragraphs(&[&task, prompts::CORRECTION, &tagged("problems", &problems.join("\n"))]),
        };
        let summary = stages.summary(&mut blocks, &task, request.max_chars).await?;
        // Only the part of the summary that will be stored is audited.
        problems = audit.as_ref().map_or(Vec::new(), |audit| audit.problems(whole_lines(&summary, request.max_chars)));
        if problems.is_empty() {
            stages.forget_notes();
            return Ok(summary);
        }
        tracing::info!("the summary failed the quality guard: {}", printable(&problems.join("; ")));
    }
    stages.forget_notes();
    Err(LlmError::permanent(format!(
        "the summary by {} failed the quality guard in {}: {}. Use a stronger compaction.model, raise \
         agents.defaults.compaction.qualityGuard.maxRetries, or set qualityGuard.enabled to false",
        chain.model().await?.name(),
        count(attempts, "attempt"),
        printable(&problems.join("; ")),
    )))
}

struct Stages<'a> {
    chain: &'a Chain<'a>,
    note_cache: &'a NoteCache,
    /// The keys of the note cache that this attempt wrote or read.
    keys: Mutex<Vec<Digest>>,
    compaction: &'a CompactionConfig,
    progress: &'a (dyn Fn(String) + Sync),
    notes_task: String,
    /// The fewest tokens of material that a server has refused as too large, whatever its stated window.
    refused_at: AtomicUsize,
}

/// How one request divides the model's window.
struct RequestBudget {
    material_tokens: usize,
    reply_tokens: usize,
}

impl Stages<'_> {
    async fn budget(&self, task: &str) -> Result<RequestBudget, LlmError> {
        let model = self.chain.model().await?;
        let window = model.window();
        let refused_at = self.refused_at.load(Relaxed);
        let reply_tokens =
            MAX_REPLY_TOKENS.min(model.max_output_tokens()).min(window / 4).min((refused_at / 2).max(256));
        let fixed = estimate_tokens(prompts::SYSTEM) + estimate_tokens(task) + PROMPT_SLACK_TOKENS;
        let left = (((window - reply_tokens) as f64 / ESTIMATE_MARGIN) as usize).saturating_sub(fixed);
        let share = (window as f64 * self.compaction.max_history_share) as usize;
        let material_tokens = left.min(share).min(refused_at / 2);
        if material_tokens < MIN_CHUNK_TOKENS {
            let name = model.name();
            return Err(LlmError::permanent(match refused_at {
                usize::MAX => format!(
                    "{name}: its window of {window} tokens has no room beside the instructions. Use a larger model"
                ),
                _ => format!(
                    "{name}: the server refuses even {refused_at} tokens of conversation as too large. Give the model a larger window"
                ),
            }));
        }
        Ok(RequestBudget { material_tokens, reply_tokens })
    }

    /// Condenses `blocks` in place until they fit, so that a second call repeats no stage.
    async fn summary(&self, blocks: &mut Vec<Block>, task: &str, max_chars: usize) -> Result<String, LlmError> {
        for _ in 0..MAX_ROUNDS {
            let budget = self.budget(task).await?;
            if material::tokens(blocks) > budget.material_tokens {
                self.condense(blocks, budget.material_tokens).await?;
                continue;
            }
            (self.progress)(format!("{} is writing the summary", self.chain.model().await?.name()));
            if let Some(summary) = self.ask(blocks, task, max_chars, budget.reply_tokens).await? {
                return Ok(summary);
            }
        }
        Err(self.does_not_shrink().await)
    }

    async fn condense(&self, blocks: &mut Vec<Block>, target_tokens: usize) -> Result<(), LlmError> {
        let before = material::tokens(blocks);
        // The previous summary is already dense, so it is held back for the last request if it fits.
        let spared = blocks
            .first()
            .is_some_and(|first| first.kind == BlockKind::PreviousSummary && first.tokens <= target_tokens / 2);
        let chunks = material::chunks(
            blocks.split_off(usize::from(spared)),
            self.budget(&self.notes_task).await?.material_tokens,
        );
        let model = self.chain.model().await?;
        let (total, done) = (chunks.len(), AtomicUsize::new(0));
        let report = |done| (self.progress)(format!("{} has read {done} of {}", model.name(), count(total, "part")));
        report(0);
        let jobs = chunks.into_iter().enumerate().map(|(position, chunk)| {
            let (done, report) = (&done, &report);
            async move {
                let notes = self.notes(chunk).await?;
                report(done.fetch_add(1, Relaxed) + 1);
                Ok::<_, LlmError>((position, notes))
            }
        });
        let concurrency = self.compaction.concurrency.unwrap_or_else(|| model.default_concurrency());
        let mut notes: Vec<_> =
            stream::iter(jobs.collect::<Vec<_>>()).buffer_unordered(concurrency).try_collect().await?;
        notes.sort_by_key(|&(position, _)| position);
        blocks.extend(notes.into_iter().flat_map(|(_, notes)| notes));
        if material::tokens(blocks) < before { Ok(()) } else { Err(self.does_not_shrink().await) }
    }

    /// Writes the notes on one chunk. There are several if the chunk has to be split further.
    async fn notes(&self, chunk: Vec<Block>) -> Result<Vec<Block>, LlmError> {
        let mut waiting = vec![chunk];
        let mut notes = Vec::new();
        while let Some(chunk) = waiting.pop() {
            let budget = self.budget(&self.notes_task).await?;
            if material::tokens(&chunk) > budget.material_tokens {
                waiting.extend(material::chunks(chunk, budget.material_tokens).into_iter().rev());
                continue;
            }
            // The notes may take about a quarter of a chunk, so that every round shrinks the material.
            let max_chars = MAX_NOTES_CHARS.min(budget.material_tokens);
            let key = digest([&self.notes_task, &material::present(&chunk)]);
            self.keys.lock().push(key);
            let text = match self.note_cache.get(key) {
                None => {
                    let text = self.ask(&chunk, &self.notes_task, max_chars, budget.reply_tokens).await?;
                    text.inspect(|text| self.note_cache.keep(key, text))
                }
                kept => kept,
            };
            match text {
                Some(text) => notes.push(Block::written(BlockKind::Notes, &text)),
                None => waiting.push(chunk),
            }
        }
        Ok(notes)
    }

    /// Asks the model. `None` means that the request was too large, and that `budget` now allows less.
    async fn ask(
        &self,
        blocks: &[Block],
        task: &str,
        max_chars: usize,
        reply_tokens: usize,
    ) -> Result<Option<String>, LlmError> {
        let material = material::present(blocks);
        // The text may take half of the reply's tokens, at this conversation's characters per token.
        let fitting_chars = reply_tokens / 2 * recap_core::text::chars(&material) / estimate_tokens(&material);
        let attempt = async |max_chars| {
            self.chain
                .complete(prompts::SYSTEM, &paragraphs(&[&material, task, &prompts::length(max_chars)]), reply_tokens)
                .await
        };
        let max_chars = max_chars.min(fitting_chars);
        let answer = match attempt(max_chars).await {
            Err(error) if error.class == ErrorClass::CutShort => attempt(max_chars / 2).await,
            answer => answer,
        };
        match answer {
            Err(error) if error.class == ErrorClass::Overflow => {
                tracing::info!("{error}; splitting further");
                self.refused_at.fetch_min(material::tokens(blocks), Relaxed);
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// Drops this attempt's notes from the cache, once they are used or may have made the summary fail.
    fn forget_notes(&self) {
        self.note_cache.forget(&self.keys.lock());
    }

    async fn does_not_shrink(&self) -> LlmError {
        self.forget_notes();
        let explain = |name: &str| {
            format!("{name}: its notes are no shorter than the conversation. Use a stronger compaction.model")
        };
        self.chain.model().await.map_or_else(|error| error, |model| LlmError::permanent(explain(model.name())))
    }
}
