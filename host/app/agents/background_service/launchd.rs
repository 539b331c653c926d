//! The background service as a launchd agent, on macOS.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::{Launch, MARK, run};

const LABEL: &str = "recap.serve";
/// launchd's default of 20 seconds is shorter than the server's default grace period.
const SECONDS_TO_EXIT: u32 = 30;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub fn path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(format!("Library/LaunchAgents/{LABEL}.plist")))
}

pub fn agent(launch: &Launch) -> String {
    let agent = json!({
        "Label": LABEL,
        "ProgramArguments": launch.command,
        "EnvironmentVariables": BTreeMap::from_iter(launch.environment.iter().cloned()),
        "RunAtLoad": true,
        "KeepAlive": { "SuccessfulExit": false },
        "ExitTimeOut": SECONDS_TO_EXIT,
        "StandardErrorPath": launch.recap_home.join("serve.log").to_string_lossy(),
    });
    let mut xml = Vec::new();
    plist::to_writer_xml(&mut xml, &agent).expect("it holds no null");
    format!("{}\n<!-- {MARK} -->\n", String::from_utf8_lossy(&xml))
}

pub fn check() -> Result<()> {
    run("launchctl", &["print", &domain()])
}

pub fn start(path: &Path) -> Result<()> {
    // Stopping fails unless an earlier install is loaded, so the error is ignored.
    let _ = stop();
    // `bootout` returns before the old job has ended, and `bootstrap` fails until it has.
    let deadline = Instant::now() + Duration::from_secs(u64::from(SECONDS_TO_EXIT) + 5);
    while Instant::now() < deadline && run("launchctl", &["print", &target()]).is_ok() {
        std::thread::sleep(POLL_INTERVAL);
    }
    run("launchctl", &["bootstrap", &domain(), &path.to_string_lossy()])
}

pub fn stop() -> Result<()> {
    run("launchctl", &["bootout", &target()])
}

fn target() -> String {
    format!("{}/{LABEL}", domain())
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}
