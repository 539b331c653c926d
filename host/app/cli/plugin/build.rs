//! `recap plugin build`.

use std::path::PathBuf;

use anyhow::ensure;
use recap_sandbox::CodeKind;
use serde_json::json;

use super::about;
use super::install::Place;
use super::trial::{self, Loaded};
use crate::cli::{GlobalOptions, terminal};
use crate::os::durable;
use crate::plugins::authoring::{Language, check_id};
use crate::plugins::registry::Pin;

#[derive(clap::Args)]
pub struct Args {
    /// A project's folder. Its name is the plugin's id
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Also write the result to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also put it in the plugin folder, in the place of any earlier version and with no pin
    #[arg(long)]
    install: bool,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let is_script = matches!(CodeKind::of(&args.dir), Some(CodeKind::Script(_)));
    ensure!(!is_script, "a script needs no build. Run `recap plugin install {}`", args.dir.display());
    Language::of(&args.dir)?;
    check_id(&trial::id_at(&args.dir)?)?;
    let config = options.config()?;
    let Loaded { mut path, code, plugin } = trial::load(&args.dir, &config).await?;
    if let Some(out) = args.out {
        let ending = code.kind().extension();
        ensure!(
            CodeKind::of(&out).is_none_or(|kind| kind == code.kind()),
            "the build is a .{ending} file, so --out must end in that"
        );
        durable::replace(&out, durable::Access::Public, code.bytes())?;
        path = out;
    }
    if args.install {
        let place = Place::of(&plugin.id, &config)?;
        // The file is not pinned, so that its author's own tools may replace it too.
        path = place.installed.put(place.file.as_deref(), code.kind(), code.bytes(), Pin::None)?;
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
