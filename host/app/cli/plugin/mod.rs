//! `recap plugin`: the commands that manage installed plugins, and those for writing one.

mod about;
mod build;
mod changes;
mod check;
mod dev;
mod download;
mod install;
mod list;
mod publish;
mod scores;
mod setup;
pub(super) mod trial;
mod update;

use std::path::{Path, PathBuf};

use recap_sandbox::{CodeKind, ScriptLanguage, python};

use super::{GlobalOptions, terminal};
use crate::plugins::authoring::Language;
use crate::plugins::authoring::scaffold::{self, Kind};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the plugins' ids, files, grants and load errors
    List,
    /// Start a provider or a planner of your own
    New {
        /// NAME.js or NAME.py for a script, or a new folder for a project. The name is the plugin's id
        #[arg(value_name = "PATH")]
        path: PathBuf,
        /// The language of a project
        #[arg(long, value_enum, default_value = "rust")]
        lang: Language,
        /// Start a planner, which chooses when to compact, instead of a provider. It can be a script or a Rust project
        #[arg(long)]
        planner: bool,
    },
    /// Rerun a plugin on every save, with its scores
    Dev(dev::Args),
    /// Build a project into one file
    Build(build::Args),
    /// Try a plugin on awkward requests and on your own transcripts
    Check(check::Args),
    /// Check a plugin, put it in the plugin folder and pin it
    Install(install::Args),
    /// Install the newest version of plugins that came from a registry
    Update(update::Args),
    /// Check a plugin and push it to an OCI registry
    Publish(publish::Args),
    /// Take a plugin out of the plugin folder
    Remove {
        /// The plugin's id
        id: String,
    },
    /// Go back to the version before the last install, update or removal
    Rollback {
        /// The plugin's id
        id: String,
    },
    /// Build the interpreter that Python scripts need
    Setup {
        /// The interpreter to build. JavaScript's is part of recap
        #[arg(value_enum)]
        interpreter: setup::Interpreter,
    },
}

pub async fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    match command {
        Command::List => list::run(options).await,
        Command::New { path, lang, planner } => {
            new(&path, lang, if planner { Kind::Planner } else { Kind::Provider }, options)
        }
        Command::Dev(args) => tokio::select! {
            biased;
            interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
            outcome = dev::run(args, options) => outcome,
        },
        Command::Build(args) => build::run(args, options).await,
        Command::Check(args) => check::run(args, options).await,
        Command::Install(args) => install::install(args, options).await,
        Command::Update(args) => update::run(args, options).await,
        Command::Publish(args) => publish::run(args, options).await,
        Command::Remove { id } => install::remove(&id, options),
        Command::Rollback { id } => install::roll_back(&id, options),
        Command::Setup { interpreter: setup::Interpreter::Python } => setup::python(options).await,
    }
}

fn new(path: &Path, language: Language, kind: Kind, options: &GlobalOptions) -> anyhow::Result<()> {
    let shown = path.display().to_string();
    let shows = if kind == Kind::Planner { "shows its cost on every save" } else { "shows its summary on every save" };
    let mut steps = vec![(format!("dev {shown}"), shows)];
    let (id, key, is_python) = match CodeKind::of(path) {
        Some(CodeKind::Script(it)) => (scaffold::create_script(path, it, kind)?, "file", it == ScriptLanguage::Python),
        _ if path.extension().is_some() => {
            anyhow::bail!("a script's name ends in .js or .py. For TypeScript or Rust, name a folder and pass --lang")
        }
        _ => (scaffold::create(path, language, kind)?, "dir", language == Language::Python),
    };
    if is_python && python::find().is_none() {
        steps.insert(0, ("setup python".into(), "builds the interpreter, once"));
    }
    if options.json {
        return terminal::print_json(&serde_json::json!({ "id": id, key: shown }));
    }
    steps.push((format!("install {shown}"), "puts it where recap finds it"));
    let rows =
        Vec::from_iter(steps.iter().map(|(step, why)| vec![format!("  recap plugin {step}"), format!("# {why}")]));
    terminal::print(&format!("Created the {kind} {id}. Next:\n{}", terminal::table(&rows)))
}
