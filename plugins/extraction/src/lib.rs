//! Picks out of a conversation what its agent needs to carry on, without a model.
//!
//! A [`Digest`] starts from the previous summary, takes in the messages a turn
//! at a time, and renders its best lines into the room that there is.

mod corrections;
mod cues;
mod digest;
mod previous;
pub mod prose;
mod render;
mod said;
pub mod tools;
mod turn;

pub mod bindings {
    // A provider that never calls `llm` does not import it: the linker drops what is unused.
    wit_bindgen::generate!({
        path: ["../../wit", "../../wit/context"],
        world: "recap:context/llm-provider",
        generate_all,
        pub_export_macro: true,
    });
}

pub mod contract {
    pub use crate::bindings::exports::recap::compaction::compaction_provider::*;
    pub use crate::bindings::recap::compaction::types::{Role, ToolCall};
    pub use crate::bindings::recap::compaction::{host, llm};
    pub use crate::bindings::recap::context::context::{self, Details, Origin, ToolClass, ToolUse};
}

use contract::Request;
use contract::host::estimate_tokens;
pub use digest::Digest;
pub use previous::story_in;
pub use render::STORY;
pub use said::Said;
pub use turn::user_label;

/// A span smaller than this is better left alone than squeezed, and recap will say so.
const MIN_TOKENS_TO_SQUEEZE: u32 = 400;
const MIN_CHARS: usize = 300;

/// Renders into the request's budget, or into less if the span itself is short.
pub fn within_input(request: &Request, render: impl Fn(usize) -> String) -> String {
    let mut summary = render(request.max_chars as usize);
    let texts = request.messages.iter().flat_map(|message| {
        [&message.text, &message.thinking].into_iter().chain(message.tool_calls.iter().map(|call| &call.arguments))
    });
    let previous = request.previous_summary.as_deref().map_or(0, estimate_tokens);
    let mut new = 0;
    for text in texts.filter(|text| !text.is_empty()) {
        new += estimate_tokens(text);
        if new > 2 * request.max_chars {
            return summary;
        }
    }
    while previous + new >= MIN_TOKENS_TO_SQUEEZE && estimate_tokens(&summary) > previous + new * 3 / 4 {
        let max_chars = prose::chars(&summary) * 9 / 10;
        if max_chars < MIN_CHARS {
            break;
        }
        summary = render(max_chars);
    }
    summary
}
