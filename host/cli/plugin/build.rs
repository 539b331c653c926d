//! `recap plugin build`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::json;

use crate::authoring;
use crate::authoring::build::{Build, Progress};
use crate::base::durable;
use crate::capabilities::LlmGrant;
use crate::cli::Options;
use crate::cli::terminal::{self, Spinner};
use crate::config::Config;
use crate::registry::read_component;
use crate::sandbox::{Plugin, Wasm};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin's folder. Its name is the plugin's id
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Also write the component to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also put the component in the first plugin folder
    #[arg(long)]
    install: bool,
}

pub struct Built {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub plugin: Plugin,
}

/// Builds `dir` and proves that the result loads, which also fills the compile cache.
pub async fn build(dir: &Path, config: &Config) -> anyhow::Result<Built> {
    let id = authoring::id_of(dir)?;
    let _spinner = Spinner::start("building");
    let report = |progress: Progress| match progress {
        Progress::Running(command) => Spinner::step(command),
        Progress::Output(line) => terminal::note(line),
    };
    let path = Build { dir, report: &report }.run().await?;
    Spinner::step("compiling the component to machine code");
    let bytes = read_component(&path)?;
    let loaded = Plugin::load(&id, Wasm::new(bytes.clone()).await, config.plugins.get(&id).limits).await;
    let plugin = loaded.with_context(|| format!("{} is no usable plugin", path.display()))?;
    Ok(Built { path, bytes, plugin })
}

pub async fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    let config = options.recap()?.setup().config.clone();
    let Built { mut path, bytes, plugin } = build(&args.dir, &config).await?;
    let id = &plugin.id;
    let folder =
        args.install.then(|| config.plugins.dirs.first().context("recap.pluginDirs is empty. Name a folder in it"));
    let installed = folder.transpose()?.map(|folder| folder.join(format!("{id}.wasm")));
    for target in args.out.into_iter().chain(installed) {
        durable::replace(&target, durable::Access::Public, &bytes)?;
        path = target;
    }
    if options.json {
        return terminal::print_json(&json!({ "id": id, "file": path.display().to_string(), "sha256": plugin.sha256 }));
    }
    let verb = if args.install { "Installed" } else { "Built" };
    terminal::print(&format!("{verb} {} ({})", path.display(), indicatif::HumanBytes(bytes.len() as u64)))?;
    if !args.install {
        return Ok(());
    }
    let settings = config.plugins.get(id);
    let selection = match plugin.is_provider() {
        true => format!("agents: {{ defaults: {{ compaction: {{ provider: \"{id}\" }} }} }}"),
        false => format!("recap: {{ hooks: [\"{id}\"] }}"),
    };
    terminal::print(&format!("To use it, put this in ~/.recap/recap.json:\n  {selection}"))?;
    if plugin.needs_llm() && !settings.allow_llm {
        terminal::print(&format!("It calls the model, so it also needs:\n  {}", LlmGrant::config_line(id)))?;
    }
    if settings.sha256.as_ref().is_some_and(|pin| *pin != plugin.sha256) {
        terminal::warning(&format!("it will be refused until recap.plugins.{id}.sha256 is {}", plugin.sha256));
    }
    Ok(())
}
