//! Message arrays: detecting their format, reading them, and inserting a summary.

use std::borrow::Cow;
use std::ops::Range;

use super::blocks;
use super::decoder::{self, Block, Decoder};
use super::request::{Document, at, replace_items};
use super::summary::summary_in;
use super::wire::{ARRAY_FORMATS, Chat, Format, Item, MessageFormat, Responses, anthropic, responses};
use crate::Result;
use crate::conversation::tokens::estimate_tokens;
use crate::conversation::{Message, Role};
use crate::json::raw::{Fields, Raw};

/// A decoded message array.
pub struct Array<'a> {
    document: &'a Document<'a>,
    pub format: Format,
    /// The messages, without system messages and without an earlier summary by recap.
    pub messages: Vec<Message>,
    pub previous_summary: Option<String>,
    pub system_prompt: String,
    /// The tokens that every request carries: the system messages and the tools.
    pub fixed_tokens: usize,
    /// The index of the item that each message starts in.
    places: Vec<usize>,
    carried: Vec<Carried>,
}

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

/// The system prompt and the tools that a request holds outside its list of messages.
#[derive(Clone, Copy, Hash)]
pub struct Preamble<'a> {
    system: Raw<'a>,
    tools: Raw<'a>,
}

impl<'a> Preamble<'a> {
    pub fn of(request: &Fields<'a>) -> Self {
        Self { system: request.first(&["system", "instructions"]), tools: request.get("tools") }
    }

    pub fn tokens(self) -> usize {
        let system = decoder::plain(Role::System, self.system);
        estimate_tokens(&blocks::readable(self.tools)) + if system.is_empty() { 0 } else { system.tokens() }
    }
}

pub struct Compacted<'a> {
    pub items: Vec<Cow<'a, str>>,
    pub thinking_removed: usize,
}

/// Returns the format of the first item that reveals one, or else the one that the request's other fields reveal.
fn detect(document: &Document) -> Format {
    let of_request = || ARRAY_FORMATS.into_iter().rfind(|format| format.recognizes_request(&document.fields));
    document.items.iter().find_map(|&item| Item::new(item).format()).or_else(of_request).unwrap_or(&Chat)
}

impl<'a> Array<'a> {
    /// If no format is `named`, each item's format is detected separately, since agents that change services mix them.
    pub fn read(document: &'a Document<'a>, named: Option<Format>) -> Result<Self> {
        let format = named.unwrap_or_else(|| detect(document));
        Self::read_places(document, format, named.is_some(), 0..document.items.len())
    }

    /// Reads only the items at `places`, of a request to a service that takes `format`.
    pub fn read_part(document: &'a Document<'a>, format: Format, places: impl Iterator<Item = usize>) -> Result<Self> {
        Self::read_places(document, format, false, places)
    }

    fn read_places(
        document: &'a Document<'a>,
        format: Format,
        is_named: bool,
        places: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let mut decoder = Decoder::default();
        for place in places {
            decoder.place = place;
            let item = Item::new(document.items[place]);
            if let Some(own) = is_named.then(|| item.format()).flatten().filter(|own| *own != format) {
                let (own, named) = (own.name(), format.name());
                return Err(at(
                    place,
                    format!(r#"it is in the format "{own}", not "{named}". Name that one, or none"#),
                ));
            }
            item.decode(format, &mut decoder).map_err(|problem| at(place, problem))?;
        }
        let preamble = Preamble::of(&document.fields);
        let (mut system, mut fixed_tokens) = (decoder::plain(Role::System, preamble.system), preamble.tokens());
        let (mut messages, mut places, mut carried) = (Vec::new(), Vec::new(), Vec::new());
        for (place, message) in decoder.messages {
            if message.role != Role::System {
                messages.push(message);
                places.push(place);
                continue;
            }
            carried.push(Carried::new(document, place, messages.is_empty()));
            fixed_tokens += message.tokens();
            system.add_text(message.text);
        }
        let system_prompt = system.text;
        let mut array =
            Self { document, format, messages, previous_summary: None, system_prompt, fixed_tokens, places, carried };
        array.take_summary();
        Ok(array)
    }

    /// An agent may have joined recap's summary to the message after it.
    fn take_summary(&mut self) {
        let Some(first) = self.messages.first_mut().filter(|first| first.role == Role::User) else { return };
        let Some((summary, rest)) = summary_in(&first.text) else { return };
        (self.previous_summary, first.text) = (Some(summary.into()), rest.trim().into());
        if first.is_empty() {
            self.messages.remove(0);
            self.places.remove(0);
        }
    }

    pub fn unchanged(&self) -> Compacted<'a> {
        Compacted { items: self.document.items.iter().map(|item| item.json().into()).collect(), thinking_removed: 0 }
    }

    /// Returns the index of the item in which the messages after the first `cut` start.
    pub fn first_kept(&self, cut: usize) -> usize {
        self.places.get(cut).copied().unwrap_or(self.document.items.len())
    }

    /// Returns the items with `summary` in place of the first `cut` messages.
    pub fn compacted(&self, cut: usize, summary: &str) -> Compacted<'a> {
        let (all, first_kept) = (&self.document.items, self.first_kept(cut));
        let summary = summary_item(summary, &all[first_kept..]);
        Compacted::new(self.document, &self.carried, summary.into(), first_kept..all.len())
    }
}

impl<'a> Compacted<'a> {
    /// Takes the items of `document`, with `summary` in place of those before `older`.
    ///
    /// The items in `older` were written before this summary existed, so their signed thinking is no longer valid.
    pub fn new(document: &Document<'a>, carried: &[Carried], summary: Cow<'a, str>, older: Range<usize>) -> Self {
        let all = &document.items;
        let carried = |first: bool| {
            let items = carried.iter().filter(move |item| item.place < older.start && item.precedes_summary == first);
            items.map(|item| Cow::from(all[item.place].json()))
        };
        let items = carried(true).chain([summary]).chain(carried(false)).collect();
        let mut compacted = Self { items, thinking_removed: 0 };
        let unsigns = anthropic::refuses_moved_thinking(&document.fields);
        for (place, &item) in all.iter().enumerate().skip(older.start) {
            match unsigns && place < older.end {
                true => compacted.push_unsigned(item),
                false => compacted.items.push(item.json().into()),
            }
        }
        compacted
    }

    /// Adds `item` without its signed thinking, or omits it if nothing is left, since the service refuses empty items.
    fn push_unsigned(&mut self, item: Raw<'a>) {
        let content = item.get("content");
        let (signed, rest): (Vec<_>, Vec<_>) = Block::all(content)
            .into_iter()
            .partition(|block| ARRAY_FORMATS.iter().any(|format| format.is_signed_thinking(block)));
        self.thinking_removed += signed.len();
        if signed.is_empty() {
            self.items.push(item.json().into());
        } else if !rest.is_empty() {
            let rest: Vec<_> = rest.iter().map(|block| block.json.json().into()).collect();
            self.items.push(replace_items(item.json(), &content.items(), &rest).into());
        }
    }
}

/// Every format accepts a user's message as bare text. But an item of an unknown type can only be read as Responses,
/// and the items that revealed that format may now be gone. In that case the summary's item reveals it.
fn summary_item(summary: &str, tail: &[Raw]) -> String {
    let is_unknown = |item: Item| decoder::role(&item.fields).is_none() && !Responses.recognizes(&item);
    let has_unknown = tail.iter().map(|&item| Item::new(item)).any(is_unknown);
    if has_unknown { Responses.summary_item(summary) } else { Chat.summary_item(summary) }
}

#[cfg(test)]
mod tests;
