//! Asking the planner and `contextPruning` before a request. Whatever fails here, the request goes on unchanged.

use std::collections::BTreeMap;
use std::time::Duration;

use recap_core::FallbackKind;
use recap_core::planning::{Decision, Outline, Plan, Situation, pruning};
use recap_sandbox::Failure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::Request;

/// What the history calls OpenClaw's pruning, in the place of a planner's id.
const PRUNING: &str = "contextPruning";
/// How long a request waits for a planner that is still being compiled.
const LOAD_WAIT: Duration = Duration::from_secs(2);

/// The circumstances of a planned change, from which the history works out its cost.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Occasion {
    /// Joins the history's record to the usage that is reported later.
    pub id: u32,
    pub planner: String,
    pub is_cache_warm: bool,
    pub is_forced: bool,
    /// The size of the request without the change.
    pub tokens: u32,
    /// The part of it that the last request had too.
    pub cached_tokens: u32,
    /// The part of that which follows the first change, and is not summarized.
    pub rewritten_tokens: u32,
}

/// A planner's cut, on its way to the compaction.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedCut {
    /// How many of the last messages stay.
    pub messages_kept: usize,
    pub occasion: Occasion,
}

pub struct Decided {
    pub decision: Decision,
    pub occasion: Occasion,
    pub failure: Option<Failure>,
}

impl Decided {
    /// Returns the cut, if there is one. `kept` counts the caller's own messages from a position of the outline on.
    pub fn cut(&self, kept: impl FnOnce(usize) -> usize) -> Option<PlannedCut> {
        self.decision.cut.map(|cut| PlannedCut { messages_kept: kept(cut), occasion: self.occasion.clone() })
    }
}

impl Request {
    pub fn planner_id(&self) -> Option<&str> {
        self.options.planner.as_deref().or(self.config().planner())
    }

    /// Whether its summary would cost no tokens and no wait.
    pub fn is_summary_free(&self) -> bool {
        self.provider_id().is_some_and(|id| self.config().is_free(id))
    }

    /// `contextPruning` is asked once its `ttl` has passed, and at any time if the service is known to keep no cache.
    pub async fn decide(&self, outline: &Outline, situation: Situation, has_cache: bool) -> Decided {
        let config = self.config();
        let situation = Situation {
            cache_lifetime: config.cache_lifetime.unwrap_or(situation.cache_lifetime),
            is_summary_free: self.is_summary_free(),
            ..situation
        };
        let (plan, failure) = match self.planner_id() {
            Some(id) => match self.ask_planner(id, outline, &situation).await {
                Ok(plan) => (plan, None),
                Err(failure) => (Plan::default(), Some(failure)),
            },
            None => Default::default(),
        };
        let rules = &config.live.pruning;
        let is_due = !has_cache || situation.idle.is_some_and(|idle| idle >= rules.ttl);
        // A replay shows what one planner does by itself.
        let prunes = rules.enabled && is_due && self.options.planner.is_none();
        let pruned = if prunes { pruning::prune(outline, &situation, rules) } else { BTreeMap::new() };
        let decision = Decision::new(outline, &plan, situation.can_cut, pruned);

        let is_planned = decision.cut.is_some() || plan.stubs.iter().any(|it| decision.stubs.contains_key(it));
        let (sent, capped) = (outline.sent_before(), |tokens: usize| u32::try_from(tokens).unwrap_or(u32::MAX));
        let first_changed = decision.cut.or(decision.stubs.keys().next().copied()).unwrap_or(sent);
        let occasion = Occasion {
            id: getrandom::u32().unwrap_or_default(),
            planner: self.planner_id().filter(|_| is_planned).unwrap_or(PRUNING).into(),
            is_cache_warm: situation.is_cache_warm() && has_cache,
            is_forced: situation.is_forced,
            tokens: capped(situation.tokens),
            cached_tokens: capped(situation.tokens.saturating_sub(outline.tokens_in(sent..))),
            rewritten_tokens: capped(outline.tokens_in(first_changed.min(sent)..sent)),
        };
        Decided { decision, occasion, failure }
    }

    async fn ask_planner(&self, id: &str, outline: &Outline, situation: &Situation) -> Result<Plan, Failure> {
        let plugins = &self.config().plugins;
        let asking = async {
            let loading = timeout(LOAD_WAIT, self.services.recap.registry().get(id, plugins)).await;
            let plugin = loading.map_err(|_| Failure::new(FallbackKind::Load, "it is still being compiled"))??;
            let keep_recent_tokens = self.options.rules.keep_recent_tokens;
            plugin.plan((outline, situation), keep_recent_tokens, plugins.get(id).for_sandbox()).await.outcome
        };
        let outcome = asking.await;
        // A broken planner fails before every request, and the log would hold nothing else.
        if let Err(failure) = &outcome
            && self.services.setup.planner_failure.lock().replace(failure.message.clone()).as_ref()
                != Some(&failure.message)
        {
            tracing::warn!("the planner \"{id}\" failed ({}), and requests go on without it: {failure}", failure.kind);
        }
        outcome
    }
}
