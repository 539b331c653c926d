//! Plugins that an interpreter runs from their source.
//!
//! An interpreter knows only how to fetch modules and pass JSON. What a script sees of recap is written in
//! its own language, in `js/` and `python/`. That code is as untrusted as the script.

pub mod python;
mod requests;
mod session;
mod sources;

use std::sync::Arc;

use recap_core::FallbackKind;
use serde_json::json;

use super::bindings::interpreter::InterpreterPre;
use super::call::{Call, Run, run};
use super::export::Export;
use super::guest::Guest;
use super::{Failure, ScriptLanguage};
pub use session::Session;
pub use sources::Sources;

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

    pub async fn call<E: Export>(&self, call: Call<'_>, export: E) -> Run<E::Output> {
        let (name, argument) = export.script_task(self.sources.language);
        let (interpreter, sources) = (self.interpreter.clone(), self.sources.clone());
        let mut task = json!({ "name": name, "entry": sources.entry });
        task["argument"] = argument;
        let mut run = run(call, async move |mut store| {
            store.data_mut().script = Some(Session::new(sources.clone(), task));
            let instance = interpreter.instantiate_async(&mut store).await?;
            let ran = instance.call_run(&mut store, sources.runtime_entry()).await?;
            let ending = store.data_mut().script.take().and_then(|session| session.ending);
            let broke = |cause| Failure::new(FallbackKind::Trap, format!("its interpreter stopped: {cause}"));
            Ok(ending.ok_or_else(|| broke(ran.err().unwrap_or_default())).and_then(E::script_result))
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
