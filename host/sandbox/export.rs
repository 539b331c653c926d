//! The trait for a function that a component or a script may export. Each function has a file in `exports/`.

use recap_core::FallbackKind;
use serde::Deserialize;
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::guest::Guest;
use crate::{Failure, ScriptLanguage};

/// The outer error is a trap, and the inner one is what the plugin returned.
pub type Called<T> = wasmtime::Result<Result<T, Failure>>;

/// A call of an exported function. The implementing value is the function's argument.
pub trait Export: Send + 'static {
    type Output: Send + 'static;

    fn call_component(
        self,
        store: &mut Store<Guest>,
        linked: &InstancePre<Guest>,
    ) -> impl Future<Output = Called<Self::Output>> + Send;

    /// The name of the task in a script's runtime, and its argument.
    fn script_task(self, language: ScriptLanguage) -> (&'static str, Value);

    fn script_result(outcome: ScriptOutcome) -> Result<Self::Output, Failure>;
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScriptOutcome {
    Returned(Option<String>),
    Failed { kind: ScriptErrorKind, message: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScriptErrorKind {
    Unsupported,
    InvalidSettings,
    Denied,
    Trap,
    #[serde(other)]
    Other,
}

impl From<ScriptErrorKind> for FallbackKind {
    fn from(fault: ScriptErrorKind) -> Self {
        match fault {
            ScriptErrorKind::Denied => Self::Denied,
            ScriptErrorKind::Trap => Self::Trap,
            ScriptErrorKind::Unsupported | ScriptErrorKind::InvalidSettings | ScriptErrorKind::Other => Self::Error,
        }
    }
}
