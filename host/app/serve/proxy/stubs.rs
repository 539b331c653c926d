//! The stubs that a conversation is sent with. Their text never changes, so the prompt cache stays valid.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use recap_core::compaction::recall::Handle;
use recap_core::conversation::{Agents, Message, Role};
use recap_core::formats::fingerprint::Digest;
use recap_core::formats::request::Document;
use recap_core::formats::wire::{Format, Item};
use recap_core::planning::OutlinedMessage;
use recap_sandbox::memory::Reservation;

use super::fold::Usage;
use super::limits::Size;
use super::outline::Outline;
use super::source::{Requester, Source};
use crate::os::sized_cache::SizedCache;

/// The position of a foldable item, and the number of a message in it.
pub type Position = (usize, usize);

/// All stubs of a conversation since its fold.
pub struct Stubs {
    /// It ends with the last item that has a stub. A stub's handle opens all that comes before, as a summary's does.
    pub source: Source,
    pub by_position: BTreeMap<Position, Arc<Stubbed>>,
    pub usage: Mutex<Usage>,
    /// The handle of the span that holds the originals, if that was archived.
    pub handle: Option<Handle>,
}

/// A set of stubs as replicas pass it on. The rest follows from the request.
#[derive(serde::Deserialize)]
pub struct StoredStubs {
    pub source: Source,
    pub texts: Vec<(Position, String)>,
    pub usage: Usage,
    pub handle: String,
}

pub struct Stubbed {
    /// The number of the result among those of its item.
    pub result: usize,
    pub text: String,
    pub outlined: OutlinedMessage,
    pub saved: Size,
}

/// The sets of stubs by the prefix that they end with.
pub struct KnownStubs(Mutex<SizedCache<Digest, Vec<WithOwner>>>);

type WithOwner = (Digest, Arc<Stubs>);

impl Stubbed {
    /// `stub` takes the place of the message with this `number` among the `messages` of one item.
    pub fn new(messages: &[Message], number: usize, stub: Message) -> Arc<Self> {
        let size = |it: &Message| Size { tokens: it.tokens(), media: it.images.len(), bytes: it.text.len() };
        Arc::new(Self {
            result: messages[..number].iter().filter(|message| message.role == Role::Tool).count(),
            saved: size(&messages[number]) - size(&stub),
            outlined: OutlinedMessage::of(&stub, Agents::default()),
            text: stub.text,
        })
    }
}

impl Stubs {
    pub fn to_json(&self) -> String {
        let texts = Vec::from_iter(self.by_position.iter().map(|(position, stub)| (position, &stub.text)));
        let (usage, handle) = (*self.usage.lock(), self.handle.map(|handle| handle.to_string()));
        serde_json::json!({ "source": self.source, "texts": texts, "usage": usage, "handle": handle }).to_string()
    }

    /// Returns what the stubs save after the first `folded` items.
    pub fn saved(&self, folded: usize) -> Size {
        self.by_position.range((folded, 0)..).fold(Size::default(), |sum, (_, stub)| sum + stub.saved)
    }

    /// Returns the items after the first `folded` that have stubs, by their places.
    pub fn items(
        &self,
        document: &Document,
        outline: &Outline,
        format: Format,
        folded: usize,
    ) -> BTreeMap<usize, String> {
        let stubs = Vec::from_iter(self.by_position.range((folded, 0)..));
        let item = |stubs: &[(&Position, &Arc<Stubbed>)]| {
            let place = outline.items[stubs[0].0.0].place;
            let texts = stubs.iter().map(|(_, stub)| (stub.result, stub.text.as_str()));
            (place, Item::new(document.items[place]).with_outputs(format, texts))
        };
        stubs.chunk_by(|(one, _), (other, _)| one.0 == other.0).map(item).collect()
    }

    fn memory_bytes(&self) -> usize {
        self.by_position.values().map(|stub| size_of::<Stubbed>() + stub.text.len()).sum()
    }
}

impl KnownStubs {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self(SizedCache::new(reservation, max_bytes).into())
    }

    /// Returns the latest stubs that `requester` may use, unless they are all among its first `folded` items.
    pub fn latest(&self, requester: &Requester, folded: usize) -> Option<Arc<Stubs>> {
        let mut known = self.0.lock();
        requester.outline.foldable().skip(folded).rev().find_map(|prefix| {
            let usable = known.get(prefix)?.iter().filter(|(owner, stubs)| requester.may_use(owner, &stubs.source));
            usable.max_by_key(|(owner, _)| *owner == requester.owner).map(|(_, stubs)| stubs.clone())
        })
    }

    pub fn keep(&self, owner: Digest, stubs: Arc<Stubs>) {
        let (mut known, prefix) = (self.0.lock(), stubs.source.prefix);
        let mut sets = known.remove(&prefix).unwrap_or_default();
        sets.retain(|(other, _)| *other != owner);
        sets.push((owner, stubs));
        let bytes = sets.iter().map(|(_, stubs)| stubs.memory_bytes()).sum();
        known.insert(prefix, sets, bytes);
    }
}
