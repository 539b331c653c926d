//! `recap compact`.

use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use recap_core::compaction::Mode;
use recap_core::conversation::Identity;
use recap_core::formats::request::Document;
use recap_core::formats::wire::{self, ARRAY_FORMATS, Format};
use recap_core::text::{count, thousands};
use recap_core::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

use super::GlobalOptions;
use super::terminal::{self, Spinner};
use crate::config::Scope;
use crate::engine::pipeline::remote::{ArrayOptions, Options};
use crate::engine::pipeline::{COMMAND_LINE, CompactOptions, Recap, Report};
use crate::storage::archive::Archive;
use crate::storage::transcript::scope_of;

const MAX_ARRAY_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A transcript that no agent has open, or `-` for a message array on stdin. A transcript of Claude Code or Codex needs --dry-run or --output
    file: PathBuf,
    /// The provider to use instead of the configured one; `builtin` is the built-in summarizer, which calls your model
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    /// What the summary should favour
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    focus: Option<String>,
    /// Show the result, and store nothing
    #[arg(long, conflicts_with = "output")]
    dry_run: bool,
    /// Write a compacted copy to this new file instead
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The format of a message array, instead of telling it from the shape
    #[arg(long, value_parser = format_parser())]
    format: Option<Format>,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let recap = options.recap()?;
    let is_array = args.file.as_os_str() == "-";
    if args.provider.is_none() {
        note_default(&recap, &if is_array { Scope::Api } else { scope_of(&args.file) });
    }
    if is_array {
        return compact_array(&recap, args, options).await;
    }
    ensure!(args.format.is_none(), "--format is for a message array on stdin. A transcript is told by its content");
    Spinner::follow(&recap);

    let request = CompactOptions {
        provider: args.provider,
        focus: args.focus,
        dry_run: args.dry_run,
        output: args.output,
        session: options.session.clone(),
    };
    let spinner = Spinner::start("compacting");
    let cancelled = CancellationToken::new();
    let interrupt = async {
        let _ = tokio::signal::ctrl_c().await;
        cancelled.cancel();
        std::future::pending().await
    };
    let outcome = tokio::select! {
        biased;
        never = interrupt => never,
        outcome = recap.compact_until(&args.file, &request, cancelled.clone()) => outcome,
    };
    let report = outcome.map_err(|error| match error.kind() {
        _ if cancelled.is_cancelled() => anyhow!("cancelled; the transcript is unchanged"),
        ErrorKind::Model | ErrorKind::Timeout => {
            anyhow!("{}\nThe transcript is unchanged.", without_shown_cause(&error))
        }
        _ => error.into(),
    })?;
    drop(spinner);
    warn_of(&report);
    if options.json { terminal::print_json(&report) } else { print(&report) }
}

fn note_default(recap: &Recap, scope: &Scope) {
    let has_choice = |scope: &Scope| {
        let config = &recap.setup_for(scope).config;
        config.compaction.provider.is_some() || !config.summary_models().is_empty()
    };
    if !has_choice(scope) {
        let whose = if has_choice(&Scope::OPENCLAW) { format!(" in {}", scope.section()) } else { String::new() };
        terminal::note(&format!(
            "No provider or model is configured{whose}, so the bundled extractive provider summarizes."
        ));
    }
}

