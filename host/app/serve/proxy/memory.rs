//! The memory that the proxy takes for a request. Far less is decoded than for other routes, and images never are.

use futures_util::future::BoxFuture;
use recap_core::Result;
use recap_core::formats::request::Document;
use recap_core::json::raw::JsonStats;
use recap_sandbox::memory::Reservation;

use super::outline::Outline;

/// The memory for each byte of a body: the body itself, and its folded copy.
pub const PER_BODY_BYTE: usize = 2;
/// The memory for each item's place in the outline, and for each value while the items are found and decoded.
const PER_ITEM: usize = 192;
const PER_VALUE: usize = 100;
/// The memory for each byte of text while it is decoded or summarized, and for each message of a span.
const PER_TEXT_BYTE: usize = 4;
const PER_MESSAGE: usize = 600;

/// A request's share of the server's memory.
pub trait MemoryShare: Send + Sync {
    /// Fails if the server has no room for `bytes` now, or never will.
    fn widen_to(&mut self, bytes: usize) -> BoxFuture<'_, Result<()>>;

    /// Gives back all but `bytes`, since a model may take minutes to answer.
    fn narrow_to(&mut self, bytes: usize);

    /// Reserves memory that outlasts the request. If it is not `urgent`, it is given only while there is plenty.
    fn reserve(&self, bytes: usize, urgent: bool) -> BoxFuture<'_, Result<Reservation>>;
}

pub struct Memory<'a> {
    share: &'a mut dyn MemoryShare,
    /// The size of the body as it came.
    body_bytes: usize,
    /// The size of its JSON, where that is a copy because the body was compressed or rewritten.
    copy_bytes: usize,
}

impl<'a> Memory<'a> {
    pub fn new(share: &'a mut dyn MemoryShare, body_bytes: usize) -> Self {
        Self { share, body_bytes, copy_bytes: 0 }
    }

    pub async fn widen_to_copy(&mut self, bytes: usize) -> Result<()> {
        self.copy_bytes += bytes;
        self.share.widen_to(self.body_bytes + PER_BODY_BYTE * self.copy_bytes).await
    }

    pub async fn widen_to_parse(&mut self, json: JsonStats) -> Result<()> {
        self.share.widen_to(self.held() + json.bytes + PER_ITEM * json.outer_objects + PER_VALUE * json.values).await
    }

    /// Items are decoded one at a time.
    pub async fn widen_to_outline(&mut self, document: &Document<'_>) -> Result<()> {
        let largest = document.items.iter().map(|item| item.json().len()).max().unwrap_or(0);
        self.share.widen_to(self.held() + PER_ITEM * document.items.len() + PER_TEXT_BYTE * largest).await
    }

    /// Reserves what it takes to summarize the items after the first `folded`.
    pub async fn reserve_to_summarize(&self, outline: &Outline, folded: usize, urgent: bool) -> Result<Reservation> {
        let text_up_to = |count: usize| outline.items[..count].last().map_or(0, |item| item.text_bytes);
        let (text_bytes, messages) =
            (text_up_to(outline.items.len()) - text_up_to(folded), outline.items.len() - folded);
        self.share.reserve(PER_TEXT_BYTE * text_bytes + PER_MESSAGE * messages, urgent).await
    }

    /// Reserves what it takes to summarize all of `document`.
    pub async fn reserve_to_summarize_all(&self, document: &Document<'_>) -> Result<Reservation> {
        self.share.reserve(PER_TEXT_BYTE * document.text.len() + PER_MESSAGE * document.items.len(), true).await
    }

    /// Keeps what the request needs while it waits with `sent_bytes` for the upstream, or for a summary.
    pub fn narrow_to_wait(&mut self, document: &Document, sent_bytes: usize) {
        self.share.narrow_to(self.held() + PER_ITEM * document.items.len() + sent_bytes);
    }

    pub fn narrow_to_body(&mut self) {
        self.share.narrow_to(self.held());
    }

    fn held(&self) -> usize {
        self.body_bytes + self.copy_bytes
    }
}
