//! The fingerprint by which an item of one request is recognized in a later request.

use sha2::{Digest as _, Sha256};

use super::decoder::Decoder;
use super::wire::{Format, Item, Responses};
use crate::conversation::{Message, Role};
use crate::json::raw::Raw;

pub type Digest = [u8; 32];

#[derive(Clone, Copy)]
pub struct Fingerprint {
    pub kind: ItemKind,
    pub tokens: usize,
    /// Whether the item has an image or a file, whose real size the token count does not reflect.
    pub has_media: bool,
}

#[derive(Clone, Copy)]
pub enum ItemKind {
    /// No summary replaces the item.
    Carried,
    /// The item holds only thinking, which a client may leave out of its next request.
    Thinking,
    /// The digest covers what a summarizer is shown, without thinking, so the client's serialization does not matter.
    Content(Digest),
}

impl Fingerprint {
    /// Fails for an item that cannot be summarized.
    pub fn of(json: Raw, format: Format) -> Result<Self, String> {
        if *format == Responses && json.get("type").json() == r#""item_reference""# {
            return Err("it refers to an item that only the service has".into());
        }
        let mut decoder = Decoder::default();
        Item::new(json).decode(format, &mut decoder)?;
        let mut messages: Vec<_> = decoder.messages.into_iter().map(|(_, message)| message).collect();
        let tokens = messages.iter().map(Message::tokens).sum();
        let has_media = messages.iter().any(|message| !message.images.is_empty() || !message.attachments.is_empty());
        messages.iter_mut().for_each(|message| message.thinking.clear());
        let kind = match messages.as_slice() {
            [only] if only.role == Role::System => ItemKind::Carried,
            [only] if only.role == Role::Assistant && only.is_empty() => ItemKind::Thinking,
            _ => ItemKind::Content(digest(messages.iter().flat_map(shown))),
        };
        Ok(Self { kind, tokens, has_media })
    }
}

fn shown(message: &Message) -> Vec<String> {
    let results = message.tool_result.iter().map(|result| &result.call_id);
    let ids = results.chain(message.tool_calls.iter().map(|call| &call.id)).cloned();
    [message.label(), message.body()].into_iter().chain(ids).collect()
}

/// Hashes each part with its length, so that the same bytes split differently give a different digest.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref().len().to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}
