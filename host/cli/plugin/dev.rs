//! `recap plugin dev`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::Grant;
use super::build::build;
use crate::authoring::{self, Language};
use crate::cli::terminal::{self, Spinner};
use crate::cli::{Options, compact};
use crate::compaction::{Previous, Unframed};
use crate::config::Config;
use crate::pipeline::{self, InFile, Recap, Report, Request};
use crate::registry::watch::{Changes, Watched};
use crate::transcript::SharedTranscript;

/// What builds write, for a project whose `.gitignore` does not say.
const BUILD_OUTPUT: [&str; 7] =
    ["target", "dist", "generated", "node_modules", "__pycache__", "Cargo.lock", "package-lock.json"];

#[derive(clap::Args)]
pub struct Args {
    /// The provider's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Summarize this instead of a sample conversation. It is only read
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
    /// What the summary should favour
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    focus: Option<String>,
    /// Give the provider a grant that the config does not
    #[arg(long, value_enum, value_name = "GRANT")]
    allow: Vec<Grant>,
}

pub async fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    Language::of(&args.dir)?;
    let id = authoring::id_of(&args.dir)?;
    let mut transcript = SharedTranscript::from(match &args.transcript {
        Some(path) => options.open(path)?,
        None => authoring::cases::sample()?,
    });
    let mut last_summary = None;
    loop {
        let mut config_files = Vec::new();
        let config = Config::load(&options.source(), &mut config_files);
        let dir = args.dir.clone();
        let list = move || sources(&dir, &config_files);
        // Taken before the build, so that a save during it is not missed.
        let (mut changes, built_from) = (Changes::new(list.clone()), fingerprint(&list()));

        match async { attempt(&id, &args, config?, &mut transcript).await }.await {
            Ok(report) if options.json => terminal::print(&serde_json::to_string(&report)?)?,
            Ok(report) => show(report, &mut last_summary)?,
            Err(error) => terminal::error(&format!("{error:#}")),
        }
        terminal::note(&format!("\nWatching {} for changes. Ctrl-C stops.", args.dir.display()));
        while {
            changes.next().await;
            fingerprint(&list()) == built_from
        } {}
    }
}

async fn attempt(
    id: &str,
    args: &Args,
    mut config: Config,
    transcript: &mut SharedTranscript,
) -> anyhow::Result<Report> {
    let mut settings = config.plugins.get(id).clone();
    settings.allow_llm |= args.allow.contains(&Grant::Llm);
    // A pin is for the installed build.
    settings.sha256 = None;
    config.plugins.by_id.insert(id.into(), settings);
    let built = build(&args.dir, &config).await?;

    let recap = Recap::with_config(config);
    recap.registry().register(built.plugin);
    Spinner::follow(&recap);
    let _spinner = Spinner::start("summarizing");
    let request = Request { focus: args.focus.clone(), ..Request::trial(&recap, id) };
    pipeline::run(&request, &mut InFile::new(transcript)).await.map_err(|error| match error.fallback() {
        Some(failure) if failure.kind == crate::base::FallbackKind::Denied => {
            anyhow!("{error}\nOr run this with --allow llm.")
        }
        _ => error.into(),
    })
}

/// The first summary whole, and after that what changed.
fn show(report: Report, last: &mut Option<String>) -> std::io::Result<()> {
    let (Some(before), Some(now)) = (last.as_ref(), report.summary.as_ref()) else {
        last.clone_from(&report.summary);
        return compact::print(&report);
    };
    // The frame's last line differs whenever another does.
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

fn sources(dir: &Path, config_files: &[PathBuf]) -> Watched {
    let is_source = |entry: &ignore::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !BUILD_OUTPUT.contains(&name.as_ref()) && ![".wasm", ".log", "~"].iter().any(|ending| name.ends_with(ending))
    };
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.require_git(false).parents(false).filter_entry(is_source).sort_by_file_name(Ord::cmp);
    let (folders, files): (_, Vec<_>) =
        walk.build().flatten().map(|entry| entry.into_path()).partition(|path| path.is_dir());
    Watched { files: [&files, config_files].concat(), folders }
}

/// By content, so that a build step that writes the same file again starts no build.
fn fingerprint(watched: &Watched) -> u64 {
    let mut hasher = DefaultHasher::new();
    for path in watched.files.iter().filter(|path| path.is_file()) {
        (path, std::fs::read(path).ok()).hash(&mut hasher);
    }
    hasher.finish()
}
