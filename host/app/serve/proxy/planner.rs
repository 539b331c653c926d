//! Choosing the fold that one request is sent with.

mod folding;
mod planning;
mod recovery;
mod replicas;
mod starting;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::formats::array::{Compacted, Kept, thinking};
use recap_core::formats::blocks;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::formats::request::Document;
use recap_core::formats::wire::{Api, Ollama};
use recap_core::text::thousands;
use recap_core::{Error, ErrorKind, Result};
use tokio::time::Instant;

use super::fold::{Fold, Usage};
use super::lessons::Lesson;
use super::limits::{Limits, Size};
use super::memory::Memory;
use super::ollama::{self, Served};
use super::outline::{Outline, Subject};
use super::refusal::Refusal;
use super::source::Requester;
use super::stored::StoredFolds;
use super::stubs::Stubs;
use super::window::{Thresholds, Window};
use super::{Action, Call, Proxy, ProxyOutcome};
use folding::{Progress, Urgency};
use planning::Planning;
use recovery::Recovery;
use replicas::Replicas;

const USUAL_BYTES_PER_TOKEN: usize = 4;
/// The model services that refuse inside a stream have larger windows than this.
const MIN_TOKENS_FOR_STREAMS: usize = 4096;

pub struct FoldPlanner<'a> {
    proxy: &'a Proxy,
    call: &'a Call,
    document: &'a Document<'a>,
    subject: Subject,
    started: Instant,
    /// Identifies the caller, the conversation and the model, for what refusals show about them.
    lesson_key: Digest,
    window: Window,
    ollama: Option<Served>,
    /// The limits that refusals have shown.
    learned: Limits,
    /// The request's outline. It holds only a rough size until `read_outline` runs.
    outline: Outline,
    digests: OnceLock<HashSet<Digest>>,
    fold: Option<Arc<Fold>>,
    /// Whether this request is the first to be sent with the fold.
    is_new: bool,
    stubs: Option<Arc<Stubs>>,
    planning: Planning,
    progress: Progress,
    recovery: Recovery,
    replicas: Replicas,
}

impl<'a> FoldPlanner<'a> {
    /// Returns `None` if the request must not be folded.
    pub async fn new(proxy: &'a Proxy, call: &'a Call, api: Api, document: &'a Document<'a>) -> Option<Self> {
        if !call.config.folds || document.is_bare() || document.continues_stored_conversation() {
            return None;
        }
        let (started, ollama) = (Instant::now(), proxy.ollama.find(call, api, document).await);
        let model = call.model(api, document);
        let subject = Subject { api, owner: call.owner(), root: call.root(api), counts_high: ollama.is_some() };
        let opening =
            if call.session().is_some() { Digest::default() } else { proxy.outliner.opening(document, subject) };
        Some(Self {
            proxy,
            call,
            document,
            subject,
            started,
            lesson_key: digest([&subject.owner, &subject.root, &opening, model.as_bytes()]),
            window: Window { of_ollama: ollama.as_ref().map(|served| served.window), ..call.window_of(&model) },
            ollama,
            learned: Limits::NONE,
            outline: Outline::default(),
            digests: OnceLock::new(),
            fold: None,
            is_new: false,
            stubs: None,
            planning: Planning::default(),
            progress: Progress::default(),
            recovery: Recovery::default(),
            replicas: Replicas::default(),
        })
    }

    /// Applies the longest known fold if the request needs one, and has the next prepared if that is near.
    pub async fn fit(&mut self, memory: &mut Memory<'_>) -> Result<()> {
        self.take_over_lessons().await;
        let (text, lessons) = (self.document.text, &self.proxy.lessons);
        let lesson = lessons.current(&self.lesson_key, self.started.into_std());
        let late = lessons.take_late(&self.lesson_key, text.len());
        // Most requests are far from the limit even with their JSON counted as text, and need no closer look.
        let plans = self.call.setup.config.plans();
        let is_plain = !plans && lesson.is_none() && late.is_none() && self.ollama.is_none();
        let thresholds = self.thresholds(Limits::NONE);
        let is_short = is_plain && text.len() <= thresholds.tokens * USUAL_BYTES_PER_TOKEN;
        // No tokenizer needs more than a token for a byte, so a request with fewer bytes than that is not even counted.
        let needs_count = is_short && text.len() > thresholds.tokens;
        let tokens = if needs_count { estimate_tokens(text) } else { text.len() / USUAL_BYTES_PER_TOKEN };
        self.outline.size = Size { tokens, media: 0, bytes: text.len() };
        if is_short && tokens <= thresholds.tokens - thresholds.lead() {
            return Ok(());
        }
        match self.read_outline(memory).await {
            Ok(true) => {}
            Err(busy) if tokens > self.window.tokens() => return Err(busy),
            _ if self.ollama.is_none() => return Ok(()),
            _ => {
                self.outline.size.tokens = estimate_tokens(&blocks::readable(self.document.list));
                return self.keep_ollama_from_cutting(memory).await;
            }
        }
        if let Some(Lesson::Fold(limits)) = lesson {
            self.learned = limits;
        }
        if lesson != Some(Lesson::SendOriginal) || self.might_be_cut(self.outline.size) {
            let thresholds = self.thresholds(self.learned);
            // A planner's decision holds for all later requests, whether or not they would fit without it.
            let is_needed = self.call.setup.config.planner().is_some()
                || matches!(lesson, Some(Lesson::Fold(_)))
                || thresholds.needs_fold(self.outline.size);
            self.find_fold().await;
            if plans {
                self.follow_plan(thresholds, is_needed, memory).await;
            } else if matches!(lesson, Some(Lesson::Fold(_))) {
                self.find_stubs().await;
            }
            self.fold_to(thresholds, Urgency::Usual, memory).await?;
            self.planning.cut = None;
            self.fold = self.fold.take().filter(|_| is_needed);
        } else {
            self.progress.is_pausing = self.thresholds(Limits::NONE).needs_fold(self.outline.size);
        }
        if let Some(refusal) = late {
            self.recover_from_late(refusal, memory).await?;
        }
        self.keep_ollama_from_cutting(memory).await
    }

