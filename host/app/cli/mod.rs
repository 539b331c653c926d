//! The command line. Results go to stdout; progress, warnings and errors to stderr.

mod archive;
mod bridge;
mod chat;
mod checkpoint;
mod compact;
mod context;
mod doctor;
mod eval;
mod history;
mod logging;
mod mcp;
mod plugin;
mod recall;
mod remote_recall;
mod report;
mod serve;
mod service;
mod setup;
mod status;
mod terminal;
mod token;
mod uninstall;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{Config, ConfigSource, MIN_WINDOW};
use crate::engine::pipeline::Recap;
use crate::storage::transcript::{Need, Transcript};
use logging::Shown;

const FIRST_STEPS: &str = "\
To start:
  recap report               # see what recap would have done on your own history
  recap setup                # connect your agents; `recap uninstall` takes that back
  recap plugin new mine.js   # write a provider of your own";

/// Compacts the conversations of LLM agents through sandboxed WebAssembly providers.
#[derive(Parser)]
#[command(name = "recap", version, max_term_width = 100, after_help = FIRST_STEPS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: GlobalOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
struct GlobalOptions {
    /// Read this config for every agent, instead of ~/.recap/recap.json and openclaw.json [env: RECAP_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Search this folder for plugins instead of recap.pluginDirs (repeatable)
    #[arg(long, global = true, value_name = "DIR")]
    plugins: Vec<PathBuf>,
    /// The conversation's model, as provider/model-id or an alias
    #[arg(long, global = true)]
    model: Option<String>,
    /// Use the model of this agent in OpenClaw's config
    #[arg(long, global = true, value_name = "ID")]
    agent: Option<String>,
    /// Read the config of this OpenClaw profile
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// The model's context window, instead of the configured or known one
    #[arg(long, global = true, value_name = "TOKENS", value_parser = window)]
    window: Option<u32>,
    /// The session to read when the file is OpenClaw's SQLite database
    #[arg(long, global = true, value_name = "KEY")]
    session: Option<String>,
    /// Print the result as JSON, where there is one
    #[arg(long, global = true)]
    json: bool,
    /// Also show retries, reloads and plugins' logs
    #[arg(long, short, global = true)]
    verbose: bool,
    /// Append the log to this file, or write it to stderr with `-`
    #[arg(long, global = true, value_name = "FILE")]
    log: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Show what recap would have done on your own history. It calls no model and changes nothing
    Report(report::Args),
    /// Find your agents and connect them, or upgrade their bridges
    Setup(setup::Args),
    /// Take back the changes of `recap setup`
    Uninstall(uninstall::Args),
    /// Replace the older part of a transcript with a summary
    Compact(compact::Args),
    /// Show what the model sees next
    Context(context::Args),
    /// Show a transcript's size against the window, and where a cut would fall
    Status(status::Args),
    /// Talk to a model in a conversation that compacts itself
    Chat(chat::Args),
    /// List or restore the states before compactions
    #[command(subcommand)]
    Checkpoint(checkpoint::Command),
    /// Search what compaction took out of view
    Recall(recall::Args),
    /// Give an agent recall as a tool, over standard input and output
    Mcp(remote_recall::ServerFlag),
    /// List, search, forget or copy the conversations in the archive
    #[command(subcommand)]
    Archive(archive::Command),
    /// List past compactions, or open one to see its summary and what it left out
    History(history::Args),
    /// Compare summarizers on recorded conversations
    Eval(eval::Args),
    /// Serve providers to agents over HTTP, or act as a proxy between an agent and its model
    Serve(serve::Args),
    /// Give each caller of a server a token of its own
    #[command(subcommand)]
    Token(token::Command),
    /// Keep `recap serve` running for this user
    #[command(subcommand)]
    Service(service::Command),
    /// Write a bridge, and print the steps that connect an agent by hand
    Bridge(bridge::Args),
    /// Check that an agent's compactions would go through recap, and say where their text goes
    Doctor(doctor::Args),
    /// List, write, test and install plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the completion script for a shell
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

impl GlobalOptions {
    fn source(&self) -> ConfigSource {
        ConfigSource {
            file: self.config.clone(),
            plugin_dirs: self.plugins.clone(),
            model: self.model.clone(),
            agent: self.agent.clone(),
            profile: self.profile.clone(),
            window: self.window.map(|tokens| tokens as usize),
            keeps_history: true,
            ..ConfigSource::default()
        }
    }

