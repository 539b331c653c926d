//! `recap plugin build`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use recap_sandbox::{Code, CodeKind, Plugin};
use serde_json::json;

use super::about;
use super::install::Place;
use crate::cli::GlobalOptions;
use crate::cli::terminal::{self, Spinner};
use crate::config::Config;
use crate::os::durable;
use crate::plugins::authoring;
use crate::plugins::authoring::build::Build;
use crate::plugins::registry::read_code;

#[derive(clap::Args)]
pub struct Args {
    /// A project's folder. Its name is the plugin's id
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Also write the component to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also put the component in the plugin folder, in the place of any earlier version and with no pin
    #[arg(long)]
    install: bool,
}

pub struct Built {
    pub path: PathBuf,
    pub code: Code,
    pub plugin: Plugin,
}

/// A build that shows its progress on the terminal.
pub fn shown(dir: &Path) -> Build<'_> {
    Build { dir, on_command: Spinner::step, on_output: terminal::note }
}

/// Builds `dir` and proves that the result loads, which also fills the compile cache.
pub async fn build(dir: &Path, config: &Config) -> anyhow::Result<Built> {
    let id = authoring::id_of(dir)?;
    let _spinner = Spinner::start("building");
    let path = shown(dir).run().await?;
    Spinner::step("compiling the component to machine code");
    let code = read_code(&path).await?;
    let loaded = Plugin::load(&id, &code, config.plugins.get(&id).limits).await;
    let plugin = loaded.with_context(|| format!("{} is no usable plugin", path.display()))?;
    Ok(Built { path, code, plugin })
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let is_script = matches!(CodeKind::of(&args.dir), Some(CodeKind::Script(_)));
    ensure!(!is_script, "a script needs no build. Run `recap plugin install {}`", args.dir.display());
    let config = options.config()?;
    let Built { mut path, code, plugin } = build(&args.dir, &config).await?;
    if let Some(out) = args.out {
        durable::replace(&out, durable::Access::Public, code.bytes())?;
        path = out;
    }
    if args.install {
        let place = Place::of(&plugin.id, &config)?;
        // The file is not pinned, so that its author's own tools may replace it too.
        path = place.installed.put(place.file.as_deref(), code.kind(), code.bytes(), false)?;
    }
    if options.json {
        let file = path.display().to_string();
        return terminal::print_json(&json!({ "id": plugin.id, "file": file, "sha256": plugin.sha256 }));
    }
    let verb = if args.install { "Installed" } else { "Built" };
    terminal::print(&format!("{verb} {} ({})", path.display(), indicatif::HumanBytes(code.bytes().len() as u64)))?;
    if args.install {
        about::print_next_steps(&plugin, &plugin.needs(), &config)?;
    }
    Ok(())
}
