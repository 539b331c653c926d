//! `recap plugin check`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use recap_core::FallbackKind;
use recap_core::text::{chars, count, one_line, thousands};
use recap_sandbox::{Plugin, grant_names};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::about;
use super::trial::{self, Grant};
use crate::cli::GlobalOptions;
use crate::cli::terminal::{self, Spinner};
use crate::config::Config;
use crate::plugins::authoring::check::{Checker, Outcome};
use crate::plugins::authoring::{cases, planner_cases};
use crate::plugins::registry::is_reserved;
use crate::storage::transcript::SharedTranscript;

const SHOWN_LOG_LINES: usize = 8;
const SHOWN_FRAMES: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A component, a script or a project's folder. Its name is the plugin's id
    #[arg(value_name = "PATH")]
    file: PathBuf,
    /// Also try it on this conversation, which is only read (repeatable)
    #[arg(long, value_name = "FILE")]
    transcript: Vec<PathBuf>,
    /// Let it call the real model, or its HTTP APIs. The config's grants apply only when they are named here
    #[arg(long, value_enum, value_name = "GRANT")]
    allow: Vec<Grant>,
}

pub struct Checked {
    /// The grants that the plugin requests or tried to use.
    pub needs: Vec<&'static str>,
    pub cases: Vec<Outcome>,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config()?;
    let mut transcripts = Vec::new();
    for path in &args.transcript {
        transcripts.push((path.display().to_string(), options.open(path)?.into()));
    }
    let plugin = trial::load(&args.file, &config).await?.plugin;
    let id = &plugin.id;
    if is_reserved(id) {
        terminal::warning(&format!("the id \"{id}\" is reserved, so the file needs another name in a plugin folder"));
    }
    plugin.check_settings(config.plugins.get(id).for_sandbox()).await?;
    let checked = check(&plugin, config, &args.allow, transcripts).await;
    let failures = checked.cases.iter().filter(|case| !case.passed).count();

    if options.json {
        let (label, version) = plugin.info.clone().unzip();
        terminal::print_json(&serde_json::json!({
            "id": id,
            "label": label,
            "version": version,
            "description": plugin.manifest.description,
            "sha256": plugin.sha256,
            "imports": plugin.imports(),
            "needs": checked.needs,
            "passed": failures == 0,
            "cases": checked.cases,
        }))?;
    } else {
        about::print(&plugin, &checked.needs)?;
        checked.cases.iter().try_for_each(print_case)?;
    }
    if checked.needs.contains(&"llm") && !args.allow.contains(&Grant::Llm) {
        terminal::note("\nA stub answered for the model. To call the real one, pass --allow llm.");
    }
    if checked.cases.iter().any(|case| case.skipped) {
        terminal::warning("no request was sent, so its summaries were not checked. To send them, pass --allow http");
    }
    let has_ended_in = |kind| checked.cases.iter().any(|case| !case.passed && case.kind == Some(kind));
    if has_ended_in(FallbackKind::Timeout) {
        terminal::note("\nThe remaining requests were not tried, since each could take the whole time limit.");
    }
    if has_ended_in(FallbackKind::Denied) {
        terminal::note("\n--allow http grants only the addresses in the config and in the plugin's manifest.");
    }
    ensure!(failures == 0, "{id} failed {}", count(failures, "check"));
    Ok(())
}

pub async fn check(
    plugin: &Arc<Plugin>,
    mut config: Config,
    allowed: &[Grant],
    transcripts: Vec<(String, SharedTranscript)>,
) -> Checked {
    let is_offline = !allowed.contains(&Grant::Http);
    // The config's grants apply only when they are named.
    let mut settings = config.plugins.get(&plugin.id).clone();
    settings.allow_llm = false;
    settings.allow_http.retain(|_| !is_offline);
    config.plugins.by_id.insert(plugin.id.clone(), settings);
    let recap = trial::serving(plugin, config, allowed);
    let (checker, _spinner) = (Checker::new(&recap, plugin, is_offline), Spinner::start("checking"));
    // Logging is off, because each outcome already holds what the log would say.
    let cases = run_all(&checker, plugin, transcripts).with_subscriber(NoSubscriber::new()).await;
    let uses_llm = plugin.needs_llm() || checker.stub_model_was_asked();
    let uses_http = plugin.needs_http() || cases.iter().any(|case| case.kind == Some(FallbackKind::Denied));
    Checked { needs: grant_names(uses_llm, uses_http), cases }
}

