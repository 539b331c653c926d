//! The background service as a systemd user unit.

use std::path::PathBuf;

use anyhow::Result;

use super::{Launch, MARK, run};

const UNIT: &str = "recap.service";

pub fn path() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("systemd/user").join(UNIT))
}

pub fn unit(launch: &Launch) -> String {
    let command = Vec::from_iter(launch.command.iter().map(|word| quoted(word))).join(" ");
    let set = |(name, value): &(String, String)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
    let environment = String::from_iter(launch.environment.iter().map(set));
    // The colon keeps systemd from reading a `$` as a variable.
    format!(
        "# {MARK}\n\
         # To change a setting, run `systemctl --user edit recap`.\n\
         [Unit]\n\
         Description=recap compaction server\n\
         Before=openclaw-gateway.service\n\n\
         [Service]\n\
         ExecStart=:{command}\n\
         {environment}\
         # For the keys of a model, or RECAP_TOKEN.\n\
         EnvironmentFile=-%h/.recap/env\n\
         Restart=on-failure\n\
         RestartSec=3\n\
         NoNewPrivileges=true\n\n\
         [Install]\n\
         WantedBy=default.target\n"
    )
}

pub fn check() -> Result<()> {
    run("systemctl", &["--user", "show-environment"])
}

pub fn start() -> Result<()> {
    run("systemctl", &["--user", "daemon-reload"])?;
    run("systemctl", &["--user", "enable", UNIT])?;
    run("systemctl", &["--user", "restart", UNIT])
}

pub fn stop() -> Result<()> {
    run("systemctl", &["--user", "disable", "--now", UNIT])
}

fn quoted(word: &str) -> String {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-:=".contains(&byte));
    match is_plain && !word.is_empty() {
        true => word.into(),
        false => format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%")),
    }
}
