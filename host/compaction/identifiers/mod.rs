//! The identifier guard: the names that matter and that a summary lacks.

mod listing;
mod names;
mod ranking;

use super::Span;
use super::files::path_argument;
use crate::conversation::Role;
use listing::Ranked;
use ranking::{Ranking, Source};

const HEADING: &str = "## Further identifiers";
/// Further back than this, only what the user wrote is still worth the time to read.
const RECENT_BYTES: usize = 4 << 20;

pub struct Identifiers<'a>(Ranked<'a>);

impl<'a> Identifiers<'a> {
    pub fn new(span: &'a Span) -> Self {
        let mut ranking = Ranking::default();
        ranking.carry(span.previous_summary.as_deref().unwrap_or_default());
        let mut unread: usize = span.messages.iter().map(|message| message.bytes()).sum();
        for message in &span.messages {
            unread -= message.bytes();
            if unread > RECENT_BYTES && message.role != Role::User {
                continue;
            }
            match (message.role, &message.tool_result) {
                (_, Some(result)) => ranking.result(&result.call_id, &message.text),
                (Role::User, _) => ranking.text(Source::User, &message.text),
                (Role::Assistant | Role::BranchSummary, _) => ranking.text(Source::Assistant, &message.text),
                _ => ranking.text(Source::Output, &message.text),
            }
            for call in &message.tool_calls {
                ranking.call(&call.id, path_argument(call), &call.arguments);
            }
        }
        Self(ranking.finish())
    }

    pub fn missing_from<'t>(&self, present: impl Iterator<Item = &'t str>, max_chars: usize) -> String {
        self.0.section(HEADING, present, max_chars)
    }
}
