//! Whether pi, Claude Code or opencode would load its bridge.

use std::path::{Path, PathBuf};

use recap_core::json::list;
use serde_json::Value;

use super::server::Route;
use crate::agents::bridges::{ID, MARKETPLACE};
use crate::config::{Agent, Config, claude_folder, expand_home, opencode_folder, pi_folder};
use crate::os::env;

/// Claude Code names a plugin in its folder of skills as if it came from a marketplace of this name.
const SKILLS_SOURCE: &str = "skills-dir";

pub fn check(agent: Agent, config: &Config, problems: &mut Vec<String>) -> Route {
    let bridge = installed(agent).unwrap_or_else(|| {
        problems.push(super::agents::not_installed(agent));
        Route::default()
    });
    if agent == Agent::ClaudeCode {
        if claude_setting("/disableAllHooks") == Some(true) {
            problems.push("disableAllHooks is set, which stops the bridge too. Remove it from its settings".into());
        }
        if let Some(source) =
            [MARKETPLACE, SKILLS_SOURCE].into_iter().find(|it| is_enabled_in_claude(it) == Some(false))
        {
            problems.push(format!("the bridge is disabled. Run `claude plugin enable {ID}@{source}`"));
        }
    }
    Route {
        url: env("RECAP_URL").or(bridge.url),
        token: env("RECAP_TOKEN").map(Into::into),
        provider: env("RECAP_PROVIDER").or(Some(config.provider_for_bridge().into())),
        ..bridge
    }
}

pub fn installed(agent: Agent) -> Option<Route> {
    let plugins = match agent {
        Agent::Pi => of_pi(),
        Agent::ClaudeCode => of_claude_code(),
        Agent::Opencode => of_opencode(),
        Agent::Openclaw | Agent::Codex => Vec::new(),
    };
    plugins.iter().find_map(|dir| Route::of_bridge(dir))
}

fn of_pi() -> Vec<PathBuf> {
    let mut plugins = Vec::new();
    for folder in [PathBuf::from(".pi"), pi_folder()] {
        let settings = read(&folder.join("settings.json"));
        let named = list(&settings["packages"]).chain(list(&settings["extensions"]));
        let named = named.filter_map(|entry| entry.as_str().or(entry["source"].as_str()));
        plugins.extend(named.map(|path| folder.join(expand_home(path))));
        plugins.extend(entries(&folder.join("extensions")));
    }
    plugins
}

/// Claude Code loads the plugins of a local marketplace straight from the marketplace's folder.
fn of_claude_code() -> Vec<PathBuf> {
    let marketplaces = read(&claude_folder().join("plugins/known_marketplaces.json"));
    let listed =
        marketplaces[MARKETPLACE]["installLocation"].as_str().filter(|_| is_enabled_in_claude(MARKETPLACE).is_some());
    listed.map(PathBuf::from).into_iter().chain(entries(&claude_folder().join("skills"))).collect()
}

fn is_enabled_in_claude(source: &str) -> Option<bool> {
    claude_setting(&format!("/enabledPlugins/{ID}@{source}"))
}

fn claude_setting(pointer: &str) -> Option<bool> {
    let files =
        [".claude/settings.local.json".into(), ".claude/settings.json".into(), claude_folder().join("settings.json")];
    files.iter().find_map(|file| read(file).pointer(pointer)?.as_bool())
}

fn of_opencode() -> Vec<PathBuf> {
    let folders = [".".into(), ".opencode".into(), opencode_folder()];
    let folders = Vec::from_iter(folders.into_iter().chain(env("OPENCODE_CONFIG_DIR").map(PathBuf::from)));
    let linked = folders.iter().flat_map(|folder| entries(&folder.join("plugins")));
    let mut plugins: Vec<_> = linked.filter_map(|link| Some(link.canonicalize().ok()?.with_file_name(""))).collect();
    let files = folders.iter().flat_map(|folder| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name)));
    for file in files.chain(env("OPENCODE_CONFIG").map(PathBuf::from)) {
        // An entry is a path, or a path and its options.
        for path in list(&read(&file)["plugin"]).filter_map(|entry| entry.as_str().or(entry[0].as_str())) {
            plugins.push(file.with_file_name("").join(path.trim_start_matches("file://").trim_end_matches("index.js")));
        }
    }
    plugins
}

/// Reads a settings file. One that is missing or broken counts as empty.
fn read(file: &Path) -> Value {
    json5::from_str(&std::fs::read_to_string(file).unwrap_or_default()).unwrap_or_default()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
