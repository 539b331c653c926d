//! `recap doctor`.

mod agents;
mod codex;
mod hooks;
mod openclaw;
mod server;

use anyhow::ensure;
use serde::Serialize;

use super::Options;
use super::terminal::{self, Spinner};
use crate::archive::Archive;
use crate::base::text::{count, thousands};
use crate::bridges::Agent;
use crate::config::Config;
use crate::pipeline::Recap;
use server::Route;

#[derive(clap::Args)]
pub struct Args {
    /// The agent to check. By default each that is set up on this machine
    #[arg(id = "target", value_name = "AGENT")]
    agent: Option<Agent>,
    /// Where `recap serve` is expected. By default where the agent's bridge calls it
    #[arg(long, value_parser = super::http_url)]
    url: Option<reqwest::Url>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Note,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    message: String,
}

fn finding(check: &'static str, level: Level, message: impl ToString) -> Finding {
    Finding { check, level, message: message.to_string() }
}

pub async fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    let spinner = Spinner::start("checking");
    let mut findings = Vec::new();
    let (mut present, mut provider) = (Vec::new(), None);
    if let Some(config) = check_config(options, &mut findings) {
        let recap = Recap::with_config(config);
        check_plugins(&recap, &mut findings).await;
        check_models(&recap, &mut findings).await;
        let config = &recap.setup().config;
        findings.extend(config.archive.is_enabled.then(|| check_archive(config)));
        provider.clone_from(&config.compaction.provider);
        for (name, proxy) in config.proxies.by_name.iter().filter_map(|(name, it)| Some((name, it.as_ref().ok()?))) {
            let risk = "An agent behind it cannot reach its model while `recap serve` is down";
            findings.push(finding("proxy", Level::Note, format!("{name} stands for {}. {risk}", proxy.url)));
        }
        present = args.agent.map_or_else(|| agents::present(config), |wanted| vec![wanted]);
        for &agent in &present {
            let route = agents::check(agent, config, &mut findings).await;
            server::check(route, args.url.as_ref(), &mut findings).await;
        }
        let none = "none has a bridge on this machine. `recap bridge` connects one";
        findings.extend(present.is_empty().then(|| finding("agent", Level::Note, none)));
    }
    if present.is_empty() {
        server::check(Route { provider, ..Route::default() }, args.url.as_ref(), &mut findings).await;
    }
    drop(spinner);

    if options.json {
        terminal::print_json(&findings)?;
    } else {
        for Finding { check, level, message } in &findings {
            let level = serde_json::to_value(level)?;
            terminal::print(&format!("{:8} {check:11} {message}", level.as_str().unwrap_or_default()))?;
        }
    }
    let errors = findings.iter().filter(|finding| finding.level == Level::Error).count();
    ensure!(errors == 0, "{} to mend", count(errors, "problem"));
    Ok(())
}

fn check_config(options: &Options, findings: &mut Vec<Finding>) -> Option<Config> {
    let mut files = Vec::new();
    let loaded = Config::load(&options.source(), &mut files);
    let mut config = loaded.map_err(|error| findings.push(finding("config", Level::Error, error))).ok()?;
    let read: std::collections::BTreeSet<_> =
        files.iter().filter(|file| file.exists()).map(|file| file.display().to_string()).collect();
    let read = if read.is_empty() { "no file, so the defaults apply".into() } else { Vec::from_iter(read).join(", ") };
    findings.push(finding("config", Level::Ok, format!("read {read}")));
    findings.extend(
        config
            .warnings
            .drain(..)
            .map(|warning| finding("config", Level::Warning, warning.trim_start_matches("config: "))),
    );
    let live_only = config.live_only_keys();
    if !live_only.is_empty() {
        let scope =
            "recap applies these only in its own live conversations, not in `recap compact` or through a bridge";
        findings.push(finding("config", Level::Note, format!("{scope}: {}", live_only.join(", "))));
    }
    Some(config)
}

fn check_archive(config: &Config) -> Finding {
    match Archive::new(&config.archive).and_then(|archive| Ok((archive.list()?.len(), archive.path))) {
        Ok((kept, path)) => {
            finding("archive", Level::Ok, format!("{} has {}", path.display(), count(kept, "conversation")))
        }
        Err(error) => finding("archive", Level::Warning, error),
    }
}

async fn check_plugins(recap: &Recap, findings: &mut Vec<Finding>) {
    let config = recap.setup().config.clone();
    let plugins = recap.registry().list(&config).await;
    let usable: Vec<_> =
        plugins.iter().filter(|plugin| plugin.error.is_none()).map(|plugin| plugin.id.as_str()).collect();
    findings.push(finding("plugins", Level::Ok, usable.join(", ")));
    let broken = plugins.iter().filter_map(|plugin| Some(format!("{}: {}", plugin.id, plugin.error.as_ref()?)));
    let unknown = config.plugins.by_id.keys().filter(|id| plugins.iter().all(|plugin| plugin.id != **id));
    let unknown = unknown.map(|id| format!("recap.plugins.{id} matches no plugin. Install it, or remove the entry"));
    let deaf = config.plugins.hooks.iter().filter(|id| !plugins.iter().any(|plugin| plugin.id == **id && plugin.hooks));
    let deaf =
        deaf.map(|id| format!("{id} is in recap.hooks but is no plugin with hooks. Install it, or remove it there"));
    findings.extend(broken.chain(unknown).chain(deaf).map(|problem| finding("plugins", Level::Warning, problem)));
}

async fn check_models(recap: &Recap, findings: &mut Vec<Finding>) {
    let setup = recap.setup();
    let names = setup.config.summary_models();
    if names.is_empty() {
        let problem = "there is no model to fall back on, so `recap compact` fails if the provider does";
        findings.push(finding("model", Level::Note, format!("{problem}. Set agents.defaults.compaction.model")));
    }
    for (position, name) in names.iter().enumerate() {
        let model = setup.models.get(name).await;
        let (name, window) = (&model.name, model.window);
        findings.extend(model.warning().map(|warning| finding("model", Level::Warning, warning)));
        findings.push(match model.unusable_because() {
            Some(error) => {
                // Through a bridge, the agent's own summarizer is the fallback.
                let provider = setup.config.compaction.provider.as_deref().filter(|id| *id != crate::config::BUILTIN);
                let is_needed = position == 0 && (provider.is_none() || setup.config.compaction.model.is_some());
                finding("model", if is_needed { Level::Error } else { Level::Warning }, format!("{name}: {error}"))
            }
            None if !model.was_reachable => finding(
                "model",
                Level::Warning,
                format!("{name}: its server did not answer. Start it, or check its baseUrl"),
            ),
            None => finding(
                "model",
                Level::Ok,
                format!("{name} has a window of {} tokens (source: {})", thousands(window.tokens), window.source),
            ),
        });
    }
}
