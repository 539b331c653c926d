//! A compiled component, checked against the contract.

use wasmtime::component::InstancePre;

use super::bindings::{hooks, manifest, planner, provider};
use super::call::{Call, Run, run};
use super::engine::Sandbox;
use super::export::Export;
use super::guest::Guest;
use super::{Code, Failure, MAX_CODE_BYTES, compiler};
use crate::threads::blocking;

const PACKAGE: &str = "recap:compaction/";
const VERSION: &str = "1.0.0";
const REBUILD: &str = "Build it against the WIT that `recap plugin new` writes";

#[derive(Clone)]
pub struct Component {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    linked: InstancePre<Guest>,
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
        let checks = [
            ("recap:compaction/compaction-provider", provider::GuestIndices::new(&linked).err()),
            ("recap:compaction/hooks", hooks::GuestIndices::new(&linked).err()),
            ("recap:planner/planner", planner::GuestIndices::new(&linked).err()),
            ("recap:manifest/manifest", manifest::GuestIndices::new(&linked).err()),
        ];
        match checks.into_iter().find_map(|(interface, mismatch)| mismatch.filter(|_| has(&exports, interface))) {
            Some(cause) => Err(Failure::load(format!("its exports differ from recap's WIT: {cause:#}. {REBUILD}"))),
            None => Ok(Self { imports, exports, linked }),
        }
    }

    pub async fn call<E: Export>(&self, call: Call<'_>, export: E) -> Run<E::Output> {
        let linked = self.linked.clone();
        run(call, async move |mut store| export.call_component(&mut store, &linked).await).await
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
    let usable = ["recap:compaction/compaction-provider", "recap:compaction/hooks", "recap:planner/planner"];
    if !usable.iter().any(|interface| has(exports, interface)) {
        let found = if exports.is_empty() { "nothing".into() } else { exports.join(", ") };
        return Err(Failure::load(format!(
            "it exports {found}, not {PACKAGE}compaction-provider@{VERSION}. {REBUILD}"
        )));
    }
    Ok(())
}
