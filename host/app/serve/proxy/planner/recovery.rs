//! What a request tries after the upstream has refused it, and what is remembered of the try that worked.

use std::time::Instant;

use recap_core::Result;
use recap_core::formats::model::Excess;
use recap_core::text::thousands;

use super::super::fold::Usage;
use super::super::lessons::{Guess, Lesson};
use super::super::limits::Limits;
use super::super::memory::Memory;
use super::super::refusal::Refusal;
use super::FoldPlanner;
use super::folding::Urgency;
use crate::config::MIN_WINDOW;

/// How often a request that is too large is folded further.
const MAX_SHRINKS: usize = 3;

#[derive(Default)]
pub struct Recovery {
    pub sends_original: bool,
    /// The other treatment of thinking that is on trial.
    pub usage: Option<Usage>,
    /// The number of thinking blocks that each try with the current fold lacked.
    thinking_tried: Vec<usize>,
    shrinks: usize,
    guess: Option<Guess>,
}

impl Recovery {
    pub fn note_sent(&mut self, thinking_removed: usize) {
        self.thinking_tried.push(thinking_removed);
    }
}

impl FoldPlanner<'_> {
    /// Changes the request after `refusal`. Returns whether there is another try to make.
    pub async fn recover(&mut self, refusal: Refusal, memory: &mut Memory<'_>) -> Result<bool> {
        if self.recovery.sends_original || refusal == Refusal::Invalid && !self.is_changed() {
            return Ok(false);
        }
        if !self.read_outline(memory).await? {
            return Ok(false);
        }
        let refused = self.size();
        match refusal {
            Refusal::TooLarge { excess, is_server_error } => {
                let guess =
                    self.proxy.lessons.guess(&self.lesson_key, (excess, is_server_error), refused, self.window.known());
                if let (Excess::Tokens { .. }, Lesson::Fold(limits), true) = (excess, guess.lesson, guess.is_believed) {
                    let (name, [tokens, taken]) = (&self.call.name, [refused.tokens, limits.window].map(thousands));
                    tracing::info!(
                        "the upstream of {name} refused about {tokens} tokens, so its window is taken to be {taken}"
                    );
                }
                let is_of_tokens = matches!(excess, Excess::Tokens { .. });
                self.shrink(guess, is_of_tokens, memory).await
            }
            _ if self.is_changed() => Ok(self.try_other_thinking(refusal) || self.try_original()),
            // The thinking was signed under a fold or stubs that are not in use.
            _ => {
                self.find_fold().await;
                self.find_stubs().await;
                let guess = Guess { lesson: Lesson::Fold(Limits::NONE), refused, is_believed: true };
                self.recovery.guess = Some(guess);
                if self.is_changed() || self.restore_from_archive().await {
                    return Ok(true);
                }
                // A planner may have changed a conversation of any size, before a restart.
                if self.call.setup.config.plans() && self.outline.items.len() > 1 {
                    self.keep_stubs(Default::default(), self.outline.items.len() - 1, Some(true), None);
                    return Ok(self.compacted(self.usage()).thinking_removed > 0);
                }
                // Without one, a shorter conversation never had a fold.
                let may_have_been_folded = self.window.known().is_none_or(|window| refused.tokens > window / 2);
                Ok(may_have_been_folded && self.shrink(guess, true, memory).await? && self.try_other_thinking(refusal))
            }
        }
    }

    /// Acts on the refusal that ended the conversation's last request. The agent saw that fail, and would see
    /// it recur, so it is believed at once unless the server took the blame.
    pub(super) async fn recover_from_late(&mut self, refusal: Refusal, memory: &mut Memory<'_>) -> Result<()> {
        // The last request was sent as this one would be.
        self.request();
        self.recover(refusal, memory).await?;
        let may_pass = matches!(refusal, Refusal::TooLarge { is_server_error: true, .. });
        self.recovery.guess.iter_mut().for_each(|guess| guess.is_believed |= !may_pass);
        Ok(())
    }

    /// Folds the request further. Returns whether that made it smaller.
    async fn shrink(&mut self, guess: Guess, is_of_tokens: bool, memory: &mut Memory<'_>) -> Result<bool> {
        self.forget_own_fold();
        if self.recovery.shrinks == MAX_SHRINKS {
            return Ok(false);
        }
        let Lesson::Fold(limits) = guess.lesson else { return Ok(false) };
        self.learned = self.learned.and(limits);
        let is_believed = guess.is_believed || self.recovery.guess.is_some_and(|earlier| earlier.is_believed);
        let guess = Guess { lesson: Lesson::Fold(self.learned), is_believed, ..guess };
        let refused_tokens = if is_of_tokens { guess.refused.tokens.max(MIN_WINDOW as usize) } else { usize::MAX };
        let to = self.thresholds(self.learned.and(Limits::of_window(refused_tokens)));
        if !self.progress.has_failed {
            self.fold_to(to, Urgency::Refused, memory).await?;
        }
        self.fold_as_last_resort(to, memory).await?;
        self.recovery = Recovery { shrinks: self.recovery.shrinks + 1, guess: Some(guess), ..Recovery::default() };
        let size = self.size();
        Ok(size.tokens < guess.refused.tokens || !is_of_tokens && size.bytes < guess.refused.bytes)
    }

    /// Some services refuse the thinking from before a fold, and others refuse its absence, whatever the model's name.
    fn try_other_thinking(&mut self, refusal: Refusal) -> bool {
        let usage = Usage { is_unsent: false, ..self.usage() };
        let removed = Usage { older_items: self.outline.items.len(), removes_thinking: Some(true), ..usage };
        let kept = (refusal != Refusal::MovedThinking).then_some(Usage { removes_thinking: Some(false), ..usage });
        let is_untried =
            |usage: &Usage| !self.recovery.thinking_tried.contains(&self.compacted(*usage).thinking_removed);
        let other = kept.into_iter().chain([removed]).find(is_untried);
        self.recovery.usage = other.or(self.recovery.usage);
        other.is_some()
    }

    fn try_original(&mut self) -> bool {
        // There is no use in sending what was refused before, or what Ollama would cut.
        let was_refused = self.recovery.guess.is_some() || self.learned != Limits::NONE;
        self.recovery.sends_original = !was_refused && !self.might_be_cut(self.outline.size);
        self.recovery.sends_original
    }

    /// Returns whether `refusal` is about a try that recap made in vain, so that the one before says more to the caller.
    pub fn is_of_vain_try(&self, refusal: Option<Refusal>) -> bool {
        self.recovery.sends_original && matches!(refusal, Some(Refusal::TooLarge { .. }))
    }

    /// Remembers what got the request through.
    pub fn note_accepted(&self) {
        let (lessons, now, size) = (&self.proxy.lessons, Instant::now(), self.size());
        if self.recovery.sends_original {
            tracing::warn!("the upstream of {} refused a folded request, and took it as it came", self.call.name);
            // A service may drop what exceeds the operator's window, so one refusal is no reason to keep sending that.
            let is_believed = !self.window.must_wait(size.tokens) || lessons.has_had_fold_refused(&self.lesson_key);
            return lessons.learn(
                self.lesson_key,
                Guess { lesson: Lesson::SendOriginal, refused: size, is_believed },
                now,
            );
        }
        match self.recovery.guess {
            Some(guess) => lessons.learn(self.lesson_key, guess, now),
            None => lessons.note_accepted(&self.lesson_key, size, now),
        }
        if let Some((slot, usage)) = self.usage_slot().zip(self.recovery.usage) {
            *slot.lock() = usage;
            self.fold.iter().for_each(|fold| self.save(fold));
            tokio::spawn(self.share_stubs());
        }
    }
}
