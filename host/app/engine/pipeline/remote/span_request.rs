//! Reading the request of an agent that stores its summary itself. Most agents have chosen the cut too.

use std::sync::Arc;

use recap_core::Result;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::files::FileLists;
use recap_core::compaction::{IdentifierPolicy, Span, Trigger, Unframed, addendum, cut};
use recap_core::conversation::{Identity, Message, Role, secrets};
use recap_core::formats::forms::{Decoded, MessageForm};
use recap_core::formats::request::Document;
use recap_core::formats::summary::framed_in_claude_code;
use recap_core::text::tagged;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::block_in_place;

use super::openclaw::Instructions;
use super::{read_options, window_or};
use crate::config::{BUILTIN, MIN_WINDOW};
use crate::engine::llm::{AgentModel, Channels, OpenChannel};
use crate::engine::pipeline::{Caller, PlannedCut, Recap, Request, Window};

/// OpenClaw adds a suffix of its own, and keeps half of its 16,000 characters for the summary.
pub const ROOM_IN_OPENCLAW: usize = 8000;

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
    /// The folder that the agent works in, by which `recap history` can filter.
    project: Option<String>,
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
    /// The model that the caller lends. With it, the built-in summarizer takes over whatever `fallback` says.
    agent_model: Option<AgentModel>,
    /// For `/v1/commit`: how many more tokens than usual the tail may have. By default a quarter of `window`.
    max_extra_tokens: Option<usize>,
    /// The `cut` that `/v1/plan` gave for these messages. It implies a `tail` of `cut`.
    planned: Option<PlannedCut>,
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

/// A request whose options and messages have been read.
pub(super) struct SpanRequest {
    pub request: Request,
    pub decoded: Decoded,
    /// The channel of the model that the caller lends. The model serves as long as this is kept.
    channel: Option<OpenChannel>,
    wanted: SpanOptions,
    budget: Budget,
    items: usize,
}

impl SpanRequest {
    pub async fn read(
        recap: &Recap,
        channels: &Arc<Channels>,
        document: &Document<'_>,
        sender: &Identity,
    ) -> Result<Self> {
        let (options, mut wanted) = read_options::<SpanOptions>(document)?;
        let of_openclaw = Instructions::read(wanted.custom_instructions.as_deref().unwrap_or_default());
        let channel = wanted.agent_model.take().map(|model| channels.open(sender, model)).transpose()?;
        let mut request = options.request(recap, sender)?;
        request.options.focus = request.options.focus.or(of_openclaw.focus.clone());
        wanted.apply(&mut request, channel.as_ref())?;
        let budget = request.budget().await?;

        let mut decoded = block_in_place(|| {
            wanted.message_form.unwrap_or_default().decode(&document.items, wanted.previous_summary.is_some())
        })?;
        let previous = wanted.previous_summary.take().or(decoded.previous_summary);
        let previous = previous.filter(|summary| !summary.trim().is_empty());
        decoded.previous_summary = previous.map(|summary| framed_in_claude_code(&summary).unwrap_or(&summary).into());
        decoded.messages.extend(of_openclaw.request_missing_from(&decoded.messages));
        Ok(Self { request, decoded, channel, wanted, budget, items: document.items.len() })
    }

    /// Whether the messages run to the conversation's end, so that recap chooses the tail.
    pub fn has_tail(&self) -> bool {
        self.wanted.tail == Some(TailOption::Cut) || self.wanted.planned.is_some()
    }

    pub fn window(&self) -> Option<usize> {
        self.wanted.window.map(|window| window as usize)
    }

    /// Returns the number of messages that a summary written now would replace.
    pub fn cut(&self) -> usize {
        let messages = &self.decoded.messages;
        if !self.has_tail() {
            return messages.len();
        }
        let shapes = Vec::from_iter(messages.iter().map(Message::shape));
        let shapes = Vec::from_iter(&shapes);
        let is_kept = |planned: &PlannedCut, start: usize| start >= self.items.saturating_sub(planned.messages_kept);
        let kept =
            self.wanted.planned.as_ref().map(|it| self.decoded.starts.iter().filter(|&&at| is_kept(it, at)).count());
        cut::planned(&shapes, kept, self.budget).unwrap_or_else(|| cut::for_agent(&shapes, self.budget))
    }

