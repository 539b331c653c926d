//! `recap service`.

use std::net::ToSocketAddrs;

use anyhow::Context;
use clap::Parser;
use serde_json::json;

use super::{Cli, GlobalOptions};
use crate::agents::background_service::{Launch, Manager};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the server now and at each login, or restart it with new flags
    Install {
        /// Only show the file
        #[arg(long)]
        print: bool,
        #[command(flatten)]
        system: System,
        /// Flags of `recap serve`
        #[arg(last = true, value_name = "FLAGS")]
        flags: Vec<String>,
    },
    /// Stop the server and remove its file. The archive and the config stay
    Remove(System),
}

#[derive(clap::Args)]
pub struct System {
    /// The service manager. By default launchd on macOS, and systemd elsewhere
    #[arg(long)]
    manager: Option<Manager>,
}

pub fn run(command: Command, options: &GlobalOptions) -> anyhow::Result<()> {
    let (Command::Install { system, .. } | Command::Remove(system)) = &command;
    let manager = system.manager.unwrap_or(Manager::OF_THIS_SYSTEM);
    let path = manager.path()?.display().to_string();
    let (result, text) = match command {
        Command::Install { print: true, flags, .. } => {
            let file = manager.file(&launch(flags, options)?);
            (json!({ "path": path, "file": file }), file.trim_end().into())
        }
        Command::Install { flags, .. } => {
            manager.install(&launch(flags, options)?)?;
            let text = format!("Wrote {path}, and started it. `recap doctor` checks the server.\n{}", hints(manager));
            (json!({ "path": path }), text)
        }
        Command::Remove(_) => {
            let is_removed = manager.remove(&manager.path()?)?;
            let text = if is_removed { format!("Removed {path}.") } else { format!("There is no service in {path}.") };
            (json!({ "path": path, "removed": is_removed }), text)
        }
    };
    options.print(&result, &text)
}

/// The background service fails out of sight, so its flags and its config are checked here.
fn launch(flags: Vec<String>, options: &GlobalOptions) -> anyhow::Result<Launch> {
    let launch = Launch::of_server([options.config_flags()?, flags].concat())?;
    let Cli { command, options: served } = Cli::parse_from(&launch.command);
    if let super::Command::Serve(args) = command {
        args.listen.to_socket_addrs().with_context(|| format!("--listen {} is no host:port", args.listen))?;
    }
    let mut paths = served.config.iter().chain(&served.plugins).chain(served.log.iter().filter(|log| *log != "-"));
    if let Some(path) = paths.find(|path| path.is_relative()) {
        anyhow::bail!("the service runs in another folder. Give the whole path of {}", path.display());
    }
    served.config()?;
    Ok(launch)
}

fn hints(manager: Manager) -> &'static str {
    match manager {
        Manager::Systemd => {
            "Its log: journalctl --user -u recap\n\
             It does not see this shell's variables. Put any keys, or RECAP_TOKEN, in ~/.recap/env.\n\
             To keep it running after you log out: loginctl enable-linger"
        }
        Manager::Launchd => {
            "Its log is ~/.recap/serve.log.\n\
             It does not see this shell's variables. Put any keys in ~/.openclaw/.env."
        }
    }
}
