//! A span as the entries to store.

use std::collections::HashSet;

use recap_core::compaction::recall::Recall;
use recap_core::compaction::{Previous, Span};
use recap_core::conversation::{Message, Origin, Role, secrets};
use recap_core::search::words::{Reader, Term, digest};

use super::TOOL_NAME;
use super::entry::{EntryKind, THINKING};

/// The size limit of an entry. A search ranks and shows entries, so each should be about a paragraph.
const ENTRY_BYTES: usize = 1200;

pub struct Draft {
    /// The previous summary's recall line.
    pub(super) earlier: Option<Recall>,
    /// The previous summary, which replaces whatever the archive lacks before the span.
    pub(super) summary: Vec<Drafted>,
    pub(super) entries: Vec<Drafted>,
    /// The entries after the span. They are not stored, and only help to recognize a forgotten conversation.
    pub(super) tail: Vec<Drafted>,
}

pub struct Drafted {
    pub digest: i64,
    pub kind: EntryKind,
    pub is_thinking: bool,
    pub part: (usize, usize),
    pub speaker: String,
    pub origin: Origin,
    pub sent: Option<i64>,
    pub text: String,
    pub terms: Vec<Term>,
}

impl Draft {
    /// `span` must be as a summarizer sees it: split by speaker, and masked.
    pub fn new(span: &Span, previous: &Previous) -> Self {
        let summary = Message { origin: Origin::Summary, ..Message::new(Role::Custom, previous.readable()) };
        let [summary, entries, tail] = [&[summary][..], &span.messages, &span.tail].map(entries);
        Self { earlier: previous.recall.clone(), summary, entries, tail }
    }
}

fn entries(messages: &[Message]) -> Vec<Drafted> {
    let (mut entries, mut reader, mut recalls) = (Vec::new(), Reader::default(), HashSet::new());
    for message in messages {
        let mut speaker = message.label();
        secrets::mask(&mut speaker);
        let sent = message.time.filter(|_| message.sent().is_some());
        let answers = message.tool_result.as_ref().map_or("", |result| &result.call_id);
        // Recall's own calls and results are not indexed, because they would crowd out the entries that they quote.
        let own_calls = message.tool_calls.iter().filter(|call| call.name.ends_with(TOOL_NAME));
        recalls.extend(own_calls.map(|call| call.id.as_str()));
        let only_recalls =
            !message.tool_calls.is_empty() && message.tool_calls.iter().all(|call| call.name.ends_with(TOOL_NAME));
        let is_recall = message.tool_result.is_some() && recalls.remove(answers) || only_recalls;
        for (kind, text) in texts_of(message).iter().filter(|(_, text)| !text.trim().is_empty()) {
            let calls = message.tool_calls.iter().map(|call| call.id.as_bytes());
            let time = sent.unwrap_or(0).to_le_bytes();
            let whole =
                digest([speaker.as_bytes(), &time, answers.as_bytes(), text.as_bytes()].into_iter().chain(calls));
            let parts = split(text);
            for (number, part) in (1..).zip(&parts) {
                let mut terms = if is_recall && *kind == EntryKind::Other { Vec::new() } else { reader.terms(part) };
                terms.extend(kind.is_dialogue().then_some(Term::DIALOGUE));
                terms.sort_unstable();
                terms.dedup();
                terms.shrink_to_fit();
                entries.push(Drafted {
                    digest: whole.wrapping_add(number as u64) as i64,
                    kind: *kind,
                    is_thinking: *kind == EntryKind::Other
                        && message.origin == Origin::Agent
                        && text.starts_with(THINKING),
                    part: (number, parts.len()),
                    speaker: speaker.clone(),
                    origin: message.origin,
                    sent,
                    text: (*part).into(),
                    terms,
                });
            }
        }
    }
    entries
}

/// What the agent says is kept apart from its thinking and its calls, which are far longer.
fn texts_of(message: &Message) -> Vec<(EntryKind, String)> {
    let texts = match message.origin {
        Origin::Person => vec![(EntryKind::Person, message.body())],
        Origin::Agent => {
            let [thinking, said, calls] = message.body_in_parts();
            let kind = if message.is_closing() { EntryKind::Closing } else { EntryKind::Remark };
            vec![(EntryKind::Other, thinking), (kind, said), (EntryKind::Other, calls)]
        }
        Origin::Outside | Origin::Runtime | Origin::Summary => vec![(EntryKind::Other, message.body())],
    };
    texts.into_iter().map(|(kind, text)| (kind, without_colours(text))).collect()
}

/// Strips terminal codes, which run into the words that they colour and may have hidden a credential from masking.
fn without_colours(text: String) -> String {
    if !text.contains('\x1b') {
        return text;
    }
    let mut plain = console::strip_ansi_codes(&text).into_owned();
    secrets::mask(&mut plain);
    plain
}

/// Splits `text` into parts without losing any of it. They end at a line where possible, or else at a word.
fn split(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > ENTRY_BYTES {
        let room = &text[..text.floor_char_boundary(ENTRY_BYTES)];
        let after_last = |ends: fn(char) -> bool| {
            let end = room.trim_end_matches(|c| !ends(c)).len();
            (end > ENTRY_BYTES / 2).then_some(end)
        };
        let end = after_last(|c| c == '\n')
            .or_else(|| after_last(|c| c.is_whitespace() || "。、，\",;".contains(c)))
            .or_else(|| after_last(|c| !c.is_alphanumeric() && c != '_'));
        let part;
        (part, text) = text.split_at(end.unwrap_or(room.len()));
        parts.push(part);
    }
    parts.push(text);
    parts
}
