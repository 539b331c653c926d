//! Running a plugin that is not installed, with the grants that its author names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use recap_sandbox::{Code, Plugin};

use crate::cli::terminal::{self, Spinner};
use crate::config::{Config, GrantedUrl};
use crate::engine::pipeline::Recap;
use crate::plugins::authoring::{self, build::Build};
use crate::plugins::capabilities::{config_line, grant_for, lacking_header};
use crate::plugins::registry::read_code;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Grant {
    /// Completions from the compaction model
    Llm,
    /// Requests to the addresses in the config and in the plugin's manifest
    Http,
}

pub struct Loaded {
    /// The file itself, or the one that the project's build wrote.
    pub path: PathBuf,
    pub code: Code,
    pub plugin: Arc<Plugin>,
}

/// A build that shows its progress on the terminal.
pub fn build(dir: &Path) -> Build<'_> {
    Build { dir, on_command: Spinner::step, on_output: terminal::note }
}

/// Returns the name of a file or of a project's folder, which is the plugin's id.
pub fn id_at(path: &Path) -> anyhow::Result<String> {
    if path.is_dir() {
        return authoring::id_of(path);
    }
    Ok(path.file_stem().unwrap_or_default().to_string_lossy().into())
}

/// Reads a file, or builds a project and reads the result.
pub async fn read(path: &Path) -> anyhow::Result<(PathBuf, Code)> {
    let _spinner = Spinner::start("building");
    let file = if path.is_dir() { build(path).run().await? } else { path.into() };
    Ok((file.clone(), read_code(&file).await?))
}

pub async fn load(path: &Path, config: &Config) -> anyhow::Result<Loaded> {
    let (id, (path, code)) = (id_at(path)?, read(path).await?);
    let plugin = load_code(&id, &code, config, &path.display()).await?;
    Ok(Loaded { path, code, plugin })
}

pub async fn load_code(
    id: &str,
    code: &Code,
    config: &Config,
    source: &dyn std::fmt::Display,
) -> anyhow::Result<Arc<Plugin>> {
    let settings = config.plugins.get(id);
    settings.problem.clone().map_or(Ok(()), Err)?;
    let _spinner = Spinner::start("loading (a new component or interpreter is compiled once)");
    Plugin::load(id, code, settings.limits).await.map(Arc::new).with_context(|| format!("{source} is no usable plugin"))
}

/// Serves `plugin` with the grants in `config` and those that are `allowed`.
pub fn serving(plugin: &Arc<Plugin>, mut config: Config, allowed: &[Grant]) -> Recap {
    grant(plugin, &mut config, allowed);
    let recap = Recap::with_config(config);
    recap.registry().register(plugin.clone());
    recap
}

pub fn grant(plugin: &Plugin, config: &mut Config, allowed: &[Grant]) {
    let mut settings = config.plugins.get(&plugin.id).clone();
    // A pin applies only to the installed version.
    settings.sha256 = None;
    settings.allow_llm |= allowed.contains(&Grant::Llm);
    if allowed.contains(&Grant::Http) {
        for requested in &plugin.manifest.allow.http {
            if grant_for(&requested.url, &settings).is_none() {
                settings.allow_http.push(GrantedUrl { url: requested.url.clone(), headers: Vec::new() });
            }
        }
    }
    for requested in &plugin.manifest.allow.http {
        if let Some(header) =
            grant_for(&requested.url, &settings).and_then(|granted| lacking_header(requested, granted))
        {
            let line = config_line(&plugin.id, false, std::slice::from_ref(requested));
            terminal::warning(&format!("its requests go without the {header} header. To supply it, configure: {line}"));
        }
    }
    config.plugins.by_id.insert(plugin.id.clone(), settings);
}
