//! A summary for OpenClaw or pi, which choose the cut and store the result themselves.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Choices;
use crate::base::{Error, Fallback, Result};
use crate::compaction::files::FileLists;
use crate::compaction::safeguard::Suffix;
use crate::compaction::{Span, Trigger, Unframed};
use crate::config::{CompactionConfig, IdentifierPolicy};
use crate::conversation::{MIN_SHARE, Role};
use crate::formats::pi::decode_message;
use crate::formats::request::{Document, at};
use crate::pipeline::{Archived, Given, Recap, Request, Window, run};

/// OpenClaw adds a suffix of its own, and keeps half of its 16,000 characters for the summary.
const ROOM_IN_OPENCLAW: usize = 8000;
/// How the text starts that OpenClaw puts where the user gave no focus.
const STOCK_FOCUS: &str = "Write the summary body in";

/// What OpenClaw gives a provider beside the messages, and what pi adds.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpanChoices {
    /// The summary of all that came before the messages.
    previous_summary: Option<String>,
    /// Added to the instructions. Text in `untrusted-text` tags is also the focus.
    custom_instructions: Option<String>,
    summarization_instructions: Option<Identifiers>,
    /// `manual`, `threshold` or `overflow`.
    trigger: Option<String>,
    /// Asks for the split turn, recent turns, failures and file lists too. With it `maxChars` defaults to
    /// `recap.maxSummaryChars`, and without it to 8000 at most.
    suffix: Option<WantedSuffix>,
    /// Only tries the provider: no hook runs, and nothing is archived or recorded.
    dry_run: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Identifiers {
    identifier_policy: Option<Policy>,
    identifier_instructions: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Policy {
    Strict,
    Off,
    Custom,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct WantedSuffix {
    /// How many of the last messages are the start of a turn that goes on.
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
}

impl Recap {
    /// The inner error says why there is nothing to gain.
    pub(crate) async fn summarize(&self, document: &Document<'_>, agent: String) -> Result<Result<Summarized, String>> {
        let (mut choices, request): (Choices, SpanChoices) = (document.options(|_| true)?, document.options(|_| true)?);
        let wants_suffix = request.suffix.is_some();
        let suffix = request.suffix.unwrap_or_default();
        let items = document.items.par_iter().enumerate().with_min_len(MIN_SHARE).with_max_len(MIN_SHARE);
        let decoded = items.map(|(place, item)| decode_message(item.json()).map_err(|error| at(place, error)));
        // In two steps, so that the error is that of the first bad message.
        let mut decoded = decoded.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
        decoded.retain(|message| message.role != Role::System);
        let span = Span {
            split_turn: (suffix.split_turn_messages > 0)
                .then(|| decoded.len().saturating_sub(suffix.split_turn_messages)),
            messages: decoded,
            previous_summary: request.previous_summary.filter(|summary| !summary.trim().is_empty()),
            // An agent that asks for no suffix adds its own, in which it quotes tool output as it is.
            unframed: if wants_suffix { Unframed::EndsInLists } else { Unframed::Unverified },
            files: FileLists { read: suffix.read_files, modified: suffix.modified_files },
            ..Span::default()
        };
        if !span.has_content() && span.previous_summary.is_none() {
            return Err(Error::input("there is nothing to summarize. Send messages, or a previousSummary"));
        }

        let trigger = match request.trigger.as_deref() {
            Some("manual") => Trigger::Manual,
            Some("threshold") => Trigger::Threshold,
            Some("overflow") => Trigger::Overflow,
            _ => Trigger::Other,
        };
        choices.focus = choices.focus.or_else(|| focus_in(request.custom_instructions.as_deref()?));
        if wants_suffix && choices.fallback == Some(false) {
            let chosen = choices.provider.filter(|id| !id.trim().is_empty());
            choices.provider = chosen.or_else(|| Some(self.setup().config.provider_for_agents().into()));
        }
        let chosen = Choices { agent: Some(agent), ..choices }.request(self)?;
        let policy = request.summarization_instructions.and_then(Identifiers::policy);
        let usual_chars = chosen.setup.config.max_summary_chars;
        let usual_chars = if wants_suffix { usual_chars } else { usual_chars.min(ROOM_IN_OPENCLAW) };
        let request = Request {
            rules: CompactionConfig {
                custom_instructions: request.custom_instructions.or(chosen.rules.custom_instructions),
                identifier_policy: policy.unwrap_or(chosen.rules.identifier_policy),
                ..chosen.rules
            },
            trigger,
            dry_run: request.dry_run.unwrap_or(false),
            suffix: if wants_suffix { Suffix::All } else { Suffix::IdentifiersOnly },
            // Without an answer the caller would ask a model for no less.
            is_decided: true,
            window: Window::Unknown,
            max_chars: chosen.max_chars.or(Some(usual_chars)),
            ..chosen
        };
        let mut given = Given::new(span);
        let report = run(&request, &mut given).await?;
        let Some((summary, summarizer)) = report.summary.zip(report.summarizer) else {
            return Ok(Err(report.reason.unwrap_or_default()));
        };
        let FileLists { read: read_files, modified: modified_files } = given.files;
        let (fallback, archive) = (report.fallback, report.archive);
        Ok(Ok(Summarized { summary, summarizer, fallback, archive, read_files, modified_files }))
    }
}

impl Identifiers {
    fn policy(self) -> Option<IdentifierPolicy> {
        let instructions = self.identifier_instructions.filter(|text| !text.trim().is_empty());
        Some(match (self.identifier_policy?, instructions) {
            (Policy::Off, _) => IdentifierPolicy::Off,
            (Policy::Custom, Some(instructions)) => IdentifierPolicy::Custom(instructions),
            _ => IdentifierPolicy::Strict,
        })
    }
}

/// The argument of OpenClaw's `/compact`, which it passes inside its instructions.
fn focus_in(instructions: &str) -> Option<String> {
    let focus = instructions.rsplit_once("<untrusted-text>")?.1.split_once("</untrusted-text>")?.0.trim();
    (!focus.starts_with(STOCK_FOCUS)).then(|| focus.replace("&lt;", "<").replace("&gt;", ">"))
}
