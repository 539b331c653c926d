//! Stands between an agent and its model service, and folds the requests that outgrow the window.
//!
//! ```text
//! request ─ outline ─ the longest known fold ─ a new fold, if it is still too large ─ upstream
//!                                              └────────── an overflow, three times ─┘
//! ```
//!
//! If a summary fails, the request goes on without it.

mod account;
mod call;
mod codex;
mod encoding;
mod folder;
mod folds;
mod outline;
mod overflow;
mod span;

use std::sync::Arc;

use axum::response::Response;
use bytes::Bytes;

pub use account::{Account, Action};
pub use call::Call;

use crate::base::memory::Pool;
use crate::base::raw::Census;
use crate::base::{ErrorKind, Result};
use crate::formats::array::Format;
use crate::formats::codex::wire;
use crate::formats::request::Document;
use folder::Folder;
use folds::Folds;
use outline::Outliner;
use overflow::Size;

const MAX_RETRIES: usize = 3;
/// What stays of each item while the upstream is waited for.
const BYTES_PER_ITEM: usize = 96;

/// What is remembered between requests. It is a cache: losing it costs a summary.
pub struct Proxy {
    folds: Folds,
    outliner: Outliner,
    max_body_bytes: usize,
}

/// A request's share of the server's memory.
pub trait Room: Send {
    /// Makes room for parsing and summarizing `json`.
    fn widen_for(&mut self, json: Census) -> impl Future<Output = Result<()>> + Send;

    /// Gives back all but `bytes`, since a model may take minutes to answer.
    fn narrow_to(&mut self, bytes: usize);
}

impl Proxy {
    /// It takes up to a sixteenth of `pool`.
    pub fn new(pool: &Arc<Pool>, max_body_bytes: usize) -> Self {
        let share = pool.capacity / 64;
        Self { folds: Folds::new(pool.hold(), 3 * share), outliner: Outliner::new(pool.hold(), share), max_body_bytes }
    }

    /// Answers a request that holds a conversation in `format`. It fails only without an upstream, or memory.
    pub async fn exchange(&self, call: &Call, format: Format, body: Bytes, room: &mut impl Room) -> Result<Response> {
        let held = body.len();
        let mut sent = Sent { body, is_rewritten: false };
        let (json, census) = match self.readable(call, format, &mut sent, room).await {
            Ok(readable) => readable,
            Err(cause) if cause.kind() == ErrorKind::Busy => return Err(cause),
            Err(cause) => {
                tracing::warn!("the proxy {} passes a request on unread: {cause}", call.name);
                let response = sent.pass(call, room, Action::Failed).await?;
                // The service's error would hide why nothing was folded.
                let (response, overflow) = overflow::look_for(response, Size::UNREAD).await;
                return overflow.map_or(Ok(response), |_| Err(cause));
            }
        };
        // The service words its own refusal of a request that is not one.
        let Ok(document) = Document::parse_counted(&json, census) else {
            return sent.pass(call, room, Action::Passed).await;
        };
        let mut action = Action::Passed;
        if format == Format::Responses {
            match codex::answer(call, &document).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(cause) => {
                    tracing::warn!("Codex's own summarizer takes over: {cause}");
                    action = Action::Failed;
                }
            }
        }
        let Some(mut folder) = Folder::new(self, call, format, &document) else {
            return sent.pass(call, room, action).await;
        };
        let decoded = if json.as_ptr() == sent.body.as_ptr() { 0 } else { json.len() };
        let held = held + decoded + document.items.len() * BYTES_PER_ITEM;

        folder.fit().await;
        let mut retries = 0;
        loop {
            let folded = folder.folded().map(|text| Sent { body: text.into(), is_rewritten: true });
            room.narrow_to(held + folded.as_ref().map_or(0, |folded| folded.body.len()));
            let response = folded.as_ref().unwrap_or(&sent).send(call).await?;
            drop(folded);
            let account = Account { retries, ..folder.account(action) };
            let (response, overflow) = overflow::look_for(response, folder.size()).await;
            let Some(overflow) = overflow else { return Ok(account.attach_to(response)) };
            folder.forget_refused();
            if retries < MAX_RETRIES {
                room.widen_for(census).await?;
                if folder.shrink(overflow).await {
                    retries += 1;
                    continue;
                }
            }
            return Ok(account.attach_to(response));
        }
    }

    /// The request as JSON, with room made for it. It may have to be `sent` in that form.
    async fn readable(
        &self,
        call: &Call,
        format: Format,
        sent: &mut Sent,
        room: &mut impl Room,
    ) -> Result<(Bytes, Census)> {
        if let Some(bytes) = encoding::unpacked_size(&call.headers, &sent.body, self.max_body_bytes)? {
            room.widen_for(Census { bytes, ..Census::default() }).await?;
        }
        let json = encoding::unpack(&call.headers, &sent.body, self.max_body_bytes)?;
        let census = Census::of(&json);
        room.widen_for(census).await?;
        let expanded = (format == Format::Responses).then(|| wire::with_own_items_expanded(&json)).flatten();
        let Some(expanded) = expanded else { return Ok((json, census)) };
        *sent = Sent { body: expanded.into(), is_rewritten: true };
        Ok((sent.body.clone(), census))
    }
}

/// A body for the upstream.
struct Sent {
    body: Bytes,
    is_rewritten: bool,
}

impl Sent {
    async fn send(&self, call: &Call) -> Result<Response> {
        match self.is_rewritten {
            true => call.send_instead(self.body.clone()).await,
            false => call.send(Some(self.body.clone().into())).await,
        }
    }

    async fn pass(&self, call: &Call, room: &mut impl Room, action: Action) -> Result<Response> {
        room.narrow_to(2 * self.body.len());
        Ok(Account::of(action).attach_to(self.send(call).await?))
    }
}
