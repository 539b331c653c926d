//! `recap history`.

mod filter;
mod opened;

use anyhow::Context;
use itertools::Itertools;
use recap_core::planning::cache::READ_PRICE;
use recap_core::text::{base_name, count, thousands};

use super::{GlobalOptions, terminal};
use crate::storage::history::{Archiving, HistoryStore, Outcome, Record, Totals};
use filter::Filter;

/// As an id, this stands for the latest compaction that passes the filters.
const LAST: &str = "last";

#[derive(clap::Args)]
pub struct Args {
    /// Open this compaction, or the `last` one: its summary, and what that left out. It needs the archive
    id: Option<String>,
    /// How many of the latest compactions to show. The totals also cover those that are not shown
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config_of_all_agents()?;
    let history =
        HistoryStore::of(&config)?.context("no history is kept. Set recap.history.enabled to true")?.read()?;
    let agents = history.records.iter().map(|record| record.agent.as_str()).sorted().dedup().join(", ");
    let history = args.filter.apply(history)?;
    if let Some(id) = &args.id {
        let is_meant = |record: &&Record| match id.as_str() {
            LAST => record.outcome == Outcome::Compacted,
            start => record.id.as_ref().is_some_and(|id| id.starts_with(start)),
        };
        let record = history.records.iter().rfind(is_meant);
        return opened::show(
            record.context("there is no such compaction. `recap history` lists them")?,
            &config,
            options,
        );
    }
    let (records, totals) = (&history.records[history.records.len().saturating_sub(args.limit)..], history.totals());
    if options.json {
        return terminal::print_json(&serde_json::json!({ "compactions": records, "totals": totals }));
    }
    if history.records.is_empty() && !agents.is_empty() {
        return terminal::print(&format!(
            "No compaction passes these filters. The history has these agents: {agents}."
        ));
    } else if history.records.is_empty() {
        return terminal::print("There has been no compaction yet. `recap doctor` checks your agent's set-up.");
    }
    let heading = [
        "Id",
        "Local time",
        "Agent",
        "Project",
        "Why",
        "Summarizer",
        "Time",
        "Model tokens",
        "Tokens saved",
        "Conversation",
        "Notes",
    ]
    .map(String::from);
    let rows = Vec::from_iter([heading.into()].into_iter().chain(records.iter().map(row)));
    terminal::print(&format!("{}\n", terminal::table(&rows)))?;
    print_totals(&totals)?;
    if records.iter().any(|record| record.planned.is_some()) {
        terminal::note(
            "\nNet costs are those of the next request, in the price of an input token. A ~ marks an estimate.",
        );
    }
    if records.iter().any(|record| record.id.is_some() && record.archive == Some(Archiving::Stored)) {
        terminal::note("\n`recap history ID` shows a summary, and what it left out.");
    }
    Ok(())
}

fn why(record: &Record) -> String {
    let Some(planned) = &record.planned else { return record.trigger.clone() };
    let cache = if planned.is_cache_warm { "warm cache" } else { "cold cache" };
    format!("{}, {}", planned.planner, if record.trigger == "planner" { cache } else { &record.trigger })
}

fn net_cost(record: &Record) -> Option<String> {
    let planned = record.planned.as_ref()?;
    let (mark, amount) =
        (if planned.is_measured { "" } else { "~" }, thousands(planned.net_cost.unsigned_abs() as usize));
    if planned.net_cost <= 0 {
        return Some(format!("net saving {mark}{amount}"));
    }
    let requests = (planned.net_cost as f64 / (READ_PRICE * record.tokens_saved.max(1) as f64)).ceil();
    Some(format!("net cost {mark}{amount}, repaid in {}", count(requests as usize, "request")))
}

fn row(record: &Record) -> Vec<String> {
    let outcome = match record.outcome {
        Outcome::Compacted => None,
        Outcome::Stubbed => Some(count(record.results_stubbed as usize, "stub")),
        Outcome::Discarded => Some("a prepared summary was not needed".into()),
        Outcome::NothingToGain => Some("nothing to gain".into()),
        Outcome::Failed if record.fallback.is_some() => Some("recap gave no summary".into()),
        Outcome::Failed => Some(format!("recap gave no summary ({})", record.error.as_deref().unwrap_or_default())),
    };
    let fallback = record.fallback.as_ref().map(|it| format!("{} failed ({})", it.provider, it.kind));
    let archive = record.archive.map(|archive| match archive {
        Archiving::Stored => "archived".into(),
        Archiving::EarlierLost => "archived, but the earlier part is gone".into(),
        Archiving::Forgotten => "not archived, since it was forgotten".into(),
        Archiving::Failed => "could not be archived".into(),
    });
    vec![
        record.id.clone().unwrap_or("-".into()),
        record.time_text(),
        terminal::agent_of(&record.agent, record.caller.as_deref()),
        record.project.as_deref().map_or("-", base_name).into(),
        why(record),
        record.summarizer.clone().unwrap_or("-".into()),
        seconds(record.elapsed_ms),
        thousands(record.model_tokens as usize),
        thousands(record.tokens_saved as usize),
        record.conversation.clone().unwrap_or("-".into()),
        Vec::from_iter([fallback, outcome, net_cost(record), archive].into_iter().flatten()).join("; "),
    ]
}

fn print_totals(totals: &Totals) -> anyhow::Result<()> {
    let figure = |number: u64| thousands(number as usize);
    terminal::print_fields(&[
        ("Compactions", format!("{}, and {} that failed", figure(totals.compactions), figure(totals.failures))),
        ("Fallbacks", figure(totals.fallbacks)),
        ("Archive failures", figure(totals.archive_failures)),
        ("Time", seconds(totals.elapsed_ms)),
        ("Model tokens", figure(totals.model_tokens)),
        ("Tokens saved", figure(totals.tokens_saved)),
    ])
}

fn seconds(milliseconds: u64) -> String {
    format!("{:.2} s", milliseconds as f64 / 1000.0)
}
