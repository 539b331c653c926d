//! A request's messages as a planner sees them. Like the outline, this decodes an item only when it first comes.

use std::sync::Arc;

use parking_lot::Mutex;
use recap_core::conversation::{Agents, Message, Role};
use recap_core::formats::request::Document;
use recap_core::formats::wire::{Format, Item};
use recap_core::json::raw::Raw;
use recap_core::planning::{self, OutlinedMessage};
use recap_sandbox::memory::Reservation;

use super::outline::Outline;
use super::stubs::{Position, Stubs};
use crate::os::sized_cache::SizedCache;

/// The outlined messages of each item, by the item's hash.
pub struct MessageOutliner(Mutex<SizedCache<u64, Arc<[OutlinedMessage]>>>);

impl MessageOutliner {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self(SizedCache::new(reservation, max_bytes).into())
    }

    /// Outlines the messages after the first `folded` items, and returns where each is.
    pub fn outline(
        &self,
        (document, format, outline): (&Document, Format, &Outline),
        folded: usize,
        stubs: Option<&Stubs>,
    ) -> (planning::Outline, Vec<Position>) {
        let (mut messages, mut positions) = (Vec::new(), Vec::new());
        for (position, item) in outline.items.iter().enumerate().skip(folded) {
            let known = self.0.lock().get(&item.hash).cloned();
            let outlined = known.unwrap_or_else(|| {
                let outlined = outline_item(document.items[item.place], format);
                let bytes = outlined.iter().map(OutlinedMessage::memory_bytes).sum();
                self.0.lock().insert(item.hash, outlined.clone(), bytes);
                outlined
            });
            for (number, message) in outlined.iter().enumerate().filter(|(_, it)| it.shape.role != Role::System) {
                let stub = stubs.and_then(|stubs| stubs.by_position.get(&(position, number)));
                messages.push(stub.map_or(message, |stub| &stub.outlined).clone());
                positions.push((position, number));
            }
        }
        (planning::Outline::new(messages), positions)
    }
}

/// The request's outline was read from the same item, so this does not fail.
pub fn decode(json: Raw, format: Format) -> Vec<Message> {
    Item::new(json).messages(format).unwrap_or_default()
}

fn outline_item(json: Raw, format: Format) -> Arc<[OutlinedMessage]> {
    let (item, messages) = (Item::new(json), decode(json, format));
    let outputs = item.format().unwrap_or(format).outputs(&item);
    let takes_stubs = outputs.len() == messages.iter().filter(|message| message.role == Role::Tool).count()
        && outputs.iter().all(|output| output.is_set());
    let outlined = |message| {
        let outlined = OutlinedMessage::of(message, Agents::default());
        OutlinedMessage { can_stub: outlined.can_stub && takes_stubs, ..outlined }
    };
    messages.iter().map(outlined).collect()
}
