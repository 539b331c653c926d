//! `recap plugin check`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::Grant;
use crate::authoring::cases::{self, Case};
use crate::base::FallbackKind;
use crate::base::text::{chars, count, one_line, thousands};
use crate::capabilities::LlmGrant;
use crate::cli::Options;
use crate::cli::terminal::{self, Spinner};
use crate::compaction::{Previous, SummaryRequest, Surroundings, Trigger, Unframed};
use crate::config::{Mode, PluginConfig};
use crate::llm::Chain;
use crate::pipeline::Recap;
use crate::registry::{id_of, is_reserved, read_component};
use crate::sandbox::{Completions, Hook, LlmRefusal, Plugin, Prompt, Run, Wasm};
use crate::summarizer::prompts;

const SHOWN_LOG_LINES: usize = 8;
const SHOWN_FRAMES: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A component. Its name is the plugin's id
    file: PathBuf,
    /// Let it call the real compaction model instead of a stand-in
    #[arg(long, value_enum, value_name = "GRANT")]
    allow: Vec<Grant>,
}

#[derive(Serialize)]
struct Checked<'a> {
    id: &'a str,
    label: Option<&'a str>,
    version: Option<&'a str>,
    sha256: &'a str,
    imports: &'a [String],
    needs: Vec<&'static str>,
    passed: bool,
    cases: Vec<Outcome>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    name: &'static str,
    passed: bool,
    elapsed_ms: f64,
    peak_memory_bytes: usize,
    output: Option<String>,
    over_budget_chars: usize,
    kind: Option<FallbackKind>,
    error: Option<String>,
    backtrace: Vec<String>,
    log: Vec<String>,
}

pub async fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    let recap = options.recap()?;
    let unusable = || format!("{} is no usable plugin", args.file.display());
    let bytes = read_component(&args.file)?;
    let id = id_of(&args.file).context("its name must end in .wasm").with_context(unusable)?;
    let mut settings = recap.setup().config.plugins.get(id).clone();
    settings.allow_llm = args.allow.contains(&Grant::Llm);
    if is_reserved(id) {
        terminal::warning(&format!("the id \"{id}\" is reserved, so the file needs another name in a plugin folder"));
    }

    let spinner = Spinner::start("compiling the component to machine code");
    settings.problem.clone().map_or(Ok(()), Err)?;
    let plugin = Plugin::load(id, Wasm::new(bytes).await, settings.limits).await.with_context(unusable)?;
    let mut cases = Vec::new();
    for case in cases::all().iter().filter(|_| plugin.is_provider()) {
        Spinner::say(case.name);
        let outcome = summarize(&recap, &plugin, &settings, case).await?;
        let is_stuck = outcome.kind == Some(FallbackKind::Timeout);
        cases.push(outcome);
        if is_stuck {
            terminal::note("The remaining requests are not tried, since each could take the whole time limit.");
            break;
        }
    }
    if plugin.has_hooks() {
        cases.extend(call_hooks(&plugin, &settings).await?);
    }
    drop(spinner);

    let failures = cases.iter().filter(|case| !case.passed).count();
    let (label, version) = plugin.info.as_ref().map(|(label, version)| (label.as_str(), version.as_str())).unzip();
    let needs = Vec::from_iter(plugin.needs_llm().then_some("llm"));
    let checked = Checked {
        id,
        label,
        version,
        sha256: &plugin.sha256,
        imports: &plugin.imports,
        needs,
        passed: failures == 0,
        cases,
    };
    if options.json {
        terminal::print_json(&checked)?
    } else {
        print(&checked, settings.allow_llm)?
    }
    ensure!(failures == 0, "{id} failed {}", count(failures, "check"));
    Ok(())
}

async fn summarize(recap: &Recap, plugin: &Plugin, settings: &PluginConfig, case: &Case) -> anyhow::Result<Outcome> {
    let setup = recap.setup();
    let config = &setup.config;
    let previous = case.previous_summary.map(|summary| Previous::read(summary, Unframed::Unverified));
    let request = SummaryRequest {
        messages: &case.messages,
        previous: previous.as_ref(),
        instructions: &prompts::instructions(&config.compaction, Mode::Safeguard),
        identifier_policy: &config.compaction.identifier_policy,
        focus: case.focus,
        trigger: Trigger::Manual,
        max_chars: case.max_chars,
        part: (1, 1),
        surroundings: Surroundings::default(),
    };
    let chain = Chain::new(&setup.models, config.summary_models());
    let granted = LlmGrant::new(&plugin.id, settings, &chain);
    let llm: &dyn Completions = if settings.allow_llm { &granted } else { &StandIn };
    let run = plugin.summarize(request, settings.settings.clone(), settings.limits, llm).await;
    let is_orderly = |kind| case.messages.is_empty() && matches!(kind, FallbackKind::Error | FallbackKind::Empty);
    let passed = run.outcome.as_ref().err().is_none_or(|failure| failure.declined || is_orderly(failure.kind));
    let output = run.outcome.as_ref().ok().cloned();
    let over_budget_chars = output.as_deref().map_or(0, chars).saturating_sub(case.max_chars);
    Ok(Outcome { passed, output, over_budget_chars, ..Outcome::of(case.name, run) })
}

