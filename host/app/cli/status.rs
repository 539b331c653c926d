//! `recap status`.

use std::path::PathBuf;

use recap_core::compaction::Trigger;
use recap_core::compaction::budget::Budget;
use recap_core::compaction::cut::{self, Tail, split_turn};
use recap_core::text::{count, one_line, thousands};
use serde::Serialize;
use serde_json::json;

use super::{GlobalOptions, terminal};
use crate::config::BUILTIN;
use crate::engine::llm::Window;

#[derive(clap::Args)]
pub struct Args {
    /// A transcript of OpenClaw, pi, Claude Code or Codex
    file: PathBuf,
    /// Read all of a large file, to count every compaction and find damage before the context
    #[arg(long)]
    whole: bool,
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
    if let Some(id) = config.provider(None).filter(|id| *id != BUILTIN)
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
    let start = Tail::new(&config.compaction, budget, Trigger::Manual).start(&shapes);
    let summary_model = match config.summary_models().first() {
        Some(name) => Some(setup.models.get(name).await),
        None => None,
    };
    let (model, compactions) = (config.models.conversation.first(), transcript.compactions(&context));
    let cut = Cut {
        messages_summarized: start,
        messages_kept: items.len() - start,
        tokens_kept: cut::tokens(&shapes[start..]),
        first_kept_entry_id: items.get(start).map(|item| transcript.id(item.entry)).transpose()?,
        splits_turn: split_turn(&shapes, start).is_some(),
    };
    let (path, tokens, messages) = (transcript.path().display(), context.tokens(), context.message_count());
    let warnings = transcript.warnings_in(&context);
    warnings.iter().for_each(|warning| terminal::warning(warning));

    if options.json {
        let summary_model = summary_model
            .map(|it| json!({ "name": it.name, "window": it.window.tokens, "windowSource": it.window.source }));
        return terminal::print_json(&json!({
            "transcript": path.to_string(),
            // It is null for OpenClaw and pi.
            "agent": transcript.agent(),
            "version": transcript.agent().is_none().then(|| transcript.version()),
            "bytes": transcript.bytes(),
            "unreadBytes": transcript.unread_bytes(),
            "messages": messages,
            "compactions": compactions.count,
            // If the count is not exact, there may be more compactions in the unread bytes.
            "compactionsExact": compactions.is_exact,
            "tokens": tokens,
            "window": window,
            "windowSource": window_source,
            "threshold": budget.threshold(),
            "model": model,
            "provider": config.provider(None),
            "summaryModel": summary_model,
            "cut": cut,
            "warnings": warnings,
        }));
    }

    let format = transcript.agent().map_or_else(|| format!("version {}", transcript.version()), |it| it.to_string());
    let model = model.map_or("no model is configured", String::as_str);
    let compactions = match compactions.is_exact {
        true => compactions.count.to_string(),
        false => format!("at least {} (--whole counts those further back)", compactions.count),
    };
    let (percent, window) = (100 * tokens / window, thousands(window));
    let mut fields = vec![
        ("Transcript", format!("{path} ({format}, {})", indicatif::HumanBytes(transcript.bytes()))),
        ("Context", format!("{} of {window} tokens ({percent}%) in {}", thousands(tokens), count(messages, "message"))),
        ("Window", format!("{window} tokens (source: {window_source}; {model})")),
        ("Compactions", compactions),
        ("Summarizer", config.provider(None).unwrap_or(BUILTIN).into()),
    ];
    if let Some(model) = summary_model {
        let (name, window, source) = (&model.name, thousands(model.window.tokens), model.window.source);
        fields.push(("Summary model", format!("{name}, with a window of {window} tokens (source: {source})")));
    }
    fields.push(("Cut", describe(&cut)));
    if let Some(message) = items.get(start).map(|item| transcript.message(item)).transpose()?.filter(|_| start > 0) {
        fields.push(("First kept", format!("{}: {}", transcript.label(&message), one_line(&message.body(), 60))));
    }
    terminal::print_fields(&fields)
}

fn describe(cut: &Cut) -> String {
    let summarized = count(cut.messages_summarized, "message");
    let place = if cut.splits_turn { ", inside a turn" } else { "" };
    match (cut.messages_summarized, cut.messages_kept) {
        (0, _) => "nothing to summarize".into(),
        (_, 0) => format!("summarizes {summarized} and keeps none (keepRecentTokens sets a tail)"),
        (_, kept) => {
            let (kept, tokens) = (thousands(kept), thousands(cut.tokens_kept));
            format!("summarizes {summarized} and keeps {kept} ({tokens} tokens){place}")
        }
    }
}
