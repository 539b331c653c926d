//! `recap eval --planner`.

use anyhow::{Context, ensure};
use recap_core::text::count;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::{Args, recordings};
use crate::cli::GlobalOptions;
use crate::cli::terminal::{self, Spinner};
use crate::config::EXTRACTIVE;
use crate::engine::pipeline::Recap;
use crate::eval::probe_sets;
use crate::eval::replay::{NOTE, Recording, Replay, USUAL_PROMPT_TOKENS};

pub async fn run(args: &Args, recap: Recap, options: &GlobalOptions) -> anyhow::Result<()> {
    ensure!(args.provider.len() <= 1, "a replay has one provider. Pass --provider once");
    let spinner = Spinner::start("loading");
    Spinner::follow(&recap);
    let plugins = &recap.setup().config.plugins;
    for id in &args.planner {
        let plugin = recap.registry().get(id, plugins).await.with_context(|| format!("cannot use {id}"))?;
        ensure!(plugin.is_planner, "{id} exports no `plan`, so it is no planner. `recap plugin list` shows the kinds");
    }
    let probed = args.probes.as_deref().map(probe_sets::read).transpose()?.unwrap_or_default();
    let mut all = recordings::replayable(&args.files, options);
    all.extend(probed.into_iter().map(Recording::of_case).filter(|recording| recording.requests() > 0));
    ensure!(!all.is_empty(), "there is nothing to replay. Pass conversations that have replies");

    let replay = Replay {
        recap: &recap,
        planners: &args.planner,
        provider: args.provider.first().map_or(EXTRACTIVE, String::as_str),
        prompt_tokens: args.prompt_tokens.unwrap_or(USUAL_PROMPT_TOKENS) as usize,
    };
    // Logging is off, because a planner's failures are counted and shown below.
    let replays = replay.run(&all).with_subscriber(NoSubscriber::new()).await?;
    drop(spinner);
    if options.json {
        terminal::print_json(&replays)?;
    } else {
        terminal::print(&terminal::table(&replays.total.table()))?;
        terminal::print(&format!("\n{}", terminal::table(&replays.by_conversation())))?;
        terminal::note(&format!("\n{NOTE}"));
        if args.probes.is_some() {
            terminal::note(
                "Probes are scored on the last context. For the recorded run, that follows one late compaction.",
            );
        }
    }
    for planner in &replays.total.planners {
        let (failures, error) = (planner.bill.failures, planner.bill.error.as_deref().unwrap_or_default());
        ensure!(failures == 0, "{} failed in {}: {error}", planner.id, count(failures, "call"));
    }
    Ok(())
}