async fn call_hooks(plugin: &Plugin, settings: &PluginConfig) -> anyhow::Result<Vec<Outcome>> {
    let (trigger, messages, tokens) = (Trigger::Manual, 12, 9000);
    let before = Hook::Before { trigger, messages, tokens };
    let summary = "## Goal\nMove the importer to the new queue.";
    let after =
        Hook::After { trigger, messages, tokens_before: tokens, tokens_after: 900, summary, summarizer: &plugin.id };
    let mut outcomes = Vec::new();
    for (name, hook) in [("before-compaction", before), ("after-compaction", after)] {
        outcomes.push(Outcome::of(name, plugin.notify(hook, settings.settings.clone(), settings.limits).await));
    }
    Ok(outcomes)
}

impl Outcome {
    fn of<T>(name: &'static str, run: Run<T>) -> Self {
        let failure = run.outcome.err();
        Self {
            name,
            passed: failure.is_none(),
            elapsed_ms: run.elapsed.as_micros() as f64 / 1000.0,
            peak_memory_bytes: run.peak_memory,
            output: None,
            over_budget_chars: 0,
            kind: failure.as_ref().map(|failure| failure.kind),
            error: failure.as_ref().map(|failure| failure.message.clone()),
            backtrace: failure.map(|failure| failure.backtrace).unwrap_or_default(),
            log: run.log,
        }
    }

    fn details(&self) -> Vec<String> {
        let output =
            self.output.iter().map(|text| format!("{} characters: {}", thousands(chars(text)), one_line(text, 70)));
        let over = (self.over_budget_chars > 0)
            .then(|| format!("{} of them are over max-chars, and would be trimmed", thousands(self.over_budget_chars)));
        let error = self.kind.zip(self.error.as_ref()).map(|(kind, error)| format!("{kind}: {error}"));
        let frames = self.backtrace.iter().take(SHOWN_FRAMES).map(|frame| format!("  at {frame}"));
        let log = self.log.iter().take(SHOWN_LOG_LINES).map(|line| format!("log: {}", one_line(line, 200)));
        let more = (self.log.len() > SHOWN_LOG_LINES).then(|| "log: ... (--json has the rest)".into());
        output.chain(over).chain(error).chain(frames).chain(log).chain(more).collect()
    }
}

fn print(checked: &Checked, uses_real_model: bool) -> std::io::Result<()> {
    let (wasi, others): (Vec<_>, Vec<_>) = checked.imports.iter().cloned().partition(|name| name.starts_with("wasi:"));
    let wasi = (!wasi.is_empty())
        .then(|| format!("{} (no files, network or environment)", count(wasi.len(), "WASI interface")));
    let grants = match (checked.needs.is_empty(), uses_real_model) {
        (true, _) => "none needed".into(),
        (false, true) => format!("needs llm: {}", LlmGrant::config_line(checked.id)),
        (false, false) => format!("needs llm: {} (a stand-in answers below)", LlmGrant::config_line(checked.id)),
    };
    let label = checked.label.zip(checked.version).map(|(label, version)| format!("{label}, version {version}"));
    terminal::print_fields(&[
        ("Id", checked.id.into()),
        ("Label", label.unwrap_or_else(|| "none: it has only hooks".into())),
        ("sha256", checked.sha256.into()),
        ("Imports", others.into_iter().chain(wasi).collect::<Vec<_>>().join(", ")),
        ("Grants", grants),
    ])?;
    for case in &checked.cases {
        let verdict = match (case.passed, case.error.is_some()) {
            (true, false) => "ok",
            (true, true) => "declined",
            (false, _) => "FAILED",
        };
        let memory = indicatif::HumanBytes(case.peak_memory_bytes as u64);
        terminal::print(&format!("\n{verdict}: {} ({:.1} ms, peak memory {memory})", case.name, case.elapsed_ms))?;
        case.details()
            .iter()
            .flat_map(|text| text.lines())
            .try_for_each(|line| terminal::print(&format!("    {line}")))?;
    }
    Ok(())
}

/// Lets a provider that needs the model be checked with no key and at no cost.
struct StandIn;

impl Completions for StandIn {
    fn max_prompt_tokens(&self) -> BoxFuture<'_, Result<usize, LlmRefusal>> {
        Box::pin(async { Ok(16_000) })
    }

    fn complete(&self, _: Prompt) -> BoxFuture<'_, Result<String, LlmRefusal>> {
        Box::pin(async { Ok("(The model's answer would be here.)".into()) })
    }
}
