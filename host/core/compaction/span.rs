//! The part of a conversation that a summary replaces.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use rayon::prelude::*;

use super::files::FileLists;
use super::previous::{Previous, Unframed};
use crate::conversation::tokens::{PER_MESSAGE, estimate_tokens};
use crate::conversation::{
    AgentKind, Agents, MIN_SHARE, Message, Role, attribute, localize, retractions, secrets, text_tools,
};

/// The number of messages at a span's end that are sampled for its language or may be quoted after its summary.
pub const RECENT_MESSAGES: usize = 200;

#[derive(Default, Clone)]
pub struct Span {
    pub messages: Vec<Message>,
    /// The previous summary exactly as it is stored.
    pub previous_summary: Option<String>,
    pub unframed: Unframed,
    /// The start of the turn that the cut falls inside, if there is one.
    pub split_turn: Option<usize>,
    /// The files of earlier compactions, beside those that the previous summary lists.
    pub files: FileLists,
    /// The messages that are kept after the cut. A provider sees them only if it asks.
    pub tail: Vec<Message>,
    pub system_prompt: Option<String>,
    pub state: Option<SavedState>,
}

/// The state that a provider saved at an earlier compaction. No other provider sees it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct SavedState {
    pub provider: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// What is kept for the providers that it called, by their ids.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inner: BTreeMap<String, InnerState>,
}

#[derive(Default, Clone, serde::Serialize, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InnerState {
    pub state: Option<String>,
    /// Its last text, if the summary does not hold that whole.
    pub last_text: Option<LastText>,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastText {
    pub text: String,
    /// The hash of the caller's text. After any other summary, the last text is out of date.
    pub summary_sha256: String,
}

impl SavedState {
    pub fn unless_empty(self) -> Option<Self> {
        (self.text.is_some() || !self.inner.is_empty()).then_some(self)
    }

    pub fn bytes(&self) -> usize {
        let of_inner = |it: &InnerState| {
            it.state.as_ref().map_or(0, String::len) + it.last_text.as_ref().map_or(0, |last| last.text.len())
        };
        self.text.as_ref().map_or(0, String::len) + self.inner.values().map(of_inner).sum::<usize>()
    }
}

impl Span {
    pub fn previous_tokens(&self) -> usize {
        self.previous_summary.as_deref().map_or(0, summary_tokens)
    }

    pub fn unknown_blocks(&self) -> usize {
        let shown = self.messages.iter().filter(|message| !message.hidden);
        shown.flat_map(|message| &message.attachments).filter(|attachment| attachment.is_unknown).count()
    }

    pub fn has_content(&self) -> bool {
        let says_something = |message: &Message| {
            !crate::text::is_blank(&message.text)
                || !message.tool_calls.is_empty()
                || !message.images.is_empty()
                || !message.attachments.is_empty()
        };
        self.messages.iter().any(|message| !message.hidden && says_something(message))
    }
}

/// A span as a summarizer may see it: split by speaker, with no credentials and nothing that the user hid from models.
pub struct MaskedSpan {
    pub span: Span,
    pub previous: Previous,
}

impl MaskedSpan {
    /// `agent` is the conversation's agent, if that is named. This uses every core, so it needs a blocking thread.
    pub fn new(mut span: Span, agent: Option<AgentKind>, zone: &TimeZone) -> Self {
        let previous = Previous::read(span.previous_summary.as_deref().unwrap_or_default(), span.unframed);
        let prompt = span.system_prompt.as_deref().unwrap_or_default();
        let agents = Agents::named(agent).with_signs(prompt, span.messages.iter().chain(&span.tail));
        // What seemed to start a turn may be a result that is written as text, and belongs with its call.
        text_tools::convert(&mut span.messages, agents);
        let is_result = |start: usize| span.messages.get(start).is_some_and(|first| first.role == Role::Tool);
        let start = span.split_turn.map(|start| start.saturating_sub(usize::from(is_result(start))));
        let split = start.map(|start| span.messages.split_off(start));
        span.messages = attribute(span.messages, agents);
        if let Some(split) = split {
            let start = span.messages.len();
            span.messages.extend(attribute(split, agents));
            // A notice may have come in the middle of the turn that a person began.
            let is_request = |message: &Message| message.role == Role::User;
            let is_under_way = |message: &&Message| !message.is_closing();
            let open = span.messages[..start].iter().rev().take_while(is_under_way).position(is_request);
            let has_request = span.messages[start..].iter().any(is_request);
            span.split_turn = Some(open.filter(|_| !has_request).map_or(start, |back| start - 1 - back));
        }
        span.tail = attribute(span.tail, agents);
        span.system_prompt.iter_mut().for_each(secrets::mask);
        let summarized = span.messages.len();
        span.messages.append(&mut span.tail);
        span.messages.par_iter_mut().with_min_len(MIN_SHARE).with_max_len(MIN_SHARE).for_each(Message::mask_secrets);
        localize(&mut span.messages, zone);
        retractions::mark(&mut span.messages, &previous.text);
        span.tail = span.messages.split_off(summarized);
        Self { span, previous }
    }
}

/// Returns the tokens that a summary costs as a message of the context.
pub fn summary_tokens(summary: &str) -> usize {
    PER_MESSAGE + estimate_tokens(summary)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn every_text_of_a_span_is_masked_and_hidden_messages_are_dropped() {
        let text = format!("PGPASSWORD={} psql", "correcthorse");
        let (thinking, hidden) =
            (Message { thinking: text.clone(), ..assistant(&text) }, Message { hidden: true, ..user("Private.") });
        let messages = [vec![user(&text), thinking, hidden], tool("bash", json!({ "command": text }), &text)].concat();
        let masked =
            masked(Span { tail: messages.clone(), messages, system_prompt: Some(text), ..Span::default() }).span;
        let all = format!("{:?} {:?} {:?}", masked.messages, masked.tail, masked.system_prompt);
        assert_eq!(all.matches("PGPASSWORD=[redacted] psql").count(), 11, "{all}");
        assert_lacks(&all, &["correcthorse", "Private."]);
    }
}