    /// Ollama would not refuse the request, so recap does what a refusal would have led to.
    async fn keep_ollama_from_cutting(&mut self, memory: &mut Memory<'_>) -> Result<()> {
        let Some(window) = self.window.of_ollama.filter(|_| self.might_be_cut(self.size())) else { return Ok(()) };
        self.fold_as_last_resort(self.thresholds(self.learned), memory).await?;
        // Its own API is told to refuse, which it does by an exact count.
        if self.size().tokens <= window || *self.subject.api == Ollama {
            return Ok(());
        }
        self.forget_own_fold();
        let [tokens, window] = [self.size().tokens, window].map(thousands);
        let problem = format!("the request exceeds the context length: about {tokens} tokens, of {window} in Ollama");
        let fix = "Ollama would drop a part of it. Send less, or raise OLLAMA_CONTEXT_LENGTH";
        Err(Error::new(ErrorKind::TooLarge, format!("{problem}. {fix}")))
    }

    fn might_be_cut(&self, size: Size) -> bool {
        self.window.safe_for_ollama().is_some_and(|safe| size.tokens > safe)
    }

    /// Returns the request to send in the place of the caller's, if it differs.
    pub fn request(&mut self) -> Option<String> {
        if let Some(fold) = self.fold_to_send().cloned() {
            self.take_into_use(&fold);
        }
        let folded = (self.is_changed() && !self.recovery.sends_original).then(|| {
            let compacted = self.compacted(self.recovery.usage.unwrap_or_else(|| self.usage()));
            self.recovery.note_sent(compacted.thinking_removed);
            compacted.applied_to(self.document)
        });
        let is_large = self.window.of_ollama.is_some_and(|window| self.size().tokens > window / 4);
        match is_large && *self.subject.api == Ollama && !self.document.fields.has("truncate") {
            true => Some(ollama::without_truncation(folded.as_deref().unwrap_or(self.document.text))),
            false => folded,
        }
    }

    fn is_changed(&self) -> bool {
        self.fold.is_some() || self.stubs.is_some()
    }

    /// Returns the number of items that the fold replaces.
    fn folded(&self) -> usize {
        self.fold.as_ref().map_or(0, |fold| fold.source.replaced)
    }

    /// Returns where the usage of the latest change is kept, be that the fold or the stubs.
    fn usage_slot(&self) -> Option<&Mutex<Usage>> {
        let slots = self.stubs.iter().map(|stubs| &stubs.usage).chain(self.fold.iter().map(|fold| &fold.usage));
        slots.max_by_key(|usage| usage.lock().older_items)
    }

    fn usage(&self) -> Usage {
        self.usage_slot().map(|usage| *usage.lock()).unwrap_or_default()
    }

    fn fold_to_send(&self) -> Option<&Arc<Fold>> {
        self.fold.as_ref().filter(|_| !self.recovery.sends_original)
    }

    /// All thinking up to the first request with a fold was signed without it, however long ago it was prepared.
    fn take_into_use(&mut self, fold: &Arc<Fold>) {
        let mut usage = fold.usage.lock();
        let before = usage.older_items;
        if std::mem::take(&mut usage.is_unsent) {
            (self.is_new, usage.older_items) = (true, self.outline.items.len());
        }
        // The archive also learns of a renewed key, so that forgetting the conversation holds under that key too.
        if !fold.stored_for.lock().contains(&self.subject.owner) || usage.older_items != before {
            self.save(fold);
        }
    }

