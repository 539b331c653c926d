//! `recap report`.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::GlobalOptions;
use super::terminal::{self, Spinner};
use crate::config::{Config, ConfigSource, EXTRACTIVE, OpenclawPaths};
use crate::engine::pipeline::Recap;
use crate::eval::page::check_path;
use crate::eval::report::{Report, Reporter, page, sources};
use crate::os::durable::{self, Access};

const LIMITS: &str = "A replay cannot know what the agent would have done differently.\n\
                      It counts names and files, which recap lists by rule, and not what a summary means.";

#[derive(clap::Args)]
pub struct Args {
    /// Transcripts, or folders of them. By default the histories of Claude Code, Codex, pi and OpenClaw
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also write a page with a chart of each conversation, and the two summaries side by side
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub async fn run(Args { mut paths, html }: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    html.as_deref().map(check_path).transpose()?;
    for path in &paths {
        ensure!(path.exists(), "there is no file or folder {}. Check the path", path.display());
    }
    if paths.is_empty() {
        paths = sources::usual_folders(&OpenclawPaths::find(options.profile.as_deref(), None));
    }
    crate::os::return_large_buffers();
    recap_sandbox::leave_cache_unchanged();
    let spinner = Spinner::start("looking for conversations");
    let (sources, skipped) = sources::find(&paths);

    let source = ConfigSource { keeps_history: false, ..options.source() };
    let config = Config::load(&source, &mut Vec::new()).or_else(|cause| {
        terminal::warning(&format!("{cause}. The report goes by the defaults"));
        Config::defaults(&source)
    })?;
    let recap = Recap::with_config(config);
    let config = &recap.setup().config;
    recap.registry().get(EXTRACTIVE, &config.plugins).await.with_context(|| format!("cannot use {EXTRACTIVE}"))?;
    let plugins = recap.registry().list(config).await.into_iter();
    let planners = Vec::from_iter(plugins.filter(|it| it.planner && it.error.is_none()).map(|it| it.id));
    spinner.count_bytes(sources.iter().map(|source| source.bytes).sum());
    let report = Reporter { recap: &recap, planners: &planners, progress: &Spinner::advance }.run(&sources, skipped);
    drop(spinner);

    if options.verbose {
        let damaged = report.conversations.iter().filter(|it| it.is_damaged);
        damaged.for_each(|it| {
            terminal::note(&format!("{} has damaged or missing lines. `recap context` names them", it.file))
        });
        report
            .skipped
            .iter()
            .for_each(|it| terminal::note(&format!("skipped {} ({}): {}", it.file, it.kind, it.reason)));
    }
    if let Some(path) = &html {
        // The page is private because it quotes the conversations.
        durable::replace(path, Access::Private, page::render(&report).as_bytes())?;
    }
    if options.json {
        return terminal::print_json(&report);
    }
    if sources.is_empty() && report.skipped.is_empty() {
        return terminal::print(
            "Found no conversation of Claude Code, Codex, pi or OpenClaw. If they are elsewhere, name their folder.",
        );
    }
    show(&report)?;
    let next = match &html {
        Some(path) => format!("{} has each conversation and both summaries.", path.display()),
        None if report.conversations.is_empty() => return terminal::print("--verbose says why each was skipped."),
        None => "--html FILE writes a page with each conversation and both summaries.".into(),
    };
    terminal::print(&format!("{next} `recap setup` connects your agents."))
}

fn show(report: &Report) -> anyhow::Result<()> {
    terminal::print(&report.intro())?;
    if report.conversations.is_empty() {
        return Ok(());
    }
    for section in report.sections() {
        terminal::print_styled(&format!("\n{}", section.title), &console::Style::new().bold())?;
        let table = Some(terminal::table(&section.table)).filter(|table| !table.is_empty());
        table.iter().chain(&section.sentences).try_for_each(|text| terminal::print(text))?;
    }
    terminal::print(&format!("\n{LIMITS}"))
}
