//! The rules of a compaction: where to cut, how much room there is, and what
//! the host adds to a summary. Nothing here does I/O.

pub mod addendum;
pub mod budget;
pub mod cut;
mod error_text;
mod failures;
pub mod files;
pub mod frame;
mod identifiers;
mod previous;
pub mod pruning;
mod quoted;
pub mod recall;
pub mod safeguard;
mod settings;
mod task;
mod turns;
mod work;

use std::sync::{Once, OnceLock};

use rayon::prelude::*;

use crate::conversation::tools::ToolUse;
use crate::conversation::{MIN_SHARE, Message, Role, attribute, retractions, secrets};
pub use error_text::is_error_text;
use files::FileLists;
use identifiers::Identifiers;
pub use identifiers::RECENT_BYTES;
pub use previous::{Previous, Unframed};
pub use settings::{CompactionConfig, IdentifierPolicy, Mode, PruningConfig};
pub use task::{SummaryContext, SummaryRequest, Trigger};

/// How many of a span's last messages tell its language, or may be quoted after its summary.
pub const RECENT_MESSAGES: usize = 200;

/// What a summary replaces.
#[derive(Default, Clone)]
pub struct Span {
    pub messages: Vec<Message>,
    /// As it is stored.
    pub previous_summary: Option<String>,
    pub unframed: Unframed,
    /// Where the turn starts that the cut falls inside, if it does.
    pub split_turn: Option<usize>,
    /// The files of earlier compactions, beside those that the previous summary lists.
    pub files: FileLists,
    /// What follows the cut, and stays. Only a provider that asks sees it.
    pub tail: Vec<Message>,
    pub system_prompt: Option<String>,
    pub state: Option<SavedState>,
    pub names: OnceLock<Identifiers>,
}

/// What a provider saved at an earlier compaction. No other is shown it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct SavedState {
    pub provider: String,
    pub text: String,
}

impl Span {
    pub fn previous_tokens(&self) -> usize {
        self.previous_summary.as_deref().map_or(0, summary_tokens)
    }

    pub fn unknown_blocks(&self) -> usize {
        let shown = self.messages.iter().filter(|message| !message.hidden);
        shown.flat_map(|message| &message.attachments).filter(|attachment| attachment.is_unknown).count()
    }

    /// As a summarizer may see it: parted by speaker, with no credentials and nothing that the user hid from models.
    pub fn for_summarizer(mut self, previous: &Previous) -> Self {
        let split = self.split_turn.map(|start| self.messages.split_off(start));
        self.messages = attribute(self.messages);
        if let Some(split) = split {
            let start = self.messages.len();
            self.messages.extend(attribute(split));
            // A notice may have come in the middle of the turn that a person began.
            let is_request = |message: &Message| message.role == Role::User;
            let is_under_way = |message: &&Message| !message.is_closing();
            let open = self.messages[..start].iter().rev().take_while(is_under_way).position(is_request);
            let has_request = self.messages[start..].iter().any(is_request);
            self.split_turn = Some(open.filter(|_| !has_request).map_or(start, |back| start - 1 - back));
        }
        self.tail = attribute(self.tail);
        self.system_prompt.iter_mut().for_each(secrets::mask);
        let summarized = self.messages.len();
        self.messages.append(&mut self.tail);
        self.messages.par_iter_mut().with_min_len(MIN_SHARE).with_max_len(MIN_SHARE).for_each(|message| {
            message.mask_secrets();
            message.tool_uses = message.tool_calls.iter().map(ToolUse::of).collect();
        });
        retractions::mark(&mut self.messages, &previous.text);
        self.tail = self.messages.split_off(summarized);
        self
    }

    /// Ranked at the first call, which may be on another thread, ahead of their use.
    pub fn names(&self, previous: &Previous) -> &Identifiers {
        self.names.get_or_init(|| Identifiers::new(self, previous))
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

/// Has the usual patterns compiled on other threads, by using them. In a new process that takes longer than their work.
pub fn compile_patterns() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        rayon::spawn(|| secrets::mask(&mut "http://localhost:8080/v1.json".into()));
        rayon::spawn(|| {
            let mut messages = attribute(vec![Message::new(Role::User, "Use 8080")]);
            retractions::mark(&mut messages, &frame::defuse("#"));
        });
    });
}

/// What a summary costs as a message of the context.
pub fn summary_tokens(summary: &str) -> usize {
    crate::conversation::tokens::PER_MESSAGE + crate::conversation::tokens::estimate_tokens(summary)
}
