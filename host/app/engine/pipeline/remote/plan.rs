//! Planning for an agent that keeps its conversation itself, and carries the decision out.

use std::time::Duration;

use recap_core::compaction::summary_tokens;
use recap_core::conversation::{Agents, Identity, Role};
use recap_core::formats::request::Document;
use recap_core::planning::{Outline, Situation, cache};
use recap_core::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::span_request::SpanRequest;
use super::{SpanService, read_options};
use crate::engine::llm::NO_MODEL_WINDOW;
use crate::engine::pipeline::{Occasion, Originals, PlannedCut, ReportedUsage};

/// What a caller knows of its next request, beside the messages.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanOptions {
    /// The size of the request by the model service's count. By default recap estimates the messages.
    tokens: Option<u32>,
    /// The size at which the agent compacts by itself.
    threshold: Option<u32>,
    /// The time since the last request. By default the time of the last reply gives it.
    idle_seconds: Option<f64>,
    /// The lifetime of the prompt cache. By default it goes by the name in `model`.
    cache_seconds: Option<f64>,
    model: Option<String>,
    /// Whether the caller can compact now. By default it can.
    can_cut: Option<bool>,
    /// Whether the caller can replace a result by a stub. By default it can.
    can_stub: Option<bool>,
    /// The usage of the first request after a planned change, for the history.
    after: Option<After>,
}

#[derive(Deserialize, JsonSchema)]
struct After {
    occasion: Occasion,
    usage: ReportedUsage,
}

/// What to do before the next request.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    /// Whether a planner or pruning is on for this caller. A request with no messages asks only that.
    is_planning: bool,
    /// The operator's figure for the lifetime of the prompt cache, which wins over the caller's.
    cache_seconds: Option<f64>,
    /// To compact, send the same messages to `/v1/summarize`, with this as `planned`.
    cut: Option<PlannedCut>,
    stubs: Vec<StubFor>,
    /// Send this back in `after`. It is null if nothing is to change.
    occasion: Option<Occasion>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StubFor {
    /// The id of the item that holds the result, if it has one.
    id: Option<String>,
    call_id: String,
    text: String,
}

impl SpanService {
    pub async fn plan(&self, document: &Document<'_>, sender: &Identity) -> Result<Planned> {
        let (_, wanted) = read_options::<PlanOptions>(document)?;
        let mut read = SpanRequest::read(&self.recap, &self.channels, document, sender).await?;
        let usual = read.request.config().provider_for_bridge().to_owned();
        read.request.options.provider.get_or_insert(usual);
        if let Some(After { occasion, usage }) = &wanted.after {
            occasion.measure(read.request.config(), *usage).await;
        }
        let config = read.request.config();
        let (is_planning, cache_seconds) = (config.plans(), config.cache_lifetime.map(|it| it.as_secs_f64()));
        if !is_planning || read.decoded.messages.is_empty() {
            return Ok(Planned { is_planning, cache_seconds, ..Planned::default() });
        }

        let outline = block_in_place(|| Outline::of(&read.decoded.messages, Agents::named(read.request.agent)));
        let outline = if wanted.can_stub == Some(false) { outline.without_stubs() } else { outline };
        let decided = read.request.decide(&outline, wanted.situation(&read, &outline)?, true).await;
        let cut = decided.cut(|cut| read.items_kept(cut));
        let mut stubs = Vec::new();
        if let Some(&last) = decided.decision.stubs.keys().next_back() {
            let messages = read.decoded.messages[..=last].to_vec();
            let (request, span, _) = read.into_span(last + 1);
            let originals = (&outline, Originals::Span(span.into()));
            let (stubbed, _) =
                decided.write_stubs(&request, originals, |position| messages.get(position).cloned()).await;
            stubs.extend(stubbed.into_values().filter_map(|result| {
                Some(StubFor { id: result.id, call_id: result.tool_result?.call_id, text: result.text })
            }));
        }
        let occasion = (cut.is_some() || !stubs.is_empty()).then_some(decided.occasion);
        Ok(Planned { is_planning, cache_seconds, cut, stubs, occasion })
    }
}

impl PlanOptions {
    fn situation(&self, read: &SpanRequest, outline: &Outline) -> Result<Situation> {
        let duration = |name: &str, seconds: Option<f64>| {
            let invalid = |_| Error::input(format!("{name} must be a number of seconds, from 0 up"));
            seconds.map(|seconds| Duration::try_from_secs_f64(seconds).map_err(invalid)).transpose()
        };
        let last_reply = outline.messages().iter().rfind(|message| message.shape.role == Role::Assistant);
        let since_reply = || jiff::Timestamp::now().duration_since(last_reply?.time?).try_into().ok();
        let usual_lifetime = || cache::usual_lifetime(self.model.as_deref().unwrap_or_default());
        let summary_tokens = read.decoded.previous_summary.as_deref().map_or(0, summary_tokens);
        let tokens = self.tokens.map_or_else(|| summary_tokens + outline.tokens_in(..), |tokens| tokens as usize);
        let is_forced = self.threshold.is_some_and(|threshold| tokens > threshold as usize);
        Ok(Situation {
            idle: duration("idleSeconds", self.idle_seconds)?.or_else(since_reply),
            cache_lifetime: duration("cacheSeconds", self.cache_seconds)?.unwrap_or_else(usual_lifetime),
            is_forced,
            // A slow summary has been prepared for the agent's own compaction, and another cut would throw it away.
            can_cut: self.can_cut.unwrap_or(true) && (!is_forced || read.request.is_summary_free()),
            ..Situation::at_rest(tokens, summary_tokens, read.window().unwrap_or(NO_MODEL_WINDOW))
        })
    }
}
