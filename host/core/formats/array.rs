//! Message arrays: detecting their format, and reading them.

mod compacted;
mod context;
mod deferred_tools;
mod preamble;
pub mod thinking;

pub use compacted::{Carried, Compacted, Kept};
pub use context::places_in_context;
pub use preamble::Preamble;

use super::decoder::{self, Decoder};
use super::request::{Document, at};
use super::summary::{ACKNOWLEDGEMENT, summary_in};
use super::wire::{ARRAY_FORMATS, Chat, Format, Gemini, Item, Responses};
use crate::Result;
use crate::conversation::{Message, Role};
use crate::json::raw::Raw;

/// A decoded message array.
pub struct Array<'a> {
    document: &'a Document<'a>,
    pub format: Format,
    /// The messages, without system messages and without an earlier summary by recap.
    pub messages: Vec<Message>,
    pub previous_summary: Option<String>,
    pub system_prompt: String,
    /// The tokens of the system messages in the list.
    carried_tokens: usize,
    /// The index of the item that each message starts in.
    places: Vec<usize>,
    carried: Vec<Carried>,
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
        Self::read_places(document, format, named.is_some(), places_in_context(document).into_iter())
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
        let (mut system, mut carried_tokens) = (preamble::system_message(&document.fields), 0);
        let (mut messages, mut places, mut carried) = (Vec::new(), Vec::new(), Vec::new());
        for (place, message) in decoder.messages {
            if message.role != Role::System {
                messages.push(message);
                places.push(place);
                continue;
            }
            carried.push(Carried::new(document, place, messages.is_empty()));
            carried_tokens += message.tokens();
            system.add_text(message.text);
        }
        let system_prompt = system.text;
        let mut array =
            Self { document, format, messages, previous_summary: None, system_prompt, carried_tokens, places, carried };
        array.take_summary();
        Ok(array)
    }

    /// An agent may have joined recap's summary to the message after it.
    fn take_summary(&mut self) {
        let Some(first) = self.messages.first_mut().filter(|first| first.role == Role::User) else { return };
        let Some((summary, rest)) = summary_in(&first.text) else { return };
        (self.previous_summary, first.text) = (Some(summary.into()), rest.trim().into());
        if first.is_empty() {
            let is_ours = |reply: &Message| reply.is_closing() && reply.text == ACKNOWLEDGEMENT;
            let count = 1 + usize::from(self.messages.get(1).is_some_and(is_ours));
            self.messages.drain(..count);
            self.places.drain(..count);
        }
    }

    /// Returns the tokens that every request carries: the system messages and the tools.
    pub fn fixed_tokens(&self) -> usize {
        self.carried_tokens + Preamble::of(self.document, &places_in_context(self.document)).tokens()
    }

    pub fn unchanged(&self) -> Compacted<'a> {
        Compacted { items: self.document.items.iter().map(|item| item.json().into()).collect(), ..Compacted::default() }
    }

    /// Returns the index of the item in which the messages after the first `cut` start.
    pub fn first_kept(&self, cut: usize) -> usize {
        self.places.get(cut).copied().unwrap_or(self.document.items.len())
    }

    /// Returns the items with `summary` in place of the first `cut` messages.
    pub fn compacted(&self, cut: usize, summary: &str) -> Compacted<'a> {
        let (all, first_kept) = (&self.document.items, self.first_kept(cut));
        let unsigned_until = if thinking::is_refused_when_moved(&self.document.fields) { all.len() } else { 0 };
        let format = self.format_of_summary(&all[first_kept..]);
        let kept = Kept { first: first_kept, unsigned_until, ..Kept::default() };
        Compacted::new(self.document, format, &self.carried, summary, kept)
    }

    /// Every format but Gemini's accepts a user's message as bare text. But an item of an unknown type can only be read
    /// as Responses, and the items that revealed that format may now be gone. In that case the summary reveals it.
    fn format_of_summary(&self, tail: &[Raw]) -> Format {
        let is_unknown = |item: Item| decoder::role(&item.fields).is_none() && item.format().is_none();
        match self.format {
            format if *format == Gemini => format,
            _ if tail.iter().map(|&item| Item::new(item)).any(is_unknown) => &Responses,
            _ => &Chat,
        }
    }
}

#[cfg(test)]
mod tests;
