//! Finding or making the fold that one request is sent with.

use std::sync::Arc;

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::{Span, Trigger, summary_tokens};
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::formats::array::Compacted;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::formats::request::Document;
use recap_core::formats::summary::summary_message;
use recap_core::formats::wire::Api;
use recap_core::text::thousands;

use super::folds::{Fold, LearnedWindow, NextStep};
use super::outline::Outline;
use super::overflow::{Overflow, Size};
use super::{Action, Call, Proxy, ProxyOutcome, span};
use crate::config::{EXTRACTIVE, MIN_WINDOW, Scope};
use crate::engine::llm::NO_MODEL_WINDOW;
use crate::engine::pipeline::{self, PrecutSpan, RunOptions, Window};

const USUAL_BYTES_PER_TOKEN: usize = 4;

pub struct FoldPlanner<'a> {
    proxy: &'a Proxy,
    call: &'a Call,
    api: Api,
    document: &'a Document<'a>,
    caller: Digest,
    /// The request's outline. It holds only a rough size until `read_outline` runs.
    outline: Outline,
    model: String,
    known_window: Option<usize>,
    learned: Option<LearnedWindow>,
    fold: Option<Arc<Fold>>,
    /// Whether the fold was made for this request.
    is_new: bool,
    has_failed: bool,
    /// Whether the summarizer was skipped because it failed a moment ago.
    has_skipped: bool,
}

impl<'a> FoldPlanner<'a> {
    /// Returns `None` if the request must not be folded.
    pub fn new(proxy: &'a Proxy, call: &'a Call, api: Api, document: &'a Document<'a>) -> Option<Self> {
        if !call.config.folds || document.continues_stored_conversation() {
            return None;
        }
        let model = document.fields.text("model");
        Some(Self {
            proxy,
            call,
            api,
            document,
            caller: call.caller(),
            outline: Outline::default(),
            known_window: call.window_of(&model),
            model,
            learned: None,
            fold: None,
            is_new: false,
            has_failed: false,
            has_skipped: false,
        })
    }

    /// Applies the longest known fold of this conversation, unless the request needs none, and folds further if needed.
    pub async fn fit(&mut self) {
        // Most requests fit even with their JSON counted as text, and need no closer look.
        let (text, threshold) = (self.document.text, self.threshold(self.window()));
        if text.len() <= threshold * USUAL_BYTES_PER_TOKEN && !self.proxy.folds.has_refusal_of(&self.caller) {
            self.outline.tokens = estimate_tokens(text);
            if self.outline.tokens <= threshold {
                return;
            }
        }
        if !self.read_outline() {
            return;
        }
        let longest = self.proxy.folds.longest(&self.outline);
        let learned = longest.as_ref().and_then(|fold| fold.learned.lock().clone());
        self.learned = learned.filter(|learned| learned.model == digest([&self.model]));
        if self.learned.is_some() || self.is_too_large_for(self.window()) {
            self.has_skipped = self.proxy.folds.is_pausing(&self.outline, longest.as_deref());
            self.fold = longest;
            if !self.has_skipped {
                self.fold_to(self.window(), Trigger::Threshold).await;
            }
        }
    }

    /// Folds further after the upstream has refused the request. Returns whether that made it smaller.
    pub async fn shrink(&mut self, overflow: Overflow) -> bool {
        if self.outline.items.is_empty() && !self.read_outline() {
            return false;
        }
        self.proxy.folds.note_refusal_of(self.caller);
        let refused = self.size().tokens;
        let mut window = self.window();
        if let Overflow::TooLarge { stated_window } = overflow {
            let most = stated_window.into_iter().chain(self.known_window).min().unwrap_or(NO_MODEL_WINDOW);
            // One large picture or document must not shrink the window for good.
            let sent = &self.outline.items[self.fold.as_ref().map_or(0, |fold| fold.replaced)..];
            let least = if sent.iter().any(|item| item.has_media) { most / 2 } else { 0 };
            window = refused.clamp(least, most).min(window).max(MIN_WINDOW as usize);
            let (name, [tokens, taken]) = (&self.call.name, [refused, window].map(thousands));
            tracing::info!(
                "the upstream of {name} refused about {tokens} tokens, so its window is taken to be {taken}"
            );
        }
        self.learned = Some(LearnedWindow { model: digest([&self.model]), window });
        if !self.has_failed {
            self.fold_to(window.min(refused), Trigger::Overflow).await;
        }
        if self.has_failed && self.call.setup.config.live.last_resort {
            tracing::warn!("the request no longer fits, so the {EXTRACTIVE} provider summarizes as a last resort");
            self.fold_to(window.min(refused), Trigger::Overflow).await;
        }
        let Some(fold) = self.fold.as_ref().filter(|_| self.size().tokens < refused) else { return false };
        // The fold may have been made for another model, so it gets this model's window.
        fold.learned.lock().clone_from(&self.learned);
        true
    }

    /// Forgets a new fold whose request was still refused, since it may have dropped far more than the next needs to.
    pub fn forget_refused(&self) {
        if let Some(fold) = self.fold.as_ref().filter(|_| self.is_new) {
            self.proxy.folds.forget(&fold.prefix);
        }
    }

    /// Returns the folded request that replaces the caller's.
    pub fn folded(&self) -> Option<String> {
        let (fold, outline) = (self.fold.as_ref()?, &self.outline);
        let older = outline.place_after(fold.replaced)..outline.place_after(fold.seen);
        let items = Compacted::new(self.document, &outline.carried, fold.item.as_str().into(), older).items;
        Some(self.document.with_items(&items))
    }

    pub fn size(&self) -> Size {
        let tokens = match &self.fold {
            Some(fold) => self.outline.tokens - self.outline.items[fold.replaced - 1].tokens + fold.tokens,
            None => self.outline.tokens,
        };
        Size { tokens, window: self.known_window }
    }

