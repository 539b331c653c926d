//! `recap eval`.

mod reading;
mod recordings;
mod replay;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use recap_core::text::count;

use super::GlobalOptions;
use super::plugin::trial;
use super::terminal::{self, Spinner};
use crate::config::{BUILTIN, EXTRACTIVE, Scope};
use crate::engine::llm::Chain;
use crate::engine::pipeline::{Recap, Setup};
use crate::eval::grader::Grader;
use crate::eval::{Evaluation, PARAPHRASE_NOTE, Trial, page, probe_sets};
use crate::os::durable;
use crate::plugins::registry;
use crate::storage::transcript::scope_of;

/// What `--no-worse-than` lets pass. A section that a provider adds takes some room from the statements.
const MARGIN: f64 = 0.03;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("questions"))]
pub struct Args {
    /// Recorded conversations, or folders of them. They are only read
    #[arg(required_unless_present = "probes", conflicts_with = "probes")]
    files: Vec<PathBuf>,
    /// A provider's id, file or folder, or `builtin` (repeatable). By default `extractive` and the configured one
    #[arg(long, value_name = "ID|PATH")]
    provider: Vec<String>,
    /// Give a grant to the providers that are named by their paths
    #[arg(long, value_enum, value_name = "GRANT", requires = "provider")]
    allow: Vec<trial::Grant>,
    /// Replay the conversations with this planner instead, and show what they would have cost (repeatable)
    #[arg(long, value_name = "ID|PATH", conflicts_with_all = ["no_worse_than", "min_gain", "min_recall", "html", "write_probes", "judge", "chars", "steps"])]
    planner: Vec<String>,
    /// The size of the agent's system prompt and tools in a replay. By default 30,000
    #[arg(long, value_name = "COUNT", requires = "planner")]
    prompt_tokens: Option<u32>,
    /// Exit with 1 if a summarizer fails, or keeps over 0.03 less than this one
    #[arg(long, value_name = "ID|PATH", requires = "provider")]
    no_worse_than: Option<String>,
    /// Exit with 1 if a summarizer fails, or gains less than this over what recap keeps with no summarizer
    #[arg(long, value_name = "SHARE", value_parser = gain)]
    min_gain: Option<f64>,
    /// Exit with 1 if a summarizer fails, or keeps a smaller share of the names that were needed later
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min_recall: Option<f64>,
    /// Also write a page with the summaries side by side, and the questions that each failed
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Score the summaries on this probe set, which names its conversations
    #[arg(long, value_name = "FILE", group = "questions")]
    probes: Option<PathBuf>,
    /// Have the model write a probe set on the conversations to this new file, and score on that
    #[arg(long, value_name = "FILE", group = "questions")]
    write_probes: Option<PathBuf>,
    /// Have the model answer the probes from each summary alone, and grade the answers
    #[arg(long, requires = "questions")]
    judge: bool,
    /// Accept the cost of --write-probes and --judge without being asked
    #[arg(long, requires = "questions")]
    yes: bool,
    /// The summary's limit, instead of the configured one
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(500..=1_000_000))]
    chars: Option<u32>,
    /// Compact each span this many times as it grows
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=100))]
    steps: u8,
}

pub async fn run(mut args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    args.files = recordings::files_in(&args.files)?;
    let recap = load_paths(&mut args, options).await?;
    args.provider.extend(args.no_worse_than.clone());
    if !args.planner.is_empty() {
        return replay::run(&args, recap, options).await;
    }
    args.html.as_deref().map(page::check_path).transpose()?;
    let spinner = Spinner::start("loading");
    Spinner::follow(&recap);
    let probed = args.probes.as_deref().map(probe_sets::read).transpose()?.unwrap_or_default();
    let scopes = args.files.iter().map(|file| scope_of(file)).chain(probed.iter().map(|case| case.scope.clone()));
    let scopes = Vec::from_iter(scopes);
    let summarizers = summarizers(&recap, &scopes, args.provider.clone()).await?;
    let setup = grader_setup(&recap, &scopes, args.judge || args.write_probes.is_some())?;
    let grader = Grader(Chain::new(&setup.models, setup.config.summary_models()));
    let trial = Trial {
        recap: &recap,
        summarizers: &summarizers,
        max_chars: args.chars.map(|chars| chars as usize),
        steps: args.steps.into(),
        grader: args.judge.then_some(&grader),
    };
    drop(spinner);
    let cases = match (&args.probes, &args.write_probes) {
        (None, None) => recordings::cases(&args.files, options),
        _ => reading::probed_cases(probed, &args, options, &trial, &grader).await?,
    };
    ensure!(!cases.is_empty(), "there is nothing to compare. Pass conversations of a few thousand tokens or more");

    let spinner = Spinner::start("summarizing");
    let evaluation = trial.run(&cases).await?;
    drop(spinner);
    if let Some(path) = &args.html {
        // The page is private because it quotes the conversations.
        durable::replace(path, durable::Access::Private, page::render(&evaluation).as_bytes())?;
    }
    show(&evaluation, &args, options.json)?;
    reading::show_usage(&grader);
    enforce(&evaluation, &args)
}

/// Serves each plugin that is named by its path, and replaces that name by its id.
async fn load_paths(args: &mut Args, options: &GlobalOptions) -> anyhow::Result<Recap> {
    let (mut config, mut plugins) = (options.config()?, Vec::new());
    let (mut ids, installed) = (Vec::new(), registry::files(&config.plugins.dirs));
    for name in args.provider.iter_mut().chain(&mut args.planner).chain(&mut args.no_worse_than) {
        let is_id = registry::is_reserved(name) || !registry::candidates(name, &installed).is_empty();
        let is_path = name.contains('/') || !is_id && Path::new(name).exists();
        if is_path {
            let plugin = trial::load(name.as_ref(), &config).await?.plugin;
            trial::grant(&plugin, &mut config, &args.allow);
            name.clone_from(&plugin.id);
            plugins.push(plugin);
        }
        let is_taken = ids.iter().any(|(id, was_path)| id == name && (is_path || *was_path));
        let is_taken = is_taken || is_path && registry::is_reserved(name);
        ensure!(!is_taken, "two plugins have the id {name}. Rename one");
        ids.push((name.clone(), is_path));
    }
    let recap = Recap::with_config(config);
    plugins.into_iter().for_each(|plugin| recap.registry().register(plugin));
    Ok(recap)
}

