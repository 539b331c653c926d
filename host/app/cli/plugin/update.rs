//! `recap plugin update`, and the pull from a registry that it shares with `install`.

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use recap_core::text::count;
use recap_sandbox::Code;
use serde_json::{Value, json};

use super::about;
use super::install::{Candidate, Place};
use crate::cli::GlobalOptions;
use crate::cli::terminal::{self, Spinner};
use crate::config::Config;
use crate::plugins::oci::{Address, Client, Published};
use crate::plugins::registry::{self, OciSource};

#[derive(clap::Args)]
pub struct Args {
    /// The plugins' ids. By default, all that came from a registry
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Accept a version that asks for more grants, is older or needs other settings, without being asked
    #[arg(long)]
    yes: bool,
}

/// The version in the plugin folder, if it came from a registry.
struct Current {
    address: Address,
    sha256: String,
}

impl Current {
    fn of(id: &str, config: &Config) -> Option<Self> {
        let version = Place::of(id, config).ok().filter(|place| place.file.is_some())?.installed.pinned()?;
        Some(Self { address: version.source?.reference.parse().ok()?, sha256: version.sha256 })
    }

    /// A plugin that was installed by its digest alone is meant to stay.
    fn updatable(id: &str, config: &Config) -> Option<Self> {
        Self::of(id, config).filter(|current| current.address.tag().is_some())
    }

    /// Fails if `address` is the tag of the installed version, and now names other content.
    fn refuse_moved_tag(&self, address: &Address, found: &Published) -> anyhow::Result<()> {
        let is_own_tag =
            address.version().and(self.address.tag()).is_some_and(|tag| self.address.with_tag(tag) == *address);
        ensure!(!is_own_tag || found.sha256 == self.sha256, moved_tag(address, found));
        Ok(())
    }
}

fn moved_tag(address: &Address, found: &Published) -> String {
    format!(
        "the tag has moved: {address} now has other content for the version that is installed. \
         If its publisher meant that, install {address}@{}",
        found.digest
    )
}

pub async fn pull(id: &str, address: &Address, config: &Config) -> anyhow::Result<(Code, Option<OciSource>)> {
    let (client, _spinner) = (Client::new(address).await?, Spinner::start("downloading"));
    let found = client.get(address).await?;
    Current::of(id, config).map_or(Ok(()), |current| current.refuse_moved_tag(address, &found))?;
    Ok((client.download(address, &found).await?, Some(source(address, &found))))
}

fn source(address: &Address, found: &Published) -> OciSource {
    let reference = address.tag().map_or_else(|| address.clone(), |tag| address.with_tag(tag));
    OciSource { reference: reference.to_string(), digest: found.digest.clone() }
}

pub async fn run(Args { mut ids, yes }: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let config = options.config()?;
    if ids.is_empty() {
        let files = registry::files(&config.plugins.dirs);
        let follows_a_tag = |id: &&str| Current::updatable(id, &config).is_some();
        ids = files.iter().filter_map(|file| registry::id_of(file)).unique().filter(follows_a_tag).map_into().collect();
    }
    if ids.is_empty() {
        terminal::note("No plugin was installed from a registry's tag, so there is nothing to update.");
    }
    let (mut reports, mut failures) = (Vec::new(), 0);
    for id in &ids {
        reports.push(update(id, yes, options, &config).await.unwrap_or_else(|error| {
            failures += 1;
            terminal::error(&format!("{id} stays as it is: {error:#}"));
            json!({ "id": id, "updated": false, "error": format!("{error:#}") })
        }));
    }
    if options.json {
        terminal::print_json(&reports)?;
    }
    ensure!(failures == 0, "could not update {}", count(failures, "plugin"));
    Ok(())
}

/// Standard output is kept for the JSON, if that was asked for.
fn say(text: String, options: &GlobalOptions) -> anyhow::Result<()> {
    if !options.json {
        return terminal::print(&text);
    }
    terminal::note(&text);
    Ok(())
}

async fn update(id: &str, is_accepted: bool, options: &GlobalOptions, config: &Config) -> anyhow::Result<Value> {
    let current = Current::updatable(id, config);
    let current = current.context("it was not installed from a registry's tag. Install it from oci://HOST/NAME:TAG")?;
    let (client, spinner) = (Client::new(&current.address).await?, Spinner::start("asking the registry"));
    let address = match current.address.version() {
        Some(_) => current.address.newest(&client.tags(&current.address).await?),
        None => current.address.clone(),
    };
    let found = client.get(&address).await.with_context(|| format!("cannot read {address}"))?;
    if found.sha256 == current.sha256 {
        say(format!("{id} is up to date with {address}."), options)?;
        return Ok(json!({ "id": id, "updated": false }));
    }
    current.refuse_moved_tag(&address, &found)?;
    if config.plugins.get(id).sha256.as_ref().is_some_and(|pin| *pin != found.sha256) {
        bail!("recap.plugins.{id}.sha256 pins it. To take {address}, first set that to {}", found.sha256);
    }
    let code = client.download(&address, &found).await?;
    drop(spinner);
    let candidate = Candidate::new(id, code, Some(source(&address, &found)), &address.to_string(), config).await?;
    if let Some(changes) = &candidate.changes {
        // A tag such as `latest` may move, but only to another version.
        let has_same_version = changes.to.is_some() && changes.to == changes.from;
        ensure!(address != current.address || !has_same_version, moved_tag(&address, &found));
        say(format!("{id}, from {address}: {changes}"), options)?;
        // Even a plugin that no config selects may be in use, by a provider that builds on it.
        let is_unfit = candidate.plugin.check_settings(config.plugins.get(id).for_sandbox()).await.is_err();
        let needs_consent = changes.needs_consent() || is_unfit;
        ensure!(
            !needs_consent || is_accepted || terminal::confirm()?,
            "that change needs your consent. To give it, pass --yes"
        );
    }
    candidate.put(config)?;
    say(format!("Updated {id}. `recap plugin rollback {id}` undoes that."), options)?;
    if !options.json && candidate.changes.as_ref().is_some_and(|changes| !changes.grants_added.is_empty()) {
        about::print_next_steps(&candidate.plugin, &candidate.needs, config)?;
    }
    Ok(
        json!({ "id": id, "updated": true, "sha256": found.sha256, "source": source(&address, &found), "changes": candidate.changes }),
    )
}
