//! The system prompt and the tools that a request holds outside its list of messages.

use std::collections::BTreeSet;

use super::deferred_tools;
use crate::conversation::tokens::estimate_tokens;
use crate::conversation::{Message, Role};
use crate::formats::request::Document;
use crate::formats::wire::gemini;
use crate::formats::{blocks, decoder};
use crate::json::raw::{Fields, Raw};

#[derive(Hash)]
pub struct Preamble<'a> {
    pub system: Raw<'a>,
    pub tools: Raw<'a>,
    /// The deferred tools that the conversation has loaded.
    loaded: BTreeSet<String>,
}

impl<'a> Preamble<'a> {
    /// `places` are those of the items that the model is shown.
    pub fn of(document: &Document<'a>, places: &[usize]) -> Self {
        let tools = document.fields.get("tools");
        let loaded = deferred_tools::loaded_by(tools, places.iter().map(|&place| document.items[place]));
        Self { system: system_of(&document.fields), tools, loaded }
    }

    pub fn tokens(&self) -> usize {
        let tools = deferred_tools::offered(self.tools, &self.loaded).into_iter().map(blocks::readable);
        let system = decoded(self.system);
        estimate_tokens(&Vec::from_iter(tools).join("\n")) + if system.is_empty() { 0 } else { system.tokens() }
    }
}

pub(super) fn system_message(request: &Fields) -> Message {
    decoded(system_of(request))
}

fn system_of<'a>(request: &Fields<'a>) -> Raw<'a> {
    request.first(&["system", "instructions", "systemInstruction", "system_instruction"])
}

fn decoded(system: Raw) -> Message {
    match system.get("parts") {
        parts if parts.is_set() => gemini::plain(Role::System, parts),
        _ => decoder::plain(Role::System, system),
    }
}
