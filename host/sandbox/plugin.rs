//! A compiled component, checked against the contract.

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, InstancePre};

use super::bindings::{hooks, provider};
use super::call::{Completions, LlmRefusal, Run, run};
use super::engine::Sandbox;
use super::guest::Guest;
use super::{Failure, compiler};
use crate::base::{FallbackKind, blocking};
use crate::compaction::{SummaryRequest, Trigger};
use crate::config::Limits;

/// A Python component with dependencies takes 20 to 40 MB.
pub const MAX_COMPONENT_BYTES: usize = 128 << 20;
const MAX_SUMMARY_BYTES: usize = 1 << 20;
const PACKAGE: &str = "recap:compaction/";
const CONTEXT_PACKAGE: &str = "recap:context/";
const VERSION: &str = "1.0.0";

pub struct Plugin {
    pub id: String,
    pub sha256: String,
    pub imports: Vec<String>,
    /// The label and version that a provider declares.
    pub info: Option<(String, String)>,
    sandbox: &'static Sandbox,
    linked: InstancePre<Guest>,
    provider: Option<provider::GuestIndices>,
    hooks: Option<hooks::GuestIndices>,
}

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

/// A component's bytes with their hash, which its pin and the compile cache both go by.
pub struct Wasm {
    bytes: Bytes,
    sha256: String,
}

impl Wasm {
    pub async fn new(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        blocking(move || Self { sha256: hex::encode(Sha256::digest(&bytes)), bytes: Bytes::from_owner(bytes) }).await
    }

    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

impl Plugin {
    /// Compiles `wasm` and, for a provider, proves that an instance starts.
    pub async fn load(id: &str, wasm: Wasm, limits: Limits) -> Result<Self, Failure> {
        let Wasm { bytes, sha256 } = wasm;
        check_preamble(&bytes)?;
        let sandbox = blocking(Sandbox::get).await?;
        let component = compiler::component(&sandbox.engine, id, bytes, &sha256, limits).await?;
        let id = id.to_owned();
        let mut plugin = blocking(move || Self::link(sandbox, id, sha256, &component)).await?;
        if let Some(indices) = plugin.provider.clone() {
            let linked = plugin.linked.clone();
            let no_model = not_summarizing();
            let run = run(plugin.sandbox, &plugin.id, limits, &no_model, None, async move |mut store| {
                let instance = linked.instantiate_async(&mut store).await?;
                Ok(Ok(indices.load(&mut store, &instance)?.call_info(&mut store).await?))
            });
            let info = run.await.outcome?;
            let clean = |text: &str| crate::base::text::printable(&crate::base::text::one_line(text, 80));
            plugin.info = Some((clean(&info.label), clean(&info.version)));
        }
        Ok(plugin)
    }

    fn link(sandbox: &'static Sandbox, id: String, sha256: String, component: &Component) -> Result<Self, Failure> {
        let shape = component.component_type();
        let imports: Vec<String> = shape.imports(&sandbox.engine).map(|(name, _)| name.into()).collect();
        let exports: Vec<String> = shape.exports(&sandbox.engine).map(|(name, _)| name.into()).collect();
        check_contract(&imports, &exports)?;

        let linked = sandbox.linker.instantiate_pre(component).map_err(|cause| {
            Failure::load(format!(
                "it imports something that recap does not provide: {cause:#}. Remove the import; \
                 with jco, pass `--disable http fetch-event`"
            ))
        })?;
        let mismatch = |cause| Failure::load(format!("its exports differ from recap's WIT: {cause:#}. {REBUILD}"));
        let exported = |interface| has(&exports, interface);
        let provider = exported("compaction-provider").then(|| provider::GuestIndices::new(&linked));
        let hooks = exported("hooks").then(|| hooks::GuestIndices::new(&linked));
        let (provider, hooks) = (provider.transpose().map_err(mismatch)?, hooks.transpose().map_err(mismatch)?);
        Ok(Self { id, sha256, imports, info: None, sandbox, linked, provider, hooks })
    }

    pub fn is_provider(&self) -> bool {
        self.provider.is_some()
    }

    pub fn has_hooks(&self) -> bool {
        self.hooks.is_some()
    }

    pub fn needs_llm(&self) -> bool {
        has(&self.imports, "llm")
    }

