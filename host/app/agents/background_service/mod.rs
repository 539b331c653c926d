//! Keeping `recap serve` running for one user, with systemd or launchd.

mod launchd;
mod systemd;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use recap_core::IoContext;
use recap_core::text::printable_line;

use crate::os::durable;

/// The text that marks a file as one that recap may replace or remove.
const MARK: &str = "Written by `recap service install`, which replaces it.";
const NO_HOME: &str = "there is no home folder. Set HOME";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

/// The command and environment that the background service runs with.
pub struct Launch {
    pub command: Vec<String>,
    /// The variables that decide which config is read, and which certificates count. No key is ever written to the file.
    pub environment: Vec<(String, String)>,
    pub recap_home: PathBuf,
}

impl Launch {
    /// Builds the command that runs this program's `serve` with `flags`.
    pub fn of_server(flags: Vec<String>) -> Result<Self> {
        let places = ["OPENCLAW_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH", "OPENCLAW_INCLUDE_ROOTS"];
        let places = places.into_iter().chain(["SSL_CERT_FILE", "SSL_CERT_DIR"]);
        let environment = Vec::from_iter(places.filter_map(|name| Some((name.into(), crate::os::env(name)?))));
        let command = [vec![program()?, "serve".into()], flags].concat();
        let mut words = command.iter().chain(environment.iter().map(|(_, value)| value));
        let has_control = words.any(|word| word.contains(char::is_control));
        ensure!(!has_control, "a flag or a path has a line break or another control character. Remove it");
        Ok(Self { command, environment, recap_home: crate::config::recap_home().context(NO_HOME)? })
    }
}

impl Manager {
    pub const OF_THIS_SYSTEM: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    pub fn path(self) -> Result<PathBuf> {
        match self {
            Self::Systemd => systemd::path(),
            Self::Launchd => launchd::path(),
        }
        .context(NO_HOME)
    }

    pub fn file(self, launch: &Launch) -> String {
        match self {
            Self::Systemd => systemd::unit(launch),
            Self::Launchd => launchd::agent(launch),
        }
    }

    /// Writes the file, and starts or restarts the background service.
    pub fn install(self, launch: &Launch) -> Result<()> {
        self.write(launch)?;
        let path = self.path()?;
        self.start().map_err(|cause| anyhow!("{} is written, but {cause}", path.display()))
    }

    /// Whether this user's service manager is running. A container has none.
    pub fn is_available(self) -> bool {
        match self {
            Self::Systemd => systemd::check(),
            Self::Launchd => launchd::check(),
        }
        .is_ok()
    }

    pub fn is_installed(self) -> Result<bool> {
        is_ours(&self.path()?)
    }

    pub fn write(self, launch: &Launch) -> Result<()> {
        self.is_installed()?;
        std::fs::create_dir_all(&launch.recap_home).cannot("create", &launch.recap_home)?;
        Ok(durable::rewrite(&self.path()?, self.file(launch).as_bytes())?)
    }

    /// Starts or restarts the background service from its file.
    pub fn start(self) -> Result<()> {
        let started = match self {
            Self::Systemd => systemd::start(),
            Self::Launchd => launchd::start(&self.path()?),
        };
        let fix = "Run this again from a login session, or start `recap serve` in another way";
        started.map_err(|cause| anyhow!("{cause}. {fix}"))
    }

    /// Stops the background service, and removes its file at `path`. Returns whether there was one.
    pub fn remove(self, path: &Path) -> Result<bool> {
        if !is_ours(path)? {
            return Ok(false);
        }
        let stopped = match self {
            Self::Systemd => systemd::stop(),
            Self::Launchd => launchd::stop(),
        };
        // An install that could not reach the manager must be undone too.
        if let Err(cause) = stopped {
            tracing::warn!("{cause}. If the server still runs, stop it yourself");
        }
        std::fs::remove_file(path).cannot("remove", path)?;
        Ok(true)
    }
}

/// The path of this program.
pub fn program() -> Result<String> {
    let path = std::env::current_exe().cannot("find", Path::new("this program"))?;
    path.into_os_string().into_string().map_err(|_| anyhow!("recap's own path is not UTF-8. Install it elsewhere"))
}

/// Returns whether recap's file is at `path`. Fails if the file there is somebody else's.
fn is_ours(path: &Path) -> Result<bool> {
    match std::fs::read_to_string(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
        Ok(text) if text.contains(MARK) => Ok(true),
        Ok(_) => bail!("recap did not write {}. Stop that service and move its file away", path.display()),
        Err(cause) => bail!("cannot read {}: {cause}", path.display()),
    }
}

fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let cause = match Command::new(program).args(arguments).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => printable_line(&String::from_utf8_lossy(&output.stderr), 300),
        Err(cause) => cause.to_string(),
    };
    bail!("`{program} {}` failed: {}", arguments.join(" "), cause.trim_end_matches('.'))
}
