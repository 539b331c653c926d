//! The text that a summary was written from, which decides who may be given it.
//!
//! A login's token is renewed in the middle of a conversation, so a fold cannot belong to one key. But a summarizer
//! sees more than the messages that it replaces. Under another key, a fold is used only by a request that holds all of
//! that text itself.

use std::collections::HashSet;
use std::sync::OnceLock;

use recap_core::formats::array::Preamble;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::formats::request::Document;
use serde::{Deserialize, Serialize};

use super::outline::Outline;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The digest of the items that the summary replaces.
    pub prefix: Digest,
    /// The number of those items.
    pub replaced: usize,
    /// The prefix that ends with the last item of the request that the summary was written for.
    request: Digest,
    /// The digests of the thinking and the system prompts that its summarizers saw, and of tails that were edited away.
    also_seen: Vec<Digest>,
}

/// A request that looks for a fold.
pub struct Requester<'a> {
    /// The digest of the caller's keys.
    pub owner: Digest,
    pub outline: &'a Outline,
    pub document: &'a Document<'a>,
    /// Whether the very same request under another key is another conversation. It is if the archive is on and no
    /// session says otherwise, since two callers may start from one template, and each must be forgotten alone.
    pub is_template_private: bool,
    pub digests: &'a OnceLock<HashSet<Digest>>,
}

impl Requester<'_> {
    /// Returns the source of a summary that follows `earlier`, and replaces this request's first `replaced` items.
    pub fn source(&self, earlier: Option<&Source>, replaced: usize, shows_system_prompt: bool) -> Source {
        let (items, system_prompt) = (&self.outline.items, self.system_prompt());
        let earlier = earlier.into_iter().flat_map(|it| it.also_seen.iter().chain([&it.request]));
        // The new digests cover those that this request still has.
        let mut also_seen = Vec::from_iter(earlier.filter(|&&it| it == system_prompt || !self.has(&it)).copied());
        also_seen.extend(self.thinking().take_while(|(position, _)| *position < replaced).last().map(|(_, it)| it));
        also_seen.extend(Some(system_prompt).filter(|it| shows_system_prompt && !also_seen.contains(it)));
        Source { prefix: items[replaced - 1].prefix, replaced, request: items[items.len() - 1].prefix, also_seen }
    }

    /// Returns whether this request may use a summary of `source` that was made for `owner`.
    pub fn may_use(&self, owner: &Digest, source: &Source) -> bool {
        let is_same_request = || self.outline.items.last().is_some_and(|last| last.prefix == source.request);
        *owner == self.owner
            || source.also_seen.iter().chain([&source.request]).all(|it| self.has(it))
                && !(self.is_template_private && is_same_request())
    }

    /// Does the same for a `source` that was read from the archive, whose figures must first be seen to fit.
    pub fn may_use_stored(&self, owner: &Digest, source: &Source) -> bool {
        let last = source.replaced.checked_sub(1).and_then(|last| self.outline.foldable().nth(last));
        last == Some(&source.prefix) && self.may_use(owner, source)
    }

    fn has(&self, wanted: &Digest) -> bool {
        let all = || {
            let prefixes = self.outline.items.iter().map(|item| item.prefix);
            prefixes.chain(self.thinking().map(|(_, it)| it)).chain([self.system_prompt()]).collect()
        };
        self.digests.get_or_init(all).contains(wanted)
    }

    /// Returns a digest of all thinking up to each item that has some.
    fn thinking(&self) -> impl Iterator<Item = (usize, Digest)> {
        self.outline.thinking.iter().scan(Digest::default(), |so_far, &(position, thinking)| {
            *so_far = digest([*so_far, thinking]);
            Some((position, *so_far))
        })
    }

    fn system_prompt(&self) -> Digest {
        let carried = self.outline.carried.iter().map(|item| self.document.items[item.place]);
        digest([Preamble::of(self.document, &[]).system].into_iter().chain(carried).map(|it| it.json()))
    }
}
