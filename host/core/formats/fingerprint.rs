//! The fingerprint by which an item of one request is recognized in a later request.

use sha2::{Digest as _, Sha256};

use super::wire::{Format, Item, Responses};
use crate::conversation::{Message, Role};
use crate::json::raw::Raw;

pub type Digest = [u8; 32];

#[derive(Clone, Copy, Default)]
pub struct Fingerprint {
    /// A digest of what a summarizer is shown, without thinking, so the client's serialization does not matter.
    /// It is `None` for a system message, and for an item with only thinking, which a client may leave out later.
    pub content: Option<Digest>,
    pub thinking: Option<Digest>,
    /// Whether the item, or a part of it, is never replaced by a summary.
    pub is_carried: bool,
    pub carried_tokens: usize,
    /// The tokens that a summary can replace.
    pub tokens: usize,
    /// The number of images and files, whose real size the tokens do not reflect.
    pub media: usize,
    /// The size of the decoded text, which leaves out images and files.
    pub text_bytes: usize,
    /// The number of digits in that text, each of which is a token for many local models.
    pub digits: usize,
}

impl Fingerprint {
    /// Fails for an item that cannot be summarized.
    pub fn of(json: Raw, format: Format) -> Result<Self, String> {
        if *format == Responses && json.get("type").json() == r#""item_reference""# {
            return Err("it refers to an item that only the service has".into());
        }

        let mut fingerprint = Self::default();
        let (mut contents, mut thoughts) = (Vec::new(), Vec::new());
        for mut message in Item::new(json).messages(format)? {
            for text in message.texts_mut() {
                fingerprint.text_bytes += text.len();
                fingerprint.digits += text.bytes().filter(u8::is_ascii_digit).count();
            }
            if message.role == Role::System {
                fingerprint.is_carried = true;
                fingerprint.carried_tokens += message.tokens();
                continue;
            }
            fingerprint.tokens += message.tokens();
            fingerprint.media += message.images.len() + message.attachments.len();
            thoughts.extend(Some(std::mem::take(&mut message.thinking)).filter(|thought| !thought.is_empty()));
            if message.role != Role::Assistant || !message.is_empty() {
                contents.extend(shown(&message));
            }
        }
        let [content, thinking] = [contents, thoughts].map(|parts| (!parts.is_empty()).then(|| digest(parts)));
        Ok(Self { content, thinking, ..fingerprint })
    }
}

/// Returns all that a summarizer is shown of `message`, and the ids that pair its calls and results.
pub(crate) fn shown(message: &Message) -> Vec<String> {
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
