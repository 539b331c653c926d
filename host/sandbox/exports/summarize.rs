//! A provider's `summarize`.

use recap_core::FallbackKind;
use recap_core::compaction::{IdentifierPolicy, Previous, SummaryRequest};
use recap_core::conversation::Message;
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::bindings::{provider, types};
use crate::export::{Called, Export, ScriptErrorKind, ScriptOutcome};
use crate::guest::Guest;
use crate::{Failure, ScriptLanguage, casing};

const MAX_SUMMARY_BYTES: usize = 1 << 20;

impl provider::Request {
    pub fn new(request: SummaryRequest, messages: &[Message], settings: String) -> Self {
        Self {
            messages: messages.iter().map(|message| types::Message::new(message, request.has_several_people)).collect(),
            previous_summary: request.previous.map(Previous::readable),
            instructions: request.instructions.into(),
            identifier_policy: match request.identifier_policy {
                IdentifierPolicy::Strict => provider::IdentifierPolicy::Strict,
                IdentifierPolicy::Off => provider::IdentifierPolicy::Off,
                IdentifierPolicy::Custom(text) => provider::IdentifierPolicy::Custom(text.clone()),
            },
            focus: request.focus.map(Into::into),
            trigger: request.trigger.into(),
            max_chars: request.max_chars as u32,
            part: provider::Part { number: request.part.0 as u32, total: request.part.1 as u32 },
            settings,
        }
    }
}

impl Export for provider::Request {
    type Output = String;

    async fn call_component(self, store: &mut Store<Guest>, linked: &InstancePre<Guest>) -> Called<Self::Output> {
        let instance = linked.instantiate_async(&mut *store).await?;
        let provider = provider::GuestIndices::new(linked)?.load(&mut *store, &instance)?;
        Ok(accept(provider.call_summarize(store, &self).await?))
    }

    fn script_task(self, language: ScriptLanguage) -> (&'static str, Value) {
        ("summarize", casing::request(self, language))
    }

    fn script_result(outcome: ScriptOutcome) -> Result<String, Failure> {
        use provider::ProviderError::{InvalidSettings, Unsupported};
        match outcome {
            ScriptOutcome::Returned(Some(summary)) => accept(Ok(summary)),
            ScriptOutcome::Returned(None) => Err(Failure::new(FallbackKind::Empty, "`summarize` returned nothing")),
            ScriptOutcome::Failed { kind: ScriptErrorKind::Unsupported, message } => accept(Err(Unsupported(message))),
            ScriptOutcome::Failed { kind: ScriptErrorKind::InvalidSettings, message } => {
                accept(Err(InvalidSettings(message)))
            }
            ScriptOutcome::Failed { kind, message } => Err(Failure::new(kind.into(), message)),
        }
    }
}

fn accept(returned: Result<String, provider::ProviderError>) -> Result<String, Failure> {
    use provider::ProviderError::{InvalidSettings, Other, Unsupported};
    let declined = matches!(returned, Err(Unsupported(_)));
    let (kind, message) = match returned {
        Ok(summary) if summary.len() > MAX_SUMMARY_BYTES => {
            (FallbackKind::OutputTooLarge, format!("it returned {} bytes; a summary may take 1 MiB", summary.len()))
        }
        Ok(summary) if recap_core::text::is_blank(&summary) => {
            (FallbackKind::Empty, "it returned an empty summary".into())
        }
        Ok(summary) => return Ok(summary),
        Err(InvalidSettings(text)) => (FallbackKind::Error, format!("it refused its settings: {text}")),
        Err(Unsupported(text)) => (FallbackKind::Error, format!("it does not support this conversation: {text}")),
        Err(Other(text)) => (FallbackKind::Error, format!("it returned an error: {text}")),
    };
    Err(Failure { declined, ..Failure::new(kind, message) })
}
