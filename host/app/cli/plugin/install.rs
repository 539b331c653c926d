//! `recap plugin install`, `remove` and `rollback`. None of them edits a config.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use recap_core::FallbackKind;
use recap_sandbox::{Code, Plugin};
use serde_json::json;

use super::changes::Changes;
use super::{about, check, download, trial, update};
use crate::cli::{GlobalOptions, terminal};
use crate::config::{Config, parse_sha256};
use crate::os::{durable, http_url};
use crate::plugins::authoring::check_id;
use crate::plugins::oci::Address;
use crate::plugins::registry::{self, Installed, OciSource, Pin, Registry};

#[derive(clap::Args)]
pub struct Args {
    /// A component, a script, a project's folder, a URL or oci://HOST/NAME:TAG
    #[arg(value_name = "PATH|URL")]
    source: String,
    /// The plugin's id, instead of the name in its path
    #[arg(long, value_name = "NAME")]
    id: Option<String>,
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

/// A plugin that has passed its checks, and can be put in place.
pub struct Candidate {
    pub plugin: Arc<Plugin>,
    code: Code,
    source: Option<OciSource>,
    pub needs: Vec<&'static str>,
    /// How it differs from the version that it would replace.
    pub changes: Option<Changes>,
}

pub async fn install(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let (config, url, path) = (options.config()?, http_url(&args.source), Path::new(&args.source));
    let address = Address::is_meant_by(&args.source).then(|| args.source.parse::<Address>()).transpose()?;
    let (name, shown) = match (&address, &url) {
        (Some(address), _) => (address.name().into(), address.to_string()),
        (_, Some(url)) => (trial::id_at(url.path().as_ref())?, url.path().into()),
        _ if !path.exists() && args.source.contains(':') => {
            bail!("that is no file. A registry's address starts with oci://")
        }
        _ => (trial::id_at(path)?, args.source.clone()),
    };
    let id = args.id.unwrap_or(name);
    check_id(&id).map_err(|error| anyhow!("{error}. To install it under another id, pass --id NAME"))?;
    let (code, source) = match (&address, &url) {
        (Some(address), _) => {
            update::pull(&id, address, &config).await.with_context(|| format!("cannot install {address}"))?
        }
        (_, Some(url)) => (download::fetch(url, args.sha256.is_some()).await?, None),
        _ => (trial::read(path).await?.1, None),
    };
    if let Some(expected) = args.sha256.filter(|expected| expected != code.sha256()) {
        bail!("its sha256 is {}, not {expected}. Nothing was installed", code.sha256());
    }
    let candidate = Candidate::new(&id, code, source, &shown, &config).await?;
    let (replaced, file) = (Place::of(&id, &config)?.file, candidate.put(&config)?);
    let Candidate { plugin, needs, changes, source, .. } = candidate;
    if options.json {
        about::warn_of_pin(&id, &plugin.sha256, &config);
        let report = json!({ "id": id, "file": file, "sha256": plugin.sha256, "needs": needs, "source": source, "changes": changes });
        return terminal::print_json(&report);
    }
    about::print(&plugin, &needs)?;
    terminal::print(&format!("\nInstalled {}, and pinned it to that hash.", file.display()))?;
    if let Some(OciSource { reference, digest }) = source {
        terminal::print(&format!("It came from {reference}, with the digest {digest}."))?;
    }
    if let Some(other) = replaced.filter(|other| *other != file) {
        terminal::print(&format!("It replaces {}, which had the same id.", other.display()))?;
    }
    if let Some(changes) = changes {
        terminal::print(&format!("{changes}\n`recap plugin rollback {id}` undoes that."))?;
    }
    about::print_next_steps(&plugin, &needs, &config)
}

impl Candidate {
    pub async fn new(
        id: &str,
        code: Code,
        source: Option<OciSource>,
        shown: &str,
        config: &Config,
    ) -> anyhow::Result<Self> {
        let is_present = Place::of(id, config)?.file.is_some();
        let plugin = trial::load_code(id, &code, config, &shown).await?;
        let needs = try_out(&plugin, config).await.context("nothing was installed")?;
        let changes = match Registry::default().get(id, &config.plugins).await {
            Ok(old) if old.sha256 == plugin.sha256 => None,
            // A script shows some of its needs only when it runs.
            Ok(old) => {
                let needed = check::check(&old, config.clone(), &[], Vec::new()).await.needs;
                Some(Changes::between(Some((&old, &needed)), (&plugin, &needs)))
            }
            Err(_) => is_present.then(|| Changes::between(None, (&plugin, &needs))),
        };
        Ok(Self { plugin, code, source, needs, changes })
    }

    pub fn put(&self, config: &Config) -> anyhow::Result<PathBuf> {
        let (Place { installed, file }, pin) = (Place::of(&self.plugin.id, config)?, Pin::Hash(self.source.clone()));
        Ok(installed.put(file.as_deref(), self.code.kind(), self.code.bytes(), pin)?)
    }
}

/// Runs the checks with no grant, and returns the grants that it needs.
pub async fn try_out(plugin: &Arc<Plugin>, config: &Config) -> anyhow::Result<Vec<&'static str>> {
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
