//! `recap doctor`.

use anyhow::ensure;
use recap_core::text::count;

use super::GlobalOptions;
use super::terminal::{self, Spinner};
use crate::agents::doctor::{self, Finding, Level, Options};
use crate::config::Agent;

#[derive(clap::Args)]
pub struct Args {
    /// The agent to check. By default each that is set up on this machine
    #[arg(id = "target", value_name = "AGENT")]
    agent: Option<Agent>,
    /// Where `recap serve` is expected. By default where the agent's bridge calls it
    #[arg(long, value_parser = super::http_url)]
    url: Option<reqwest::Url>,
    /// Also try a summarizer that calls a model or an HTTP API, which may cost money
    #[arg(long)]
    paid: bool,
}

pub async fn run(Args { agent, url, paid }: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    show(&check(&Options { agent, url, paid }, options).await, options)
}

pub async fn check(wanted: &Options, options: &GlobalOptions) -> Vec<Finding> {
    let _spinner = Spinner::start("checking");
    doctor::check(&options.source(), wanted).await
}

/// Prints the findings, and fails if any is an error.
pub fn show(findings: &[Finding], options: &GlobalOptions) -> anyhow::Result<()> {
    if options.json {
        terminal::print_json(&findings)?;
    } else {
        for Finding { check, level, message } in findings {
            terminal::print(&format!("{level:8} {check:11} {message}"))?;
        }
    }
    let errors = findings.iter().filter(|finding| finding.level == Level::Error).count();
    ensure!(errors == 0, "{} to fix", count(errors, "problem"));
    Ok(())
}
