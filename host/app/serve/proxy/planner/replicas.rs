//! Acting as one proxy with the other replicas: taking up what they have stored, and taking turns to summarize.
//!
//! The database wins over this replica's memory. While it is down, or if there is none, a request goes by memory alone.

use std::sync::Arc;
use std::time::Duration;

use recap_core::formats::fingerprint::{Digest, digest};
use tokio::time::{Instant, sleep};

use super::super::fold::Fold;
use super::super::job::FoldSubject;
use super::super::lessons::Learned;
use super::super::notes::Note;
use super::super::stubs::{StoredStubs, Stubbed, Stubs};
use super::super::window::Thresholds;
use super::FoldPlanner;
use crate::config::MIN_WINDOW;
use crate::engine::pipeline::shared_summary::SharedSummary;
use crate::storage::archive::Archive;
use crate::storage::database::{LOCK_POLL, Lock};

#[derive(Default)]
pub struct Replicas {
    /// The lock on the conversation's next fold, with its key. A job keeps it for as long as it needs it.
    pub lock: Option<(Digest, Arc<Lock>)>,
    /// The lessons that the other replicas know too.
    learned: Learned,
}

/// Who makes a conversation's next fold.
#[derive(PartialEq, Eq)]
pub enum Turn {
    Ours,
    /// Another request has made it, and this one now has it.
    Done,
    /// Another request is still at it.
    Theirs,
}

