//! `recap plugin install`, `remove` and `rollback`. None of them edits a config.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use recap_core::FallbackKind;
use recap_sandbox::Plugin;
use serde_json::json;
use url::Url;

use super::{about, check, download, trial};
use crate::cli::{GlobalOptions, terminal};
use crate::config::{Config, parse_sha256};
use crate::os::{durable, http_url};
use crate::plugins::authoring::check_id;
use crate::plugins::registry::{self, Installed, read_code};

#[derive(clap::Args)]
pub struct Args {
    /// A component or a script. Its name is the plugin's id
    #[arg(value_name = "FILE|URL")]
    source: String,
    /// Refuse it unless it has this hash
    #[arg(long, value_name = "HASH", value_parser = hash)]
    sha256: Option<String>,
}

/// Where a plugin is, or would be put.
pub struct Place {
    pub installed: Installed,
    pub file: Option<PathBuf>,
}

impl Place {
    pub fn of(id: &str, config: &Config) -> anyhow::Result<Self> {
        let dirs = &config.plugins.dirs;
        let files = registry::files(dirs);
        let file = match registry::candidates(id, &files)[..] {
            [first, second, ..] => {
                bail!("both {} and {} have the id {id}. Move one away first", first.display(), second.display())
            }
            ref one => one.first().map(|file| file.to_path_buf()),
        };
        let recorded = || dirs.iter().find(|dir| Installed::at(dir, id).has_record()).or(dirs.first());
        let folder = file.as_deref().map(durable::folder).or_else(|| recorded().map(PathBuf::as_path));
        let folder = folder.context("recap.pluginDirs is empty. Name a folder in it")?;
        Ok(Self { installed: Installed::at(folder, id), file })
    }
}

pub async fn install(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config()?;
    let url = http_url(&args.source);
    let name = Path::new(url.as_ref().map_or(args.source.as_str(), Url::path));
    ensure!(url.is_some() || !name.is_dir(), "{0} is a folder. Run `recap plugin build {0} --install`", name.display());
    let id = registry::id_of(name).context("a plugin's name must end in .wasm, .js or .py")?;
    check_id(id)?;
    let code = match &url {
        Some(url) => download::fetch(url, args.sha256.is_some()).await?,
        None => read_code(name).await?,
    };
    if let Some(expected) = args.sha256.filter(|expected| expected != code.sha256()) {
        bail!("its sha256 is {}, not {expected}. Nothing was installed", code.sha256());
    }
    let place = Place::of(id, &config)?;
    let plugin = Arc::new(trial::load_code(id, &code, &config, &name.display()).await?);
    let needs = try_out(&plugin, &config).await.context("nothing was installed")?;

    let file = place.installed.put(place.file.as_deref(), code.kind(), code.bytes(), true)?;
    if options.json {
        about::warn_of_pin(id, code.sha256(), &config);
        return terminal::print_json(&json!({ "id": id, "file": file, "sha256": code.sha256(), "needs": needs }));
    }
    about::print(&plugin, &needs)?;
    terminal::print(&format!("\nInstalled {}, and pinned it to that hash.", file.display()))?;
    if let Some(other) = place.file.filter(|other| *other != file) {
        let other = other.display();
        terminal::print(&format!(
            "It replaces {other}, which had the same id. `recap plugin rollback {id}` undoes that."
        ))?;
    }
    about::print_next_steps(&plugin, &needs, &config)
}

/// Runs the checks with no grant, and returns the grants that it needs.
async fn try_out(plugin: &Arc<Plugin>, config: &Config) -> anyhow::Result<Vec<&'static str>> {
    match plugin.check_settings(config.plugins.get(&plugin.id).for_sandbox()).await {
        // An update must not break a plugin in use. A new plugin only gets a warning, as it has no settings yet.
        Err(unfit) if unfit.kind == FallbackKind::Error && !about::is_in_use(&plugin.id, config) => {
            terminal::warning(&format!("{} was not tried, because {unfit}", plugin.id));
            return Ok(plugin.needs());
        }
        verdict => verdict?,
    }
    let checked = check::check(plugin, config.clone(), &[], Vec::new()).await;
    for (place, case) in checked.cases.iter().enumerate().filter(|(_, case)| !case.passed) {
        let problem = format!("{} fails on {}: {}", plugin.id, case.name, case.error.as_deref().unwrap_or_default());
        // The built-in summarizer can cover the awkward cases, but the first case is ordinary and must pass.
        ensure!(place > 0, problem);
        terminal::warning(&problem);
    }
    Ok(checked.needs)
}

pub fn remove(id: &str, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config()?;
    let place = Place::of(id, &config)?;
    ensure!(place.file.is_some() || !registry::is_reserved(id), "{id} is part of recap, and cannot be removed");
    // A file that was deleted by hand has left its pin behind.
    let file = place.file.clone().or_else(|| place.installed.pinned_file().filter(|_| !id.contains('/')));
    let file =
        file.with_context(|| format!("no plugin with the id {id} is installed. `recap plugin list` shows the ids"))?;
    place.installed.remove(place.file.as_deref())?;
    if let Some(script) = Place::of(id, &config)?.file {
        terminal::warning(&format!("{} has the same id, and serves from now on", script.display()));
    } else if about::is_in_use(id, &config) {
        terminal::warning(&format!(
            "the config still names {id}. Change agents.defaults.compaction.provider, recap.planner or recap.hooks"
        ));
    }
    let text = format!("Removed {}. `recap plugin rollback {id}` brings it back.", file.display());
    options.print(&json!({ "id": id, "file": file.to_string_lossy() }), &text)
}

pub fn roll_back(id: &str, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config()?;
    let place = Place::of(id, &config)?;
    ensure!(!id.contains('/') && place.installed.has_record(), "no earlier version of {id} is kept");
    let (file, version) = place.installed.roll_back(place.file.as_deref())?;
    about::warn_of_pin(id, &version.sha256, &config);
    let text = format!("Restored {} with sha256 {}.", file.display(), version.sha256);
    options.print(&json!({ "id": id, "file": file.to_string_lossy(), "sha256": version.sha256 }), &text)
}

fn hash(text: &str) -> Result<String, &'static str> {
    parse_sha256(text).ok_or("expected 64 hex digits")
}
