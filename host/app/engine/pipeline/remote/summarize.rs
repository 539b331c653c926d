//! A summary for an agent that stores the result itself. Most agents have chosen the cut too.

use recap_core::compaction::budget::Budget;
use recap_core::compaction::files::FileLists;
use recap_core::compaction::{IdentifierPolicy, Span, Trigger, Unframed, addendum, cut};
use recap_core::conversation::{Message, Role, secrets};
use recap_core::formats::forms::{Decoded, MessageForm};
use recap_core::formats::request::Document;
use recap_core::formats::summary::framed_in_claude_code;
use recap_core::text::tagged;
use recap_core::{Error, Fallback, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::openclaw::Instructions;
use super::{read_options, window_or};
use crate::config::MIN_WINDOW;
use crate::engine::pipeline::{Archived, Caller, PrecutSpan, Recap, Request, Window, run};

/// OpenClaw adds a suffix of its own, and keeps half of its 16,000 characters for the summary.
const ROOM_IN_OPENCLAW: usize = 8000;

/// What OpenClaw gives a provider beside the messages, and what the other bridges add.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpanOptions {
    /// The form of the items in `messages`. The default is `pi`.
    message_form: Option<MessageForm>,
    /// The summary of all that came before the messages.
    previous_summary: Option<String>,
    /// This is added to the instructions. Text in `untrusted-text` tags is also the focus.
    custom_instructions: Option<String>,
    summarization_instructions: Option<Identifiers>,
    /// `manual`, `threshold` or `overflow`.
    trigger: Option<String>,
    /// This asks for the split turn, recent turns, failures and file lists too. With it `maxChars` defaults to
    /// `recap.maxSummaryChars`, and without it to 8000 at most.
    suffix: Option<WantedSuffix>,
    /// What other plugins want the summary to have. The summarizer gets it, and it is quoted after the summary.
    context: Option<String>,
    /// What becomes of the newest messages. By default the caller has taken off those that it keeps.
    tail: Option<TailOption>,
    /// The window of the caller's model, which limits the tail.
    #[schemars(range(min = MIN_WINDOW))]
    window: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum TailOption {
    /// The messages run to the conversation's end. recap cuts them, and the caller keeps the last `messagesKept`.
    Cut,
    /// The caller keeps none, so a step that its model has not read is quoted after the summary.
    None,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Identifiers {
    identifier_policy: Option<Policy>,
    identifier_instructions: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Policy {
    Strict,
    Off,
    Custom,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct WantedSuffix {
    /// How many of the last messages are the start of a turn that goes on. Only the form `pi` needs it.
    split_turn_messages: usize,
    read_files: Vec<String>,
    modified_files: Vec<String>,
}

/// A summary, and what to store with it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summarized {
    summary: String,
    /// A provider's id, or `builtin`.
    summarizer: String,
    fallback: Option<Fallback>,
    archive: Option<Archived>,
    read_files: Vec<String>,
    modified_files: Vec<String>,
    /// How many of the caller's last items it must keep. It is 0 unless `tail` is `cut`.
    messages_kept: usize,
}

impl Recap {
    /// The inner error says why there is nothing to gain.
    pub(crate) async fn summarize(&self, document: &Document<'_>, caller: &str) -> Result<Result<Summarized, String>> {
        let (options, mut wanted) = read_options::<SpanOptions>(document)?;
        let of_openclaw = Instructions::read(wanted.custom_instructions.as_deref().unwrap_or_default());
        let mut request = options.request(self, caller)?;
        request.options.focus = request.options.focus.or(of_openclaw.focus.clone());
        wanted.apply(&mut request)?;
        let budget = request.budget().await?;

        let Decoded { mut messages, starts, previous_summary, open_turn } = block_in_place(|| {
            wanted.message_form.unwrap_or_default().decode(&document.items, wanted.previous_summary.is_some())
        })?;
        wanted.previous_summary = wanted.previous_summary.or(previous_summary);
        messages.extend(of_openclaw.request_missing_from(&messages));
        let unread = (wanted.tail == Some(TailOption::None)).then(|| addendum::unread_step(&messages, budget.tail));
        let addendum = addendum::render([unread.flatten(), wanted.context.as_deref().and_then(addendum::context)]);
        let (count, span) = (messages.len(), wanted.span(messages, open_turn, budget));
        if !span.has_content() && span.previous_summary.is_none() {
            return Err(Error::input("there is nothing to summarize. Send messages, or a previousSummary"));
        }

        let messages_kept = starts.get(count - span.tail.len()).map_or(0, |start| document.items.len() - start);
        let mut precut = PrecutSpan::new(span);
        let report = run(&request, &mut precut).await?;
        let Some((summary, summarizer)) = report.summary.zip(report.summarizer) else {
            return Ok(Err(report.reason.unwrap_or_default()));
        };
        let FileLists { read: read_files, modified: modified_files } = precut.files;
        let (summary, fallback, archive) = (summary + &addendum, report.fallback, report.archive);
        Ok(Ok(Summarized { summary, summarizer, fallback, archive, read_files, modified_files, messages_kept }))
    }
}

impl SpanOptions {
    /// OpenClaw calls its provider with no `suffix`, since it writes one itself. Every other agent sends one.
    fn caller(&self) -> Caller {
        if self.suffix.is_some() { Caller::Bridge } else { Caller::OpenclawProvider }
    }

    /// This adds these options to those that any caller has.
    fn apply(&self, request: &mut Request) -> Result<()> {
        request.caller = self.caller();
        let (config, options) = (&request.services.setup.config, &mut request.options);
        let usual_chars = match request.caller {
            Caller::OpenclawProvider => config.max_summary_chars.min(ROOM_IN_OPENCLAW),
            _ => config.max_summary_chars,
        };
        options.max_chars.get_or_insert(usual_chars);
        // Such an agent falls back on its own summarizer, so recap calls no model that was not chosen for that agent.
        if request.caller == Caller::Bridge && !options.may_fall_back {
            options.provider.get_or_insert_with(|| config.provider_for_bridge().into());
        }
        options.window = window_or(self.window, Window::Unknown)?;
        options.trigger = match self.trigger.as_deref() {
            Some("manual") => Trigger::Manual,
            Some("threshold") => Trigger::Threshold,
            Some("overflow") => Trigger::Overflow,
            _ => Trigger::Other,
        };

        let rules = &mut options.rules;
        let context =
            self.context.as_deref().filter(|text| !text.trim().is_empty()).map(|text| tagged("context", text));
        let instructions = self.custom_instructions.clone().or(rules.custom_instructions.take());
        rules.custom_instructions =
            instructions.into_iter().chain(context).reduce(|first, next| first + "\n\n" + &next);
        // Instructions may quote the user.
        rules.custom_instructions.iter_mut().for_each(secrets::mask);
        if let Some(policy) = self.summarization_instructions.as_ref().and_then(Identifiers::policy) {
            rules.identifier_policy = policy;
        }
        Ok(())
    }

    fn span(self, mut messages: Vec<Message>, open_turn: Option<usize>, budget: Budget) -> Span {
        // OpenClaw ends its summaries in tool output that it quotes as it is.
        let unframed = if self.caller() == Caller::Bridge { Unframed::EndsInLists } else { Unframed::Unverified };
        let suffix = self.suffix.unwrap_or_default();
        let open_turn = open_turn.unwrap_or(suffix.split_turn_messages);
        let mut tail = Vec::new();
        if self.tail == Some(TailOption::Cut) {
            let shapes = Vec::from_iter(messages.iter().map(Message::shape));
            tail = messages.split_off(cut::for_agent(&Vec::from_iter(&shapes), budget));
        }
        messages.retain(|message| message.role != Role::System);
        let split_turn = match tail.first() {
            Some(first_kept) => {
                let shapes = Vec::from_iter(messages.iter().chain([first_kept]).map(Message::pairing));
                cut::split_turn(&Vec::from_iter(&shapes), messages.len())
            }
            None => (open_turn > 0).then(|| messages.len().saturating_sub(open_turn)),
        };
        let previous = self.previous_summary.filter(|summary| !summary.trim().is_empty());
        Span {
            messages,
            tail,
            split_turn,
            previous_summary: previous.map(|summary| framed_in_claude_code(&summary).unwrap_or(&summary).into()),
            unframed,
            files: FileLists { read: suffix.read_files, modified: suffix.modified_files },
            ..Span::default()
        }
    }
}

impl Identifiers {
    fn policy(&self) -> Option<IdentifierPolicy> {
        let instructions = self.identifier_instructions.clone().filter(|text| !text.trim().is_empty());
        Some(match (self.identifier_policy?, instructions) {
            (Policy::Off, _) => IdentifierPolicy::Off,
            (Policy::Custom, Some(instructions)) => IdentifierPolicy::Custom(instructions),
            _ => IdentifierPolicy::Strict,
        })
    }
}
