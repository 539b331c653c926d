//! `recap doctor`.

use std::time::Duration;

use anyhow::ensure;
use secrecy::ExposeSecret;
use serde::Serialize;

use super::Options;
use super::terminal::{self, Spinner};
use crate::base::text::{count, thousands};
use crate::config::{BUILTIN, CompactionConfig, Config};
use crate::pipeline::{self, InFile, Recap, Request};
use crate::server::{DEFAULT_URL, token};

#[derive(clap::Args)]
pub struct Args {
    /// Where `recap serve` is expected
    #[arg(long, default_value = DEFAULT_URL, value_parser = super::http_url)]
    url: reqwest::Url,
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
    if let Some(config) = check_config(options, &mut findings) {
        let recap = Recap::with_config(config);
        check_plugins(&recap, &mut findings).await;
        findings.extend(check_provider(&recap).await);
        check_models(&recap, &mut findings).await;
    }
    findings.push(
        check_server(&args.url).await.unwrap_or_else(|error| finding("server", Level::Error, format!("{error:#}"))),
    );
    drop(spinner);

    if options.json {
        terminal::print_json(&findings)?;
    } else {
        for Finding { check, level, message } in &findings {
            let level = serde_json::to_value(level)?;
            terminal::print(&format!("{:8} {check:9} {message}", level.as_str().unwrap_or_default()))?;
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

/// Has it summarize the sample conversation, unless that would cost model tokens.
async fn check_provider(recap: &Recap) -> Option<Finding> {
    let config = recap.setup().config.clone();
    let id = config.provider(None).filter(|id| *id != BUILTIN)?;
    let loaded = recap.registry().get(id, &config.plugins).await;
    if loaded.is_ok_and(|plugin| plugin.needs_llm()) && config.plugins.get(id).allow_llm {
        return Some(finding(
            "provider",
            Level::Ok,
            format!("{id} loads. It was not run, since it may call the model"),
        ));
    }
    let usual = Request::trial(recap, id);
    let request = Request { rules: CompactionConfig { keep_recent_tokens: None, ..usual.rules }, ..usual };
    let trial =
        async { pipeline::run(&request, &mut InFile::new(&mut crate::authoring::cases::sample()?.into())).await };
    Some(match trial.await {
        Ok(report) => finding("provider", Level::Ok, format!("{id} summarized a sample in {} ms", report.elapsed_ms)),
        Err(error) => finding("provider", Level::Error, error),
    })
}

async fn check_models(recap: &Recap, findings: &mut Vec<Finding>) {
    let setup = recap.setup();
    let names = setup.config.summary_models();
    if names.is_empty() {
        let problem =
            "the provider has no model to fall back on, so its failure fails the compaction, except through a bridge";
        findings.push(finding("model", Level::Warning, format!("{problem}. Set agents.defaults.compaction.model")));
    }
    for (position, name) in names.iter().enumerate() {
        let model = setup.models.get(name).await;
        let (name, window) = (&model.name, model.window);
        findings.push(match model.unusable_because() {
            Some(error) => {
                finding("model", if position == 0 { Level::Error } else { Level::Warning }, format!("{name}: {error}"))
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

async fn check_server(url: &reqwest::Url) -> anyhow::Result<Finding> {
    let url = url.as_str().trim_end_matches('/');
    let mut request = reqwest::Client::builder()
        .no_proxy()
        .build()?
        .get(format!("{url}/openapi.json"))
        .timeout(Duration::from_secs(5));
    if let Some(token) = token::find()? {
        request = request.bearer_auth(token.expose_secret());
    }
    let (level, message) = match request.send().await.map(|response| response.status().as_u16()) {
        Ok(200) => (Level::Ok, "answers, and takes the token".into()),
        Ok(401) => (Level::Error, "refuses the token. Give the server and its callers the same RECAP_TOKEN".into()),
        Ok(status) => (Level::Error, format!("answers with status {status}, so it is not recap. Check --url")),
        Err(_) => (Level::Warning, "does not answer. Bridges need it: run `recap serve`, or pass --url".into()),
    };
    Ok(finding("server", level, format!("{url} {message}")))
}