    fn compacted(&self, usage: Usage) -> Compacted<'a> {
        let (outline, format) = (&self.outline, self.subject.api.spec().messages);
        let removes = usage.removes_thinking.unwrap_or_else(|| thinking::is_refused_when_moved(&self.document.fields));
        let unsigned_until = if removes { outline.place_after(usage.older_items) } else { 0 };
        let stubbed = self.stubs.as_ref().map(|stubs| stubs.items(self.document, outline, format, self.folded()));
        let kept =
            Kept { first: outline.place_after(self.folded()), unsigned_until, stubbed: stubbed.unwrap_or_default() };
        match &self.fold {
            Some(fold) => Compacted::new(self.document, format, &outline.carried, &fold.summary, kept),
            None => Compacted::keeping(Vec::new(), self.document, format, kept),
        }
    }

    /// Returns the size of the request as it is sent.
    fn size(&self) -> Size {
        let stubs = self.stubs.as_ref().filter(|_| !self.recovery.sends_original);
        let size = self.outline.size - stubs.map(|stubs| stubs.saved(self.folded())).unwrap_or_default();
        let Some(fold) = self.fold_to_send() else { return size };
        size - self.outline.items[fold.source.replaced - 1].replaced + fold.size()
    }

    /// Returns whether an answer with status 200 could still turn out to be a refusal.
    pub fn watches_success(&self) -> bool {
        self.is_changed() || self.outline.size.tokens >= MIN_TOKENS_FOR_STREAMS
    }

    /// Returns the function that takes a refusal which comes too late for this request, so that the next avoids it.
    pub fn on_late_refusal(&self) -> impl Fn(Refusal) + Send + 'static {
        let (lessons, key, bytes) = (self.proxy.lessons.clone(), self.lesson_key, self.document.text.len());
        let note = self.note("lessons", key);
        // Any other fault may have passed by the next request, which can still try what else there is.
        move |refusal| {
            if refusal != Refusal::Invalid {
                lessons.note_late(key, refusal, bytes);
                drop(note.clone().map(|note| note.write(&lessons.learned(&key))));
            }
        }
    }

    /// Returns the outcome to report. Without a fold or a failure, its action is `otherwise`.
    pub fn outcome(&self, otherwise: Action) -> ProxyOutcome {
        let tokens_saved = (self.outline.size - self.size()).tokens;
        let Some(fold) = self.fold_to_send() else {
            let action = match self.progress {
                _ if self.recovery.sends_original => Action::Failed,
                Progress { has_failed: true, .. } | Progress { is_pausing: true, .. } => Action::Failed,
                Progress { is_preparing: true, .. } => Action::Preparing,
                _ if tokens_saved > 0 => Action::Stubbed,
                _ => otherwise,
            };
            return ProxyOutcome { tokens_saved, ..ProxyOutcome::of(action) };
        };
        ProxyOutcome {
            summarizer: Some(fold.summarizer.clone()),
            messages_folded: fold.source.replaced,
            tokens_saved,
            ..ProxyOutcome::of(if self.is_new { Action::Folded } else { Action::Reused })
        }
    }

    /// Reads the request's outline, unless that is done. Returns whether all of its items could be read. Fails
    /// only if other requests have the memory.
    async fn read_outline(&mut self, memory: &mut Memory<'_>) -> Result<bool> {
        if self.outline.items.is_empty() {
            let room = memory.widen_to_outline(self.document).await;
            match room.and_then(|()| self.proxy.outliner.outline(self.document, self.subject)) {
                Ok(outline) => self.outline = outline,
                Err(cause) if cause.kind() == ErrorKind::Busy => return Err(cause),
                Err(cause) => tracing::info!("the proxy {} cannot fold a request: {cause}", self.call.name),
            }
            memory.narrow_to_wait(self.document, 0);
        }
        Ok(!self.outline.items.is_empty())
    }

    fn thresholds(&self, limits: Limits) -> Thresholds {
        Thresholds::new(&self.call.setup.config.compaction, self.window, limits, self.outline.fixed_tokens)
    }

    fn requester(&self) -> Requester<'_> {
        Requester {
            owner: self.subject.owner,
            outline: &self.outline,
            document: self.document,
            is_template_private: self.call.setup.config.archive.is_enabled && !self.call.has_unique_session(),
            digests: &self.digests,
        }
    }

    fn stored(&self) -> Option<StoredFolds> {
        StoredFolds::of(&self.call.setup.config.archive, self.subject.owner)
    }

    /// Saves `fold` in the background.
    fn save(&self, fold: &Arc<Fold>) {
        if let (Some(stored), fold) = (self.stored(), fold.clone()) {
            tokio::spawn(async move { stored.save(&fold).await });
        }
    }
}
