//! What Codex sends to have its conversation compacted, and the answers that it takes.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::json;

use crate::conversation::{Message, Role};
use crate::formats::request::Document;
use crate::formats::summary::summary_in;
use crate::formats::wire::{MessageFormat, Responses, responses};
use crate::json::raw::Raw;
use crate::text::tagged;

/// The name of a header, and of a field in `client_metadata` with the same text.
pub const METADATA: &str = "x-codex-turn-metadata";
/// The start of the line that Codex puts before a summary that it received as text.
const SUMMARY_LEAD: &str = "Another language model started";
/// The prefix of the content of a `compaction` item that recap made. The summary follows unchanged.
const OWN_ITEM: &str = "recap-summary:";
/// This many spaces follow that summary, which leaves room to overwrite the item with a message.
const PADDING: usize = 48;
/// The greatest depth at which an item is nested in a line of a rollout.
const MAX_ITEM_DEPTH: usize = 6;

/// The form in which Codex wants its summary. The last item of its request asks for it.
#[derive(Clone, Copy)]
pub enum SummaryForm {
    Reply,
    /// An item that Codex cannot read, and sends back in each later request.
    Item,
}

impl SummaryForm {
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

    /// Returns the stream of events that gives Codex `summary`.
    pub fn events(self, summary: &str) -> String {
        let item = match self {
            Self::Reply => {
                json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": summary }] })
            }
            Self::Item => {
                json!({ "type": "compaction", "encrypted_content": format!("{OWN_ITEM}{summary}{:PADDING$}", "") })
            }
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

/// Returns the summary in `message`, if Codex put it there after an earlier compaction.
pub fn summary_of(message: &Message) -> Option<&str> {
    let text = Some(message.text.as_str()).filter(|_| message.role == Role::User)?;
    let after_lead = || Some(text.strip_prefix(SUMMARY_LEAD)?.split_once('\n')?.1);
    let was_item = || text.strip_prefix("<summary>\n").filter(|it| it.starts_with('⟦'))?.strip_suffix("\n</summary>");
    summary_in(text).map(|(summary, _)| summary).or_else(after_lead).or_else(was_item)
}

/// Returns the folder that Codex last told its model that it works in.
pub fn project_in(messages: &[Message]) -> Option<&str> {
    messages.iter().rev().filter(|message| message.role == Role::User).find_map(|message| {
        let (_, environment) = message.text.split_once("<environment_context>")?;
        Some(environment.split_once("<cwd>")?.1.split_once("</cwd>")?.0)
    })
}

/// Returns the summary in a `compaction` item that recap made.
pub(super) fn summary_in_item(item: Raw) -> Option<String> {
    let content = responses::is_compaction(item).then(|| item.get("encrypted_content").text())??;
    content.strip_prefix(OWN_ITEM).map(|summary| summary.trim_end().into())
}

/// Replaces recap's `compaction` items, which the service would refuse, by messages. Returns `None` if there are none.
pub fn with_own_items_expanded(request: &[u8]) -> Option<String> {
    memchr::memmem::find(request, OWN_ITEM.as_bytes())?;
    let document = Document::parse(request).ok()?;
    let mut items = Vec::new();
    for &item in &document.items {
        let expanded = summary_in_item(item).map(|summary| Responses.summary_item(&summary));
        items.push(expanded.map_or(Cow::Borrowed(item.json()), Cow::Owned));
    }
    items.iter().any(|item| matches!(item, Cow::Owned(_))).then(|| document.with_items(&items))
}

/// Returns the range of each of recap's items in a rollout's `line`, and the shortest message that can replace it.
pub fn own_items_in(line: &[u8]) -> Vec<(Range<usize>, String)> {
    let line =
        memchr::memmem::find(line, OWN_ITEM.as_bytes()).and_then(|_| str::from_utf8(line).ok()).unwrap_or_default();
    let (mut found, mut level) = (Vec::new(), Vec::from_iter(Raw::parse(line)));
    for _ in 0..MAX_ITEM_DEPTH {
        for json in std::mem::take(&mut level).into_iter().filter(|json| json.json().contains(OWN_ITEM)) {
            match summary_in_item(json) {
                Some(summary) => {
                    let content = json!([{ "type": "input_text", "text": tagged("summary", &summary) }]);
                    let message = json!({ "type": "message", "role": "user", "content": content });
                    found.push((json.place_in(line), message.to_string()));
                }
                None => level.extend(json.fields().all().into_iter().map(|(_, value)| value).chain(json.items())),
            }
        }
    }
    found
}

/// Gives `message` the id and the time of the `item` that it was read from.
pub fn identify(message: &mut Message, item: Raw) {
    let seconds = item.get("internal_chat_message_metadata_passthrough").get("create_time").number();
    (message.id, message.time) = (item.get("id").text(), seconds.map(|seconds| (seconds * 1000.0) as i64));
}
