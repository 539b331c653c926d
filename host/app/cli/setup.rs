//! `recap setup`.

use std::collections::BTreeMap;
use std::io::{IsTerminal, stdin};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;

use super::terminal::{self, Spinner};
use super::{GlobalOptions, doctor};
use crate::agents::background_service::Manager;
use crate::agents::bridges::VERSION;
use crate::agents::doctor::{Level, Options, server_answers, server_of};
use crate::agents::setup::journal::{self, Journal};
use crate::agents::setup::{self, Change, ConfigFile, NotReady, Offer, Part, Setup, title};
use crate::config::{Agent, recap_home};
use crate::serve::server::DEFAULT_URL;

#[derive(clap::Args)]
pub struct Args {
    /// The agents to connect. By default all that are found
    #[arg(id = "targets", value_name = "AGENT")]
    agents: Vec<Agent>,
    /// Ask nothing. This switches the archive on, and leaves hybrid and the planner off
    #[arg(long, short)]
    yes: bool,
    /// Switch this on (repeatable)
    #[arg(long, value_name = "OFFER", value_delimiter = ',')]
    with: Vec<Offer>,
    /// Switch this off, or leave it off (repeatable)
    #[arg(long, value_name = "OFFER", value_delimiter = ',')]
    without: Vec<Offer>,
    /// Install no background service, since you run `recap serve` yourself
    #[arg(long)]
    no_service: bool,
    /// Where the server listens. By default where the agents call it already, or else http://127.0.0.1:7327
    #[arg(long, value_parser = super::http_url)]
    url: Option<reqwest::Url>,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    ensure!(!options.json, "a set-up has no result in JSON. `recap doctor --json` describes it afterwards");
    if let Some(both) = args.with.iter().find(|offer| args.without.contains(offer)) {
        bail!("--with and --without both name {both}. Leave one out");
    }
    let mut setup = start(&args, options)?;
    let agents = match args.agents.is_empty() {
        true => setup::find_agents(&setup.config),
        false => args.agents.iter().copied().unique().collect(),
    };
    ensure!(!agents.is_empty(), "found no Claude Code, Codex, opencode, OpenClaw or pi. Install one, or name it");
    terminal::print(&format!("Looking at {}.", agents.iter().map(|&agent| title(Some(agent))).join(", ")))?;
    let answers = server_answers(&setup.url).await;
    let wants_service = !args.no_service && crate::os::is_loopback(&setup.url);
    let has_service = wants_service && Manager::OF_THIS_SYSTEM.is_available();
    let serve = shlex::try_join(["recap", "serve"].into_iter().chain(setup.server_flags().iter().map(String::as_str)))?;
    ensure!(
        answers || has_service || !wants_service,
        "no systemd or launchd runs for this user, so nothing was changed. Start `{serve}` yourself, and run this again"
    );
    make_offers(&args, &mut setup)?;

    let mut parts = vec![setup.plan_settings()?];
    parts[0].changes.extend(has_service.then(|| setup.plan_service(&agents, answers)).transpose()?.flatten());
    let mut left_out = Vec::new();
    for agent in agents {
        match setup.plan_agent(agent, answers || has_service) {
            Ok(part) => parts.push(part),
            Err(cause) => left_out.push((Some(agent), cause)),
        }
    }
    parts.retain(|part| !part.changes.is_empty());
    if parts.is_empty() {
        terminal::print("There is nothing to change.")?;
    } else {
        parts.iter().try_for_each(show)?;
        if !args.yes {
            left_out.iter().for_each(warn);
        }
        ensure!(args.yes || terminal::confirm()?, "nothing was changed. --yes accepts these changes without asking");
    }
    left_out.extend(apply(&parts, &setup).await?);

    let checked = check(answers || has_service, options).await;
    left_out.iter().for_each(warn);
    let failures = left_out.iter().filter(|(_, cause)| !cause.is::<NotReady>() || !args.agents.is_empty());
    let failures = failures.map(|(agent, _)| title(*agent)).join(", ");
    ensure!(failures.is_empty(), "the set-up is not complete. See the warning above on {failures}");
    checked?;
    if !answers && !has_service {
        terminal::print(&format!("Start `{serve}`. Until then, the agents compact by themselves."))?;
    }
    if !parts.is_empty() {
        terminal::print("Restart any agent that is running. `recap uninstall` takes these changes back.")?;
    }
    Ok(())
}

