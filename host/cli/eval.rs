//! `recap eval`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use super::Options;
use super::terminal::{self, Spinner};
use crate::base::durable;
use crate::base::text::count;
use crate::config::{BUILTIN, EXTRACTIVE};
use crate::eval::{self, Evaluation, page};
use crate::pipeline::Recap;

#[derive(clap::Args)]
pub struct Args {
    /// Recorded conversations. They are only read
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A provider to compare, or `builtin` (repeatable). By default `extractive` and the configured one
    #[arg(long, value_name = "ID")]
    provider: Vec<String>,
    /// Also write a page with a plot and the summaries side by side
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Exit with 1 if a summarizer fails or has a lower mean recall, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min_recall: Option<f64>,
}

pub async fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    if let Some(path) = args.html.as_ref().filter(|path| path.exists()) {
        let is_page = std::fs::read(path).is_ok_and(|old| old.is_empty() || old.starts_with(page::DOCTYPE.as_bytes()));
        ensure!(is_page, "{} exists and is no earlier page. Choose another name for --html", path.display());
    }
    let recap = options.recap()?;
    let spinner = Spinner::start("loading");
    Spinner::follow(&recap);
    let summarizers = summarizers(&recap, args.provider).await?;
    let mut compared = Vec::new();
    for file in &args.files {
        let cases = eval::cases::of(&options.open(file)?)?;
        if cases.is_empty() {
            terminal::warning(&format!("{} is too short to compact and go on from, so it is left out", file.display()));
        }
        for case in cases {
            compared.push(eval::compare(&recap, &case, &summarizers).await);
        }
    }
    drop(spinner);
    ensure!(!compared.is_empty(), "there is nothing to compare. Pass conversations of a few thousand tokens or more");

    let evaluation = Evaluation::new(&summarizers, compared);
    let failures = evaluation
        .cases
        .iter()
        .flat_map(|case| &case.results)
        .filter_map(|it| Some((&it.summarizer, it.error.as_ref()?)));
    BTreeMap::from_iter(failures).iter().for_each(|(id, error)| terminal::warning(&format!("{id}: {error}")));
    if let Some(path) = &args.html {
        // It quotes the conversations.
        durable::replace(path, durable::Access::Private, page::render(&evaluation).as_bytes())?;
    }
    if options.json {
        terminal::print_json(&evaluation)?;
    } else {
        terminal::print(&terminal::table(&evaluation.table()))?;
        let scored = evaluation.cases.iter().filter(|case| !case.needed.is_empty()).count();
        terminal::note(&format!(
            "\nMeans of {}; {scored} had names that were needed later.",
            count(evaluation.cases.len(), "case")
        ));
    }
    args.min_recall.map_or(Ok(()), |minimum| enforce(&evaluation, minimum))
}

/// Loads each, so that no compile is timed. Only those that were named may call a model.
async fn summarizers(recap: &Recap, named: Vec<String>) -> anyhow::Result<Vec<String>> {
    let config = recap.setup().config.clone();
    let usual = [Some(EXTRACTIVE), config.compaction.provider.as_deref()].into_iter().flatten().map(String::from);
    let mut chosen = Vec::new();
    for id in if named.is_empty() { usual.collect() } else { named.clone() } {
        let calls_model = match id == BUILTIN {
            true => true,
            false => recap
                .registry()
                .get(&id, &config.plugins)
                .await
                .with_context(|| format!("cannot use {id}"))?
                .needs_llm(),
        };
        if calls_model && named.is_empty() {
            terminal::note(&format!("{id} may call a model, so it is compared only with --provider {id}."));
        } else if !chosen.contains(&id) {
            chosen.push(id);
        }
    }
    Ok(chosen)
}

fn enforce(evaluation: &Evaluation, minimum: f64) -> anyhow::Result<()> {
    for score in &evaluation.summarizers {
        ensure!(score.failures == 0, "{} failed in {}", score.id, count(score.failures, "case"));
        match score.recall {
            None => bail!(
                "no case has names that were needed later, so --min-recall cannot be checked. Pass longer runs with tool calls"
            ),
            Some(recall) => ensure!(recall >= minimum, "{} has a recall of {recall:.3}, under {minimum}", score.id),
        }
    }
    Ok(())
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}
