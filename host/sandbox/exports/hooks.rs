//! The hooks, which are called before and after a compaction.

use recap_core::compaction::Trigger;
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::bindings::hooks;
use crate::export::{Called, Export, ScriptOutcome};
use crate::guest::Guest;
use crate::{Failure, ScriptLanguage, casing};

#[derive(Clone, Copy)]
pub enum Hook<'a> {
    Before {
        trigger: Trigger,
        messages: usize,
        tokens: usize,
    },
    After {
        trigger: Trigger,
        messages: usize,
        tokens_before: usize,
        tokens_after: usize,
        summary: &'a str,
        summarizer: &'a str,
    },
}

pub enum Event {
    Before(hooks::Before),
    After(hooks::After),
}

impl Hook<'_> {
    pub(crate) fn event(self, settings: String) -> Event {
        match self {
            Self::Before { trigger, messages, tokens } => Event::Before(hooks::Before {
                trigger: trigger.into(),
                message_count: messages as u32,
                tokens_before: tokens as u64,
                settings,
            }),
            Self::After { trigger, messages, tokens_before, tokens_after, summary, summarizer } => {
                Event::After(hooks::After {
                    trigger: trigger.into(),
                    message_count: messages as u32,
                    tokens_before: tokens_before as u64,
                    tokens_after: tokens_after as u64,
                    summary: summary.into(),
                    summarizer: summarizer.into(),
                    settings,
                })
            }
        }
    }
}

impl Export for Event {
    type Output = ();

    async fn call_component(self, store: &mut Store<Guest>, linked: &InstancePre<Guest>) -> Called<Self::Output> {
        let instance = linked.instantiate_async(&mut *store).await?;
        let hooks = hooks::GuestIndices::new(linked)?.load(&mut *store, &instance)?;
        match self {
            Self::Before(event) => hooks.call_before_compaction(store, &event).await.map(Ok),
            Self::After(event) => hooks.call_after_compaction(store, &event).await.map(Ok),
        }
    }

    fn script_task(self, language: ScriptLanguage) -> (&'static str, Value) {
        match self {
            Self::Before(event) => ("before", casing::of(&event, language)),
            Self::After(event) => ("after", casing::of(&event, language)),
        }
    }

    fn script_result(outcome: ScriptOutcome) -> Result<(), Failure> {
        match outcome {
            ScriptOutcome::Returned(_) => Ok(()),
            ScriptOutcome::Failed { kind, message } => Err(Failure::new(kind.into(), message)),
        }
    }
}
