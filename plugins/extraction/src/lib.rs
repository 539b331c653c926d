//! Extracts what an agent needs to continue a conversation, without a model.
//!
//! A [`Dialogue`] is built from the previous summary and the messages, split into pieces of about one sentence. Each
//! piece is weighted by its speaker and position, then ranked by what it adds to the pieces ranked above it. A summary
//! is as much of that ranking as fits, in the conversation's order.

mod corrections;
mod cues;
mod dependencies;
mod dialogue;
mod documents;
#[cfg(any(test, feature = "fixtures"))]
pub mod fixtures;
mod ingest;
mod lasting;
mod message;
mod outline;
mod pieces;
mod previous;
#[cfg(test)]
mod properties;
mod rank;
mod remarks;
mod render;
mod steps;
pub mod text;
pub mod tools;
mod weights;
mod wrapping;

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

use contract::host::estimate_tokens;
use contract::{Request, context};
pub use dialogue::Dialogue;
pub use message::DetailedMessage;
pub use previous::quoted_dialogue;
pub use rank::RankedDialogue;
pub use render::VERBATIM_HEADING;

/// The summary of a smaller input is not shrunk. Such an input is not worth compacting, and recap reports that.
const MIN_TOKENS_TO_SHRINK: u32 = 400;
const MIN_CHARS: usize = 300;
/// The host's limit depends on the summary's text, so rendering is repeated. The limit settles in a few rounds.
const MAX_GROWTH_ROUNDS: usize = 3;

/// Calls `render` with the largest limit that recap allows, or with a smaller one if the input itself is short.
pub fn render_to_fit(request: &Request, render: impl Fn(usize) -> String) -> String {
    let mut summary = render(request.max_chars as usize);
    let mut room = context::room_for(&summary) as usize;
    for _ in 0..MAX_GROWTH_ROUNDS {
        let longer = render(room);
        if longer.len() <= summary.len() {
            break;
        }
        room = context::room_for(&longer) as usize;
        if text::utf16_len(&longer) <= room {
            summary = longer;
        }
    }
    shrink_below_input(request, summary, render)
}

fn shrink_below_input(request: &Request, mut summary: String, render: impl Fn(usize) -> String) -> String {
    let texts = request.messages.iter().flat_map(|message| {
        [&message.text, &message.thinking].into_iter().chain(message.tool_calls.iter().map(|call| &call.arguments))
    });
    let previous = request.previous_summary.as_deref().map_or(0, estimate_tokens);
    let mut new_tokens = 0;
    for text in texts.filter(|text| !text.is_empty()) {
        new_tokens += estimate_tokens(text);
        if new_tokens > 2 * request.max_chars {
            return summary;
        }
    }
    while previous + new_tokens >= MIN_TOKENS_TO_SHRINK && estimate_tokens(&summary) > previous + new_tokens * 3 / 4 {
        let max_chars = text::utf16_len(&summary) * 9 / 10;
        if max_chars < MIN_CHARS {
            break;
        }
        summary = render(max_chars);
    }
    summary
}
