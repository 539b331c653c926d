//! The changes that a set-up is made of. Each is one step on the disk, after which every agent still works.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use recap_core::IoContext;
use reqwest::Url;

use super::config_file::{ConfigFile, Edit};
use super::journal::{Journal, Made};
use super::shown;
use crate::agents::background_service::{Launch, Manager};
use crate::agents::bridges;
use crate::agents::doctor::{ask_about_proxy, server_answers};
use crate::config::Agent;
use crate::os::durable;
use crate::serve::server::token;

/// How long a server gets to start, or to read its config again.
const SERVER_WAIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub enum Change {
    Edit {
        path: PathBuf,
        edits: Vec<Edit>,
    },
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    /// A bridge that `is_new` is deleted by `recap uninstall`.
    Bridge {
        agent: Agent,
        dir: PathBuf,
        url: Url,
        is_new: bool,
    },
    InstallService {
        launch: Launch,
        path: PathBuf,
        url: Url,
    },
    RestartService {
        url: Url,
    },
    /// This changes nothing. It holds back the changes after it unless the proxy at `url` forwards to `upstream`.
    AwaitProxy {
        url: Url,
        upstream: Url,
    },
}

impl Change {
    /// Returns no change if there are no `edits`, and fails if they cannot be made.
    pub fn edit(file: &ConfigFile, edits: Vec<Edit>) -> Result<Option<Self>> {
        if edits.is_empty() {
            return Ok(None);
        }
        file.edited(&edits).map_err(|cause| anyhow!("{cause:#}. It needs this: {}", edits.iter().join(", ")))?;
        Ok(Some(Self::Edit { path: file.path.clone(), edits }))
    }

    pub fn text(&self) -> Option<String> {
        Some(match self {
            Self::Edit { path, edits } => format!("In {}:\n  {}", shown(path), edits.iter().join("\n  ")),
            Self::Link { path, target } => format!("Link {} to {}", shown(path), shown(target)),
            Self::Bridge { dir, is_new: true, .. } => format!("Write the bridge to {}", shown(dir)),
            Self::Bridge { dir, .. } => format!("Upgrade the bridge in {}", shown(dir)),
            Self::InstallService { path, .. } => {
                format!("Start `recap serve` now and at each login, with {}", shown(path))
            }
            Self::RestartService { .. } => "Restart the background service".into(),
            Self::AwaitProxy { .. } => return None,
        })
    }

    pub async fn make(&self, agent: Option<Agent>, journal: &mut Journal) -> Result<()> {
        match self {
            Self::Edit { path, edits } => {
                // The file is read again, since its agent may have written to it while the user was reading the plan.
                let (edited, undo) = ConfigFile::read(path)?.edited(edits)?;
                journal.add(agent, Made::Edits(undo))?;
                edited.write()
            }
            Self::Link { path, target } => {
                journal.add(agent, Made::Link { path: path.clone(), target: target.clone() })?;
                let link = || fs::create_dir_all(durable::folder(path)).and(std::os::unix::fs::symlink(target, path));
                Ok(link().cannot("create", path)?)
            }
            Self::Bridge { agent, dir, url, is_new } => {
                if *is_new {
                    journal.add(Some(*agent), Made::Bridge(dir.clone()))?;
                }
                let token_file = bridges::defaults(dir).map_or_else(token::path, |(_, file)| Ok(file))?;
                Ok(durable::replace_files(dir, |staged| bridges::write(*agent, staged, url.as_str(), &token_file))?)
            }
            Self::InstallService { launch, path, url } => {
                let (manager, is_new) = (Manager::OF_THIS_SYSTEM, !path.exists());
                journal.add(
                    None,
                    Made::Service {
                        path: path.clone(),
                        text: manager.file(launch),
                        environment: launch.environment.clone(),
                    },
                )?;
                manager.write(launch)?;
                if let Err(cause) = manager.start() {
                    if is_new {
                        fs::remove_file(path).cannot("remove", path)?;
                        journal.undo(journal.records.len() - 1)?;
                    }
                    bail!("{cause}. Then run `recap setup` again");
                }
                await_server(url).await
            }
            Self::RestartService { url } => {
                Manager::OF_THIS_SYSTEM.start()?;
                await_server(url).await
            }
            Self::AwaitProxy { url, upstream } => {
                let forwards =
                    async || ask_about_proxy(url).await.is_some_and(|it| it["upstream"] == upstream.as_str());
                let is_ready = server_answers(url).await && soon(forwards).await;
                ensure!(
                    is_ready,
                    "no proxy answers at {url}. Once the server runs with this config, run `recap setup` again"
                );
                Ok(())
            }
        }
    }
}

async fn await_server(url: &Url) -> Result<()> {
    let fix = "Run `recap serve` in a terminal to see why";
    ensure!(soon(async || server_answers(url).await).await, "the service does not answer at {url}. {fix}");
    Ok(())
}

async fn soon(happened: impl AsyncFn() -> bool) -> bool {
    let deadline = Instant::now() + SERVER_WAIT;
    while !happened().await {
        if Instant::now() > deadline {
            return false;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    true
}