    /// The flags that give another recap the same config, in whatever folder it runs.
    fn config_flags(&self) -> anyhow::Result<Vec<String>> {
        let whole = |path: &Path| anyhow::Ok(std::path::absolute(path)?.display().to_string());
        let config = self.source().named_file();
        let mut flags = vec![
            ("--config", config.as_deref().map(whole).transpose()?),
            ("--model", self.model.clone()),
            ("--agent", self.agent.clone()),
            ("--profile", self.profile.clone()),
            ("--window", self.window.map(|tokens| tokens.to_string())),
        ];
        for dir in &self.plugins {
            flags.push(("--plugins", Some(whole(dir)?)));
        }
        Ok(flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect())
    }

    fn open(&self, file: &Path) -> recap_core::Result<Transcript> {
        Transcript::open_any(file, self.session.as_deref(), Need::WHOLE_FILE)
    }

    /// Reads no more of a large file than its context needs.
    fn open_context(&self, file: &Path) -> recap_core::Result<Transcript> {
        Transcript::open_any(file, self.session.as_deref(), Need::CONTEXT)
    }

    fn config(&self) -> recap_core::Result<Config> {
        load(&self.source())
    }

    /// Loads the config for a command whose `--agent` is a filter, and so names no agent of OpenClaw's.
    fn config_of_all_agents(&self) -> recap_core::Result<Config> {
        load(&ConfigSource { agent: None, ..self.source() })
    }

    fn recap(&self) -> recap_core::Result<Recap> {
        Recap::new(self.source())
    }

    /// Prints a command's result in the form that was asked for.
    fn print(&self, json: &impl serde::Serialize, text: &str) -> anyhow::Result<()> {
        if self.json { terminal::print_json(json) } else { terminal::print(text) }
    }
}

fn load(source: &ConfigSource) -> recap_core::Result<Config> {
    let mut config = Config::load(source, &mut Vec::new())?;
    config.warnings.drain(..).for_each(|warning| tracing::warn!("{warning}"));
    Ok(config)
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == recap_sandbox::COMPILE_COMMAND) {
        let max_bytes = arguments.next().and_then(|limit| limit.to_str()?.parse().ok());
        return recap_sandbox::compile_for_parent(max_bytes).unwrap_or(ExitCode::FAILURE);
    }
    recap_sandbox::compile_in_children();
    let Cli { command, options } = Cli::parse();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(command, &options));
        // Blocking work that nobody waits for any more must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    let shown = match command {
        Command::Chat(_) => Shown::Warnings,
        _ if options.verbose => Shown::Everything,
        Command::Plugin(plugin::Command::Dev(_)) => Shown::Plugins,
        _ => Shown::Warnings,
    };
    let usual_log = matches!(command, Command::Serve(_)).then_some(Path::new("-"));
    logging::start(shown, options.log.as_deref().or(usual_log))?;
    match command {
        Command::Report(args) => report::run(args, options).await,
        Command::Setup(args) => setup::run(args, options).await,
        Command::Uninstall(args) => uninstall::run(args, options),
        Command::Compact(args) => compact::run(args, options).await,
        Command::Context(args) => context::run(args, options).await,
        Command::Status(args) => status::run(args, options).await,
        Command::Chat(args) => chat::run(args, options).await,
        Command::Checkpoint(command) => checkpoint::run(command, options),
        Command::Serve(args) => serve::run(args, options).await,
        Command::Bridge(args) => bridge::run(args, options),
        Command::Doctor(args) => doctor::run(args, options).await,
        Command::Recall(args) => recall::run(args, options).await,
        Command::Mcp(server) => mcp::run(server, options).await,
        Command::Token(command) => token::run(command, options),
        Command::Archive(command) => archive::run(command, options),
        Command::History(args) => history::run(args, options),
        Command::Service(command) => service::run(command, options),
        Command::Eval(args) => eval::run(args, options).await,
        Command::Completions { shell } => {
            // clap_complete panics if its writer fails, as a closed pipe does.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "recap", &mut script);
            terminal::print(&String::from_utf8(script)?)
        }
        Command::Plugin(command) => plugin::run(command, options).await,
    }
}

fn window(text: &str) -> Result<u32, String> {
    let tokens = text.parse().ok().filter(|&tokens| tokens >= MIN_WINDOW);
    tokens.ok_or_else(|| format!("expected a number of tokens such as 32000, and {MIN_WINDOW} or more"))
}

fn http_url(text: &str) -> Result<reqwest::Url, &'static str> {
    crate::os::http_url(text).ok_or("expected an address that starts with http:// or https://")
}