fn start(args: &Args, options: &GlobalOptions) -> anyhow::Result<Setup> {
    let unchanged = "Nothing was changed. Fix that and run this again, or follow the steps of `recap bridge AGENT`";
    let config = options.config().map_err(|cause| anyhow::anyhow!("{cause}. {unchanged}"))?;
    let own_file = options.source().named_file().or_else(|| Some(recap_home()?.join("recap.json")));
    let own_file = std::path::absolute(own_file.context("there is no home folder. Set HOME")?)?;
    // OpenClaw refuses to start with a key that it does not know.
    let is_openclaws = own_file.ends_with("openclaw.json");
    ensure!(!is_openclaws, "recap finds openclaw.json by itself. Leave out --config or RECAP_CONFIG");

    let (journal, config_flags) = (Journal::read()?, options.config_flags()?);
    let in_use = || Agent::value_variants().iter().find_map(|&agent| server_of(agent, &config));
    let url = args.url.clone().or(journal.url.clone()).or_else(in_use).unwrap_or(DEFAULT_URL.parse()?);
    if let Some(earlier) = journal.url.as_ref().filter(|_| !journal.records.is_empty()) {
        let flags = ["--url", earlier.as_str()].into_iter().chain(journal.config_flags.iter().map(String::as_str));
        ensure!(
            url == *earlier && config_flags == journal.config_flags,
            "the agents were set up with just `{}`. Pass the same, or run `recap uninstall` first",
            shlex::try_join(flags)?
        );
    }
    Ok(Setup { config, own_file: ConfigFile::read(&own_file)?, config_flags, url, journal, choices: BTreeMap::new() })
}

/// A flag also overrules what the config says. Without one, only the offers that are new are made.
fn make_offers(args: &Args, setup: &mut Setup) -> anyhow::Result<()> {
    let open = setup.open_offers();
    for &offer in Offer::value_variants() {
        let named = args.with.contains(&offer).then_some(true).or(args.without.contains(&offer).then_some(false));
        let text = offer.text(&setup.config);
        let is_accepted = match named {
            None if !open.contains(&offer) || setup.journal.declined.contains(&offer) => continue,
            None if !args.yes && stdin().is_terminal() => {
                terminal::ask(&format!("{text}\nSwitch it on?"), offer.is_suggested())?
            }
            _ => {
                let is_accepted = named.unwrap_or(offer.is_suggested());
                terminal::print(&format!("{} {text}", if is_accepted { "On: " } else { "Off:" }))?;
                is_accepted
            }
        };
        setup.choices.insert(offer, is_accepted);
    }
    Ok(())
}

/// Runs `recap doctor`, and shows each of its checks once. Of its notes, only those on the planner bear on a choice.
async fn check(has_server: bool, options: &GlobalOptions) -> anyhow::Result<()> {
    terminal::print("")?;
    let findings = doctor::check(&Options { agent: None, url: None, paid: false }, options).await.into_iter();
    let findings = findings
        .filter(|it| (it.level != Level::Note || it.check == "planner") && (has_server || it.check != "server"));
    let findings = findings.unique_by(|it| (it.check != "server" || it.level != Level::Ok).then(|| it.clone()));
    let checked = doctor::show(&findings.collect_vec(), options);
    terminal::print("\n`recap doctor` also says where each agent's text goes.")?;
    checked
}

fn show(part: &Part) -> anyhow::Result<()> {
    let steps = part.changes.iter().filter_map(Change::text).chain(part.warning.map(Into::into));
    show_steps(part.agent, &steps.collect_vec())
}

pub fn show_steps(agent: Option<Agent>, steps: &[String]) -> anyhow::Result<()> {
    terminal::print_styled(&format!("\n{}", title(agent)), &console::Style::new().bold())?;
    steps.iter().flat_map(|step| step.lines()).try_for_each(|line| terminal::print(&format!("  {line}")))
}

/// Makes the changes. A part stops at its first failure, which is returned, and the other parts go on.
async fn apply(parts: &[Part], setup: &Setup) -> anyhow::Result<Vec<(Option<Agent>, anyhow::Error)>> {
    let (_lock, _spinner) = (journal::lock()?, Spinner::start("setting up"));
    let (url, config_flags) = (Some(setup.url.clone()), setup.config_flags.clone());
    let (mut journal, mut failures) = (Journal { url, config_flags, ..Journal::read()? }, Vec::new());
    journal.declined.retain(|offer| !setup.choices.contains_key(offer));
    journal.declined.extend(setup.choices.iter().filter(|(_, is_accepted)| !**is_accepted).map(|(offer, _)| offer));
    for part in parts {
        for change in &part.changes {
            if let Err(cause) = change.make(part.agent, &mut journal).await {
                failures.push((part.agent, cause));
                break;
            }
        }
    }
    // After a failed restart an old server may still answer, so the next run must try again.
    journal.version = failures.iter().all(|(agent, _)| agent.is_some()).then(|| VERSION.into());
    journal.save()?;
    Ok(failures)
}

fn warn((agent, cause): &(Option<Agent>, anyhow::Error)) {
    terminal::warning(&match agent {
        None => format!("{cause:#}"),
        Some(agent) => format!(
            "{} is left as it is: {cause:#}. `recap bridge {agent}` shows how to connect it by hand",
            title(Some(*agent))
        ),
    });
}
