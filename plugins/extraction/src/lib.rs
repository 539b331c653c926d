//! Picks out of a conversation what its agent needs to carry on, without a model.
//!
//! A [`Dialogue`] starts from the previous summary and takes in the messages, cut into pieces of a
//! sentence or so. Each piece is weighed by who said it and where, then ranked by what it adds to
//! those before it. A summary is as much of that ranking as fits, in the conversation's order.

mod corrections;
mod cues;
mod dependencies;
mod dialogue;
mod ingest;
mod message;
mod pieces;
mod previous;
mod rank;
mod render;
pub mod text;
pub mod tools;
mod weights;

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

/// A span smaller than this is better left alone than squeezed, and recap will say so.
const MIN_TOKENS_TO_SHRINK: u32 = 400;
const MIN_CHARS: usize = 300;
/// The room depends on the text, and settles in a few rounds.
const MAX_GROWTH_ROUNDS: usize = 3;

/// Renders into all the room that recap will give, or into less if the span itself is short.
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
