//! A planner's `plan`.

use recap_core::FallbackKind;
use recap_core::conversation::{Origin, Role};
use recap_core::planning::{Outline, OutlinedMessage, Plan, Situation};
use recap_core::text::one_line;
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::bindings::planner;
use crate::export::{Called, Export, ScriptOutcome};
use crate::guest::Guest;
use crate::{Failure, ScriptLanguage, casing};

/// A script's numbers may be negative or have a fraction, as `messages.length - 20` and `messages.length / 2` do.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct OfScript {
    cut: Option<f64>,
    stubs: Option<Vec<f64>>,
}

impl planner::PlanRequest {
    pub fn new(outline: &Outline, situation: &Situation, keep_recent_tokens: Option<usize>, settings: String) -> Self {
        let capped = |tokens: usize| u32::try_from(tokens).unwrap_or(u32::MAX);
        Self {
            messages: outline.messages().iter().map(Into::into).collect(),
            tokens: capped(situation.tokens),
            summary_tokens: capped(situation.summary_tokens),
            window: capped(situation.window),
            keep_recent_tokens: keep_recent_tokens.map(capped),
            idle_seconds: situation.idle.map(|idle| idle.as_secs_f64()),
            is_cache_warm: situation.is_cache_warm(),
            is_forced: situation.is_forced,
            can_cut: situation.can_cut,
            is_summary_free: situation.is_summary_free,
            settings,
        }
    }
}

impl From<&OutlinedMessage> for planner::OutlinedMessage {
    fn from(message: &OutlinedMessage) -> Self {
        // As for a provider, only a person's words have the user's role.
        let is_notice = message.shape.role == Role::User && message.origin != Origin::Person;
        let tools = message.tools.iter();
        Self {
            role: if is_notice { Role::Custom } else { message.shape.role }.into(),
            origin: message.origin.into(),
            tokens: message.shape.tokens,
            time: message.time.map(|time| time.to_string()),
            tools: tools.map(|it| planner::OutlinedTool { class: it.class.into(), paths: it.paths.clone() }).collect(),
            can_stub: message.can_stub,
        }
    }
}

impl Export for planner::PlanRequest {
    type Output = Plan;

    async fn call_component(self, store: &mut Store<Guest>, linked: &InstancePre<Guest>) -> Called<Self::Output> {
        let instance = linked.instantiate_async(&mut *store).await?;
        let planner = planner::GuestIndices::new(linked)?.load(&mut *store, &instance)?;
        Ok(match planner.call_plan(store, &self).await? {
            Ok(planner::Decision { cut, stubs }) => {
                Ok(Plan { cut: cut.map(|cut| cut as usize), stubs: stubs.into_iter().map(|it| it as usize).collect() })
            }
            Err(text) => Err(Failure::new(FallbackKind::Error, format!("it returned an error: {text}"))),
        })
    }

    fn script_task(self, language: ScriptLanguage) -> (&'static str, Value) {
        ("plan", casing::of(&self, language))
    }

    fn script_result(outcome: ScriptOutcome) -> Result<Plan, Failure> {
        let json = match outcome {
            ScriptOutcome::Returned(None) => return Ok(Plan::default()),
            ScriptOutcome::Returned(Some(json)) => json,
            ScriptOutcome::Failed { kind, message } => return Err(Failure::new(kind.into(), message)),
        };
        // serde would also read a list as the fields in their order.
        let read =
            serde_json::from_str::<serde_json::Map<_, _>>(&json).and_then(|it| serde_json::from_value(it.into()));
        let OfScript { cut, stubs } = read.map_err(|_| {
            let (rule, given) = ("an index as `cut`, a list of them as `stubs`, or nothing", one_line(&json, 80));
            Failure::new(FallbackKind::Error, format!("`plan` must return {rule}, not {given}"))
        })?;
        let stubs = stubs.into_iter().flatten().filter(|&it| it >= 0.0).map(|it| it as usize).collect();
        Ok(Plan { cut: cut.map(|cut| cut as usize), stubs })
    }
}