    /// Returns the outcome to report. Without a fold or a failure, its action is `otherwise`.
    pub fn outcome(&self, otherwise: Action) -> ProxyOutcome {
        let Some(fold) = &self.fold else {
            return ProxyOutcome::of(if self.has_failed || self.has_skipped { Action::Failed } else { otherwise });
        };
        ProxyOutcome {
            summarizer: Some(fold.summarizer.clone()),
            messages_folded: fold.replaced,
            tokens_saved: self.outline.tokens.saturating_sub(self.size().tokens),
            ..ProxyOutcome::of(if self.is_new { Action::Folded } else { Action::Reused })
        }
    }

    /// Reads the request's outline. Returns whether all of its items could be read.
    fn read_outline(&mut self) -> bool {
        match self.proxy.outliner.outline(self.document, self.api, self.caller) {
            Ok(outline) => self.outline = outline,
            Err(cause) => tracing::info!("the proxy {} cannot fold a request: {cause}", self.call.name),
        }
        !self.outline.items.is_empty()
    }

    fn window(&self) -> usize {
        let learned = self.learned.as_ref().map(|learned| learned.window);
        learned.into_iter().chain(self.known_window).min().unwrap_or(NO_MODEL_WINDOW)
    }

    fn threshold(&self, window: usize) -> usize {
        Budget::new(&self.call.setup.config.compaction, window).threshold()
    }

    /// Whether a fold is needed and useful. It is not useful if the tools and the system prompt nearly fill the window.
    fn is_too_large_for(&self, window: usize) -> bool {
        let tokens = self.size().tokens;
        tokens > self.threshold(window) && tokens - self.outline.fixed_tokens > window / 8
    }

    /// The window that the summary and the tail are measured against, less a share for what no fold takes away.
    fn foldable_part_of(&self, window: usize) -> usize {
        let threshold = self.threshold(window).max(1);
        let part = window * threshold.saturating_sub(self.outline.fixed_tokens) / threshold;
        part.max(window / 8).max(MIN_WINDOW as usize)
    }

    /// Makes one fold at most. Requests with the same conversation share it.
    async fn fold_to(&mut self, window: usize, trigger: Trigger) {
        let (call, part) = (self.call, self.foldable_part_of(window));
        let rules = &call.setup.config.compaction;
        while self.is_too_large_for(window) {
            let (request, current) = ((self.document, self.api, &self.outline), self.fold.as_deref());
            let Ok((span, replaced)) = span::next(request, current, rules, Budget::new(rules, part)) else { return };
            // After an overflow, a summary that was written for a larger window may have to shrink by itself.
            let least = current.map_or(1, |fold| fold.replaced + usize::from(trigger != Trigger::Overflow));
            if !(least..self.outline.items.len()).contains(&replaced) {
                return;
            }
            match self.proxy.folds.next_step(&self.outline, current, self.outline.items[replaced - 1].prefix) {
                NextStep::Take(fold) => (self.fold, self.is_new) = (Some(fold), false),
                NextStep::WaitFor(mut other) => {
                    drop(span);
                    if other.wait_for(|has_failed| *has_failed).await.is_ok() {
                        self.has_failed = true;
                        return;
                    }
                }
                NextStep::Make(claim) => {
                    match self.summarize(span, replaced, part, trigger).await {
                        Ok(Some(fold)) => {
                            claim.fulfil(fold.clone());
                            (self.fold, self.is_new) = (Some(fold), true);
                        }
                        Ok(None) => {}
                        Err(cause) => {
                            tracing::warn!("the proxy {} could not fold a request: {cause}", call.name);
                            self.has_failed = true;
                            claim.fail();
                        }
                    }
                    return;
                }
            }
        }
    }

    /// Summarizes `span` into a fold. Returns `None` if there is nothing to gain.
    async fn summarize(
        &self,
        mut span: Span,
        replaced: usize,
        part: usize,
        trigger: Trigger,
    ) -> Result<Option<Arc<Fold>>> {
        span::redact_keys(&mut span, &self.call.secrets())?;
        let usual = || {
            let scope = Scope::Proxy(self.call.name.clone());
            let mut request = self.call.compaction(&scope, self.api, self.document, self.window());
            request.options = RunOptions { trigger, window: Window::Tokens(part), ..request.options };
            request
        };
        let extractive = || {
            let mut request = usual();
            request.options = RunOptions { provider: Some(EXTRACTIVE.into()), may_fall_back: false, ..request.options };
            request
        };
        let mut request = usual();
        let has_model = request.has_model();
        if self.has_failed || !has_model && request.provider_id().is_none() {
            request = extractive();
        }
        request.options.may_fall_back &= has_model;
        // With no model to fall back on, `extractive` takes the built-in summarizer's place.
        let spare = (!has_model && request.provider_id() != Some(EXTRACTIVE)).then(|| span.clone());
        let mut precut = PrecutSpan::new(span);
        let report = match (pipeline::run(&request, &mut precut).await, spare) {
            (Err(error), Some(span)) if error.fallback().is_some() => {
                precut = PrecutSpan::new(span);
                pipeline::run(&extractive(), &mut precut).await?
            }
            (outcome, _) => outcome?,
        };
        let Some((summary, summarizer)) = report.summary.zip(report.summarizer) else { return Ok(None) };
        Ok(Some(Arc::new(Fold {
            prefix: self.outline.items[replaced - 1].prefix,
            replaced,
            seen: self.outline.items.len(),
            item: self.api.spec().messages.summary_item(&summary),
            tokens: summary_tokens(&summary_message(&summary)),
            summarizer,
            next: precut.carry_on(Some(summary)),
            learned: self.learned.clone().into(),
        })))
    }
}
