//! The record of what `recap setup` has changed, from which `recap uninstall` works.
//!
//! Each change is recorded before it is made, and can be undone whether or not it was. So either command may be killed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use recap_core::IoContext;
use serde::{Deserialize, Serialize};

use super::config_file::{ConfigFile, Undo, is_toml};
use super::{HOME_MISSING, shown};
use crate::agents::background_service::Manager;
use crate::agents::bridges;
use crate::config::{Agent, recap_home};
use crate::os::durable;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Journal {
    /// The version of recap that last finished a set-up.
    pub version: Option<String>,
    /// The server's address, and the flags that select its config. All that is connected depends on both.
    pub url: Option<reqwest::Url>,
    pub config_flags: Vec<String>,
    /// The offers that were declined, which are not made again.
    pub declined: Vec<super::Offer>,
    /// The changes, the oldest first.
    pub records: Vec<Record>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// It is `None` for a change that serves all agents.
    pub agent: Option<Agent>,
    pub made: Made,
    /// The folders that had to be created, the innermost first.
    pub new_folders: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Made {
    Edits(Undo),
    Link { path: PathBuf, target: PathBuf },
    Bridge(PathBuf),
    Service { path: PathBuf, text: String, environment: Vec<(String, String)> },
}

fn path() -> Result<PathBuf> {
    Ok(recap_home().context(HOME_MISSING)?.join("setup.json"))
}

/// Keeps a second set-up out until the lock is dropped. It is on the folder, so it leaves no file behind.
pub fn lock() -> Result<File> {
    let home = recap_home().context(HOME_MISSING)?;
    let folder = fs::create_dir_all(&home).and_then(|()| File::open(&home)).cannot("open", &home)?;
    folder
        .try_lock()
        .map_err(|_| anyhow!("another `recap setup` or `recap uninstall` is at work. Wait for it to end"))?;
    Ok(folder)
}

impl Journal {
    pub fn read() -> Result<Self> {
        let path = path()?;
        match fs::read(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            read => serde_json::from_slice(&read.cannot("read", &path)?).map_err(|cause| {
                let fix =
                    "If a later recap wrote it, use that one. Otherwise move it away, and undo the set-up by hand";
                anyhow!("cannot read {}: {cause}. {fix}", path.display())
            }),
        }
    }

    pub fn save(&self) -> Result<()> {
        Ok(durable::rewrite(&path()?, &serde_json::to_vec_pretty(self)?)?)
    }

    pub fn delete(self) -> Result<()> {
        Ok(fs::remove_file(path()?).cannot("remove", &path()?)?)
    }

    pub fn add(&mut self, agent: Option<Agent>, made: Made) -> Result<()> {
        let missing = made.path().ancestors().skip(1).take_while(|folder| !folder.exists());
        self.records.push(Record { agent, new_folders: missing.map(Into::into).collect(), made });
        self.save()
    }

    /// Takes back the record at `position`, and then drops it.
    pub fn undo(&mut self, position: usize) -> Result<()> {
        let record = &self.records[position];
        durable::discard_staged(record.made.path());
        record.made.undo()?;
        // A folder that is not empty by now is somebody's, and stays.
        record.new_folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
        self.records.remove(position);
        self.save()
    }

    /// Returns the text and the environment of the service's file, if that is still as a set-up wrote it.
    pub fn own_service(&self) -> Option<(&str, &[(String, String)])> {
        self.records.iter().find_map(|record| match &record.made {
            Made::Service { text, environment, .. } if record.made.is_in_place() => Some((&**text, &**environment)),
            _ => None,
        })
    }

    /// Returns the edits of Codex's own config, wherever that was at the time.
    pub fn of_codex_config(&self) -> impl Iterator<Item = &Undo> {
        self.records.iter().filter_map(|record| match &record.made {
            Made::Edits(undo) if is_toml(&undo.path) => Some(undo),
            _ => None,
        })
    }
}

impl Made {
    pub fn path(&self) -> &Path {
        match self {
            Self::Edits(Undo { path, .. })
            | Self::Link { path, .. }
            | Self::Bridge(path)
            | Self::Service { path, .. } => path,
        }
    }

    fn is_in_place(&self) -> bool {
        match self {
            Self::Edits(_) => true,
            Self::Link { path, target } => path.read_link().is_ok_and(|now| now == *target),
            Self::Bridge(dir) => bridges::is_in(dir),
            Self::Service { path, text, .. } => fs::read_to_string(path).is_ok_and(|now| now == *text),
        }
    }

    /// Says what undoing it would do, if anything. `files` has the configs as the steps before have left them.
    pub fn undo_text(&self, files: &mut HashMap<PathBuf, ConfigFile>) -> Option<String> {
        let path = shown(self.path());
        match self {
            _ if !self.is_in_place() => None,
            Self::Edits(undo) => {
                let file = files.remove(&undo.path).map_or_else(|| ConfigFile::read(&undo.path), Ok);
                let Ok((file, edits)) = file.and_then(|file| undo.applied_to(file)) else {
                    return Some(format!("In {path}: {}", undo.manual_steps()));
                };
                files.insert(undo.path.clone(), file);
                (!edits.is_empty()).then(|| format!("In {path}:\n  {}", edits.iter().rev().join("\n  ")))
            }
            Self::Link { .. } => Some(format!("Remove the link {path}")),
            Self::Bridge(_) => Some(format!("Delete the bridge in {path}")),
            Self::Service { .. } => Some(format!("Stop the server, and remove {path}")),
        }
    }

    fn undo(&self) -> Result<()> {
        match self {
            _ if !self.is_in_place() => Ok(()),
            Self::Edits(undo) => undo.run().map_err(|cause| anyhow!("{cause:#}. By hand: {}", undo.manual_steps())),
            Self::Link { path, .. } => Ok(fs::remove_file(path).cannot("remove", path)?),
            Self::Bridge(dir) => Ok(durable::remove_folder(dir)?),
            Self::Service { path, .. } => Manager::OF_THIS_SYSTEM.remove(path).map(drop),
        }
    }
}
