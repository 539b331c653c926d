//! A compiled component, checked against the contract.

use wasmtime::component::InstancePre;

use super::bindings::{hooks, manifest, provider};
use super::call::{Call, Run, run};
use super::engine::Sandbox;
use super::guest::Guest;
use super::plugin::{Event, Metadata, accept};
use super::{Code, Failure, MAX_CODE_BYTES, compiler};
use crate::threads::blocking;

const PACKAGE: &str = "recap:compaction/";
const VERSION: &str = "1.0.0";
const REBUILD: &str = "Build it against the WIT that `recap plugin new` writes";

#[derive(Clone)]
pub struct Component {
    pub imports: Vec<String>,
    linked: InstancePre<Guest>,
    provider: Option<provider::GuestIndices>,
    hooks: Option<hooks::GuestIndices>,
    manifest: Option<manifest::GuestIndices>,
}

impl Component {
    pub async fn compile(call: Call<'_>, code: &Code) -> Result<Self, Failure> {
        check_preamble(code.bytes())?;
        let sandbox = call.sandbox;
        let compiled = compiler::component(&sandbox.engine, call.id, code, call.limits).await?;
        blocking(move || Self::link(sandbox, &compiled)).await
    }

    fn link(sandbox: &Sandbox, component: &wasmtime::component::Component) -> Result<Self, Failure> {
        let shape = component.component_type();
        let imports: Vec<String> = shape.imports(&sandbox.engine).map(|(name, _)| name.into()).collect();
        let exports: Vec<String> = shape.exports(&sandbox.engine).map(|(name, _)| name.into()).collect();
        check_contract(&imports, &exports)?;

        let linked = sandbox.linker.instantiate_pre(component).map_err(|cause| {
            Failure::load(format!("it imports something that recap does not provide: {cause:#}. Remove the import"))
        })?;
        let mismatch = |cause| Failure::load(format!("its exports differ from recap's WIT: {cause:#}. {REBUILD}"));
        let exported = |interface| has(&exports, interface);
        let provider = exported("recap:compaction/compaction-provider").then(|| provider::GuestIndices::new(&linked));
        let hooks = exported("recap:compaction/hooks").then(|| hooks::GuestIndices::new(&linked));
        let manifest = exported("recap:manifest/manifest").then(|| manifest::GuestIndices::new(&linked));
        Ok(Self {
            provider: provider.transpose().map_err(mismatch)?,
            hooks: hooks.transpose().map_err(mismatch)?,
            manifest: manifest.transpose().map_err(mismatch)?,
            imports,
            linked,
        })
    }

    /// For a provider, this also proves that an instance starts.
    pub async fn metadata(&self, call: Call<'_>) -> Result<Metadata, Failure> {
        let Self { linked, provider, manifest, hooks, .. } = self.clone();
        let mut metadata =
            Metadata { is_provider: provider.is_some(), has_hooks: hooks.is_some(), ..Default::default() };
        if provider.is_none() && manifest.is_none() {
            return Ok(metadata);
        }
        let asking = run(call, async move |mut store| {
            let instance = linked.instantiate_async(&mut store).await?;
            if let Some(indices) = provider {
                let info = indices.load(&mut store, &instance)?.call_info(&mut store).await?;
                metadata.info = Some((info.label, info.version));
            }
            if let Some(indices) = manifest {
                metadata.manifest = Some(indices.load(&mut store, &instance)?.call_manifest(&mut store).await?);
            }
            Ok(Ok(metadata))
        });
        asking.await.outcome
    }

    pub async fn summarize(&self, call: Call<'_>, request: provider::Request) -> Run<String> {
        let (linked, indices) = (self.linked.clone(), self.provider.clone());
        run(call, async move |mut store| {
            let indices = indices.ok_or_else(|| wasmtime::format_err!("it is no provider"))?;
            let instance = linked.instantiate_async(&mut store).await?;
            Ok(accept(indices.load(&mut store, &instance)?.call_summarize(&mut store, &request).await?))
        })
        .await
    }

    pub async fn notify(&self, call: Call<'_>, event: Event) -> Run<()> {
        let (linked, indices) = (self.linked.clone(), self.hooks.clone());
        run(call, async move |mut store| {
            let indices = indices.ok_or_else(|| wasmtime::format_err!("it has no hooks"))?;
            let instance = linked.instantiate_async(&mut store).await?;
            let hooks = indices.load(&mut store, &instance)?;
            match event {
                Event::Before(event) => hooks.call_before_compaction(&mut store, &event).await.map(Ok),
                Event::After(event) => hooks.call_after_compaction(&mut store, &event).await.map(Ok),
            }
        })
        .await
    }
}

/// Whether `names` holds `interface`, in any version.
pub fn has(names: &[String], interface: &str) -> bool {
    names.iter().any(|name| name.split('@').next() == Some(interface))
}

fn check_preamble(bytes: &[u8]) -> Result<(), Failure> {
    Err(Failure::load(match bytes {
        [] => "the file is empty. Build it again".into(),
        _ if bytes.len() > MAX_CODE_BYTES => format!("it is over the limit of {} MiB", MAX_CODE_BYTES >> 20),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            "it is a core WebAssembly module, not a component. Build it for wasm32-wasip2, as `recap plugin build` does"
                .into()
        }
        [0, b'a', b's', b'm', ..] => return Ok(()),
        _ => "it is not WebAssembly. `recap plugin build` makes a component from source".to_owned(),
    }))
}

fn check_contract(imports: &[String], exports: &[String]) -> Result<(), Failure> {
    let mut ours = exports.iter().chain(imports).filter(|name| name.starts_with("recap:"));
    if let Some(name) = ours.find(|name| !name.ends_with(&format!("@{VERSION}"))) {
        return Err(Failure::load(format!(
            "it uses {name}, but this recap has version {VERSION} of the WIT. {REBUILD}, or upgrade recap"
        )));
    }
    if !has(exports, "recap:compaction/compaction-provider") && !has(exports, "recap:compaction/hooks") {
        let found = if exports.is_empty() { "nothing".into() } else { exports.join(", ") };
        return Err(Failure::load(format!(
            "it exports {found}, not {PACKAGE}compaction-provider@{VERSION}. {REBUILD}"
        )));
    }
    Ok(())
}