async fn run_all(
    checker: &Checker<'_>,
    plugin: &Plugin,
    mut transcripts: Vec<(String, SharedTranscript)>,
) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    // After a skip or a timeout, each further request would end the same way, or take the whole time limit.
    let goes_on =
        |outcomes: &[Outcome]| outcomes.last().is_none_or(|it| !it.skipped && it.kind != Some(FallbackKind::Timeout));
    for case in cases::all() {
        if plugin.is_provider && goes_on(&outcomes) {
            Spinner::say(case.name);
            outcomes.push(checker.case(case).await);
        }
    }
    for (name, transcript) in &mut transcripts {
        if plugin.is_provider && goes_on(&outcomes) {
            Spinner::say(name);
            outcomes.push(checker.transcript(name, transcript).await);
        }
    }
    if !outcomes.is_empty() && outcomes.iter().all(|it| it.passed && !it.skipped && it.output.is_none()) {
        let error = Some("it declined every request. Pass a conversation that it handles with --transcript".into());
        outcomes.push(Outcome { name: "any request".into(), error, ..Outcome::default() });
    }
    let mut planned = Vec::new();
    for case in planner_cases::all() {
        if plugin.is_planner && goes_on(&planned) {
            planned.push(checker.planner_case(case).await);
        }
    }
    for (name, transcript) in &mut transcripts {
        if plugin.is_planner && goes_on(&planned) {
            planned.push(checker.plan_transcript(name, transcript).await);
        }
    }
    outcomes.append(&mut planned);
    if plugin.has_hooks {
        outcomes.extend(checker.hooks().await);
    }
    outcomes
}

fn print_case(case: &Outcome) -> anyhow::Result<()> {
    let verdict = match (case.passed, case.error.is_some()) {
        _ if case.skipped => "skipped",
        (true, false) => "ok",
        (true, true) => "declined",
        (false, _) => "FAILED",
    };
    let memory = indicatif::HumanBytes(case.peak_memory_bytes as u64);
    terminal::print(&format!("\n{verdict}: {} ({:.1} ms, peak memory {memory})", case.name, case.elapsed_ms))?;
    if case.skipped {
        return terminal::print("    it calls an HTTP API");
    }
    if case.forgets_previous {
        terminal::print("    note: it left out a rule of the previous summary, which its text replaces")?;
    }
    if case.needs_state {
        terminal::print("    note: it fails or writes another text without its state, which some routes do not keep")?;
    }

    let output =
        case.output.iter().map(|text| format!("{} characters: {}", thousands(chars(text)), one_line(text, 70)));
    let over = (case.over_budget_chars > 0)
        .then(|| format!("{} of them are over max-chars, and would be trimmed", thousands(case.over_budget_chars)));
    let error = case.error.iter().map(|error| case.kind.map_or(error.clone(), |kind| format!("{kind}: {error}")));
    let frames = case.backtrace.iter().take(SHOWN_FRAMES).map(|frame| format!("  at {frame}"));
    let log = case.log.iter().take(SHOWN_LOG_LINES).map(|line| format!("log: {}", one_line(line, 200)));
    let more = (case.log.len() > SHOWN_LOG_LINES).then(|| "log: ... (--json has the rest)".into());
    for text in output.chain(case.decision.clone()).chain(over).chain(error).chain(frames).chain(log).chain(more) {
        text.lines().try_for_each(|line| terminal::print(&format!("    {line}")))?;
    }
    Ok(())
}
