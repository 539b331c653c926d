//! The identifier guard: the names that matter and that a summary lacks.

mod backslashes;
mod listing;
mod names;
mod ranking;
mod standard;

use super::frame::{IDENTIFIERS_HEADING, defuse};
use super::{Previous, Span};
use crate::conversation::tools::ToolUse;
use crate::conversation::{Origin, Role, retractions};
use listing::Ranked;
use ranking::{Ranking, Source};

/// Further back than this, only the user's messages are worth the time to scan.
const RECENT_BYTES: usize = 4 << 20;

pub struct Identifiers(Ranked);

impl Identifiers {
    pub fn new(span: &Span, previous: &Previous) -> Self {
        Self::unless_over(usize::MAX, span, previous).expect("no span has that many")
    }

    /// Stops ranking, and returns `None`, as soon as the names are sure to fill a list of `max_chars`.
    pub fn unless_over(max_chars: usize, span: &Span, previous: &Previous) -> Option<Self> {
        let mut ranking = Ranking::default();
        ranking.carry(previous.texts());
        let mut unread: usize = span.messages.iter().map(|message| message.bytes()).sum();
        for (position, message) in span.messages.iter().enumerate() {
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
            for call in &message.tool_calls {
                // A file that could not be read may not exist, and an edit that failed put no name in it.
                let results = span.messages[position + 1..].iter().map_while(|next| next.tool_result.as_ref());
                let has_failed =
                    || results.take(message.tool_calls.len()).any(|it| it.call_id == call.id && it.is_error);
                let used = ToolUse::of(call);
                match !used.paths.is_empty() && has_failed() {
                    true => ranking.ignore(call),
                    false => ranking.call(call, &used),
                }
            }
            if ranking.listed_chars >= max_chars {
                return None;
            }
        }
        Some(Self(ranking.finish(&retractions::stale_values(span.messages.iter().chain(&span.tail)))))
    }

    /// Renders the best names that `present` lacks under their heading, within `max_chars`. It is empty if none fit.
    pub fn section(&self, present: &[&str], max_chars: usize) -> String {
        let list = defuse(&self.0.list(present, max_chars.saturating_sub(IDENTIFIERS_HEADING.len())));
        if list.is_empty() { list } else { format!("{IDENTIFIERS_HEADING}\n{list}") }
    }
}

#[cfg(test)]
mod tests;
