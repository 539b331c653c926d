//! A request's size, and a digest of each prefix of its items.

use std::hash::BuildHasher;

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::Result;
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::formats::array::{Carried, Preamble, places_in_context};
use recap_core::formats::fingerprint::{Digest, Fingerprint, digest};
use recap_core::formats::request::{Document, at};
use recap_core::formats::wire::Api;
use recap_core::json::raw::Raw;
use recap_sandbox::memory::Reservation;

use super::limits::Size;

/// The memory that the cache takes for an item, including its share of the table.
const BYTES_PER_ITEM: usize = 192;

#[derive(Default)]
pub struct Outline {
    /// The items that a summary can replace. A system prompt is not among them, so changing it invalidates no fold.
    pub items: Vec<FoldableItem>,
    pub carried: Vec<Carried>,
    /// The places of all items that the model is shown.
    pub places: Vec<usize>,
    /// The digest of each item's thinking, with the number of foldable items before it.
    pub thinking: Vec<(usize, Digest)>,
    pub size: Size,
    /// The part of the tokens that no fold takes away.
    pub fixed_tokens: usize,
}

pub struct FoldableItem {
    pub place: usize,
    /// The hash of its bytes and its owner.
    pub hash: u64,
    pub content: Digest,
    /// A digest that identifies the session and all items up to this one.
    pub prefix: Digest,
    /// What a fold that ends here replaces.
    pub replaced: Size,
    /// The decoded text of the items up to this one.
    pub text_bytes: usize,
}

/// Whose request is outlined, and for which kind of model.
#[derive(Clone, Copy)]
pub struct Subject {
    pub api: Api,
    /// The digest of the caller's keys.
    pub owner: Digest,
    /// The digest that every prefix starts from.
    pub root: Digest,
    /// Whether to count what local models count beyond the estimate, since Ollama would not say that it was too much.
    pub counts_high: bool,
}

/// A cache for outlining requests. Each repeats the one before, so an item is decoded only when it first comes.
pub struct Outliner {
    /// The hasher sees every byte of every request. Each hash starts with the owner, so callers never share an item.
    hasher: foldhash::quality::RandomState,
    known: Mutex<(LruCache<u64, Fingerprint>, Reservation)>,
}

impl Outliner {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self { hasher: Default::default(), known: Mutex::new((LruCache::new(max_bytes / BYTES_PER_ITEM), reservation)) }
    }

    pub fn outline(&self, document: &Document, subject: Subject) -> Result<Outline> {
        let places = places_in_context(document);
        let preamble = Preamble::of(document, &places);
        let beside = self.cached::<recap_core::Error>(
            self.hasher.hash_one((subject.owner, &preamble, subject.counts_high)),
            || {
                // A chat template writes the tools out as JSON, whose punctuation takes about a third of their tokens.
                let punctuation = if subject.counts_high { estimate_tokens(&preamble.tools.compact()) / 3 } else { 0 };
                Ok(Fingerprint { carried_tokens: preamble.tokens() + punctuation, ..Fingerprint::default() })
            },
        )?;
        let mut outline = Outline { fixed_tokens: beside.carried_tokens, ..Outline::default() };
        let (mut replaced, mut text_bytes, mut prefix) = (Size::default(), 0, subject.root);
        for &place in &places {
            let json = document.items[place];
            let (hash, item) = self.fingerprint(json, subject).map_err(|cause| at(place, cause))?;
            // The estimate has a quarter of a token for a digit.
            let for_digits = if subject.counts_high { item.digits * 3 / 4 } else { 0 };
            if item.is_carried {
                outline.carried.push(Carried::new(document, place, outline.items.is_empty()));
                outline.fixed_tokens += item.carried_tokens;
            }
            if item.is_carried && item.content.is_none() {
                outline.fixed_tokens += for_digits;
                continue;
            }
            replaced =
                replaced + Size { tokens: item.tokens + for_digits, media: item.media, bytes: json.json().len() };
            text_bytes += item.text_bytes;
            outline.thinking.extend(item.thinking.map(|thinking| (outline.items.len(), thinking)));
            if let Some(content) = item.content {
                prefix = digest([prefix, content]);
                outline.items.push(FoldableItem { place, hash, content, prefix, replaced, text_bytes });
            }
        }
        let size = Size { tokens: outline.fixed_tokens + replaced.tokens, bytes: document.text.len(), ..replaced };
        Ok(Outline { places, size, ..outline })
    }

    /// Returns the digest of the request's first message, which is all that identifies a conversation without a session.
    pub fn opening(&self, document: &Document, subject: Subject) -> Digest {
        let mut fingerprints = document.items.iter().map_while(|&json| self.fingerprint(json, subject).ok());
        fingerprints.find_map(|(_, item)| item.content).unwrap_or_default()
    }

    fn fingerprint(&self, json: Raw, subject: Subject) -> Result<(u64, Fingerprint), String> {
        let key = self.hasher.hash_one((subject.owner, subject.api.spec().name, json));
        Ok((key, self.cached(key, || Fingerprint::of(json, subject.api.spec().messages))?))
    }

    fn cached<E>(&self, key: u64, read: impl FnOnce() -> Result<Fingerprint, E>) -> Result<Fingerprint, E> {
        if let Some(&known) = self.known.lock().0.get(&key) {
            return Ok(known);
        }
        let item = read()?;
        let (known, reservation) = &mut *self.known.lock();
        if reservation.try_resize((known.len() + 1) * BYTES_PER_ITEM, reservation.capacity()) {
            known.insert(key, item);
        }
        Ok(item)
    }
}

impl Outline {
    /// Returns the position in the request just after the first `count` foldable items.
    pub fn place_after(&self, count: usize) -> usize {
        self.items[..count.min(self.items.len())].last().map_or(0, |last| last.place + 1)
    }

    /// Returns the prefixes that a fold may replace. The last item stays, since the model must answer it.
    pub fn foldable(&self) -> impl DoubleEndedIterator<Item = &Digest> + ExactSizeIterator {
        self.items[..self.items.len().saturating_sub(1)].iter().map(|item| &item.prefix)
    }
}
