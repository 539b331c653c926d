//! Plugins that an interpreter runs from their source.
//!
//! An interpreter knows only how to fetch modules and pass JSON. What a script sees of recap is written in
//! its own language, in `js/` and `python/`. That code is as untrusted as the script.

mod casing;
pub mod python;
mod requests;
mod sources;

use std::sync::Arc;

use recap_core::FallbackKind;
use serde_json::{Value, json};

use super::bindings::interpreter::InterpreterPre;
use super::bindings::provider;
use super::call::{Call, Run, run};
use super::guest::Guest;
use super::plugin::{Event, Metadata, accept};
use super::{Failure, ScriptLanguage};
pub use requests::Session;
use requests::{ScriptErrorKind, ScriptOutcome};
pub use sources::{Project, Sources};

type Interpreter = InterpreterPre<Guest>;

pub struct Script {
    interpreter: Interpreter,
    sources: Arc<Sources>,
}

impl Script {
    pub async fn new(call: Call<'_>, sources: Sources) -> Result<Self, Failure> {
        static JAVASCRIPT: tokio::sync::OnceCell<Interpreter> = tokio::sync::OnceCell::const_new();
        static PYTHON: tokio::sync::OnceCell<Interpreter> = tokio::sync::OnceCell::const_new();
        let interpreter = match sources.language {
            ScriptLanguage::JavaScript => {
                JAVASCRIPT.get_or_try_init(|| link(call, include_bytes!("../bundled/javascript.wasm"))).await?
            }
            ScriptLanguage::Python => PYTHON.get_or_try_init(|| python::installed(call)).await?,
        };
        Ok(Self { interpreter: interpreter.clone(), sources: Arc::new(sources) })
    }

    pub async fn metadata(&self, call: Call<'_>) -> Result<Metadata, Failure> {
        let read = |ending| match ending {
            ScriptOutcome::Returned(json) => serde_json::from_str(&json.unwrap_or_default()).map_err(Failure::load),
            ScriptOutcome::Failed { message, .. } => Err(Failure::load(message)),
        };
        self.perform(call, "introduce", Value::Null, read).await.outcome
    }

    pub async fn summarize(&self, call: Call<'_>, request: provider::Request) -> Run<String> {
        use provider::ProviderError::{InvalidSettings, Unsupported};
        let read = |ending| match ending {
            ScriptOutcome::Returned(Some(summary)) => accept(Ok(summary)),
            ScriptOutcome::Returned(None) => Err(Failure::new(FallbackKind::Empty, "`summarize` returned nothing")),
            ScriptOutcome::Failed { kind: ScriptErrorKind::Unsupported, message } => accept(Err(Unsupported(message))),
            ScriptOutcome::Failed { kind: ScriptErrorKind::InvalidSettings, message } => {
                accept(Err(InvalidSettings(message)))
            }
            ScriptOutcome::Failed { kind, message } => Err(Failure::new(kind.into(), message)),
        };
        self.perform(call, "summarize", casing::request(request, self.sources.language), read).await
    }

    pub async fn notify(&self, call: Call<'_>, event: Event) -> Run<()> {
        let (name, event) = match event {
            Event::Before(event) => ("before", casing::of(&event, self.sources.language)),
            Event::After(event) => ("after", casing::of(&event, self.sources.language)),
        };
        let read = |ending| match ending {
            ScriptOutcome::Returned(_) => Ok(()),
            ScriptOutcome::Failed { kind, message } => Err(Failure::new(kind.into(), message)),
        };
        self.perform(call, name, event, read).await
    }

    async fn perform<T: Send + 'static>(
        &self,
        call: Call<'_>,
        name: &str,
        argument: Value,
        read: fn(ScriptOutcome) -> Result<T, Failure>,
    ) -> Run<T> {
        let (interpreter, sources) = (self.interpreter.clone(), self.sources.clone());
        let mut task = json!({ "name": name, "entry": sources.entry, "project": sources.project });
        task["argument"] = argument;
        let mut run = run(call, async move |mut store| {
            store.data_mut().script = Some(Session::new(sources.clone(), task));
            let instance = interpreter.instantiate_async(&mut store).await?;
            let ran = instance.call_run(&mut store, sources.runtime_entry()).await?;
            let ending = store.data_mut().script.take().and_then(|session| session.ending);
            let broke = |cause| Failure::new(FallbackKind::Trap, format!("its interpreter stopped: {cause}"));
            Ok(ending.ok_or_else(|| broke(ran.err().unwrap_or_default())).and_then(read))
        })
        .await;
        // The interpreter's own frames mean nothing to a script's author.
        run.outcome = run.outcome.map_err(|failure| Failure { backtrace: Vec::new(), ..failure });
        run
    }
}

async fn link(call: Call<'_>, bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Interpreter, Failure> {
    InterpreterPre::new(call.link(bytes).await?).map_err(Failure::load)
}
