//! `recap status`.

use std::path::PathBuf;

use recap_core::compaction::Trigger;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::{Tail, split_turn, tokens};
use recap_core::conversation::main_label;
use recap_core::formats::foreign::ForeignFormat;
use recap_core::text::{count, one_line, thousands};
use serde::Serialize;

use super::{GlobalOptions, terminal};
use crate::engine::llm::Window;

#[derive(clap::Args)]
pub struct Args {
    /// A transcript of OpenClaw, pi, Claude Code or Codex
    file: PathBuf,
    /// Read all of a large file, to count every compaction and find damage before the context
    #[arg(long)]
    whole: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    transcript: String,
    /// The agent that wrote the transcript, or `None` for OpenClaw and pi.
    agent: Option<ForeignFormat>,
    version: Option<u32>,
    bytes: u64,
    unread_bytes: u64,
    messages: usize,
    compactions: usize,
    /// Whether `compactions` is exact. If not, there may be more in the `unread_bytes`.
    compactions_exact: bool,
    tokens: usize,
    window: usize,
    window_source: &'static str,
    threshold: usize,
    model: Option<String>,
    provider: Option<String>,
    summary_model: Option<SummaryModel>,
    cut: Cut,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SummaryModel {
    name: String,
    window: usize,
    window_source: &'static str,
}

/// What `recap compact` would do.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cut {
    messages_summarized: usize,
    messages_kept: usize,
    tokens_kept: usize,
    first_kept_entry_id: Option<String>,
    splits_turn: bool,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let recap = options.recap()?;
    let setup = recap.setup_for(&crate::storage::transcript::scope_of(&args.file));
    let config = &setup.config;
    if let Some(id) = config.provider(None).filter(|id| *id != crate::config::BUILTIN)
        && let Err(failure) = recap.registry().check_id(id, &config.plugins).await
    {
        terminal::warning(&format!("the provider {id} cannot be used: {}", failure.message));
    }
    let transcript = if args.whole { options.open(&args.file) } else { options.open_context(&args.file) }?;
    let context = transcript.context()?;
    let Window { tokens: window, source: window_source } = setup.models.conversation_window().await;
    let budget = Budget::new(&config.compaction, window);
    let items: Vec<_> = context.conversation().collect();
    let shapes = context.shapes();
    let cut = Tail::new(&config.compaction, budget, Trigger::Manual).start(&shapes);
    let mut summary_model = None;
    if let Some(name) = config.summary_models().first() {
        let model = setup.models.get(name).await;
        summary_model = Some(SummaryModel {
            name: model.name.clone(),
            window: model.window.tokens,
            window_source: model.window.source,
        });
    }
    let compactions = transcript.compactions(&context);
    let status = Status {
        transcript: transcript.path().display().to_string(),
        agent: transcript.agent(),
        version: transcript.agent().is_none().then(|| transcript.version()),
        bytes: transcript.bytes(),
        unread_bytes: transcript.unread_bytes(),
        messages: context.message_count(),
        compactions: compactions.count,
        compactions_exact: compactions.is_exact,
        tokens: context.tokens(),
        window,
        window_source,
        threshold: budget.threshold(),
        model: config.models.conversation.first().cloned(),
        provider: config.provider(None).map(String::from),
        summary_model,
        cut: Cut {
            messages_summarized: cut,
            messages_kept: items.len() - cut,
            tokens_kept: tokens(&shapes[cut..]),
            first_kept_entry_id: items.get(cut).map(|item| transcript.id(item.entry)).transpose()?,
            splits_turn: split_turn(&shapes, cut).is_some(),
        },
        warnings: transcript.warnings_in(&context),
    };
    status.warnings.iter().for_each(|warning| terminal::warning(warning));
    if options.json {
        return terminal::print_json(&status);
    }
    let first_kept = items.get(cut).map(|item| transcript.message(item)).transpose()?;
    let first_kept = first_kept.map(|message| format!("{}: {}", main_label(&message), one_line(&message.body(), 60)));
    print(&status, first_kept)
}

fn print(status: &Status, first_kept: Option<String>) -> anyhow::Result<()> {
    let Status { cut, window, tokens, .. } = status;
    let model = status.model.as_deref().unwrap_or("no model is configured");
    let format =
        status.agent.map_or_else(|| format!("version {}", status.version.unwrap_or(1)), |agent| agent.to_string());
    let compactions = match status.compactions_exact {
        true => status.compactions.to_string(),
        false => format!("at least {} (--whole counts those further back)", status.compactions),
    };
    let mut fields = vec![
        ("Transcript", format!("{} ({format}, {})", status.transcript, indicatif::HumanBytes(status.bytes))),
        (
            "Context",
            format!(
                "{} of {} tokens ({}%) in {}",
                thousands(*tokens),
                thousands(*window),
                100 * tokens / window,
                count(status.messages, "message")
            ),
        ),
        ("Window", format!("{} tokens (source: {}; {model})", thousands(*window), status.window_source)),
        ("Compactions", compactions),
        ("Summarizer", status.provider.clone().unwrap_or_else(|| crate::config::BUILTIN.into())),
    ];
    fields.extend(status.summary_model.as_ref().map(|model| {
        (
            "Summary model",
            format!(
                "{}, with a window of {} tokens (source: {})",
                model.name,
                thousands(model.window),
                model.window_source
            ),
        )
    }));
    let summarized = count(cut.messages_summarized, "message");
    fields.push((
        "Cut",
        match (cut.messages_summarized, &first_kept) {
            (0, _) => "nothing to summarize".into(),
            (_, None) => format!("summarizes {summarized} and keeps none (keepRecentTokens sets a tail)"),
            (_, Some(_)) => {
                let place = if cut.splits_turn { ", inside a turn" } else { "" };
                format!(
                    "summarizes {summarized} and keeps {} ({} tokens){place}",
                    thousands(cut.messages_kept),
                    thousands(cut.tokens_kept)
                )
            }
        },
    ));
    fields.extend(first_kept.filter(|_| cut.messages_summarized > 0).map(|message| ("First kept", message)));
    terminal::print_fields(&fields)
}
