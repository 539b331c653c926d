//! What Codex sends to have its conversation compacted, and the answers that it takes.

use std::borrow::Cow;

use serde_json::json;

use crate::base::raw::Raw;
use crate::conversation::{Message, Role};
use crate::formats::array::Format;
use crate::formats::request::Document;
use crate::formats::responses;
use crate::formats::summary::summary_in;

/// The name of a header, and of a field in `client_metadata` with the same text.
pub const METADATA: &str = "x-codex-turn-metadata";
/// Codex puts a line that starts so before a summary that it got as text.
const SUMMARY_LEAD: &str = "Another language model started";
/// Starts the content of a `compaction` item that recap made. The summary follows as it is.
const OWN_ITEM: &str = "recap-summary:";

/// The form in which Codex wants its summary. The last item of its request asks for it.
#[derive(Clone, Copy)]
pub enum Wanted {
    Reply,
    /// An item that Codex cannot read, and sends back in each later request.
    Item,
}

impl Wanted {
    pub fn by(request: &Document, header: Option<&str>) -> Option<Self> {
        let metadata =
            header.map(String::from).or_else(|| request.fields.get("client_metadata").get(METADATA).text())?;
        if Raw::parse(&metadata).ok()?.get("request_kind").text()? != "compaction" {
            return None;
        }
        let last = request.items.last()?.fields();
        match (last.text("type").as_str(), last.text("role").as_str()) {
            ("compaction_trigger", _) => Some(Self::Item),
            (_, "user") => Some(Self::Reply),
            _ => None,
        }
    }

    /// The stream of events that gives Codex `summary`.
    pub fn events(self, summary: &str) -> String {
        let item = match self {
            Self::Reply => {
                json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": summary }] })
            }
            Self::Item => json!({ "type": "compaction", "encrypted_content": format!("{OWN_ITEM}{summary}") }),
        };
        let response = json!({ "id": format!("resp_{}", uuid::Uuid::new_v4().simple()) });
        let events = [
            ("response.created", "response", &response),
            ("response.output_item.done", "item", &item),
            ("response.completed", "response", &response),
        ];
        let event = |(kind, field, value): (&str, &str, _)| {
            format!("event: {kind}\ndata: {}\n\n", json!({ "type": kind, field: value }))
        };
        events.map(event).concat()
    }
}

/// The summary in `message`, if Codex put it there after an earlier compaction.
pub fn summary_of(message: &Message) -> Option<&str> {
    let text = Some(message.text.as_str()).filter(|_| message.role == Role::User)?;
    let after_lead = || Some(text.strip_prefix(SUMMARY_LEAD)?.split_once('\n')?.1);
    summary_in(text).map(|(summary, _)| summary).or_else(after_lead)
}

/// The summary in a `compaction` item that recap made.
pub(super) fn summary_in_item(item: Raw) -> Option<String> {
    let content = responses::is_compaction(item).then(|| item.get("encrypted_content").text())??;
    content.strip_prefix(OWN_ITEM).map(String::from)
}

/// The request with a message in the place of each such item, which the service would refuse. `None` if it has none.
pub fn with_own_items_expanded(request: &[u8]) -> Option<String> {
    memchr::memmem::find(request, OWN_ITEM.as_bytes())?;
    let document = Document::parse(request).ok()?;
    let mut items = Vec::new();
    for &item in &document.items {
        let expanded = summary_in_item(item).map(|summary| Format::Responses.summary_item(&summary));
        items.push(expanded.map_or(Cow::Borrowed(item.json()), Cow::Owned));
    }
    items.iter().any(|item| matches!(item, Cow::Owned(_))).then(|| document.with_items(&items))
}
