//! `recap plugin dev`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use recap_core::FallbackKind;
use recap_core::compaction::{Previous, Unframed};
use recap_sandbox::{CodeKind, Plugin};

use super::scores::{Costs, Scores};
use super::trial::{self, Grant};
use crate::cli::terminal::{self, Spinner};
use crate::cli::{GlobalOptions, compact};
use crate::config::Config;
use crate::engine::pipeline::{self, InFile, Recap, Report, Request};
use crate::plugins::authoring::{self, Language};
use crate::plugins::registry::watch::{Changes, Watched};
use crate::storage::transcript::SharedTranscript;

/// The files and folders that builds write, for a project whose `.gitignore` does not list them.
const BUILD_OUTPUT: [&str; 7] =
    ["target", "dist", "generated", "node_modules", "__pycache__", "Cargo.lock", "package-lock.json"];

#[derive(clap::Args)]
pub struct Args {
    /// A script, or a project's folder
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Use this instead of a sample conversation. It is only read
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
    /// What the summary should favour
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    focus: Option<String>,
    /// Give the provider a grant that the config does not
    #[arg(long, value_enum, value_name = "GRANT")]
    allow: Vec<Grant>,
    /// Show scores for a provider with a grant too. They take several more summaries on each save
    #[arg(long)]
    score: bool,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    if CodeKind::of(&args.path).is_some() {
        ensure!(args.path.exists(), "there is no {0}. Start it with `recap plugin new {0}`", args.path.display());
    } else {
        Language::of(&args.path)?;
    }
    let transcript = match &args.transcript {
        Some(path) => options.open(path)?,
        None => authoring::cases::sample()?,
    };
    let mut scores = Scores::on(&transcript)?;
    let mut costs = Costs::on(args.transcript.as_ref().map(|_| &transcript))?;
    let (mut transcript, mut last_summary) = (SharedTranscript::from(transcript), None);
    loop {
        let mut config_files = Vec::new();
        let config = Config::load(&options.source(), &mut config_files);
        let path = args.path.clone();
        let list = move || sources(&path, &config_files);
        // The fingerprint is taken before the build, so that a save during the build is not missed.
        let (mut changes, built_from) = (Changes::new(list.clone()), fingerprint(&list()));
        let mut saved = std::pin::pin!(async {
            while {
                changes.next().await;
                fingerprint(&list()) == built_from
            } {}
        });

        let loaded = async {
            let config = config?;
            anyhow::Ok((trial::load(&args.path, &config).await?.plugin, config))
        };
        // A new save lets the build finish, but interrupts a spinning provider or its scoring.
        let loaded = loaded.await;
        let showing = async {
            let (plugin, config) = loaded?;
            let recap = trial::serving(&plugin, config, &args.allow);
            if plugin.is_provider || !plugin.is_planner {
                let report = summarize(&recap, &plugin, &args, &mut transcript).await?;
                if options.json {
                    terminal::print(&serde_json::to_string(&report)?)?;
                } else {
                    show(report, &mut last_summary)?;
                    score(&recap, &plugin.id, &args, &mut scores).await?;
                }
            }
            if plugin.is_planner {
                costs.show(&recap, &plugin, options.json).await?;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            shown = showing => match shown {
                Err(error) if terminal::is_closed_pipe(&error) => return Err(error),
                Err(error) => terminal::error(&format!("{error:#}")),
                Ok(()) => {}
            },
            () = &mut saved => continue,
        }
        terminal::note(&format!("\nWatching {} for changes. Ctrl-C stops.", args.path.display()));
        saved.await;
    }
}

async fn score(recap: &Recap, id: &str, args: &Args, scores: &mut Scores) -> anyhow::Result<()> {
    if args.score || recap.setup().config.is_free(id) {
        return scores.show(recap, id).await;
    }
    terminal::note(
        "Scores would take several more calls of the model or the HTTP API on each save. To see them, pass --score.",
    );
    Ok(())
}

async fn summarize(
    recap: &Recap,
    plugin: &Plugin,
    args: &Args,
    transcript: &mut SharedTranscript,
) -> anyhow::Result<Report> {
    Spinner::follow(recap);
    let _spinner = Spinner::start("summarizing");
    let mut request = Request::trial(recap, &transcript.scope, &plugin.id);
    request.options.focus.clone_from(&args.focus);
    // The log has just shown a provider's failure.
    pipeline::run(&request, &mut InFile::new(transcript)).await.map_err(|error| match error.fallback() {
        None => error.into(),
        Some(failure) if failure.kind != FallbackKind::Denied => anyhow!("there is no summary"),
        Some(failure) if failure.message.contains("the llm grant") => anyhow!("to try it first, pass --allow llm"),
        Some(_) => anyhow!("to try it first, name the address in an exported manifest, and pass --allow http"),
    })
}

/// Prints the first summary whole, and each later one as a diff.
fn show(report: Report, last: &mut Option<String>) -> anyhow::Result<()> {
    let (Some(before), Some(now)) = (last.as_ref(), report.summary.as_ref()) else {
        last.clone_from(&report.summary);
        return compact::print(&report);
    };
    // The frame is left out, because its last line changes whenever any other line does.
    let [before, now] = [before, now].map(|summary| Previous::read(summary, Unframed::Unverified).readable());
    let diff = similar::TextDiff::from_lines(&before, &now);
    let diff = diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string();
    terminal::print(if diff.is_empty() { "The summary is unchanged." } else { "What changed in the summary:" })?;
    for line in diff.lines() {
        let style = match line.chars().next() {
            Some('+') => console::Style::new().green(),
            Some('-') => console::Style::new().red(),
            _ => console::Style::new().dim(),
        };
        terminal::print_styled(line, &style)?;
    }
    last.clone_from(&report.summary);
    terminal::print(&format!("Tokens {} in {} ms", compact::tokens(&report), report.elapsed_ms))
}

fn sources(path: &Path, config_files: &[PathBuf]) -> Watched {
    if CodeKind::of(path).is_some() {
        return Watched { files: [&[path.into()], config_files].concat(), folders: Vec::new() };
    }
    let is_source = |entry: &ignore::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !BUILD_OUTPUT.contains(&name.as_ref()) && ![".wasm", ".log", "~"].iter().any(|ending| name.ends_with(ending))
    };
    let mut walk = ignore::WalkBuilder::new(path);
    walk.require_git(false).parents(false).filter_entry(is_source).sort_by_file_name(Ord::cmp);
    let (folders, files): (_, Vec<_>) =
        walk.build().flatten().map(|entry| entry.into_path()).partition(|path| path.is_dir());
    Watched { files: [&files, config_files].concat(), folders }
}

/// Hashes the files' content, so that a build step that rewrites a file unchanged triggers no build.
fn fingerprint(watched: &Watched) -> u64 {
    let mut hasher = DefaultHasher::new();
    for path in watched.files.iter().filter(|path| path.is_file()) {
        (path, std::fs::read(path).ok()).hash(&mut hasher);
    }
    hasher.finish()
}
