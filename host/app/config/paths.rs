//! Where the agents keep their files, by their own rules.

use std::path::{Path, PathBuf};

use crate::os::env;

#[derive(Debug, Clone, Default)]
pub struct OpenclawPaths {
    pub config: Option<PathBuf>,
    /// The folder of its sessions, plugins and `.env`.
    pub state: Option<PathBuf>,
    /// The folders besides its own that the config may include files from.
    pub include_roots: Vec<PathBuf>,
    /// The first that sets a variable wins.
    pub env_files: Vec<PathBuf>,
    /// The config of the profile that `OPENCLAW_PROFILE` names, if there is one and another is read.
    pub unused_profile: Option<PathBuf>,
}

impl OpenclawPaths {
    /// `profile` is as OpenClaw's `--profile`, and `file` is a config that the user named.
    pub fn find(profile: Option<&str>, file: Option<&Path>) -> Self {
        let home = env("OPENCLAW_HOME").map(|dir| expand(&dir, std::env::home_dir())).or_else(std::env::home_dir);
        let path_in = |name: &str| env(name).map(|path| expand(path.trim(), home.clone()));
        let folder = |profile: Option<&str>| match profile.filter(|name| !name.eq_ignore_ascii_case("default")) {
            Some(name) => Some(home.as_ref()?.join(format!(".openclaw-{name}"))),
            None => Some(home.as_ref()?.join(".openclaw")),
        };
        let config_in = |state: &Option<PathBuf>| Some(state.as_ref()?.join("openclaw.json"));
        let has_config = |state: &Option<PathBuf>| config_in(state).is_some_and(|config| config.exists());

        let (named_state, named_config) = (path_in("OPENCLAW_STATE_DIR"), path_in("OPENCLAW_CONFIG_PATH"));
        let is_named = profile.is_some() || named_state.is_some() || named_config.is_some() || file.is_some();
        // The variable alone does not move OpenClaw's config, but its service keeps one in the profile's folder.
        let of_variable = folder(env("OPENCLAW_PROFILE").as_deref()).filter(|_| !is_named);
        let state = match named_state.clone() {
            None if !has_config(&folder(profile)) && has_config(&of_variable) => of_variable.clone(),
            named => named.or_else(|| folder(profile)),
        };

        let beside = file.or(named_config.as_deref().filter(|_| named_state.is_none()));
        let mut env_files = Vec::from_iter(beside.map(|config| config.with_file_name(".env")));
        if beside.is_none() || file.is_some() {
            env_files.extend(state.as_ref().map(|state| state.join(".env")));
        }
        if state == folder(None) {
            env_files.extend(home.as_ref().map(|home| home.join(".config/openclaw/gateway.env")));
        }
        let roots = env("OPENCLAW_INCLUDE_ROOTS").unwrap_or_default();
        let roots = roots.split(':').map(|root| expand(root.trim(), home.clone()));
        Self {
            config: named_config.or_else(|| config_in(&state)),
            include_roots: roots.filter(|root| root.is_absolute()).collect(),
            env_files,
            unused_profile: config_in(&of_variable).filter(|_| of_variable != state && has_config(&of_variable)),
            state,
        }
    }
}

pub fn pi_folder() -> PathBuf {
    folder_in("PI_CODING_AGENT_DIR", "~/.pi/agent")
}

pub fn claude_folder() -> PathBuf {
    folder_in("CLAUDE_CONFIG_DIR", "~/.claude")
}

pub fn codex_folder() -> PathBuf {
    folder_in("CODEX_HOME", "~/.codex")
}

pub fn codex_session_folders(codex: &Path) -> [PathBuf; 2] {
    ["sessions", "archived_sessions"].map(|name| codex.join(name))
}

pub fn opencode_folder() -> PathBuf {
    folder_in("XDG_CONFIG_HOME", "~/.config").join("opencode")
}

fn folder_in(variable: &str, default: &str) -> PathBuf {
    expand_home(env(variable).as_deref().unwrap_or(default))
}

/// pi writes the same format as OpenClaw, so only a transcript's place tells them apart.
///
/// `project` is where its agent ran. That folder may have settings of its own.
pub fn is_in_pis_folder(transcript: &Path, project: &Path) -> bool {
    let folders = moved_pi_sessions(project).chain([pi_folder()]);
    let folders = Vec::from_iter(folders.filter_map(|folder| folder.canonicalize().ok()));
    let mut paths = [std::path::absolute(transcript), transcript.canonicalize()].into_iter().flatten();
    paths.any(|path| path.iter().any(|name| name == ".pi") || folders.iter().any(|folder| path.starts_with(folder)))
}

/// Returns the folders that pi has been told to keep its sessions in, when it runs in `project`.
pub fn moved_pi_sessions(project: &Path) -> impl Iterator<Item = PathBuf> {
    let in_settings = [pi_folder(), project.join(".pi")].map(|folder| {
        let settings: serde_json::Value = super::file::parse(&folder.join("settings.json")).ok()?;
        Some(settings["sessionDir"].as_str()?.to_owned())
    });
    let moved = in_settings.into_iter().chain([env("PI_CODING_AGENT_SESSION_DIR")]).flatten();
    moved.map(|folder| project.join(expand_home(&folder)))
}

pub fn recap_home() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".recap"))
}

pub fn expand_home(path: &str) -> PathBuf {
    expand(path, std::env::home_dir())
}

fn expand(path: &str, home: Option<PathBuf>) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
