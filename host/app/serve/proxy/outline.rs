//! A request's size, and a digest of each prefix of its items.

use std::hash::BuildHasher;

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::Result;
use recap_core::formats::array::{Carried, Preamble};
use recap_core::formats::fingerprint::{Digest, Fingerprint, ItemKind, digest};
use recap_core::formats::request::{Document, at};
use recap_core::formats::wire::Api;
use recap_sandbox::memory::Reservation;

/// The memory that the cache takes for an item, including its share of the table.
const BYTES_PER_ITEM: usize = 128;

#[derive(Default)]
pub struct Outline {
    /// The items that a summary can replace. A system prompt is not among them, so changing it invalidates no fold.
    pub items: Vec<FoldableItem>,
    pub carried: Vec<Carried>,
    pub tokens: usize,
    /// The part of the tokens that no fold takes away.
    pub fixed_tokens: usize,
}

pub struct FoldableItem {
    pub place: usize,
    /// A digest that identifies the caller and all items up to this one.
    pub prefix: Digest,
    /// The tokens that a fold ending here replaces.
    pub tokens: usize,
    pub has_media: bool,
}

/// A cache for outlining requests. Each repeats the one before, so an item is decoded only when it first comes.
pub struct Outliner {
    /// The hasher sees every byte of every request. Each hash starts with the caller, so callers never share an item.
    hasher: foldhash::quality::RandomState,
    known: Mutex<(LruCache<u64, Fingerprint>, Reservation)>,
}

impl Outliner {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self { hasher: Default::default(), known: Mutex::new((LruCache::new(max_bytes / BYTES_PER_ITEM), reservation)) }
    }

    pub fn outline(&self, document: &Document, api: Api, caller: Digest) -> Result<Outline> {
        let preamble = Preamble::of(&document.fields);
        let beside = self.item(self.hasher.hash_one((caller, preamble)), || {
            Ok(Fingerprint { kind: ItemKind::Carried, tokens: preamble.tokens(), has_media: false })
        })?;
        let (mut fixed_tokens, mut tokens, mut prefix) = (beside.tokens, 0, caller);
        let (mut items, mut carried) = (Vec::new(), Vec::new());
        for (place, &json) in document.items.iter().enumerate() {
            let item = self.item(self.hasher.hash_one((caller, json)), || {
                Fingerprint::of(json, api.spec().messages).map_err(|cause| at(place, cause))
            })?;
            match item.kind {
                ItemKind::Carried => {
                    fixed_tokens += item.tokens;
                    carried.push(Carried::new(document, place, items.is_empty()));
                }
                ItemKind::Thinking => tokens += item.tokens,
                ItemKind::Content(content) => {
                    (tokens, prefix) = (tokens + item.tokens, digest([prefix, content]));
                    items.push(FoldableItem { place, prefix, tokens, has_media: item.has_media });
                }
            }
        }
        Ok(Outline { items, carried, tokens: fixed_tokens + tokens, fixed_tokens })
    }

    fn item(&self, key: u64, read: impl FnOnce() -> Result<Fingerprint>) -> Result<Fingerprint> {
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
}
