//! The metadata that a plugin reports when it is loaded.

use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::bindings::{hooks, manifest, planner, provider};
use crate::export::{Called, Export, ScriptOutcome};
use crate::guest::Guest;
use crate::{Failure, ScriptLanguage};

pub struct Describe;

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub is_provider: bool,
    pub is_planner: bool,
    pub has_hooks: bool,
    pub info: Option<(String, String)>,
    pub manifest: Option<String>,
}

impl Export for Describe {
    type Output = Metadata;

    /// For a provider, this also proves that an instance starts.
    async fn call_component(self, store: &mut Store<Guest>, linked: &InstancePre<Guest>) -> Called<Self::Output> {
        let (provider, manifest) = (provider::GuestIndices::new(linked).ok(), manifest::GuestIndices::new(linked).ok());
        let has_hooks = hooks::GuestIndices::new(linked).is_ok();
        let is_planner = planner::GuestIndices::new(linked).is_ok();
        let mut metadata = Metadata { is_provider: provider.is_some(), is_planner, has_hooks, ..Metadata::default() };
        if provider.is_none() && manifest.is_none() {
            return Ok(Ok(metadata));
        }
        let instance = linked.instantiate_async(&mut *store).await?;
        if let Some(indices) = provider {
            let info = indices.load(&mut *store, &instance)?.call_info(&mut *store).await?;
            metadata.info = Some((info.label, info.version));
        }
        if let Some(indices) = manifest {
            metadata.manifest = Some(indices.load(&mut *store, &instance)?.call_manifest(store).await?);
        }
        Ok(Ok(metadata))
    }

    fn script_task(self, _: ScriptLanguage) -> (&'static str, Value) {
        ("describe", Value::Null)
    }

    fn script_result(outcome: ScriptOutcome) -> Result<Metadata, Failure> {
        match outcome {
            ScriptOutcome::Returned(json) => serde_json::from_str(&json.unwrap_or_default()).map_err(Failure::load),
            ScriptOutcome::Failed { message, .. } => Err(Failure::load(message)),
        }
    }
}
