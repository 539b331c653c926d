//! Detecting an agent that keeps rewriting its early messages, so that no fold of its conversation is used twice.

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::formats::fingerprint::{Digest, digest};

use super::outline::{FoldableItem, Outline, Subject};

const MAX_CONVERSATIONS: usize = 4096;
/// The number of messages near a request's end by which its conversation is known again, whatever came before them.
const ANCHOR_ITEMS: usize = 3;
/// A person may edit an early message once. This many rewrites in quick succession are a habit.
const MIN_REWRITES: usize = 2;

pub struct Rewrites(Mutex<LruCache<Digest, Attempt>>);

/// The last request of a conversation that called for a new fold.
struct Attempt {
    prefix: Digest,
    tokens: usize,
    rewrites: usize,
    /// The prefix of the fold that was made for it.
    folded: Option<Digest>,
}

#[derive(Clone, Copy, Default)]
pub struct Verdict {
    /// The number of requests in a row that rewrote the one before.
    rewrites: usize,
    /// The prefix of the fold that the last request got, if this one rewrote it.
    pub superseded: Option<Digest>,
    key: Digest,
}

impl Verdict {
    pub fn is_habit(&self) -> bool {
        self.rewrites >= MIN_REWRITES
    }

    pub fn is_news(&self) -> bool {
        self.rewrites == MIN_REWRITES
    }
}

impl Default for Rewrites {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_CONVERSATIONS)))
    }
}

impl Rewrites {
    /// Notes a request that calls for a new fold. A rewrite counts if the conversation has changed by less than
    /// `usual_growth` tokens since the last such request, because a new fold was then not yet due.
    pub fn note(&self, subject: Subject, outline: &Outline, usual_growth: usize) -> Verdict {
        let anchor = |items: &[FoldableItem]| {
            digest([subject.owner, subject.root].into_iter().chain(items.iter().map(|item| item.content)))
        };
        // The last message is left out, since agents add notes to it that they remove later.
        let settled = &outline.items[..outline.items.len().saturating_sub(1)];
        let anchors = Vec::from_iter(settled.windows(ANCHOR_ITEMS).rev().map(anchor));
        let (Some(&key), Some(last)) = (anchors.first(), settled.last()) else { return Verdict::default() };

        let mut attempts = self.0.lock();
        let is_rewritten = |(anchor, earlier): &(&Digest, Attempt)| {
            // An agent that keeps a sliding window goes on without growing.
            let has_gone_on = **anchor != key || outline.size.tokens > earlier.tokens;
            has_gone_on
                && outline.size.tokens.abs_diff(earlier.tokens) < usual_growth
                && !settled.iter().any(|item| item.prefix == earlier.prefix)
        };
        let earlier = anchors[1..].iter().find_map(|anchor| Some((anchor, attempts.remove(anchor)?)));
        let earlier = earlier.filter(is_rewritten).map(|(_, earlier)| earlier);
        let rewrites = earlier.as_ref().map_or(0, |earlier| earlier.rewrites + 1);
        attempts.insert(key, Attempt { prefix: last.prefix, tokens: outline.size.tokens, rewrites, folded: None });
        Verdict { rewrites, superseded: earlier.and_then(|earlier| earlier.folded), key }
    }

    pub fn note_fold(&self, verdict: &Verdict, prefix: Digest) {
        self.0.lock().get_mut(&verdict.key).into_iter().for_each(|attempt| attempt.folded = Some(prefix));
    }
}
