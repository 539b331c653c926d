//! Codex's settings for the proxy, and what its sessions need when those are taken out again.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use recap_core::formats::codex::compaction;
use recap_core::{Error, IoContext, Result};
use serde_json::{Value, json};

use super::ID;
use crate::config::{PROXY_ROUTE, codex_folder, codex_session_folders};

pub const PROXY_NAME: &str = "codex";
/// Codex's own addresses, for a ChatGPT login and for an API key.
pub const CHATGPT_URL: &str = "https://chatgpt.com/backend-api/codex";
pub const API_KEY_URL: &str = "https://api.openai.com/v1";

/// How many sessions had summaries that were made plain, and how many could not be changed.
#[derive(Default)]
pub struct Sessions {
    pub changed: usize,
    pub failed: usize,
}

pub fn config_file() -> PathBuf {
    codex_folder().join("config.toml")
}

/// Returns the key of Codex's `config` that holds the address of its model service.
pub fn address_key(config: &Value) -> Vec<&str> {
    match config["model_provider"].as_str().filter(|id| *id != "openai") {
        Some(id) => vec!["model_providers", id, "base_url"],
        None => vec!["openai_base_url"],
    }
}

pub fn proxy_url(server: &str) -> String {
    format!("{}{PROXY_ROUTE}{PROXY_NAME}", server.trim_end_matches('/'))
}

/// These lines go in Codex's `config.toml`. Codex ties each session to a provider's id, so the provider stays and only its address changes.
pub fn settings(url: &str) -> String {
    let base_url = json!(proxy_url(url));
    format!(
        "# {ID}: Codex cannot reach its model while `recap serve` is down.\n\
         # After you take this out, run `recap bridge codex --undo`.\n\
         openai_base_url = {base_url}\n"
    )
}

/// Makes the summaries in all sessions under Codex's `folder` plain messages. A session that fails does not stop the others.
pub fn make_all_summaries_plain(folder: &Path) -> Sessions {
    let mut all = Sessions::default();
    for session in sessions(folder) {
        match session.and_then(|session| make_summaries_plain(&session)) {
            Ok(has_changed) => all.changed += usize::from(has_changed),
            Err(error) => {
                tracing::warn!("{error}");
                all.failed += 1;
            }
        }
    }
    all
}

/// The files of all of Codex's sessions.
fn sessions(folder: &Path) -> impl Iterator<Item = Result<PathBuf>> {
    let folders = codex_session_folders(folder).into_iter().filter(|it| it.exists());
    let entries = folders.flat_map(|folder| ignore::WalkBuilder::new(folder).standard_filters(false).build());
    let paths = entries.map(|entry| entry.map(ignore::DirEntry::into_path).map_err(Error::input));
    paths.filter(|path| path.as_ref().map_or(true, |path| path.extension().is_some_and(|ending| ending == "jsonl")))
}

/// Only the proxy reads recap's summaries in `session`, so this turns them into messages. It says whether it had any.
///
/// Codex keeps offsets into the file, so each message is padded to the size of its item, and no other byte moves.
fn make_summaries_plain(session: &Path) -> Result<bool> {
    let (mut edits, mut offset) = (Vec::new(), 0);
    for line in BufReader::new(File::open(session).cannot("open", session)?).split(b'\n') {
        let line = line.cannot("read", session)?;
        for (place, message) in compaction::own_items_in(&line) {
            let Some(spare) = place.len().checked_sub(message.len()) else {
                let fix = "Resume that session with `openai_base_url` set to the proxy";
                return Err(Error::input(format!("a summary in {} has no room to change. {fix}", session.display())));
            };
            edits.push(((offset + place.start) as u64, message + &" ".repeat(spare)));
        }
        offset += line.len() + 1;
    }
    if edits.is_empty() {
        return Ok(false);
    }
    let write = |file: File| {
        // `resume --last` goes by this time.
        let modified = file.metadata()?.modified()?;
        edits.iter().try_for_each(|(offset, message)| file.write_all_at(message.as_bytes(), *offset))?;
        file.set_modified(modified)?;
        file.sync_all()
    };
    File::options().write(true).open(session).and_then(write).cannot("write", session).map(|()| true)
}