impl FoldPlanner<'_> {
    pub(super) fn shared_archive(&self) -> Option<Archive> {
        Archive::if_shared(&self.call.setup.config.archive)
    }

    pub(super) fn note(&self, topic: &str, key: Digest) -> Option<Note> {
        Some(Note::new(self.shared_archive()?, topic, key))
    }

    pub(super) async fn take_over_lessons(&mut self) {
        // No window is so small that such a request would need a lesson.
        let note = self.note("lessons", self.lesson_key).filter(|_| self.document.text.len() >= MIN_WINDOW as usize);
        if let Some(note) = note
            && let Some(learned) = note.read().await
        {
            self.proxy.lessons.take_over(self.lesson_key, learned);
        }
        self.replicas.learned = self.proxy.lessons.learned(&self.lesson_key);
    }

    /// Tells the other replicas what this request has learned, so that they are not refused in their turn.
    pub async fn share_lessons(&mut self) {
        let learned = self.proxy.lessons.learned(&self.lesson_key);
        if learned != self.replicas.learned
            && let Some(note) = self.note("lessons", self.lesson_key)
        {
            note.write(&learned).await;
            self.replicas.learned = learned;
        }
    }

    /// Takes the longest fold that this replica or any other has made.
    pub(super) async fn find_fold(&mut self) {
        self.fold = self.proxy.folds.longest(&self.requester());
        self.take_over_fold().await;
    }

    /// Returns whether the database had another fold than this request.
    async fn take_over_fold(&mut self) -> bool {
        let Some(stored) = self.shared_archive().and(self.stored()) else { return false };
        self.progress.has_read_archive = true;
        let (owner, own) = (self.subject.owner, self.fold.clone());
        // A fold that was made during an outage gives way even to a shorter one, which the other replicas have.
        let skipped = own.as_ref().filter(|own| own.handle().is_some()).map_or(0, |own| own.source.replaced - 1);
        let Some(found) = stored.longest(&self.requester(), skipped).await else { return false };
        match own {
            Some(own) if own.source.prefix == found.source.prefix && own.summary == found.summary => {
                let mut usage = own.usage.lock();
                *usage = if usage.is_unsent { *usage } else { found.usage.into_inner() };
                return false;
            }
            Some(own) if own.source.replaced > found.source.replaced => {
                if !self.is_enough(&found) {
                    return false;
                }
                self.proxy.folds.forget(&owner, &own.source.prefix);
            }
            _ => {}
        }
        let found = Arc::new(found);
        self.proxy.folds.keep_fold(owner, found.clone());
        self.fold = Some(found);
        true
    }

    fn is_enough(&self, fold: &Fold) -> bool {
        let size = self.outline.size - self.outline.items[fold.source.replaced - 1].replaced + fold.size();
        !self.thresholds(self.learned).is_near(size)
    }

    /// Takes the latest stubs that this replica or any other has decided on.
    pub(super) async fn find_stubs(&mut self) {
        let folded = self.folded();
        self.stubs = self.proxy.stubs.latest(&self.requester(), folded);
        let Some(stored) = self.shared_archive().and(self.stored()).filter(|_| self.call.setup.config.plans()) else {
            return;
        };
        let skipped = self.stubs.as_ref().map_or(folded, |own| own.source.replaced - 1);
        let Some(StoredStubs { source, texts, usage, handle }) = stored.latest_stubs(&self.requester(), skipped).await
        else {
            return;
        };
        let has_all = |own: &&Arc<Stubs>| {
            own.source.prefix == source.prefix && texts.iter().all(|(at, _)| own.by_position.contains_key(at))
        };
        if let Some(own) = self.stubs.as_ref().filter(has_all) {
            *own.usage.lock() = usage;
            return;
        }
        let stubbed = |((item, number), text): ((usize, usize), String)| {
            let messages = (item < source.replaced).then(|| self.messages_of(item))?;
            let stub = messages.get(number)?.clone().with_stub(&text);
            Some(((item, number), Stubbed::new(&messages, number, stub)))
        };
        let by_position = texts.into_iter().filter_map(stubbed).collect();
        let stubs = Arc::new(Stubs { source, by_position, usage: usage.into(), handle: handle.parse().ok() });
        self.proxy.stubs.keep(self.subject.owner, stubs.clone());
        self.stubs = Some(stubs);
    }

    pub(super) fn share_stubs(&self) -> impl Future<Output = ()> + use<> {
        let to_store = self.shared_archive().and(self.stored()).zip(self.stubs.clone());
        async move {
            if let Some((stored, stubs)) = to_store {
                stored.save_stubs(&stubs).await;
            }
        }
    }

    /// Takes the lock on the conversation's next fold, or waits up to `timeout` for the fold of whoever has it.
    pub(super) async fn take_turn(&mut self, to: Thresholds, is_last_resort: bool, timeout: Duration) -> Turn {
        let (Some(archive), key) = (self.shared_archive(), self.lock_key(to, is_last_resort)) else {
            return Turn::Ours;
        };
        self.replicas.lock.take_if(|(held, _)| *held != key);
        let deadline = Instant::now() + timeout;
        while self.replicas.lock.is_none() {
            let lock = archive.database.try_lock(key).await;
            let Ok(lock) = lock.inspect_err(|cause| tracing::debug!("this replica goes on alone: {cause}")) else {
                break;
            };
            if self.take_over_fold().await {
                self.planning.cut = None;
                return Turn::Done;
            }
            match lock {
                Some(lock) => self.replicas.lock = Some((key, lock.into())),
                None if Instant::now() < deadline => sleep(LOCK_POLL).await,
                None => return Turn::Theirs,
            }
        }
        Turn::Ours
    }

    /// The key is the same for all requests that need the same next fold, though each would cut somewhere else.
    ///
    /// It comes from an item well inside the span, so that conversations which only start alike do not queue.
    fn lock_key(&self, to: Thresholds, is_last_resort: bool) -> Digest {
        let (items, folded) = (&self.outline.items, self.folded());
        let inside = items[..folded].last().map_or(0, |item| item.replaced.tokens) + to.lead();
        let item = items[folded..].iter().find(|item| item.replaced.tokens >= inside).or(items.last());
        digest([&self.subject.owner[..], item.map_or(&[][..], |item| &item.prefix), &[u8::from(is_last_resort)]])
    }

    /// Returns a summary that a replica has prepared for `task`, and that follows this request's fold.
    pub(super) async fn prepared_elsewhere(&self, task: Digest) -> Option<SharedSummary<FoldSubject>> {
        let (archive, requester) = (self.shared_archive()?, self.requester());
        let keys = self.outline.foldable().skip(self.folded()).copied().collect();
        let follows = FoldSubject::digest_of(self.fold.as_deref());
        SharedSummary::<FoldSubject>::find(&archive, keys, self.subject.owner).await.into_iter().find(|it| {
            let is_usable = it.written.is_some() && it.task == task && it.subject.follows == follows;
            is_usable && requester.may_use_stored(&it.place.1, &it.subject.source)
        })
    }
}
