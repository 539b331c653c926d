//! The newest turns of a span, quoted after its summary unless that has them already.

use std::cmp::Reverse;
use std::ops::Range;

use super::frame::defuse;
use super::quoted::SummaryText;
use super::{RECENT_MESSAGES, Span};
use crate::conversation::{Message, Origin, Role};
use crate::text::{chars, one_line, trim_middle};

const RECENT_HEADING: &str = "## Recent turns preserved verbatim";
const SPLIT_HEADING: &str = "**Turn Context (split turn):**\n";
const BULLET_CHARS: usize = 600;
const TOOL_BULLET_CHARS: usize = 240;
const MIN_BULLET_CHARS: usize = 60;
/// A remark that is further from the end of its turn no longer says where the work stands.
const RECENT_REMARK_MESSAGES: usize = 8;
const GAP: &str = "- (...)";

pub struct Turns<'a> {
    messages: Vec<&'a Message>,
    recent: Range<usize>,
    /// The turn that the cut falls inside.
    split: Range<usize>,
    /// The positions of the messages that are worth quoting, best first.
    wanted: Vec<usize>,
}

impl<'a> Turns<'a> {
    /// Selects the split turn and the `recent_turns` before it, except for what `summary` already quotes.
    pub fn missing_from(summary: &str, span: &'a Span, recent_turns: usize) -> Self {
        let is_quotable = |message: &&Message| message.origin != Origin::Runtime || message.role == Role::Shell;
        let messages: Vec<_> = span.messages.iter().filter(is_quotable).collect();
        let before_split = &span.messages[..span.split_turn.unwrap_or(span.messages.len())];
        let split = before_split.iter().filter(is_quotable).count()..messages.len();
        let users = messages[..split.start].iter().enumerate().rev().filter(|(_, message)| message.role == Role::User);
        let recent = match users.take(recent_turns).last() {
            Some((first_user, _)) => first_user..split.start,
            None => split.start.saturating_sub(2 * recent_turns)..split.start,
        };

        // What the user said matters most, then how each turn ended, then the newest of the rest.
        let importance = |position: usize| match messages[position].role {
            Role::User => 2,
            Role::Assistant if messages.get(position + 1).is_none_or(|next| next.role.starts_turn()) => 1,
            // Without what prompted it, a reply would pass for the answer to the user.
            Role::Custom if position > 0 && messages[position - 1].role == Role::Assistant => 1,
            _ => 0,
        };
        let (summary_text, mut wanted, mut start) = (SummaryText::new(summary), Vec::new(), recent.start);
        let is_quoted_correction = |at: usize| messages[at].retraction.corrects && summary_text.quotes(messages[at]);
        let last_correction = (recent.start..messages.len()).rfind(|&at| is_quoted_correction(at));
        for turn in messages[recent.start..].chunk_by(|_, next| next.role != Role::User) {
            let positions = start..start + turn.len();
            start = positions.end;
            // If the summary has a turn's answer and a later correction, it dropped the stale request on purpose.
            let is_corrected = last_correction.is_some_and(|at| at >= positions.end);
            // Nothing is quoted without the correction that follows it.
            let must_follow = !wanted.is_empty() && turn[0].retraction.corrects;
            if summary.is_empty() || !is_quoted(turn, is_corrected, positions.end == messages.len(), &summary_text) {
                let is_repeat = |at: usize| {
                    importance(at) > 0 && messages[at].role != Role::Custom && summary_text.quotes(messages[at])
                };
                // A few letters are in any text by chance.
                wanted.extend(positions.clone().filter(|&at| messages[at].text.len() < 16 || !is_repeat(at)));
            }
            if must_follow && !wanted.contains(&positions.start) {
                wanted.push(positions.start);
            }
        }

        wanted.sort_by_key(|&position| Reverse((importance(position), position)));
        wanted.truncate(RECENT_MESSAGES);
        Self { messages, recent, split, wanted }
    }

    pub fn render(&self, max_chars: usize) -> String {
        let heading_chars =
            |heading: &str, range: &Range<usize>| if range.is_empty() { 0 } else { heading.len() + GAP.len() + 2 };
        let headings = heading_chars(SPLIT_HEADING, &self.split) + heading_chars(RECENT_HEADING, &self.recent);
        let mut room = max_chars.saturating_sub(headings);
        let mut bullets = Vec::new();
        for &position in &self.wanted {
            let available = room.saturating_sub(GAP.len() + 2);
            if available < MIN_BULLET_CHARS {
                break;
            }
            let message = self.messages[position];
            let wanted = match message.role {
                Role::User if bullets.is_empty() => BULLET_CHARS.max(room / 2),
                Role::Tool | Role::Custom => TOOL_BULLET_CHARS,
                _ => BULLET_CHARS,
            };
            let bullet = bullet(message, wanted.min(available));
            room -= chars(&bullet) + GAP.len() + 2;
            bullets.push((position, bullet));
        }
        bullets.sort();
        let recent = section(RECENT_HEADING, self.recent.clone(), &bullets);
        [section(SPLIT_HEADING, self.split.clone(), &bullets), recent].join("\n\n").trim().into()
    }
}

/// A turn counts as quoted if its request and its answer are. The last, if it has no answer yet, needs a recent remark.
fn is_quoted(turn: &[&Message], is_corrected: bool, is_last: bool, summary_text: &SummaryText) -> bool {
    let speaks = |message: &&&Message| message.origin == Origin::Agent && !message.text.trim().is_empty();
    let mut said = turn.iter().filter(speaks);
    let is_answered = said.clone().any(|message| message.is_closing());
    let has_reply = match is_answered {
        true => said.any(|message| message.is_closing() && summary_text.quotes(message)),
        false if !is_last || !turn.iter().rev().take(RECENT_REMARK_MESSAGES).any(|it| speaks(&it)) => true,
        false => said.rev().take(3).any(|message| summary_text.quotes(message)),
    };
    match turn[0].role {
        Role::User => has_reply && (is_corrected && is_answered || summary_text.quotes(turn[0])),
        _ => has_reply && turn.iter().any(|message| message.origin == Origin::Agent && !message.text.trim().is_empty()),
    }
}

fn section(heading: &str, range: Range<usize>, bullets: &[(usize, String)]) -> String {
    let mut lines = vec![heading];
    let mut expected = range.start;
    for (position, bullet) in bullets.iter().filter(|(position, _)| range.contains(position)) {
        lines.extend((*position > expected).then_some(GAP));
        lines.push(bullet);
        expected = position + 1;
    }
    if lines.len() == 1 {
        return String::new();
    }
    lines.extend((expected < range.end).then_some(GAP));
    lines.join("\n")
}

/// Renders a message on one line, so that no quoted text can pose as a section of the summary.
fn bullet(message: &Message, max_chars: usize) -> String {
    // A request often ends in its condition.
    let kept = if message.role == Role::User { max_chars.saturating_sub(50).max(30) } else { usize::MAX };
    let mut line = format!("- {}: {}", message.label(), trim_middle(&message.text, kept));
    if message.role == Role::Shell {
        // On one line, the output would read as more of the command.
        line = line.replacen('\n', " → ", 1);
    }
    line += &" [image]".repeat(message.images.len());
    for call in &message.tool_calls {
        line += &format!(" [{} {}]", call.name, one_line(&call.arguments, 120));
    }
    defuse(&one_line(&line, max_chars))
}
