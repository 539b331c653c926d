//! Running a plugin that is not installed, with the grants that its author names.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use recap_sandbox::{Code, Plugin};

use super::about::lacking_header;
use crate::cli::terminal::{self, Spinner};
use crate::config::{Config, GrantedUrl};
use crate::engine::pipeline::Recap;
use crate::plugins::capabilities::{config_line, grant_for};
use crate::plugins::registry::{id_of, read_code};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Grant {
    /// Completions from the compaction model
    Llm,
    /// Requests to the addresses in the config and in the plugin's manifest
    Http,
}

/// Loads the plugin in `file`, whose name is the plugin's id.
pub async fn load(file: &Path, config: &Config) -> anyhow::Result<Plugin> {
    let code = read_code(file).await?;
    load_code(id_of(file).context("its name must be UTF-8")?, &code, config, &file.display()).await
}

pub async fn load_code(
    id: &str,
    code: &Code,
    config: &Config,
    source: &dyn std::fmt::Display,
) -> anyhow::Result<Plugin> {
    let settings = config.plugins.get(id);
    settings.problem.clone().map_or(Ok(()), Err)?;
    let _spinner = Spinner::start("loading (a new component or interpreter is compiled once)");
    Plugin::load(id, code, settings.limits).await.with_context(|| format!("{source} is no usable plugin"))
}

/// Serves `plugin` with the grants in `config` and those that are `allowed`.
pub fn serving(plugin: &Arc<Plugin>, mut config: Config, allowed: &[Grant]) -> Recap {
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
    let recap = Recap::with_config(config);
    recap.registry().register(plugin.clone());
    recap
}