    /// Returns how many of its last items the caller must keep, if a summary replaces the first `cut` messages.
    pub fn items_kept(&self, cut: usize) -> usize {
        self.decoded.starts.get(cut).map_or(0, |start| self.items - start)
    }

    /// Returns how many more tokens than usual the caller would keep for the sake of a prepared summary.
    pub fn max_extra_tokens(&self) -> usize {
        self.wanted.max_extra_tokens.unwrap_or(self.budget.window / 4)
    }

    /// Returns what is quoted after the summary.
    pub fn addendum(&self) -> String {
        let keeps_none = self.wanted.tail == Some(TailOption::None);
        let unread = keeps_none.then(|| addendum::unread_step(&self.decoded.messages, self.budget.tail));
        addendum::render([unread.flatten(), self.wanted.context.as_deref().and_then(addendum::context)])
    }

    /// Returns the span of the first `cut` messages.
    pub fn into_span(self, cut: usize) -> (Request, Span, Option<OpenChannel>) {
        (self.request, self.wanted.span(self.decoded, cut), self.channel)
    }
}

impl SpanOptions {
    /// OpenClaw calls its provider with no `suffix`, since it writes one itself. Every other agent sends one.
    fn caller(&self) -> Caller {
        if self.suffix.is_some() { Caller::Bridge } else { Caller::OpenclawProvider }
    }

    /// This adds these options to those that any caller has.
    fn apply(&self, request: &mut Request, channel: Option<&OpenChannel>) -> Result<()> {
        request.caller = self.caller();
        request.identity.project.clone_from(&self.project);
        let (config, options) = (&request.services.setup.config, &mut request.options);
        let usual_chars = match request.caller {
            Caller::OpenclawProvider => config.max_summary_chars.min(ROOM_IN_OPENCLAW),
            _ => config.max_summary_chars,
        };
        options.max_chars.get_or_insert(usual_chars);
        // Such an agent falls back on its own summarizer, so recap calls no model that was not chosen for that agent.
        if (request.caller == Caller::Bridge && !options.may_fall_back) || channel.is_some() {
            options.provider.get_or_insert_with(|| config.provider_for_bridge().into());
        }
        options.may_fall_back |= channel.is_some();
        // The request fits without a planned compaction, so nobody should wait for a model after a free provider fails.
        options.may_fall_back &= self.planned.as_ref().is_none_or(|cut| cut.occasion.is_forced);
        let is_used = config.uses_lent_model(options.provider.as_deref().unwrap_or(BUILTIN));
        request.services.lent_model = channel.filter(|_| is_used).map(|channel| channel.model.clone() as _);
        options.window = window_or(self.window, Window::Unknown)?;
        options.planned.clone_from(&self.planned);
        options.trigger = match self.trigger.as_deref() {
            _ if self.planned.as_ref().is_some_and(|cut| !cut.occasion.is_forced) => Trigger::Planner,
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

    fn span(self, Decoded { mut messages, previous_summary, open_turn, .. }: Decoded, cut: usize) -> Span {
        // OpenClaw ends its summaries in tool output that it quotes as it is.
        let unframed = if self.caller() == Caller::Bridge { Unframed::EndsInLists } else { Unframed::Unverified };
        let suffix = self.suffix.unwrap_or_default();
        let open_turn = open_turn.unwrap_or(suffix.split_turn_messages);
        let tail = messages.split_off(cut);
        messages.retain(|message| message.role != Role::System);
        let split_turn = match tail.first() {
            Some(first_kept) => {
                let shapes = Vec::from_iter(messages.iter().chain([first_kept]).map(Message::pairing));
                cut::split_turn(&Vec::from_iter(&shapes), messages.len())
            }
            None => (open_turn > 0).then(|| messages.len().saturating_sub(open_turn)),
        };
        Span {
            messages,
            tail,
            split_turn,
            previous_summary,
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