/// Picks the setup whose model reads all of the conversations. That must be the model of each one's agent.
fn grader_setup(recap: &Recap, scopes: &[Scope], is_needed: bool) -> anyhow::Result<Arc<Setup>> {
    let first = scopes.first().unwrap_or(&Scope::Api);
    let setup = recap.setup_for(first);
    let differs = |scope: &&Scope| recap.setup_for(scope).config.summary_models() != setup.config.summary_models();
    match scopes.iter().find(differs).filter(|_| is_needed) {
        Some(other) => bail!("{first} and {other} have different models. Evaluate their conversations apart"),
        None => Ok(setup),
    }
}

fn show(evaluation: &Evaluation, args: &Args, as_json: bool) -> anyhow::Result<()> {
    let results = || evaluation.cases.iter().flat_map(|case| &case.results);
    for (id, error) in BTreeMap::from_iter(results().filter_map(|it| Some((&it.summarizer, it.error.as_ref()?)))) {
        terminal::warning(&format!("{id}: {error}"));
    }
    for (id, phrase) in
        BTreeSet::from_iter(results().flat_map(|it| it.unwanted.iter().map(|phrase| (&it.summarizer, phrase))))
    {
        terminal::warning(&format!("{id} holds \"{phrase}\", which must be absent"));
    }
    if as_json {
        return terminal::print_json(evaluation);
    }
    terminal::print(&terminal::table(&evaluation.table()))?;
    for part in &evaluation.by_agent {
        terminal::print(&format!("\n{}\n{}", part.title(), terminal::table(&part.table())))?;
    }
    let kept = match (args.judge, args.probes.is_some() || args.write_probes.is_some()) {
        (true, _) => "the model's grade for the answers that a summary allows",
        (_, true) => "the share of the probes' facts that a summary quotes",
        _ => "the share of the conversation's statements that a summary has whole",
    };
    terminal::note(&format!("\nMeans of {}. Kept is {kept}.", count(evaluation.cases.len(), "case")));
    if !args.judge && evaluation.cases.iter().any(|case| case.agent.is_some()) {
        terminal::note(PARAPHRASE_NOTE);
    }
    Ok(())
}

/// Loads the summarizers first, so that no compile is timed. Only those that the user named may call a model.
async fn summarizers(recap: &Recap, scopes: &[Scope], named: Vec<String>) -> anyhow::Result<Vec<String>> {
    let config = recap.setup().config.clone();
    let configured = scopes.iter().filter_map(|scope| recap.setup_for(scope).config.compaction.provider.clone());
    let usual = [EXTRACTIVE.into()].into_iter().chain(BTreeSet::from_iter(configured));
    let mut chosen = Vec::new();
    for id in if named.is_empty() { usual.collect() } else { named.clone() } {
        let may_cost = id == BUILTIN || {
            let plugin =
                recap.registry().get(&id, &config.plugins).await.with_context(|| format!("cannot use {id}"))?;
            ensure!(plugin.is_provider, "{id} exports no `summarize`, so it is no provider. A planner takes --planner");
            plugin.needs_llm() || !config.plugins.get(&id).grants().is_empty()
        };
        if may_cost && named.is_empty() {
            terminal::note(&format!(
                "{id} may call a model or an HTTP API, so it is compared only with --provider {id}."
            ));
        } else if !chosen.contains(&id) {
            chosen.push(id);
        }
    }
    Ok(chosen)
}

fn enforce(evaluation: &Evaluation, args: &Args) -> anyhow::Result<()> {
    let rival = evaluation.summarizers.iter().find(|score| Some(&score.id) == args.no_worse_than.as_ref());
    for score in
        evaluation.summarizers.iter().filter(|_| args.min_gain.or(args.min_recall).is_some() || rival.is_some())
    {
        let id = &score.id;
        ensure!(score.failures == 0, "{id} failed in {}", count(score.failures, "case"));
        if let Some(rival) = rival {
            let (kept, theirs) =
                score.kept.zip(rival.kept).context("no case has anything to keep. Pass longer conversations")?;
            ensure!(kept >= theirs - MARGIN, "{id} keeps {kept:.3}, and {} keeps {theirs:.3}", rival.id);
        }
        if let Some(minimum) = args.min_gain {
            let unknown = "no case has anything to keep, so --min-gain cannot be checked. Pass longer conversations";
            let gain = score.gain.context(unknown)?;
            ensure!(gain >= minimum, "{id} gains {gain:.3} over what recap keeps with no summarizer, under {minimum}");
        }
        if let Some(minimum) = args.min_recall {
            let unknown = "no case has names that were needed later, so --min-recall cannot be checked. \
                           Pass longer runs with tool calls";
            let recall = score.recall.context(unknown)?;
            ensure!(recall >= minimum, "{id} has a recall of {recall:.3}, under {minimum}");
        }
    }
    Ok(())
}

/// Parses `--min-gain`. Zero is refused, because a summarizer that says nothing would pass it.
fn gain(text: &str) -> Result<f64, &'static str> {
    share(text).ok().filter(|gain| *gain >= 0.01).ok_or("expected a number from 0.01 to 1")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}
