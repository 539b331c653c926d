//! Writing a message array with a summary in the place of its older items.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::thinking::{self, Unsigned};
use super::{deferred_tools, places_in_context};
use crate::conversation::Role;
use crate::formats::decoder;
use crate::formats::request::{Document, replace_items};
use crate::formats::summary::ACKNOWLEDGEMENT;
use crate::formats::wire::{Format, anthropic, responses};
use crate::json::raw::{Raw, splice};

/// The text of a reply that held only signed thinking, where roles would not alternate without it.
const NO_REPLY: &str = "(No reply.)";

/// An item that no summary replaces.
pub struct Carried {
    pub place: usize,
    precedes_summary: bool,
}

impl Carried {
    pub fn new(document: &Document, place: usize, is_leading: bool) -> Self {
        // The service's own summary covers everything before recap's, so it comes first.
        Self { place, precedes_summary: is_leading || responses::is_compaction(document.items[place]) }
    }
}

/// What becomes of the items that no summary replaces.
#[derive(Default)]
pub struct Kept {
    pub first: usize,
    /// The items before this one lose their signed thinking.
    pub unsigned_until: usize,
    /// The items that have stubs, by their places.
    pub stubbed: BTreeMap<usize, String>,
}

#[derive(Default)]
pub struct Compacted<'a> {
    pub items: Vec<Cow<'a, str>>,
    /// The request's `tools`, if they had to change so that loaded tools stay loaded.
    pub tools: Option<String>,
    pub thinking_removed: usize,
}

impl<'a> Compacted<'a> {
    /// Takes the items of `document`, with `summary` in place of those that are not `kept`. `format` is that of the items
    /// that recap writes.
    pub fn new(document: &Document<'a>, format: Format, carried: &[Carried], summary: &str, kept: Kept) -> Self {
        let (all, first_kept) = (&document.items, kept.first);
        let carried = |first: bool| {
            let items = carried.iter().filter(move |item| item.place < first_kept && item.precedes_summary == first);
            items.map(|item| carried_part(all[item.place]))
        };
        let in_context = places_in_context(document);
        let replaced = || in_context.iter().take_while(|&&place| place < first_kept).map(|&place| all[place]);
        let mut items =
            Vec::from_iter(carried(true).chain([format.summary_item(summary).into()]).chain(carried(false)));
        items.extend(deferred_tools::additional_tools(replaced()).map(Cow::from));
        // Strict chat templates refuse two of the user's messages in a row, and Claude a system message between them.
        // After an empty tail, the caller adds the second.
        if !next_is_reply(&all[first_kept..]) {
            items.push(format.reply_item(ACKNOWLEDGEMENT).into());
        }
        let tools = deferred_tools::without_deferral(document.fields.get("tools"), replaced());
        Self { tools, ..Self::keeping(items, document, format, kept) }
    }

    /// Takes `items`, followed by those of `document` that are `kept`.
    pub fn keeping(mut items: Vec<Cow<'a, str>>, document: &Document<'a>, format: Format, kept: Kept) -> Self {
        let (all, Kept { first, unsigned_until, mut stubbed }) = (&document.items, kept);
        let mut thinking_removed = 0;
        for (place, &item) in all.iter().enumerate().skip(first) {
            let Some(Unsigned { item: rest, blocks_removed }) =
                (place < unsigned_until).then(|| thinking::remove_from(item)).flatten()
            else {
                items.push(stubbed.remove(&place).map_or(item.json().into(), Cow::from));
                continue;
            };
            thinking_removed += blocks_removed;
            let follows_reply = || items.last().and_then(|last| Raw::parse(last).ok()).is_some_and(is_reply);
            let is_needed = || place + 1 < all.len() && !next_is_reply(&all[place + 1..]) && !follows_reply();
            let rest = rest.or_else(|| is_needed().then(|| format.reply_item(NO_REPLY)));
            items.extend(rest.map(Cow::from));
        }
        Self { items, tools: None, thinking_removed }
    }

    /// Returns the whole of `document` with these changes, in its own layout.
    pub fn applied_to(&self, document: &Document) -> String {
        let Some(tools) = &self.tools else { return document.with_items(&self.items) };
        let place_of = |value: Raw| value.place_in(document.text);
        let items = replace_items(document.list.json(), &document.items, &self.items);
        let edits = vec![(place_of(document.list), items), (place_of(document.fields.get("tools")), tools.clone())];
        String::from_utf8_lossy(&splice(document.text.as_bytes(), edits)).into()
    }
}

/// Anthropic's own summary shares its message with the reply that followed, which is summarized like any other.
fn carried_part(item: Raw<'_>) -> Cow<'_, str> {
    match anthropic::compaction_in(item) {
        Some(block) => replace_items(item.json(), &item.get("content").items(), &[block.json().into()]).into(),
        None => item.json().into(),
    }
}

/// Returns whether the first of `items` that is not a system message belongs to a reply.
fn next_is_reply(items: &[Raw]) -> bool {
    let is_set_up = |item: &&Raw| decoder::role(&item.fields()) == Some(Role::System);
    items.iter().find(|item| !is_set_up(item)).is_some_and(|&item| is_reply(item))
}

/// The reasoning and the calls of Responses have a type and no role.
fn is_reply(item: Raw) -> bool {
    let fields = item.fields();
    ["assistant", "model"].contains(&fields.text("role").as_str()) || fields.has("type") && !fields.has("role")
}