/// Prints what it read, a bare array or a whole request, with its messages compacted.
async fn compact_array(recap: &Recap, args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    ensure!(args.output.is_none(), "a message array goes to standard output. Redirect that instead of using --output");
    let mut input = Vec::new();
    std::io::stdin().take(MAX_ARRAY_BYTES + 1).read_to_end(&mut input)?;
    ensure!(input.len() as u64 <= MAX_ARRAY_BYTES, "the input is over the limit of {} MiB", MAX_ARRAY_BYTES >> 20);
    let document = Document::parse(&input)
        .map_err(|error| anyhow!("{error}. Pass one message array, or a transcript by its path"))?;

    // The other fields belong to the model service, which may give `provider` a meaning of its own.
    let own = ["keepRecentTokens", "window", "format", "maxChars", "dryRun", "conversation"];
    document.refuse_misspelt(&own)?;
    let (request_options, of_array): (Options, ArrayOptions) =
        (document.options(|name| own.contains(&name))?, document.options(|name| own.contains(&name))?);
    let request_options = (
        Options {
            provider: args.provider,
            focus: args.focus,
            dry_run: args.dry_run || request_options.dry_run,
            ..request_options
        },
        ArrayOptions {
            window: options.window.or(of_array.window),
            format: args.format.or(of_array.format),
            ..of_array
        },
    );
    let compacted = recap
        .compact_array(&document, request_options, &Identity::of_agent(COMMAND_LINE), None)
        .await
        .map_err(|error| anyhow!(without_shown_cause(&error)))?;
    if compacted.report.archive.is_some() {
        // The archive is scrubbed here, because there may be no server to do it hourly.
        recap.tidy_archive(Archive::scrub).await;
    }
    warn_of(&compacted.report);
    if options.json {
        return terminal::print_json(&compacted);
    }
    terminal::note(&match &compacted.report.reason {
        Some(reason) => format!("Nothing to gain: {reason}."),
        None => format!("Tokens {}", tokens(&compacted.report)),
    });
    Ok(writeln!(std::io::stdout(), "{}", compacted.result.applied_to(&document))?)
}

/// Returns the error's text without the cause of a provider's failure, which a warning has already shown.
fn without_shown_cause(error: &Error) -> String {
    let text = error.to_string();
    let Some(failure) = error.fallback() else { return text };
    text.replacen(&failure.to_string(), "the provider failed, as the warning above says.", 1)
}

fn warn_of(report: &Report) {
    if report.unknown_blocks > 0 {
        let blocks = count(report.unknown_blocks, "block");
        terminal::warning(&format!("{blocks} of a type that recap does not know went to the summarizer as text"));
    }
    if report.thinking_removed > 0 {
        let blocks = count(report.thinking_removed, "block");
        terminal::warning(&format!(
            "the kept messages lost {blocks} of signed thinking, which Anthropic refuses once earlier messages change"
        ));
    }
    if report.over_window {
        terminal::warning(&format!(
            "the context still has {} tokens, which is over the window. Shorten what is kept, or use a larger model",
            thousands(report.tokens_after)
        ));
    }
}

pub fn print(report: &Report) -> anyhow::Result<()> {
    let Some(summary) = &report.summary else {
        let (reason, tokens) = (report.reason.as_deref().unwrap_or_default(), thousands(report.tokens_before));
        return terminal::print(&format!("Nothing to gain: {reason}. The context stays at {tokens} tokens."));
    };
    terminal::print(&format!("{summary}\n\n{}", "─".repeat(60)))?;
    let mode = if report.mode == Mode::Safeguard { "safeguard" } else { "default" };
    let mut fields = vec![
        ("Tokens", tokens(report)),
        (
            "Messages",
            format!("{} summarized, {} kept", thousands(report.messages_summarized), thousands(report.messages_kept)),
        ),
        ("Summarizer", format!("{}, in {mode} mode", report.summarizer.as_deref().unwrap_or_default())),
    ];
    fields.extend(
        report
            .fallback
            .as_ref()
            .map(|fallback| ("Fallback", format!("from {} ({})", fallback.provider, fallback.kind))),
    );
    if let Some(model) = &report.usage.model {
        let (input, output) = (thousands(report.usage.input_tokens), thousands(report.usage.output_tokens));
        fields.push((
            "Model",
            format!("{model}: {}, {input} tokens in, {output} out", count(report.usage.calls, "call")),
        ));
    }
    fields.push(("Time", format!("{:.2} s", report.elapsed_ms as f64 / 1000.0)));
    fields.push(match &report.transcript {
        Some(path) if !report.dry_run => ("Written to", path.display().to_string()),
        _ => ("Dry run", "nothing was written".into()),
    });
    terminal::print_fields(&fields)
}

pub fn tokens(report: &Report) -> String {
    let saved = 100 * report.tokens_before.saturating_sub(report.tokens_after) / report.tokens_before.max(1);
    format!("{} → {} ({saved}% less)", thousands(report.tokens_before), thousands(report.tokens_after))
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    let values = ARRAY_FORMATS.map(|format| PossibleValue::new(format.name()).help(format.title()));
    PossibleValuesParser::new(values).try_map(|name| wire::named(&name))
}