    /// Succeeds with text that is neither blank nor over the size limit.
    pub async fn summarize(
        &self,
        request: SummaryRequest<'_>,
        settings: String,
        limits: Limits,
        llm: &dyn Completions,
    ) -> Run<String> {
        let lowered = provider::Request::new(request, settings);
        let (linked, indices) = (self.linked.clone(), self.provider.clone());
        run(self.sandbox, &self.id, limits, llm, Some(request), async move |mut store| {
            let Some(indices) = indices else {
                return Ok(Err(Failure::load(
                    "it has only hooks, so it belongs in recap.hooks and cannot be the provider",
                )));
            };
            let instance = linked.instantiate_async(&mut store).await?;
            Ok(accept(indices.load(&mut store, &instance)?.call_summarize(&mut store, &lowered).await?))
        })
        .await
    }

    pub async fn notify(&self, hook: Hook<'_>, settings: String, limits: Limits) -> Run<()> {
        enum Event {
            Before(hooks::Before),
            After(hooks::After),
        }
        let event = match hook {
            Hook::Before { trigger, messages, tokens } => Event::Before(hooks::Before {
                trigger: trigger.into(),
                message_count: messages as u32,
                tokens_before: tokens as u64,
                settings,
            }),
            Hook::After { trigger, messages, tokens_before, tokens_after, summary, summarizer } => {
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
        };
        let (linked, indices) = (self.linked.clone(), self.hooks.clone());
        run(self.sandbox, &self.id, limits, &not_summarizing(), None, async move |mut store| {
            let Some(indices) = indices else { return Ok(Err(Failure::load("it exports no hooks"))) };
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

const REBUILD: &str = "Build it against the WIT that `recap plugin new` writes";

fn not_summarizing() -> LlmRefusal {
    LlmRefusal::LimitReached("the model can be called only from `summarize`".into())
}

fn has(names: &[String], interface: &str) -> bool {
    names.iter().any(|name| name.strip_prefix(PACKAGE).and_then(|rest| rest.split('@').next()) == Some(interface))
}

fn check_preamble(bytes: &[u8]) -> Result<(), Failure> {
    Err(Failure::load(match bytes {
        [] => "the file is empty. Build it again".into(),
        _ if bytes.len() > MAX_COMPONENT_BYTES => format!("it is over the limit of {} MiB", MAX_COMPONENT_BYTES >> 20),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            "it is a core WebAssembly module, not a component. Build it for wasm32-wasip2, as `recap plugin build` does"
                .into()
        }
        [0, b'a', b's', b'm', ..] => return Ok(()),
        _ => "it is not WebAssembly. `recap plugin build` makes a component from source".to_owned(),
    }))
}

fn check_contract(imports: &[String], exports: &[String]) -> Result<(), Failure> {
    let mut ours =
        exports.iter().chain(imports).filter(|name| name.starts_with(PACKAGE) || name.starts_with(CONTEXT_PACKAGE));
    if let Some(name) = ours.find(|name| !name.ends_with(&format!("@{VERSION}"))) {
        return Err(Failure::load(format!(
            "it uses {name}, but this recap has version {VERSION} of the WIT. {REBUILD}, or upgrade recap"
        )));
    }
    if !has(exports, "compaction-provider") && !has(exports, "hooks") {
        let found = if exports.is_empty() { "nothing".into() } else { exports.join(", ") };
        return Err(Failure::load(format!(
            "it exports {found}, not {PACKAGE}compaction-provider@{VERSION}. {REBUILD}"
        )));
    }
    Ok(())
}

fn accept(returned: Result<String, provider::ProviderError>) -> Result<String, Failure> {
    use provider::ProviderError::{InvalidSettings, Other, Unsupported};
    let declined = matches!(returned, Err(Unsupported(_)));
    let (kind, message) = match returned {
        Ok(summary) if summary.len() > MAX_SUMMARY_BYTES => {
            (FallbackKind::OutputTooLarge, format!("it returned {} bytes; a summary may take 1 MiB", summary.len()))
        }
        Ok(summary) if crate::base::text::is_blank(&summary) => {
            (FallbackKind::Empty, "it returned an empty summary".into())
        }
        Ok(summary) => return Ok(summary),
        Err(InvalidSettings(text)) => (FallbackKind::Error, format!("it refused its settings: {text}")),
        Err(Unsupported(text)) => (FallbackKind::Error, format!("it does not support this conversation: {text}")),
        Err(Other(text)) => (FallbackKind::Error, format!("it returned an error: {text}")),
    };
    Err(Failure { declined, ..Failure::new(kind, message) })
}
