//! The identifier guard: the names that matter and that a summary lacks.

mod listing;
mod names;
mod ranking;
mod standard;

use foldhash::HashSet;

use super::frame::defuse;
use super::{Previous, Span};
use crate::conversation::tools::{self, ToolClass};
use crate::conversation::{Message, Origin, Role, ToolResult, retractions};
use listing::Ranked;
use names::{NameKind, Text, scan};
use ranking::{Ranking, Source};
use standard::is_standard;

pub const HEADING: &str = "## Further identifiers";
/// Further back than this, only what the user wrote is still worth the time to read.
pub const RECENT_BYTES: usize = 4 << 20;

/// A span this small is ranked sooner than it is sampled.
const MIN_BYTES_TO_SAMPLE: usize = 256 << 10;

/// Whether the files that were read and written last hold enough symbols to fill a list of `max_chars`.
///
/// Each of those would be ranked, so this tells a full list in a fraction of the time that ranking takes.
pub fn would_fill(span: &Span, max_chars: usize) -> bool {
    let bytes: usize = span.messages.iter().map(Message::bytes).sum();
    if bytes < MIN_BYTES_TO_SAMPLE {
        return false;
    }
    let (mut symbols, mut chars, mut unread) = (HashSet::default(), 0, bytes.min(RECENT_BYTES) / 2);
    for message in span.messages.iter().rev() {
        let is_file = |result: &ToolResult| tools::named(&result.tool_name) == Some(ToolClass::Read);
        let file = message.tool_result.as_ref().is_some_and(is_file).then_some((&message.text, Text::Plain));
        let on_files = message.calls_with_uses().filter(|(_, used)| !used.paths.is_empty());
        for (text, form) in on_files.map(|(call, _)| (&call.arguments, Text::Json)).chain(file) {
            let Some(left) = unread.checked_sub(text.len()) else { return false };
            unread = left;
            scan(text, form, &mut |name, kind| {
                if kind == NameKind::Symbol && symbols.insert(name) && !is_standard(name) {
                    chars += name.len() + ", ".len();
                }
            });
            if chars >= max_chars {
                return true;
            }
        }
    }
    false
}

#[derive(Clone)]
pub struct Identifiers(Ranked);

impl Identifiers {
    pub fn new(span: &Span, previous: &Previous) -> Self {
        let mut ranking = Ranking::default();
        ranking.carry(previous.texts());
        let mut unread: usize = span.messages.iter().map(|message| message.bytes()).sum();
        for message in &span.messages {
            unread -= message.bytes();
            if unread > RECENT_BYTES && message.role != Role::User {
                continue;
            }
            match (message.role, &message.tool_result) {
                (_, Some(result)) => ranking.result(&result.call_id, &message.text),
                (Role::User, _) => ranking.text(Source::User, &message.text),
                // Notices and silent replies name nothing that the agent will need.
                (role, _)
                    if message.origin == Origin::Runtime && (role == Role::Assistant || message.speaker.is_some()) => {}
                _ if matches!(message.origin, Origin::Agent | Origin::Summary) => {
                    ranking.text(Source::Assistant, &message.text)
                }
                _ => ranking.text(Source::Output, &message.text),
            }
            message.calls_with_uses().for_each(|(call, used)| ranking.call(call, &used));
        }
        Self(ranking.finish(&retractions::stale_values(span.messages.iter().chain(&span.tail))))
    }

    /// The best names that `present` lacks, under their heading and within `max_chars`. Empty if there are none.
    pub fn section(&self, present: &[&str], max_chars: usize) -> String {
        let list = defuse(&self.0.list(present, max_chars.saturating_sub(HEADING.len())));
        if list.is_empty() { list } else { format!("{HEADING}\n{list}") }
    }
}
